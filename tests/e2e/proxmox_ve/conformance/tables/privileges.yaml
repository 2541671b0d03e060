# A token without privileges.
- {send: GET /nodes/localhost/certificates/info, by: &nobody nobody@pve!test, code: 200}
- {send: GET /cluster/status, by: *nobody, code: 403}
- {send: "GET /cluster/nextid?vmid=100", by: *nobody, code: 400}
- {send: "GET /cluster/resources?type=vm", by: *nobody, code: 200}
- {send: "GET /cluster/resources?type=storage", by: *nobody, code: 200}
- {send: "GET /access/permissions?path=/pool/capi", by: *nobody, code: 200}
- {send: GET /nodes/pve1/status, by: *nobody, code: 403}
- {send: GET /nodes/pve1/qemu, by: *nobody, code: 200}
- {send: GET /nodes/pve1/lxc, by: *nobody, code: 200}
- {send: GET /nodes/pve2/tasks/$task/status, by: *nobody, code: 403}
- {send: GET /nodes/pve1/qemu/100/config, by: *nobody, code: 403}
- {send: GET /nodes/pve1/qemu/500/config, by: *nobody, code: 403}
- {send: PUT /nodes/pve1/qemu/100/config, form: {cores: 1}, by: *nobody, code: 403}
- {send: PUT /nodes/pve1/qemu/100/resize, form: {disk: scsi0, size: 30G}, by: *nobody, code: 403}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 104}, by: *nobody, code: 403}
- {send: GET /nodes/pve1/qemu/100/status/current, by: *nobody, code: 403}
- {send: POST /nodes/pve1/qemu/100/status/start, by: *nobody, code: 403}
- {send: POST /nodes/pve1/qemu/100/status/stop, by: *nobody, code: 403}
- {send: POST /nodes/pve1/qemu/100/status/resume, by: *nobody, code: 403}
- {send: DELETE /nodes/pve1/qemu/100, by: *nobody, code: 403}
- {send: GET /nodes/pve1/qemu/100/agent/get-osinfo, by: *nobody, code: 403}
- {send: GET /nodes/pve1/qemu/100/agent/get-host-name, by: *nobody, code: 403}
- {send: GET /nodes/pve1/qemu/100/agent/network-get-interfaces, by: *nobody, code: 403}
- {send: POST /nodes/pve1/qemu/100/agent/exec, form: {command: cat}, by: *nobody, code: 403}
- {send: "GET /nodes/pve1/qemu/100/agent/exec-status?pid=1", by: *nobody, code: 403}
- {send: "GET /nodes/pve1/storage?content=iso", by: *nobody, code: 200}
- {send: "GET /nodes/pve1/storage/local/content?content=iso", by: *nobody, code: 403}
- {send: POST /nodes/pve1/storage/local/upload, form: {content: iso}, file: a.iso, text: short, by: *nobody, code: 403}
- {send: "DELETE /nodes/pve1/storage/local/content/local%3Aiso%2Fseed.iso", by: *nobody, code: 403}

