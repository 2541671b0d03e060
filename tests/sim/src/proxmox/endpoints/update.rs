//! The endpoint that changes a VM's options. It records them as pending one by one, and applies
//! them last, so a refusal midway leaves the earlier ones pending.

use std::collections::BTreeMap;

use super::context::{Answer, Context};
use crate::proxmox::{
    Datacenter, Guest, Power, Release,
    access::Caller,
    drive::{self, Drive, is_drive},
    error::{Error, Result, ensure},
    properties::{self, family},
    schema::{Param, Type, numbered, optional},
};

const SCSI_CONTROLLERS: &[&str] = &[
    "lsi",
    "lsi53c810",
    "virtio-scsi-pci",
    "virtio-scsi-single",
    "megasas",
    "pvscsi",
];

pub const PARAMS: &[Param] = &[
    optional("delete", Type::Text),
    optional("digest", Type::Text),
    optional("revert", Type::Text),
    optional("agent", Type::Text),
    optional("balloon", Type::Between(0, u32::MAX)),
    optional("boot", Type::Text),
    optional("cores", Type::Between(1, u32::MAX)),
    optional("description", Type::Text),
    numbered("ide", 4, Type::Parts(|it| drive::check(it, "iothread"))),
    optional("machine", Type::Text),
    optional("memory", Type::Parts(properties::check_memory)),
    optional("name", Type::Format(properties::check_name)),
    numbered("net", 32, Type::Parts(|it| properties::nic(it).map(drop))),
    optional("onboot", Type::Flag),
    optional("protection", Type::Flag),
    numbered("sata", 6, Type::Parts(|it| drive::check(it, "iothread"))),
    numbered("scsi", 31, Type::Parts(|it| drive::check(it, ""))),
    optional("scsihw", Type::OneOf(SCSI_CONTROLLERS)),
    optional("sockets", Type::Between(1, u32::MAX)),
    optional("tags", Type::Format(properties::check_tags)),
    numbered("unused", 255, Type::Text),
    optional("vcpus", Type::Between(1, u32::MAX)),
    numbered("virtio", 16, Type::Parts(|it| drive::check(it, "ssd"))),
];

const NOT_OPTIONS: [&str; 5] = ["node", "vmid", "delete", "digest", "revert"];

struct Update {
    caller: Caller,
    digest: Option<String>,
    options: BTreeMap<String, String>,
    deleted: Vec<String>,
    reverted: Vec<String>,
}

pub fn set(cx: &mut Context) -> Result<Answer> {
    let mut options = cx.params.flattened();
    options.retain(|name, _| !NOT_OPTIONS.contains(&name.as_str()));
    let update = Update {
        caller: cx.caller.clone(),
        digest: cx.params.text("digest").map(String::from),
        deleted: named_options(cx, "delete", &options)?,
        reverted: named_options(cx, "revert", &options)?,
        options,
    };
    ensure(!update.changed().is_empty(), "no options specified")?;
    update.check_request(cx)?;
    update.check_vm(cx.vm()?)?;
    cx.vm_task("qmconfig", move |dc, mut vm| {
        let result = update.run(dc, &mut vm);
        dc.guests.insert(vm.id, vm);
        result
    })
}

/// The options that `delete` or `revert` lists.
fn named_options(cx: &Context, verb: &str, set: &BTreeMap<String, String>) -> Result<Vec<String>> {
    let check = |option: &str| {
        if !PARAMS.iter().any(|it| it.is_called(option)) || NOT_OPTIONS.contains(&option) {
            return Err(Error::parameter(verb, format!("unknown option '{option}'")));
        }
        if set.contains_key(option) {
            let text = format!("you can't use '-{option}' and -{verb} {option}' at the same time");
            return Err(Error::parameter("delete", text));
        }
        Ok(option.to_owned())
    };
    let listed = properties::list(cx.params.text(verb).unwrap_or_default());
    listed.map(check).collect()
}

/// The privilege that is checked before any change. Drives and tags are checked in their turn.
fn privilege_for(option: &str) -> Option<&'static str> {
    Some(match family(option) {
        "tags" | "unused" => return None,
        _ if is_drive(option) => return None,
        "cores" | "sockets" | "vcpus" => "VM.Config.CPU",
        "balloon" | "memory" => "VM.Config.Memory",
        "machine" | "scsihw" => "VM.Config.HWType",
        "boot" => "VM.Config.Disk",
        "net" => "VM.Config.Network",
        _ => "VM.Config.Options",
    })
}

