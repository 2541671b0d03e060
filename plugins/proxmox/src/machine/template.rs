//! Finds the template that a machine is cloned from, and checks that it really is a template.
//!
//! Proxmox clones any VM, even a running one, and the clone has all the data on its disks.

use capwasm_sdk::{Done, Error, Progress, Result};

use crate::api::Proxmox;
use crate::api::guests::{Guest, tag_set};
use crate::api::vm::Vm;
use crate::kinds::{MachineSpec, MatchPolicy, TemplateSelector};
use crate::report;

pub const NOT_FOUND: &str = "VMTemplateNotFound";

pub fn of<'a>(spec: &MachineSpec, api: &'a Proxmox) -> Result<Progress<Vm<'a>>> {
    let (node, id) = match (&spec.template_selector, spec.template_id) {
        (Some(selector), _) => {
            let guests = api.guests()?;
            match select(selector, &guests)[..] {
                [template] => (template.node.clone(), template.vmid),
                ref matches => {
                    let count = matches.len();
                    let tags = selector.match_tags.join(", ");
                    let message =
                        format!("{count} templates match the tags {tags}, and exactly one must");
                    return report::polling(NOT_FOUND, message);
                }
            }
        }
        (None, Some(id)) if !spec.source_node.is_empty() => (spec.source_node.clone(), id),
        (None, _) => {
            let message = "either sourceNode and templateID, or templateSelector, is needed";
            return Err(Error::no_retry("InvalidSpec", message));
        }
    };
    // The list of guests lags, so the configuration decides for a selector too.
    match Vm::read(api, &node, id) {
        Ok(vm) if vm.is_template() => return Ok(Done(vm)),
        Err(error) if !is_absent_or_hidden(&error) => {
            return Err(error.context("cannot read the template"));
        }
        _ => {}
    }
    // The message is the same whatever has the ID, since that guest may be someone else's.
    let message = match spec.template_selector {
        Some(_) => "the guest that matches the tags is not a template now".to_owned(),
        None => format!("node {node} has no template with the ID {id} that the token may see"),
    };
    report::polling(NOT_FOUND, message)
}

/// Whether the VM is missing or hidden. A node returns 500 for a VM that it does not have, and a
/// proxy may drop the error's text.
fn is_absent_or_hidden(error: &Error) -> bool {
    matches!(error.status(), Some(403 | 500))
}

fn select<'a>(selector: &TemplateSelector, guests: &'a [Guest]) -> Vec<&'a Guest> {
    let wanted = tag_set(&selector.match_tags.join(";"));
    let mut matches = Vec::new();
    for guest in guests.iter().filter(|it| it.template && it.type_ == "qemu") {
        let tags = tag_set(&guest.tags);
        if tags.is_superset(&wanted) {
            matches.push((guest, tags.len() - wanted.len()));
        }
    }
    let most_extras = match selector.match_policy {
        MatchPolicy::Exact => 0,
        MatchPolicy::UniqueSubset => usize::MAX,
        MatchPolicy::BestSubset => matches.iter().map(|it| it.1).min().unwrap_or_default(),
    };
    matches.retain(|&(_, extras)| extras <= most_extras);
    matches.into_iter().map(|(guest, _)| guest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_policy_picks_one_template_whatever_the_order() {
        use MatchPolicy::{BestSubset, Exact, UniqueSubset};

        let mut guests = Vec::from_iter((100..).zip(["a;b;c", "a;b", "a;d;e", "x;y", "x;z"]).map(
            |(vmid, tags)| Guest {
                vmid,
                type_: "qemu".into(),
                template: true,
                tags: tags.into(),
                ..Guest::default()
            },
        ));
        for _ in 0..2 {
            for (match_policy, tags, found) in [
                (Exact, "B a", Some(101)),
                (Exact, "c", None),
                (UniqueSubset, "c", Some(100)),
                (UniqueSubset, "a b", None),
                (BestSubset, "a", Some(101)),
                (BestSubset, "x", None),
                (BestSubset, "q", None),
            ] {
                let selector = TemplateSelector {
                    match_tags: tags.split(' ').map(str::to_owned).collect(),
                    match_policy,
                };
                let matches = select(&selector, &guests);
                let only = (matches.len() == 1).then(|| matches[0].vmid);
                assert_eq!(only, found, "{tags}");
            }
            guests.reverse();
        }
    }
}
