//! Keeps track of a machine's data disk while its VM is destroyed.
//!
//! CloudStack detaches the disks first and deletes them last. If it fails in between, nothing in
//! the cloud says whose the disk was.

use capwasm_sdk::prelude::*;

use super::edit;
use crate::cloud::response_types::{Vm, Volume};
use crate::cloud::{Call, Cloud, failure};
use crate::jobs;
use crate::kinds::MachineSpec;

/// This annotation holds the disk's ID.
const DATA_DISK: &str = "cloudstack.capwasm.cluster.x-k8s.io/data-disk";

/// Stores the ID of the VM's own data disk on the machine, and returns it. The ID is empty if no
/// such disk is attached.
pub fn record(spec: &MachineSpec, vm: &Vm, cloud: &Cloud) -> Result<String> {
    if !spec.disk_offering.reference.is_given() {
        return Ok(String::new());
    }
    let volumes = cloud.volumes_of(&vm.id)?;
    if volumes.is_empty() && vm.is_running() {
        let message = "CloudStack lists no volume of a VM that runs";
        return Err(Error::new(failure::INVALID_RESPONSE, message));
    }
    let Some(id) = own_disk(&volumes) else {
        return Ok(String::new());
    };
    edit(|machine| {
        let annotations = &mut machine.metadata.annotations;
        annotations.insert(DATA_DISK.to_owned(), id.to_owned());
        machine.save()
    })?;
    Ok(id.to_owned())
}

/// Deletes the recorded disk if it has outlasted its VM, unless someone has taken it into use.
pub fn delete_if_left(machine: &Metadata, cloud: &Cloud) -> Result<Progress> {
    let Some(id) = machine.annotations.get(DATA_DISK) else {
        return Ok(Done(()));
    };
    // Without expunging, a deleted disk is listed until CloudStack cleans it up.
    let is_left = |disk: &Volume| {
        disk.name.starts_with("DATA-")
            && disk.virtualmachineid.is_empty()
            && !matches!(&*disk.state, "Destroy" | "Expunging" | "Expunged")
    };
    let Some(disk) = cloud.get(id)?.filter(is_left) else {
        // An empty list is no proof while the server wrongly returns such lists.
        return cloud.current_owner().map(|_| Done(()));
    };
    let deleted = cloud
        .session
        .change(&Call::new("deleteVolume").with("id", id));
    jobs::if_allowed(
        &format!("delete disk {}", disk.name),
        deleted.map(|_| Done(())),
    )
}

/// Returns the ID of the data disk that was deployed with the VM, which is `DATA-7` if the root
/// disk is `ROOT-7`. Other disks were attached later, perhaps by a CSI driver with the same
/// offering.
fn own_disk(volumes: &[Volume]) -> Option<&str> {
    let root = volumes.iter().find(|volume| volume.r#type == "ROOT")?;
    let number = root.name.strip_prefix("ROOT-")?;
    let disk = volumes.iter().find(|volume| {
        let rest = volume.name.strip_prefix("DATA-").unwrap_or_default();
        volume.r#type == "DATADISK" && rest.split('-').next() == Some(number)
    });
    disk.map(|disk| &*disk.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_disk_that_was_deployed_with_the_vm_is_its_own() {
        let volume = |name: &str, type_: &str| -> Volume {
            let fields =
                serde_json::json!({"id": name.to_lowercase(), "name": name, "type": type_});
            serde_json::from_value(fields).unwrap()
        };
        let mut volumes = Vec::from(["pvc-7", "DATA-70"].map(|name| volume(name, "DATADISK")));
        volumes.push(volume("ROOT-7", "ROOT"));
        assert_eq!(own_disk(&volumes), None);
        volumes.push(volume("DATA-7", "DATADISK"));
        assert_eq!(own_disk(&volumes), Some("data-7"));
    }
}
