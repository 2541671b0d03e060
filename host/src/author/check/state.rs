//! What there is at the end of a stage, in the cluster and in the backend.

use serde_json::Value;

use super::differences::{present, unmatched, without_numbers};
use super::manifests::Manifests;
use super::objects::Item;
use crate::capi::conditions::{self, READY};
use crate::capi::results::is_provisioned;
use crate::kube::metadata::{finalizers, is_terminating};
use crate::util::merge_patch::items;

#[derive(Clone, Default)]
pub struct State {
    /// The lines of the inventory command.
    pub backend: Vec<String>,
    /// Those that it printed before this life began.
    pub baseline: Vec<String>,
    pub objects: Vec<Item>,
}

impl State {
    /// The lines that `describe` makes of the objects.
    pub fn lines<L: Into<Option<String>>>(&self, describe: impl Fn(&Item) -> L) -> Vec<String> {
        (self.objects.iter())
            .filter_map(|item| describe(item).into())
            .collect()
    }

    /// The objects that are neither from the manifests nor Nodes.
    pub fn made(&self, manifests: &Manifests) -> Vec<String> {
        self.lines(|item| {
            let is_made = item.resource.kind != "Node" && manifests.source_of(item).is_none();
            is_made.then(|| outline(item))
        })
    }

    /// How it differs from another life's, in which IDs, marks and addresses were others.
    pub fn compared_with(&self, expected: &Self) -> Vec<String> {
        let unlike = |one: &[String], other: &[String]| unmatched(one, other, without_numbers);
        // What was there before is set aside first, since it can look just like a leak.
        let (added, expected_added) = (self.added(), expected.added());
        let (removed, expected_removed) = (self.removed(), expected.removed());
        let surplus = unlike(&added, &expected_added);
        let missing = [
            unlike(&expected_added, &added),
            unlike(&removed, &expected_removed),
        ];
        let mut lines = present(surplus, missing.concat(), &self.backend, &expected.backend);
        let (found, wanted) = (self.lines(outline), expected.lines(outline));
        let (surplus, missing) = (unlike(&found, &wanted), unlike(&wanted, &found));
        lines.extend(present(surplus, missing, &found, &wanted));
        lines
    }

    fn added(&self) -> Vec<String> {
        unmatched(&self.backend, &self.baseline, str::to_owned)
    }

    fn removed(&self) -> Vec<String> {
        unmatched(&self.baseline, &self.backend, str::to_owned)
    }
}

/// The object with its finalizers and conditions.
fn outline(item: &Item) -> String {
    let mut words = vec![item.name()];
    words.extend(is_provisioned(item).then(|| "provisioned".into()));
    let mut marks = Vec::from_iter(
        finalizers(item)
            .iter()
            .filter_map(Value::as_str)
            .map(String::from),
    );
    marks.extend(
        items(&item["status"]["conditions"])
            .iter()
            .map(|condition| {
                let [name, status] =
                    ["type", "status"].map(|it| condition[it].as_str().unwrap_or_default());
                format!("{name}={status}")
            }),
    );
    marks.sort();
    [words, marks].concat().join(" ")
}

pub fn provider_id(item: &Item) -> Option<String> {
    let id = item["spec"]["providerID"].as_str()?;
    Some(format!("{} has the provider ID {id}", item.name()))
}

/// The object with what cannot be taken back: its deletion and a terminal failure.
pub fn existence(item: &Item) -> String {
    let mut words = vec![item.name()];
    words.extend(is_terminating(item).then(|| "terminating".into()));
    let reason = item["status"]["failureReason"].as_str();
    words.extend(reason.map(|reason| format!("failureReason={reason}")));
    words.join(" ")
}

/// The object with all that Cluster API concludes its health from.
pub fn health(item: &Item) -> String {
    let mut words = vec![existence(item)];
    words.extend(is_provisioned(item).then(|| "provisioned".into()));
    if let Some([Value::String(status), ..]) = conditions::state(item, READY) {
        words.push(format!("{READY}={status}"));
    }
    let addresses = items(&item["status"]["addresses"]).iter();
    let values = [&item["spec"]["providerID"]]
        .into_iter()
        .chain(addresses.map(|entry| &entry["address"]));
    words.extend(values.filter_map(Value::as_str).map(String::from));
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::author::check::differences::tests::lines;

    fn state(baseline: &[&str], backend: &[&str]) -> State {
        State {
            backend: lines(backend),
            baseline: lines(baseline),
            objects: Vec::new(),
        }
    }

    #[test]
    fn ids_may_differ_between_lives_and_counts_may_not() {
        let expected = state(&[], &["vm web-1 id=0b7e1c2a-beef-4c1d at 10.0.0.7", "disk"]);
        let found = [
            "vm web-1 id=abcdefab-77aa-face at 10.0.0.8",
            "vm web-1 id=9 at 10.0.0.9",
        ];
        assert_eq!(
            state(&[], &found).compared_with(&expected),
            ["+ vm web-1 id=9 at 10.0.0.9", "- disk"]
        );
    }

    #[test]
    fn a_vm_that_was_there_before_is_never_taken_for_the_leak() {
        let expected = state(&["vm 900"], &["vm 100", "vm 900"]);
        let found = state(&["vm 900"], &["vm 101", "vm 102", "vm 900"]);
        assert_eq!(found.compared_with(&expected), ["+ vm 102"]);
    }
}