impl Update {
    fn changed(&self) -> Vec<String> {
        let options = self.deleted.iter().chain(self.options.keys());
        options.chain(&self.reverted).cloned().collect()
    }

    fn require(&self, dc: &Datacenter, vm: u32, privilege: &str) -> Result<()> {
        self.caller.require(dc, &format!("/vms/{vm}"), &[privilege])
    }

    /// The checks that need no look at the VM.
    fn check_request(&self, cx: &Context) -> Result<()> {
        let drives = self.options.iter().filter(|(option, _)| is_drive(option));
        let drives = Vec::from_iter(drives.map(|(option, it)| (option, Drive::parse(it))));
        for (option, drive) in &drives {
            if drive.is_cd() && option.starts_with("virtio") {
                return Err(Error::parameter(option, "unable to parse drive options"));
            }
            // Earlier releases attach the ISO as a hard disk.
            if drive.is_iso() && !drive.is_cd() && cx.release() >= Release::Late8 {
                let text = "explicit 'media=cdrom' is required for iso images";
                return Err(Error::parameter(option, text));
            }
        }
        let options = self.deleted.iter().chain(self.options.keys());
        for privilege in options.filter_map(|option| privilege_for(option)) {
            self.require(cx.dc(), cx.params.id("vmid"), privilege)?;
        }
        for (_, drive) in &drives {
            let Some(name) = drive.storage() else {
                continue;
            };
            if drive.new_size().is_some() {
                cx.require_storage(name, &["Datastore.AllocateSpace"])?;
                if !cx.dc().defined_storage(name)?.holds("images") {
                    let text = format!("storage '{name}' does not support vm images");
                    return Err(Error::parameter("storage", text));
                }
            } else if drive.is_iso() {
                cx.require_iso_access(name)?;
            }
        }
        let mut nics = self.options.iter().filter(|(it, _)| family(it) == "net");
        nics.try_for_each(|(_, nic)| self.caller.require_bridge(cx.dc(), nic))
    }

    fn check_vm(&self, vm: &Guest) -> Result<()> {
        vm.ensure_unchanged(self.digest.as_deref())?;
        let names = ["balloon", "memory"];
        let [balloon, memory] = names.map(|name| {
            let values = [&self.options, &vm.pending, &vm.config].into_iter();
            properties::memory_mib(values.filter_map(|it| it.get(name)).next()?)
        });
        let is_changed = names.iter().any(|name| self.options.contains_key(*name));
        ensure(
            !is_changed || balloon.unwrap_or(0) <= memory.unwrap_or(512),
            "balloon value too large (must be smaller than assigned memory)",
        )
    }

    fn run(&self, dc: &Datacenter, vm: &mut Guest) -> Result<()> {
        self.check_vm(vm)?;
        for option in &self.reverted {
            vm.pending_deletes.remove(option);
            drop_pending(vm, option);
        }
        // Each request starts from the boot order in force, and so drops one that is pending.
        let order = vm.property("boot", "order").unwrap_or_default();
        let mut order = Vec::from_iter(properties::list(order).map(String::from));
        for option in &self.deleted {
            self.delete(dc, vm, option)?;
            if order.contains(option) {
                order.retain(|device| device != option);
                set_boot_order(vm, &order);
            }
        }
        // The real order is arbitrary. With tags last, their refusal leaves the most pending.
        let mut options = Vec::from_iter(&self.options);
        options.sort_by_key(|(option, _)| *option == "tags");
        for (option, value) in options {
            let value = self.stored(dc, vm, option, value)?;
            let is_cd = is_drive(option) && Drive::parse(&value).is_cd();
            if is_cd && !order.is_empty() && !order.contains(option) {
                order.push(option.clone());
                set_boot_order(vm, &order);
            }
            drop_pending(vm, option);
            vm.pending.insert(option.clone(), value);
            vm.pending_deletes.remove(option);
        }
        if vm.power != Power::Stopped {
            return vm.hotplug(&self.changed());
        }
        vm.apply_pending();
        Ok(())
    }

