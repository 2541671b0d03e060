//! Changes a VM's tags, always in a request of their own. A datacenter's policy can refuse a tag,
//! and Proxmox would leave the request's other options pending.

use capwasm_sdk::Result;

use crate::api::Form;
use crate::api::guests::tag_set;
use crate::api::vm::Vm;
use crate::names::{IP_TAG_PREFIX, ISO_TAG};
use crate::network::Lease;
use crate::report;

pub fn add(vm: &mut Vm, tags: &[String]) -> Result<()> {
    change(vm, tags, |_| false)
}

/// Sets the original provider's tags, which show that the VM has an ISO, and its IPv4 address. Tags
/// cannot hold an IPv6 address. One that shows the template's address is removed.
pub fn set_for_boot(vm: &mut Vm, leases: &[Lease]) -> Result<()> {
    let defaults = leases.iter().filter(|lease| lease.is_default);
    let address = defaults.map(|it| it.address.addr()).find(|it| it.is_ipv4());
    let address = address.map(|it| format!("{IP_TAG_PREFIX}{it}"));
    let tags = Vec::from_iter(address.into_iter().chain([ISO_TAG.to_owned()]));
    change(vm, &tags, |tag| tag.starts_with(IP_TAG_PREFIX))
}

pub fn remove_iso_tag(vm: &mut Vm) -> Result<()> {
    change(vm, &[], |tag| tag.eq_ignore_ascii_case(ISO_TAG))
}

/// Existing tags keep their spelling. No machine needs its tags, so a refusal is only a warning.
fn change(vm: &mut Vm, added: &[String], is_removed: impl Fn(&str) -> bool) -> Result<()> {
    let old = vm.option("tags");
    let mut tags = Vec::from_iter(old.split([';', ',', ' ']));
    tags.retain(|tag| !tag.is_empty() && !is_removed(tag));
    for tag in added {
        if !tags.iter().any(|other| other.eq_ignore_ascii_case(tag)) {
            tags.push(tag);
        }
    }
    let option = match tags.join(";") {
        new if tag_set(&new) == vm.tags() => return Ok(()),
        new if new.is_empty() => Form::of("delete", "tags"),
        new => Form::of("tags", new),
    };
    match vm.configure(option) {
        Err(error) if error.status() == Some(403) => {
            let message = format!("the tags of VM {} stay as they are: {error}", vm.id);
            report::warn("TagsNotSet", &message);
            Ok(())
        }
        result => result,
    }
}
