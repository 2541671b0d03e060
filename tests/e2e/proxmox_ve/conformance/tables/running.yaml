# Power.
- {send: GET /nodes/pve1/qemu/100/status/current, code: 200}
- {send: GET /nodes/pve1/qemu/100/agent/get-osinfo, code: 500}
- {send: POST /nodes/pve1/qemu/100/status/stop, code: 200, task: OK}
- {send: POST /nodes/pve1/qemu/9000/status/start, code: 200, task: template}
- {send: POST /nodes/pve1/qemu/500/status/start, code: 200, task: does not exist}
- {send: GET /nodes/pve1/qemu/500/status/current, code: 500}
- {send: PUT /nodes/pve1/qemu/100/config, form: {sockets: 1, cores: 1}, code: 200}
- {send: POST /nodes/pve1/qemu/100/status/start, code: 200, task: OK}
- {send: POST /nodes/pve1/qemu/100/status/start, code: 200, task: already running}
- {send: GET /nodes/pve1/qemu/100/status/current, code: 200}
- {send: "DELETE /nodes/pve1/qemu/100?purge=1", code: 500}

# The agent of a guest that has read its ISO. The guest is faked, but not what Proxmox makes of it.
- {send: POST /nodes/pve1/qemu/100/agent/ping, code: 200}
- {send: GET /nodes/pve1/qemu/100/agent/get-osinfo, code: 200}
- {send: GET /nodes/pve1/qemu/100/agent/get-host-name, code: 200}
- {send: GET /nodes/pve1/qemu/100/agent/network-get-interfaces, code: 200}
- {send: POST /nodes/pve1/qemu/100/agent/exec, form: {command: [cloud-init, status]}, code: 200}
- {send: "GET /nodes/pve1/qemu/100/agent/exec-status?pid=$pid", code: 200}
- {send: "GET /nodes/pve1/qemu/100/agent/exec-status?pid=7777", code: 500}
- {send: POST /nodes/pve1/qemu/100/agent/exec, form: {command: [cat, /var/lib/cloud/data/instance-id]}, code: 200}
- {send: "GET /nodes/pve1/qemu/100/agent/exec-status?pid=$pid", code: 200}
- {send: POST /nodes/pve1/qemu/100/agent/exec, form: {command: [cat, /absent]}, code: 200}
- {send: "GET /nodes/pve1/qemu/100/agent/exec-status?pid=$pid", code: 200}
- {send: POST /nodes/pve1/qemu/100/agent/exec, form: {command: absent}, code: 500}
- {send: POST /nodes/pve1/qemu/100/agent/exec, code: 400}
- {send: "GET /nodes/pve1/qemu/100/agent/file-read?file=/var/lib/cloud/data/instance-id", code: 200}
- forbid_exec: 100
- {send: POST /nodes/pve1/qemu/100/agent/exec, form: {command: [cloud-init, status]}, code: 500}
- silence_agent: 100
- {send: GET /nodes/pve1/qemu/100/agent/get-osinfo, code: 500}

# A read includes pending values, unless it asks for the current ones.
- {send: PUT /nodes/pve1/qemu/100/config, form: {cores: 2, description: At once}, code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, form: {ide0: "none,media=cdrom"}, code: 200}
- {send: GET /nodes/pve1/qemu/100/config, code: 200}
- {send: "GET /nodes/pve1/qemu/100/config?current=1", code: 200}
- {send: GET /nodes/pve1/qemu/100/pending, code: 200}

# An ISO is ejected at once. A drive in the boot order cannot be unplugged.
- {send: PUT /nodes/pve1/qemu/100/config, form: {scsi1: "none,media=cdrom"}, code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, form: {delete: scsi1}, code: 400}
- {send: GET /nodes/pve1/qemu/100/config, code: 200}
- {send: "GET /nodes/pve1/qemu/100/config?current=1", code: 200}
- {send: POST /nodes/pve1/qemu/100/status/stop, code: 200, task: OK}
- {send: "GET /nodes/pve1/qemu/100/config?current=1", code: 200}

# A guest without an ISO, and one without an agent in its configuration.
- {send: POST /nodes/pve2/qemu/101/status/start, code: 200, task: OK}
- {send: POST /nodes/pve2/qemu/101/agent/exec, form: {command: [cloud-init, status]}, code: 200}
- {send: "GET /nodes/pve2/qemu/101/agent/exec-status?pid=$pid", code: 200}
- {send: PUT /nodes/pve1/qemu/100/config, form: {delete: agent}, code: 200}
- {send: GET /nodes/pve1/qemu/100/agent/get-osinfo, code: 500}

# A paused VM is resumed. A hibernated one is destroyed as it is.
- pause: 101
- {send: GET /nodes/pve2/qemu/101/status/current, code: 200}
- {send: POST /nodes/pve2/qemu/101/status/resume, code: 200, task: OK}
- {send: GET /nodes/pve2/qemu/101/status/current, code: 200}
- hibernate: 101
- {send: GET /nodes/pve2/qemu/101/status/current, code: 200}
- {send: PUT /nodes/pve2/qemu/101/config, form: {cores: 1}, code: 500}
- {send: "DELETE /nodes/pve2/qemu/101?purge=1", code: 200, task: OK}
- {send: "GET /cluster/nextid?vmid=101", code: 200}
