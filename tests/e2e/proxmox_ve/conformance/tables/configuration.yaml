# The options of a stopped VM.
- {send: GET /nodes/pve1/qemu/100/config, code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, form: {scsihw: virtio-scsi-single, sockets: 2, cores: 4, memory: 4096, digest: $digest}, code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, form: {cores: 1, digest: $digest}, code: 500}
- {send: PUT /nodes/pve1/qemu/100/config, form: {net1: "virtio,bridge=vmbr0,mtu=1400,tag=7"}, code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, form: {net0: "virtio=02:00:00:00:00:0a,bridge=vmbr0,queues=2"}, code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, form: {tags: "b;A;b"}, code: 200}
- {send: "GET /nodes/pve1/qemu/100/config?current=1", code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, form: {delete: "tags,net1"}, code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, form: {delete: scsi9}, code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, code: 500}
- {send: PUT /nodes/pve1/qemu/100/config, form: {cores: 0}, code: 400}
- {send: PUT /nodes/pve1/qemu/100/config, form: {colour: red}, code: 400}
- {send: PUT /nodes/pve1/qemu/100/config, form: {delete: colour}, code: 400}
- {send: PUT /nodes/pve1/qemu/100/config, form: {delete: cores, cores: 1}, code: 400}
- {send: PUT /nodes/pve1/qemu/100/config, form: {tags: "a/b"}, code: 400}
- {send: PUT /nodes/pve1/qemu/100/config, form: {net1: "virtio,bridge=vmbr0,tag=5000"}, code: 400}
- {send: PUT /nodes/pve1/qemu/500/config, form: {cores: 1}, code: 500}
- {send: GET /nodes/pve1/qemu/5/config, code: 400}

# Disks. One that is replaced or deleted stays as an unused disk.
- {send: PUT /nodes/pve1/qemu/100/resize, form: {disk: scsi0, size: 20G}, code: 200, task: OK}
- {send: PUT /nodes/pve1/qemu/100/resize, form: {disk: scsi0, size: 20G}, code: 200, task: OK}
- {send: PUT /nodes/pve1/qemu/100/resize, form: {disk: scsi0, size: 5G}, code: 200, task: shrinking}
- {send: PUT /nodes/pve1/qemu/100/resize, form: {disk: scsi7, size: 20G}, code: 200, task: does not exist}
- {send: PUT /nodes/pve1/qemu/100/resize, form: {disk: scsi0, size: large}, code: 400}
- {send: PUT /nodes/pve1/qemu/100/config, form: {scsi1: "local-lvm:5,discard=on,ssd=1"}, code: 200}
- {send: POST /nodes/pve1/qemu/100/config, form: {ide0: "shared:1,format=qcow2"}, code: 200, task: OK}
- {send: PUT /nodes/pve1/qemu/100/config, form: {scsi2: "absent:5"}, code: 500}
- {send: PUT /nodes/pve1/qemu/100/config, form: {scsi2: "local:5"}, code: 400}
- {send: "GET /nodes/pve1/qemu/100/config?current=1", code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, form: {ide0: "none,media=cdrom"}, code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, form: {delete: scsi1}, code: 200}
- {send: "GET /nodes/pve1/qemu/100/config?current=1", code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, form: {delete: ide0}, code: 200}

# A locked VM.
- lock: 100
- {send: GET /nodes/pve1/qemu/100/config, code: 200}
- {send: GET /nodes/pve1/qemu/100/status/current, code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, form: {cores: 1}, code: 500}
- {send: PUT /nodes/pve1/qemu/100/resize, form: {disk: scsi0, size: 30G}, code: 200, task: locked}
- {send: POST /nodes/pve1/qemu/100/clone, form: {newid: 103}, code: 500}
- {send: POST /nodes/pve1/qemu/100/status/start, code: 200, task: locked}
- {send: "DELETE /nodes/pve1/qemu/100?purge=1", code: 200, task: locked}
- unlock: 100