# The manual's token, which may change only the VMs in its pool.
- {send: "GET /access/permissions?path=/pool/capi", by: &capi capi@pve!capwasm, code: 200}
- {send: "GET /access/permissions?path=/vms/9000", by: *capi, code: 200}
- {send: GET /cluster/status, by: *capi, code: 403}
- {send: GET /nodes/pve1/status, by: *capi, code: 200}
- {send: GET /nodes/pve1/storage, by: *capi, code: 200}
- {send: "GET /cluster/resources?type=storage", by: *capi, code: 200}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 104, full: 1}, by: *capi, code: 403}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 104, full: 1, pool: other}, by: *capi, code: 403}
- {send: POST /nodes/pve1/qemu/9001/clone, form: {newid: 104, full: 1, pool: capi}, by: *capi, code: 403}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 104, full: 1, pool: capi, storage: shared}, by: *capi, code: 403}
- {send: POST /nodes/pve1/qemu/9000/clone, form: {newid: 104, name: ours, full: 1, pool: capi}, by: *capi, code: 200, task: OK}
- {send: "GET /access/permissions?path=/vms/104", by: *capi, code: 200}
- {send: "GET /cluster/resources?type=vm", by: *capi, code: 200, eventually: true}
- {send: PUT /nodes/pve1/qemu/100/config, form: {cores: 1}, by: *capi, code: 403}
- {send: PUT /nodes/pve1/qemu/104/config, form: {net1: "virtio,bridge=vmbr1"}, by: *capi, code: 403}
- {send: PUT /nodes/pve1/qemu/104/config, form: {net1: "virtio,bridge=vmbr0,tag=7"}, by: *capi, code: 200}
- {send: PUT /nodes/pve1/qemu/104/config, form: {scsi2: "shared:1"}, by: *capi, code: 403}
- {send: PUT /nodes/pve1/qemu/104/config, form: {scsi2: "local-lvm:1"}, by: *capi, code: 200}
- {send: PUT /nodes/pve1/qemu/104/resize, form: {disk: scsi0, size: 20G}, by: *capi, code: 200, task: OK}
- {send: POST /nodes/pve1/storage/local/upload, form: {content: iso}, file: a.iso, text: short, by: *capi, code: 403}
- {send: POST /nodes/pve1/storage/capi-iso/upload, form: {content: iso}, file: a.iso, by: *capi, code: 200, task: OK}
- {send: PUT /nodes/pve1/qemu/104/config, form: {ide0: "local:iso/seed.iso,media=cdrom"}, by: *capi, code: 403}
- {send: PUT /nodes/pve1/qemu/104/config, form: {ide0: "capi-iso:iso/a.iso,media=cdrom"}, by: *capi, code: 200}
- {send: POST /nodes/pve1/qemu/104/status/start, by: *capi, code: 200, task: OK}
- {send: GET /nodes/pve1/qemu/104/agent/get-osinfo, by: *capi, code: 200}
- {send: POST /nodes/pve1/qemu/104/agent/exec, form: {command: [cloud-init, status]}, by: *capi, code: 200}
- {send: PUT /nodes/pve1/qemu/104/config, form: {ide0: "none,media=cdrom"}, by: *capi, code: 200}
- {send: POST /nodes/pve1/qemu/104/status/stop, by: *capi, code: 200, task: OK}
- {send: "DELETE /nodes/pve1/storage/capi-iso/content/capi-iso%3Aiso%2Fa.iso", by: *capi, code: 200, task: OK}

# A change is not atomic: when a tag is refused, the deletion in the same request stays pending.
- {send: PUT /nodes/pve1/qemu/104/config, form: {tags: free}, by: *capi, code: 200}
- forbid_tags
- {send: PUT /nodes/pve1/qemu/104/config, form: {delete: ide0, tags: "free;new"}, by: *capi, code: 403}
- {send: GET /nodes/pve1/qemu/104/config, by: *capi, code: 200}
- {send: "GET /nodes/pve1/qemu/104/config?current=1", by: *capi, code: 200}
- {send: GET /nodes/pve1/qemu/104/pending, by: *capi, code: 200}
- {send: PUT /nodes/pve1/qemu/104/config, form: {cores: 1}, by: *capi, code: 200}
- {send: "GET /nodes/pve1/qemu/104/config?current=1", by: *capi, code: 200}

# A token with separate privileges has only those that its user has too.
- pveum: |
    pveum user token add capi@pve separate
    pveum acl modify /storage --tokens 'capi@pve!separate' --roles PVEDatastoreUser
    pveum acl modify /vms/104 --tokens 'capi@pve!separate' --roles PVEAuditor
- {send: "GET /access/permissions?path=/storage/capi-iso", by: &separate capi@pve!separate, code: 200}
- {send: GET /nodes/pve1/status, by: *separate, code: 403}
- {send: GET /nodes/pve1/qemu, by: *separate, code: 200}
- {send: "GET /nodes/pve1/storage?content=iso", by: *separate, code: 200}
- {send: "DELETE /nodes/pve1/storage/capi-iso/content/capi-iso%3Aiso%2Fa.iso", by: *separate, code: 403}