    fn delete(&self, dc: &Datacenter, vm: &mut Guest, option: &str) -> Result<()> {
        let Some(old) = vm.config.get(option).or(vm.pending.get(option)).cloned() else {
            return Ok(());
        };
        match family(option) {
            "tags" => self.require_tags(dc, vm, "")?,
            "net" => self.caller.require_bridge(dc, &old)?,
            "unused" => {
                vm.ensure_unprotected(&format!("unused disk '{old}'"))?;
                self.require(dc, vm.id, "VM.Config.Disk")?;
            }
            _ if is_drive(option) => {
                vm.ensure_unprotected(&format!("drive '{option}'"))?;
                self.require_drive(dc, vm, &old)?;
            }
            _ => {}
        }
        drop_pending(vm, option);
        if ["tags", "unused"].contains(&family(option)) {
            vm.unset(option);
        } else if vm.get(option).is_some() {
            vm.pending_deletes.insert(option.into());
        }
        Ok(())
    }

    /// Checks what depends on an option's old value, and returns the new one as it is stored.
    fn stored(&self, dc: &Datacenter, vm: &Guest, option: &str, value: &str) -> Result<String> {
        Ok(match family(option) {
            "description" => value.trim_end().into(),
            "tags" => {
                self.require_tags(dc, vm, value)?;
                properties::tags(value)
            }
            "net" => {
                (self.caller).require_bridge(dc, vm.get(option).unwrap_or_default())?;
                properties::nic(value).map_err(Error::failed)?
            }
            _ if is_drive(option) => {
                for drive in vm.get(option).into_iter().chain([value]) {
                    self.require_drive(dc, vm, drive)?;
                }
                attach(dc, vm, Drive::parse(value))?.to_string()
            }
            _ => value.into(),
        })
    }

    fn require_tags(&self, dc: &Datacenter, vm: &Guest, new: &str) -> Result<()> {
        self.require(dc, vm.id, "VM.Config.Options")?;
        (self.caller).require_tags(dc, vm.get("tags").unwrap_or_default(), new)
    }

    fn require_drive(&self, dc: &Datacenter, vm: &Guest, value: &str) -> Result<()> {
        let drive = Drive::parse(value);
        let all_of: &[&str] = match (drive.is_cloud_init(), drive.is_cd()) {
            (true, _) => &["VM.Config.Cloudinit", "VM.Config.CDROM"],
            (_, true) => &["VM.Config.CDROM"],
            _ => &["VM.Config.Disk"],
        };
        all_of.iter().try_for_each(|it| self.require(dc, vm.id, it))
    }
}

fn drop_pending(vm: &mut Guest, option: &str) {
    if let Some(old) = vm.pending.remove(option) {
        vm.keep_as_unused(option, &old);
    }
}

fn set_boot_order(vm: &mut Guest, devices: &[String]) {
    let boot = format!("order={}", devices.join(";"));
    vm.pending.insert("boot".into(), boot);
}

/// Finds or makes a drive's volume, and returns the drive as it is stored.
fn attach(dc: &Datacenter, vm: &Guest, mut drive: Drive) -> Result<Drive> {
    let Some(name) = drive.storage().map(String::from) else {
        let is_path = drive.file != "none";
        ensure(!is_path, "Only root can pass arbitrary filesystem paths.")?;
        drive.parts.remove("size");
        return Ok(drive);
    };
    let storage = dc.active_storage(&vm.node, &name)?;
    let size = if let Some(size) = drive.new_size() {
        let format = drive.parts.remove("format").unwrap_or_else(|| "raw".into());
        let is_supported = format == "raw" || storage.has_files();
        ensure(is_supported, format!("unsupported format '{format}'"))?;
        dc.ensure_room(&vm.node, &name, size)?;
        drive.file = storage.volume_id(&name, vm.id, &vm.next_disk_name(&name), &format);
        size
    } else if drive.is_iso() {
        dc.existing_iso(&vm.node, &drive.file)?.bytes.len() as u64
    } else {
        let mut disks = dc.disks_in(&vm.node, &name);
        let missing = || Error::failed(format!("volume '{}' does not exist", drive.file));
        let (_, disk) = disks
            .find(|(_, it)| it.file == drive.file)
            .ok_or_else(missing)?;
        disk.size()
    };
    drive.set_size(size);
    Ok(drive)
}
