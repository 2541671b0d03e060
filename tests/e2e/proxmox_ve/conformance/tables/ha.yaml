# HA's configuration. No manager runs, so what is requested never happens.
- {send: GET /cluster/ha/resources, by: &capi capi@pve!capwasm, code: 403}
- {send: POST /cluster/ha/resources, form: {sid: "vm:104"}, by: *capi, code: 403}
- manuals_section: Only for HA
- {send: POST /cluster/ha/resources, form: {sid: "vm:500"}, by: *capi, code: 500}
- {send: POST /cluster/ha/resources, form: {sid: "vm:104", state: asleep}, by: *capi, code: 400}
- {send: POST /cluster/ha/resources, form: {sid: "vm:104", state: stopped, comment: Ours, max_restart: 2}, by: *capi, code: 200}
- {send: POST /cluster/ha/resources, form: {sid: "vm:104"}, by: *capi, code: 500}
- {send: GET /cluster/ha/resources, by: *capi, code: 200}
- {send: "GET /cluster/ha/resources/vm:104", by: *capi, code: 200}
- {send: "GET /cluster/ha/resources/vm:100", by: *capi, code: 500}
- {send: GET /nodes/pve1/qemu/104/status/current, by: *capi, code: 200}
- {send: POST /nodes/pve1/qemu/104/status/start, by: *capi, code: 200, task: OK}
- {send: "GET /cluster/ha/resources/vm:104", by: *capi, code: 200}
- {send: POST /nodes/pve1/qemu/104/status/stop, by: *capi, code: 200, task: OK}
- {send: "PUT /cluster/ha/resources/vm:104", form: {state: ignored}, by: *capi, code: 200}
- {send: "DELETE /cluster/ha/resources/vm:104", by: *capi, code: 200}
- {send: "DELETE /cluster/ha/resources/vm:104", by: *capi, code: 500}

# Version 9 has rules in place of groups.
- {version: 8, send: GET /cluster/ha/groups, by: *capi, code: 200}
- {version: 8, send: GET /cluster/ha/rules, by: *capi, code: 501}
- {version: 8, send: POST /cluster/ha/rules, by: *capi, code: 501}
- {version: 8, send: POST /cluster/ha/resources, form: {sid: "vm:104", group: absent}, by: *capi, code: 200}
- {version: 9, send: GET /cluster/ha/groups, by: *capi, code: 500}
- {version: 9, send: POST /cluster/ha/resources, form: {sid: "vm:104", group: absent}, by: *capi, code: 500}
- {version: 9, send: POST /cluster/ha/resources, form: {sid: "vm:104"}, by: *capi, code: 200}
- {version: 9, send: POST /cluster/ha/rules, form: {rule: near, type: node-affinity, resources: "vm:104", nodes: pve1, strict: 1}, by: *capi, code: 200}
- {version: 9, send: GET /cluster/ha/rules, by: *capi, code: 200}
- {version: 9, send: PUT /cluster/ha/rules/near, form: {type: node-affinity, nodes: "pve1,pve2"}, by: *capi, code: 200}
- {version: 9, send: GET /cluster/ha/rules/near, by: *capi, code: 200}
- {version: 9, send: DELETE /cluster/ha/rules/near, by: *capi, code: 200}
- {version: 9, send: GET /cluster/ha/rules/near, by: *capi, code: 500}
- {version: 9, send: POST /cluster/ha/rules, form: {rule: near, type: node-affinity, resources: "vm:104", nodes: pve1}, by: *capi, code: 200}

# Only a purge destroys a VM that is in HA.
- {send: DELETE /nodes/pve1/qemu/104, by: *capi, code: 500}
- {send: "DELETE /nodes/pve1/qemu/104?purge=1", by: *capi, code: 200, task: OK}
- {send: GET /cluster/ha/resources, by: *capi, code: 200}
- {version: 9, send: GET /cluster/ha/rules, by: *capi, code: 200}
