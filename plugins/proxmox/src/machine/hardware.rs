//! Applies the spec's CPU, memory, NICs, tags and disk size to a new clone. Anything that the spec
//! omits stays as in the template.

use capwasm_sdk::{Done, Error, Progress, Result};

use super::operations::{self, RESIZE};
use super::state::Machine;
use crate::api::Form;
use crate::api::description::Description;
use crate::api::vm::Vm;
use crate::kinds::{BootVolume, Device, MachineSpec, Network};

pub fn configure(spec: &MachineSpec, network: &Network, vm: &mut Vm) -> Result<()> {
    let count = |option| vm.option(option).parse().unwrap_or(1);
    let mut options = Form::default();
    for (option, wanted, now) in [
        ("sockets", spec.num_sockets, count("sockets")),
        ("cores", spec.num_cores, count("cores")),
        ("memory", spec.memory_mib, vm.memory_mib()),
    ] {
        if wanted != 0 && wanted != now {
            options = options.with(option, wanted);
        }
    }
    // Proxmox stores the description as comment lines, and returns different line endings.
    let words = |text: &str| Vec::from_iter(text.split_whitespace().map(str::to_owned));
    if let Some(notes) = &spec.description {
        let wanted = Description::text(notes, vm.description().mark.as_deref(), vm.id);
        if words(&wanted) != words(&vm.option("description")) {
            options = options.with("description", wanted);
        }
    }
    for device in &network.network_devices {
        let name = &device.name;
        let now = vm.option(name);
        if now.is_empty() && device.nic.bridge.is_empty() {
            let message = format!("{name} has no bridge, and the template has no such NIC");
            return Err(Error::no_retry("InvalidNetwork", message));
        }
        if let Some(changed) = changed_nic(&now, device) {
            options = options.with(name, changed);
        }
    }
    vm.configure(vm.retag(options, &spec.tags, ""))
}

/// Returns the new option for a NIC, such as `virtio=<MAC>,bridge=vmbr0`, if it differs from `now`.
fn changed_nic(now: &str, device: &Device) -> Option<String> {
    let nic = &device.nic;
    let mut parts = Vec::from_iter(now.split(',').map(str::to_owned));
    // Without its MAC, the NIC would get a new one.
    parts[0] = match (parts[0].split_once('='), &*nic.model) {
        (Some(_), "") => parts[0].clone(),
        (Some((_, mac)), model) => format!("{model}={mac}"),
        (None, "") => "virtio".to_owned(),
        (None, model) => model.to_owned(),
    };
    let number = |number: Option<u32>| number.map(|it| it.to_string()).unwrap_or_default();
    let wanted = [
        ("bridge=", nic.bridge.clone()),
        ("mtu=", number(nic.mtu)),
        ("tag=", number(nic.vlan)),
        ("queues=", number(device.queues)),
    ];
    for (key, value) in wanted.iter().filter(|(_, value)| !value.is_empty()) {
        match parts.iter_mut().find(|part| part.starts_with(key)) {
            Some(part) => *part = format!("{key}{value}"),
            None => parts.push(format!("{key}{value}")),
        }
    }
    Some(parts.join(",")).filter(|changed| changed != now)
}

pub fn mac(vm: &Vm, device: &Device) -> Result<String> {
    let option = vm.option(&device.name);
    let mac = option.split(',').next().and_then(|it| it.split_once('='));
    let missing = || Error::new("InvalidResponse", format!("{} has no MAC", device.name));
    Ok(mac.ok_or_else(missing)?.1.to_lowercase())
}

pub fn grow_disk(machine: &mut Machine, vm: &Vm) -> Result<Progress> {
    let Some(BootVolume { disk, size_gb }) = machine.spec.disks.boot_volume.clone() else {
        return Ok(Done(()));
    };
    if vm.option(&disk).is_empty() {
        let message = format!("VM {} has no disk {disk:?} to grow", vm.id);
        return Err(Error::new("InvalidSpec", message));
    }
    let size = vm.property(&disk, "size").and_then(|it| gibibytes(&it));
    if size.is_some_and(|size| size >= size_gb as f64) {
        return Ok(Done(()));
    }
    operations::start(machine, RESIZE, || vm.resize(&disk, size_gb))
}

fn gibibytes(size: &str) -> Option<f64> {
    let number = size.trim_end_matches(['K', 'M', 'G', 'T']);
    let mut units = ["", "K", "M", "G", "T"].into_iter();
    let unit = units.position(|it| it == &size[number.len()..])?;
    Some(number.parse::<f64>().ok()? * 1024_f64.powi(unit as i32 - 3))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_nic_keeps_its_mac_and_its_other_options_and_settles() {
        let spec = json!({"model": "virtio", "bridge": "vmbr0.10", "vlan": 7});
        let device = Device::deserialize(spec).unwrap();
        let changed = changed_nic("e1000=BC:24:11:00:00:01,bridge=vmbr0,firewall=1", &device);
        let expected = "virtio=BC:24:11:00:00:01,bridge=vmbr0.10,firewall=1,tag=7";
        assert_eq!(changed.as_deref(), Some(expected));
        assert_eq!(changed_nic(expected, &device), None);
        assert_eq!(
            changed_nic("", &device).unwrap(),
            "virtio,bridge=vmbr0.10,tag=7"
        );
    }

    #[test]
    fn a_size_has_any_unit() {
        for size in ["1536G", "1.5T", "1572864M", "1649267441664"] {
            assert_eq!(gibibytes(size), Some(1536.0));
        }
        assert_eq!(gibibytes("big"), None);
    }
}
