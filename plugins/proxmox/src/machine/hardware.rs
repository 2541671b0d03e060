//! Applies the spec's CPU, memory, notes and NICs to a new clone, and undoes what the clone must
//! not inherit. Anything else stays as in the template.

use capwasm_sdk::{Error, Result};

use super::drives;
use crate::api::Form;
use crate::api::description::Description;
use crate::api::vm::Vm;
use crate::kinds::{Device, MachineSpec, Network};

/// Clears the `protection` that a new clone has inherited, with which it could never be destroyed.
pub fn unprotect(vm: &mut Vm) -> Result<()> {
    if vm.is_set("protection") {
        vm.configure(Form::of("protection", 0))?;
    }
    Ok(())
}

pub fn configure(spec: &MachineSpec, network: &Network, vm: &mut Vm) -> Result<()> {
    // A protected VM loses no drive, even in the request that clears the flag.
    unprotect(vm)?;
    let seeds = Vec::from_iter(vm.drives().filter(drives::is_seed).map(|it| it.slot));
    let mut options = sizes(spec, vm).with_non_empty("delete", &seeds.join(","));
    if !spec.checks.skip_qemu_guest_agent && !vm.has_agent() {
        options = options.with("agent", 1);
    }
    // Proxmox stores the description as comment lines, and returns different line endings.
    let words = |text: &str| Vec::from_iter(text.split_whitespace().map(str::to_owned));
    if let Some(notes) = &spec.description {
        let description = Description {
            notes: notes.clone(),
            ..vm.description()
        };
        let wanted = description.text(vm.id);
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
    vm.configure(options)
}

/// Returns the options for CPUs and memory that have to change. Proxmox refuses a `balloon` above
/// the memory, and starts no VM with more `vcpus` than cores.
fn sizes(spec: &MachineSpec, vm: &Vm) -> Form {
    let number = |option, default: u64| vm.option(option).parse().unwrap_or(default);
    let or_inherited = |wanted, inherited| if wanted == 0 { inherited } else { wanted };
    let sockets = or_inherited(spec.num_sockets, number("sockets", 1));
    let cores = or_inherited(spec.num_cores, number("cores", 1));
    let memory = or_inherited(spec.memory_mib, vm.memory_mib());
    let (balloon, vcpus) = (number("balloon", 0), number("vcpus", 0));
    let mut options = Form::default();
    for (option, wanted, now) in [
        ("sockets", sockets, number("sockets", 1)),
        ("cores", cores, number("cores", 1)),
        ("vcpus", vcpus.min(sockets.saturating_mul(cores)), vcpus),
        ("memory", memory, vm.memory_mib()),
        ("balloon", balloon.min(memory), balloon),
    ] {
        if wanted != now {
            options = options.with(option, wanted);
        }
    }
    options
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
}
