# Three nodes with storages of every sort, templates and tokens.
- storage: {name: local-lvm, content: "images,rootdir"}
- storage: {name: shared, content: "images,iso,rootdir", is_shared: true}
- storage: {name: capi-iso, content: iso}
- storage: {name: only-pve1, content: "images,iso", is_shared: true, only_on: pve1}
- storage: {name: disabled, content: iso, state: disabled}
- storage: {name: unmounted, content: iso, state: unmounted}
- storage: {name: full, content: iso, only_on: pve1, state: full}
- template: {id: 9000, node: pve1, storage: local-lvm}
- template: {id: 9001, node: pve1, storage: shared}
- template: {id: 9002, node: pve2, storage: local-lvm}
- pveum: |
    pveum user add admin@pve
    pveum acl modify / --users admin@pve --roles Administrator
    pveum user token add admin@pve test --privsep 0
    pveum user add nobody@pve
    pveum user token add nobody@pve test --privsep 0
    pveum pool add other
- manuals_preparation
