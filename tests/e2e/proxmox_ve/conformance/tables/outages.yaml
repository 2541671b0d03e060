# Slow SSH cuts off an upload for another node, but not one to shared storage through this node.
- slow_down_ssh
- {send: POST /nodes/pve2/storage/local/upload, form: {content: iso}, file: slow.iso, code: 0}
- {send: POST /nodes/localhost/storage/shared/upload, form: {content: iso}, file: quick.iso, code: 200, task: OK}
- {send: "GET /nodes/pve2/storage/shared/content?content=iso", code: 200}

# A node that is down.
- {send: POST /nodes/pve1/qemu/9001/clone, form: {newid: 105, name: stranded, target: pve3, full: 1}, code: 200, task: OK}
- unplug: pve3
- {send: GET /cluster/status, code: 200}
- {send: GET /nodes/pve3/status, code: 595}
- {send: GET /nodes/pve3/qemu/105/config, code: 595}
- {send: GET /nodes/pve3/qemu/105/config, by: nobody@pve!test, code: 403}
- {send: "GET /cluster/nextid?vmid=105", code: 400}
- {send: POST /nodes/pve3/storage/local/upload, form: {content: iso}, file: a.iso, code: 500}
