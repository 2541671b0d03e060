# What the cluster and its nodes say of themselves.
- {send: GET /version, code: 200}
- {send: GET /version, secret: 00000000-0000-0000-0000-000000000000, code: 401}
- {send: GET /cluster/status, code: 200}
- {send: GET /absent, code: 501}
- {send: POST /cluster/nextid, code: 501}
- {send: GET /nodes/localhost/certificates/info, code: 200}
- {send: GET /nodes/pve1/status, code: 200}
- {send: GET /nodes/pve2/status, code: 200}
- {send: GET /nodes/pve9/status, code: 500}
- {send: GET /nodes/pve1/qemu, code: 200}
- {send: GET /nodes/pve3/qemu, code: 200}
- {send: GET /nodes/pve1/lxc, code: 200}

- {send: GET /cluster/nextid, code: 200}
- {send: "GET /cluster/nextid?vmid=500", code: 200}
- {send: "GET /cluster/nextid?vmid=9000", code: 400}
- {send: "GET /cluster/nextid?vmid=99", code: 400}
- {send: "GET /cluster/nextid?vmid=x", code: 400}
- {send: "GET /cluster/nextid?colour=red", code: 400}

- {send: PUT /nodes/pve2/qemu/9002/config, form: {tags: "ubuntu;Capi"}, code: 200}
- {send: "GET /cluster/resources?type=vm", code: 200, eventually: true}
- {send: "GET /cluster/resources?type=storage", code: 200, eventually: true}
- {send: "GET /cluster/resources?type=node", code: 200}
- {send: "GET /cluster/resources?type=planet", code: 400}

- {send: "GET /nodes/pve1/tasks/UPID:pve1:00000001:00000001:00000001:qmclone:9000:admin@pve!test:/status", code: 400}
- {send: GET /nodes/pve1/tasks/nonsense/status, code: 400}
