//! Applies the spec's CPU, memory, NICs, tags and disk size to a new clone. Anything that the spec
//! omits stays as in the template.

use capwasm_sdk::{Done, Error, Progress, Result, poll};

use super::{Machine, tasks};
use crate::api::Form;
use crate::api::description::Description;
use crate::api::vm::Vm;
use crate::kinds::{Device, MachineSpec, Network};
use crate::settings;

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
        let now = vm.option(&device.name);
        if now.is_empty() && device.nic.bridge.is_empty() {
            let message = format!(
                "{} has no bridge, and the template has no such NIC",
                device.name
            );
            return Err(Error::no_retry("InvalidNetwork", message));
        }
        if let Some(changed) = changed_nic(&now, device) {
            options = options.with(&device.name, changed);
        }
    }
    let options = vm.retag(options, &spec.tags, "");
    vm.configure(options)
}

/// Returns the new option for a NIC, such as `virtio=<MAC>,bridge=vmbr0`, if it differs from `now`.
fn changed_nic(now: &str, device: &Device) -> Option<String> {
    let before = Vec::from_iter(
        now.split(',')
            .filter(|it| !it.is_empty())
            .map(str::to_owned),
    );
    let mut parts = before.clone();
    // Without its MAC, the NIC would get a new one.
    let (model, mac) = before
        .first()
        .and_then(|it| it.split_once('='))
        .unwrap_or(("virtio", ""));
    let model = if device.nic.model.is_empty() {
        model
    } else {
        &device.nic.model
    };
    let first = if mac.is_empty() {
        model.to_owned()
    } else {
        format!("{model}={mac}")
    };
    parts.splice(..parts.len().min(1), [first]);

    let number = |number: Option<u32>| number.map(|it| it.to_string());
    for (key, value) in [
        (
            "bridge=",
            Some(device.nic.bridge.clone()).filter(|it| !it.is_empty()),
        ),
        ("mtu=", number(device.nic.mtu)),
        ("tag=", number(device.nic.vlan)),
        ("queues=", number(device.queues)),
    ] {
        match (parts.iter_mut().find(|part| part.starts_with(key)), value) {
            (Some(part), Some(value)) => *part = format!("{key}{value}"),
            (None, Some(value)) => parts.push(format!("{key}{value}")),
            (_, None) => {}
        }
    }
    (parts != before).then(|| parts.join(","))
}

pub fn mac(vm: &Vm, device: &Device) -> Result<String> {
    let option = vm.option(&device.name);
    let mac = option
        .split(',')
        .next()
        .and_then(|first| first.split_once('='));
    let missing = || Error::new("InvalidResponse", format!("{} has no MAC", device.name));
    Ok(mac.ok_or_else(missing)?.1.to_lowercase())
}

pub fn grow_disk(machine: &mut Machine, vm: &Vm) -> Result<Progress> {
    let Some(volume) = &machine.spec.disks.boot_volume else {
        return Ok(Done(()));
    };
    if vm.option(&volume.disk).is_empty() {
        let message = format!("VM {} has no disk {:?} to grow", vm.id, volume.disk);
        return Err(Error::new("InvalidSpec", message));
    }
    let size = vm
        .property(&volume.disk, "size")
        .and_then(|size| gibibytes(&size));
    if size.is_some_and(|size| size >= volume.size_gb as f64) {
        return Ok(Done(()));
    }
    match vm.resize(&volume.disk, volume.size_gb)? {
        Some(task) => tasks::start(machine, task),
        None => Ok(poll(
            "WaitingForDiskReconciliation",
            settings::poll_period()? / 10,
        )),
    }
}

fn gibibytes(size: &str) -> Option<f64> {
    let number = size.trim_end_matches(['K', 'M', 'G', 'T']);
    let unit = ["", "K", "M", "G", "T"]
        .iter()
        .position(|it| *it == &size[number.len()..])?;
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
