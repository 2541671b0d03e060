//! Endpoints that read and change a VM's options, and resize its disks.

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::json;

use super::context::{Answer, Context, data, ensure};
use crate::proxmox::{
    Datacenter, Guest,
    error::{Error, Result},
    properties,
    schema::{Param, Type, numbered, optional, required},
};

pub const GET: &[Param] = &[optional("current", Type::Flag)];
pub const SET: &[Param] = &[
    optional("delete", Type::Text),
    optional("digest", Type::Text),
    optional("agent", Type::Text),
    optional("boot", Type::Text),
    optional("cores", Type::Between(1, u32::MAX)),
    optional("description", Type::Text),
    numbered(
        "ide",
        4,
        Type::Format(|value| properties::medium(value).map(drop)),
    ),
    optional("memory", Type::Format(properties::check_memory)),
    optional("name", Type::Format(properties::check_name)),
    numbered(
        "net",
        32,
        Type::Format(|value| properties::nic(value).map(drop)),
    ),
    optional("onboot", Type::Flag),
    optional("protection", Type::Flag),
    optional("sockets", Type::Between(1, u32::MAX)),
    optional("tags", Type::Format(properties::check_tags)),
];
pub const RESIZE: &[Param] = &[
    required("disk", Type::Text),
    required("size", Type::Format(properties::check_size)),
    optional("digest", Type::Text),
];

const NUMBERS: [&str; 5] = ["cores", "onboot", "protection", "sockets", "template"];
const NOT_OPTIONS: [&str; 4] = ["node", "vmid", "delete", "digest"];

pub fn get(cx: &mut Context) -> Result<Answer> {
    let vm = cx.vm("VM.Audit")?;
    let mut config = json!({ "digest": digest_of(vm) });
    for (option, value) in &vm.config {
        let numeric = NUMBERS.contains(&option.as_str()) || (option == "memory" && cx.is_old());
        config[option] = match value.parse::<u64>() {
            Ok(number) if numeric => json!(number),
            _ => json!(value),
        };
    }
    data(config)
}

pub fn set(cx: &mut Context) -> Result<Answer> {
    let mut options = cx.params.flattened();
    options.retain(|name, _| !NOT_OPTIONS.contains(&name.as_str()));
    let deleted = properties::list(cx.params.text("delete").unwrap_or_default());
    let deleted = Vec::from_iter(deleted.map(String::from));
    ensure(
        !(options.is_empty() && deleted.is_empty()),
        "no options specified",
    )?;
    for option in &deleted {
        if !SET.iter().any(|param| param.is_called(option)) {
            return Err(Error::parameter(
                "delete",
                format!("unknown option '{option}'"),
            ));
        }
        if options.contains_key(option) {
            let text = format!("you can't use '-{option}' and '-delete {option}' at the same time");
            return Err(Error::parameter("delete", text));
        }
    }
    for option in options.keys().chain(&deleted) {
        let vm = cx.vm(privilege_for(option))?;
        ensure_unchanged(vm, cx.params.text("digest"))?;
    }
    cx.change_vm("qmconfig", move |vm, dc| {
        vm.ensure_unlocked()?;
        vm.config.retain(|option, _| !deleted.contains(option));
        for (option, value) in &options {
            match stored(dc, vm, option, value)?.as_str() {
                "" => vm.unset(option),
                value => vm.set(option, value),
            };
        }
        Ok(())
    })
}

fn family(option: &str) -> &str {
    option.trim_end_matches(|c: char| c.is_ascii_digit())
}

fn privilege_for(option: &str) -> &'static str {
    match family(option) {
        "cores" | "sockets" => "VM.Config.CPU",
        "memory" => "VM.Config.Memory",
        "net" => "VM.Config.Network",
        "ide" => "VM.Config.CDROM",
        _ => "VM.Config.Options",
    }
}

/// Normalises an option's value as the server does when it stores it.
fn stored(dc: &Datacenter, vm: &Guest, option: &str, value: &str) -> Result<String> {
    Ok(match family(option) {
        "net" => properties::nic(value).map_err(Error::failed)?,
        "tags" => properties::tags(value),
        "description" => value.trim_end().into(),
        "ide" => match properties::medium(value).map_err(Error::failed)? {
            "none" => "none,media=cdrom".into(),
            volume => {
                let size = properties::size(dc.existing_iso(vm, volume)?.bytes.len() as u64);
                format!("{volume},media=cdrom,size={size}")
            }
        },
        _ => value.into(),
    })
}

pub fn resize(cx: &mut Context) -> Result<Answer> {
    cx.vm("VM.Config.Disk")?;
    let [disk, size] = ["disk", "size"].map(|name| cx.params.required(name).to_owned());
    let digest = cx.params.text("digest").map(String::from);
    cx.change_vm("resize", move |vm, _| {
        ensure_unchanged(vm, digest.as_deref())?;
        let exists = vm.volumes(false).any(|(option, _)| option == disk);
        ensure(exists, format!("disk '{disk}' does not exist"))?;
        let old = vm
            .property(&disk, "size")
            .and_then(properties::bytes)
            .unwrap_or(0);
        let (base, size) = size
            .strip_prefix('+')
            .map_or((0, &*size), |more| (old, more));
        let new = base.saturating_add(properties::bytes(size).unwrap_or(0));
        ensure(new >= old, "shrinking disks is not supported")?;
        vm.set(
            &disk,
            &properties::with(&vm.config[&disk], "size", &properties::size(new)),
        );
        Ok(())
    })
}

/// Fails if the VM has changed since the digest was read, or is locked.
fn ensure_unchanged(vm: &Guest, digest: Option<&str>) -> Result<()> {
    let fresh = digest.is_none_or(|digest| digest == digest_of(vm));
    ensure(fresh, "checksum mismatch (file change by other user?)")?;
    vm.ensure_unlocked()
}

fn digest_of(vm: &Guest) -> String {
    let file = json!(vm.config).to_string();
    properties::hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, file.as_bytes()).as_ref())
}
