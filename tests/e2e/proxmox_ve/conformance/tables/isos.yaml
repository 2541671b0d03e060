# Which storages can take an ISO.
- {send: GET /nodes/pve1/storage, code: 200}
- {send: "GET /nodes/pve1/storage?content=iso", code: 200}
- {send: "GET /nodes/pve2/storage?content=iso", code: 200}
- {send: "GET /nodes/pve2/storage?content=images&enabled=1", code: 200}
- {send: "GET /nodes/pve1/storage?content=films", code: 400}

# The node that answers takes every upload, and runs its task.
- {send: POST /nodes/pve1/storage/local/upload, form: {content: iso}, file: seed.iso, code: 200, task: OK}
- {send: POST /nodes/pve1/storage/local/upload, form: {content: iso}, file: seed.iso, code: 200, task: OK}
- {send: POST /nodes/pve2/storage/local/upload, form: {content: iso}, file: "far away.iso", code: 200, task: OK}
- {send: POST /nodes/localhost/storage/shared/upload, form: {content: iso}, file: shared.iso, code: 200, task: OK}
- {send: "GET /nodes/pve1/storage/local/content?content=iso", code: 200}
- {send: "GET /nodes/pve2/storage/local/content?content=iso", code: 200}
- {send: "GET /nodes/pve3/storage/local/content?content=iso", code: 200}
- {send: "GET /nodes/pve3/storage/shared/content?content=iso", code: 200}
- {send: "GET /nodes/pve1/storage/local/content/local%3Aiso%2Fseed.iso", code: 200}
- {send: "GET /nodes/pve1/storage/absent/content?content=iso", code: 500}
- {send: "GET /nodes/pve1/storage/disabled/content?content=iso", code: 500}
- {send: "GET /nodes/pve1/storage/unmounted/content?content=iso", code: 500}
- {send: "GET /nodes/pve2/storage/only-pve1/content?content=iso", code: 500}

- {send: POST /nodes/pve1/storage/local/upload, form: {content: iso}, file: seed.txt, code: 400}
- {send: POST /nodes/pve1/storage/local-lvm/upload, form: {content: iso}, file: a.iso, code: 500}
- {send: POST /nodes/pve1/storage/absent/upload, form: {content: iso}, file: a.iso, code: 500}
- {send: POST /nodes/pve1/storage/disabled/upload, form: {content: iso}, file: a.iso, code: 500}
- {send: POST /nodes/pve1/storage/unmounted/upload, form: {content: iso}, file: a.iso, code: 500}
- {send: POST /nodes/pve2/storage/only-pve1/upload, form: {content: iso}, file: a.iso, code: 500}
- {send: POST /nodes/pve1/storage/full/upload, form: {content: iso}, file: a.iso, code: 200, task: import failed}
- send: POST /nodes/pve1/storage/local/upload
  form: {content: iso, checksum-algorithm: sha256, checksum: "0000000000000000000000000000000000000000000000000000000000000000"}
  file: a.iso
  code: 200
  task: checksum mismatch
- {send: "GET /nodes/pve1/storage/full/content?content=iso", code: 200}

# A new drive joins the boot order. Only the node that has an ISO can attach it.
- {send: PUT /nodes/pve1/qemu/100/config, form: {scsi1: "local:iso/absent.iso,media=cdrom"}, code: 500}
- {send: PUT /nodes/pve2/qemu/101/config, form: {scsi1: "local:iso/seed.iso,media=cdrom"}, code: 500}
- {send: PUT /nodes/pve1/qemu/100/config, form: {ide4: "local:iso/seed.iso,media=cdrom"}, code: 400}
- {send: PUT /nodes/pve1/qemu/100/config, form: {scsi1: "local:iso/seed.iso,media=cdrom"}, code: 200}
- {send: PUT /nodes/pve2/qemu/101/config, form: {sata0: "local:iso/far_away.iso,media=cdrom"}, code: 200}
- {send: "GET /nodes/pve1/qemu/100/config?current=1", code: 200}
- {send: "GET /nodes/pve2/qemu/101/config?current=1", code: 200}

# An ISO can be deleted while it is in a drive, and the VM then does not start.
- {send: "DELETE /nodes/pve2/storage/local/content/local%3Aiso%2Ffar_away.iso", code: 200, task: OK}
- {send: "DELETE /nodes/pve2/storage/local/content/local%3Aiso%2Ffar_away.iso", code: 200, task: OK}
- {send: POST /nodes/pve2/qemu/101/status/start, code: 200, task: does not exist}
- {send: PUT /nodes/pve2/qemu/101/config, form: {delete: sata0}, code: 200}
- {send: "DELETE /nodes/pve3/storage/shared/content/shared%3Aiso%2Fshared.iso", code: 200, task: OK}
- {send: "GET /nodes/pve1/storage/shared/content?content=iso", code: 200}
- {send: "DELETE /nodes/pve1/storage/absent/content/absent%3Aiso%2Fa.iso", code: 500}
