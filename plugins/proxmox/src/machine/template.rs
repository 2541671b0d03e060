//! Finds the template that a machine is cloned from, and checks that it really is a template.
//!
//! Proxmox clones any VM, even a running one, and the clone has all the data on its disks.

use std::collections::{BTreeMap, BTreeSet};

use capwasm_sdk::{Done, Error, Progress, Result, ready};

use crate::api::Proxmox;
use crate::api::guests::{Guest, tag_set};
use crate::api::vm::Vm;
use crate::kinds::{MachineSpec, MatchPolicy, TemplateSelector};
use crate::report;

pub const NOT_FOUND: &str = "VMTemplateNotFound";

/// Returns the template's copies, of which there is at least one. A selector can match one on each
/// node.
pub fn copies<'a>(spec: &MachineSpec, api: &'a Proxmox) -> Result<Progress<Vec<Vm<'a>>>> {
    let places = match (&spec.template_selector, spec.template_id) {
        (Some(selector), _) => ready!(places(selector, &api.guests()?)?),
        (None, Some(id)) if !spec.source_node.is_empty() => [(spec.source_node.clone(), id)].into(),
        (None, _) => {
            let message = "either sourceNode and templateID, or templateSelector, is needed";
            return Err(Error::no_retry("InvalidSpec", message));
        }
    };
    let mut copies = Vec::new();
    let mut failure = None;
    for (node, &id) in &places {
        // The list of guests lags, so the configuration decides for a selector too.
        match Vm::read(api, node, id) {
            Ok(vm) if vm.is_set("template") => copies.push(vm),
            Err(error) if !is_absent_or_hidden(&error) => failure = Some(error),
            _ => {}
        }
    }
    if !copies.is_empty() {
        return Ok(Done(copies));
    }
    if let Some(error) = failure {
        return Err(error.context("cannot read the template"));
    }
    let (node, id) = (&spec.source_node, spec.template_id.unwrap_or_default());
    // The message is the same whatever has the ID, since that guest may be someone else's.
    let message = match spec.template_selector {
        Some(_) => "the guest that matches the tags is not a template now".to_owned(),
        None => format!("node {node} has no template with the ID {id} that the token may see"),
    };
    report::polling(NOT_FOUND, message)
}

/// Returns the ID of each node's matching template.
fn places(
    selector: &TemplateSelector,
    guests: &[Guest],
) -> Result<Progress<BTreeMap<String, u64>>> {
    let matches = select(selector, guests);
    let places = BTreeMap::from_iter(matches.iter().map(|it| (it.node.clone(), it.vmid)));
    let count = matches.len();
    let variants = BTreeSet::from_iter(matches.iter().map(|it| tag_set(&it.tags)));
    if variants.len() == 1 && count == places.len() {
        return Ok(Done(places));
    }
    let tags = selector.match_tags.join(", ");
    let message = format!(
        "{count} templates match the tags {tags}, and exactly one must, apart from copies with the \
         same tags on other nodes"
    );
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
