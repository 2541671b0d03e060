//! The resources that a new simulator starts with.

use super::{Datacenter, Storage, StorageKind};

/// The nodes, each with [`NODE_MEMORY_MIB`]. The first that is online receives every request.
pub const NODES: [&str; 3] = ["pve1", "pve2", "pve3"];
pub const NODE_MEMORY_MIB: u64 = 64 << 10;

/// A storage for ISOs that is separate on each node.
pub const ISO_STORAGE: &str = "local";
/// A storage for disks that is separate on each node. Guests start with their disks here.
pub const LOCAL_STORAGE: &str = "local-lvm";
/// A storage for disks and ISOs that all nodes share. Only `shared_storage` adds it.
pub const SHARED_STORAGE: &str = "shared";

/// A template on the first node. Like every new guest it has one socket, two cores, 2048 MiB, an
/// agent, a 10G `scsi0` and a virtio `net0` on [`BRIDGE`].
pub const TEMPLATE: u32 = 9000;
pub const TEMPLATE_NAME: &str = "ubuntu-2404-kube";
pub const TEMPLATE_TAGS: [&str; 2] = ["capi", "ubuntu-2404"];

/// Somebody else's running VM, on the second node.
pub const FOREIGN_VM: u32 = 101;
pub const FOREIGN_VM_NAME: &str = "payroll";

/// The bridge on which a DHCP server answers.
pub const BRIDGE: &str = "vmbr0";

/// A resource pool.
pub const POOL: &str = "capi";
/// A token that is `Administrator` on `/`, as is its user.
pub const TOKEN: &str = "capi@pve!capwasm";

pub(super) fn build() -> Datacenter {
    let mut dc = Datacenter::default();
    for node in NODES {
        dc.add_node(node, NODE_MEMORY_MIB);
    }
    let storages = [
        (ISO_STORAGE, Storage::local("backup,iso,vztmpl")),
        (LOCAL_STORAGE, Storage::local("images,rootdir")),
    ];
    dc.storages = storages.map(|(name, kept)| (name.into(), kept)).into();
    dc.storage_mut(LOCAL_STORAGE).kind = StorageKind::LvmThin;
    dc.dhcp.bridges.insert(BRIDGE.into());
    dc.pools.insert(POOL.into());
    dc.add_template(TEMPLATE, NODES[0], TEMPLATE_NAME, &TEMPLATE_TAGS);
    dc.add_vm(FOREIGN_VM, NODES[1], FOREIGN_VM_NAME);
    dc.add_token(TOKEN);
    dc
}
