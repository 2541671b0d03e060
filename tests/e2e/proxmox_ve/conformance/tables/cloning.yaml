# A template on local storage serves only its own node, even with a shared storage as the target.
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 100, target: pve2, full: 1}, code: 500}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 100, target: pve2, full: 1, storage: shared}, code: 500}
- {send: POST /nodes/pve1/qemu/9001/clone, form: {newid: 100, target: pve2, full: 1, storage: local-lvm}, code: 500}
- {send: POST /nodes/pve1/qemu/9001/clone, form: {newid: 100, target: pve2, full: 1, storage: only-pve1}, code: 500}

- {send: POST /nodes/pve1/qemu/9000/clone, form: {name: web}, code: 400}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 100, name: not_a_name}, code: 400}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 100, full: 1, format: tar}, code: 400}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 9001}, code: 500}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 9002}, code: 200, task: File exists}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 100, target: pve9}, code: 500}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 100, pool: absent}, code: 403}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 100, full: 1, storage: absent}, code: 500}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 100, full: 0, storage: shared}, code: 500}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 100, snapname: absent}, code: 500}
- {send: POST /nodes/pve1/qemu/9002/clone, form: {newid: 100}, code: 500}
- {send: POST /nodes/pve1/qemu/8000/clone, form: {newid: 100}, code: 500}
- {send: "GET /cluster/nextid?vmid=100", code: 200}

# A clone has a new UUID and MAC. Until its node reports, the cluster's list has no details of it.
- hold_statistics
- {send: GET /nodes/pve1/qemu/9000/config, code: 200}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 100, name: web, full: 1, pool: other, description: "Notes\n\nof ü: a=b"}, code: 200, task: OK}
- {send: GET /nodes/pve1/tasks/$task/status, code: 200}
- {send: GET /nodes/pve2/tasks/$task/status, code: 400}
- {send: GET /nodes/pve1/qemu/100/config, code: 200}
- {send: POST /nodes/pve2/qemu/9002/clone, form: {newid: 101, name: own-copy, target: pve2, full: 1}, code: 200, task: OK}
- {send: GET /nodes/pve2/qemu/101/config, code: 200}
- {send: "GET /cluster/resources?type=vm", code: 200}
- {send: GET /nodes/pve1/qemu, code: 200}
- release_statistics
- {send: "GET /cluster/resources?type=vm", code: 200, eventually: true}

- {send: POST /nodes/pve1/qemu/9001/clone, form: {newid: 102, name: far, target: pve2, full: 1, format: qcow2}, code: 200, task: OK}
- {send: GET /nodes/pve2/qemu/102/config, code: 200}
- {send: GET /nodes/pve1/qemu/102/config, code: 500}
- {send: POST /nodes/pve1/qemu/9001/clone, form: {newid: 103, target: pve3}, code: 200, task: OK}
- {send: GET /nodes/pve3/qemu/103/config, code: 200}
- {send: GET /cluster/nextid, code: 200}
- {send: "DELETE /nodes/pve3/qemu/103?purge=1", code: 200, task: OK}
- {send: "DELETE /nodes/pve3/qemu/103?purge=1", code: 500}
- {send: "GET /cluster/nextid?vmid=103", code: 200}

# A clone inherits protection, the balloon, and Proxmox's own cloud-init drive.
- cloud_init_drive: {id: 9001, storage: shared}
- {send: PUT /nodes/pve1/qemu/9001/config, form: {protection: 1, balloon: 2048, description: Inherited}, code: 200}
- {send: POST /nodes/pve1/qemu/9001/clone, form: {newid: 103, name: heir, full: 1}, code: 200, task: OK}
- {send: GET /nodes/pve1/qemu/103/config, code: 200}
- {send: "DELETE /nodes/pve1/qemu/103?purge=1", code: 500}
- {send: PUT /nodes/pve1/qemu/103/config, form: {memory: 1024}, code: 500}
- {send: PUT /nodes/pve1/qemu/103/config, form: {memory: 1024, balloon: 1024}, code: 200}
- {send: PUT /nodes/pve1/qemu/103/config, form: {delete: ide2, protection: 0}, code: 500}
- {send: PUT /nodes/pve1/qemu/103/config, form: {delete: protection}, code: 200}
- {send: PUT /nodes/pve1/qemu/103/config, form: {delete: ide2}, code: 200}
- {send: "GET /nodes/pve1/qemu/103/config?current=1", code: 200}
- {send: "DELETE /nodes/pve1/qemu/103?purge=1", code: 200, task: OK}

# A cloud-init drive on local storage ties a template to its node.
- cloud_init_drive: {id: 102, storage: local-lvm}
- {send: POST /nodes/pve2/qemu/102/clone, form: {newid: 103, target: pve1}, code: 500}
- {send: "DELETE /nodes/pve2/qemu/102?purge=1", code: 200, task: OK}
