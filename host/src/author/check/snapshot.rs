//! What the cluster and the backend hold at the end of a stage, described in lines to compare.

use capwasm_testenv::Object;
use serde_json::Value;

use super::differences::{differences, format_changes, unmatched, without_numbers};
use super::manifests::Manifests;
use crate::capi::conditions::{self, READY};
use crate::capi::provider_results::is_provisioned;

pub struct Snapshot {
    /// The lines of the inventory command.
    pub backend: Vec<String>,
    /// The lines that it printed before this lifecycle began.
    pub baseline: Vec<String>,
    pub objects: Vec<Object>,
}

impl Snapshot {
    /// Returns the lines that `to_line` makes of the objects.
    pub fn lines<L: Into<Option<String>>>(&self, to_line: impl Fn(&Object) -> L) -> Vec<String> {
        let objects = self.objects.iter();
        objects.filter_map(|it| to_line(it).into()).collect()
    }

    /// Lists how the backend differs from what it held before this lifecycle.
    pub fn backend_changes(&self) -> Vec<String> {
        differences(&self.backend, &self.baseline)
    }

    /// Describes the objects that are neither from the manifests nor Nodes.
    pub fn objects_not_in(&self, manifests: &Manifests) -> Vec<String> {
        self.lines(|object| {
            let is_made = object.kind() != "Node" && manifests.source_of(object).is_none();
            is_made.then(|| describe(object))
        })
    }

    /// Lists the differences from another lifecycle's snapshot, ignoring IDs, marks and addresses.
    pub fn differences_from(&self, expected: &Self) -> Vec<String> {
        let unlike = |one: &[String], other: &[String]| unmatched(one, other, without_numbers);
        // What was there before is set aside first, since it can look just like a leak.
        let added = self.added();
        let expected_added = expected.added();
        let surplus = unlike(&added, &expected_added);
        let mut missing = unlike(&expected_added, &added);
        missing.extend(unlike(&self.removed(), &expected.removed()));
        let mut lines = format_changes(surplus, missing, &self.backend, &expected.backend);
        let found = self.lines(describe);
        let wanted = expected.lines(describe);
        let surplus = unlike(&found, &wanted);
        let missing = unlike(&wanted, &found);
        lines.extend(format_changes(surplus, missing, &found, &wanted));
        lines
    }

    fn added(&self) -> Vec<String> {
        unmatched(&self.backend, &self.baseline, str::to_owned)
    }

    fn removed(&self) -> Vec<String> {
        unmatched(&self.baseline, &self.backend, str::to_owned)
    }
}

/// Describes an object with its finalizers and conditions.
fn describe(object: &Object) -> String {
    let mut words = vec![object.display_name()];
    words.extend(is_provisioned(object).then(|| "provisioned".into()));
    let finalizers = object.items("/metadata/finalizers").iter();
    let mut details = Vec::from_iter(finalizers.filter_map(Value::as_str).map(String::from));
    for condition in object.items("/status/conditions") {
        let name = condition["type"].as_str().unwrap_or_default();
        let status = condition["status"].as_str().unwrap_or_default();
        details.push(format!("{name}={status}"));
    }
    details.sort();
    [words, details].concat().join(" ")
}

pub fn describe_provider_id(object: &Object) -> Option<String> {
    let id = object["spec"]["providerID"].as_str()?;
    let name = object.display_name();
    Some(format!("{name} has the provider ID {id}"))
}

/// Describes an object with what cannot be undone: its deletion and a terminal failure.
pub fn describe_existence(object: &Object) -> String {
    let mut words = vec![object.display_name()];
    words.extend(object.is_terminating().then(|| "terminating".into()));
    let reason = object["status"]["failureReason"].as_str();
    words.extend(reason.map(|reason| format!("failureReason={reason}")));
    words.join(" ")
}

/// Describes an object with every field from which Cluster API judges its health.
pub fn describe_health(object: &Object) -> String {
    let mut words = vec![describe_existence(object)];
    words.extend(is_provisioned(object).then(|| "provisioned".into()));
    if let Some([Value::String(status), ..]) = conditions::state(object, READY) {
        words.push(format!("{READY}={status}"));
    }
    let addresses = object.items("/status/addresses").iter();
    let values = [&object["spec"]["providerID"]]
        .into_iter()
        .chain(addresses.map(|entry| &entry["address"]));
    words.extend(values.filter_map(Value::as_str).map(String::from));
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::author::check::differences::tests::lines;

    fn snapshot(baseline: &[&str], backend: &[&str]) -> Snapshot {
        Snapshot {
            backend: lines(backend),
            baseline: lines(baseline),
            objects: Vec::new(),
        }
    }

    #[test]
    fn ids_may_differ_between_runs_and_counts_may_not() {
        let expected = snapshot(&[], &["vm web-1 id=0b7e1c2a-beef-4c1d at 10.0.0.7", "disk"]);
        let found = [
            "vm web-1 id=abcdefab-77aa-face at 10.0.0.8",
            "vm web-1 id=9 at 10.0.0.9",
        ];
        let changes = snapshot(&[], &found).differences_from(&expected);
        assert_eq!(changes, ["+ vm web-1 id=9 at 10.0.0.9", "- disk"]);
    }

    #[test]
    fn a_vm_that_was_there_before_is_never_taken_for_the_leak() {
        let expected = snapshot(&["vm 900"], &["vm 100", "vm 900"]);
        let found = snapshot(&["vm 900"], &["vm 101", "vm 102", "vm 900"]);
        assert_eq!(found.differences_from(&expected), ["+ vm 102"]);
    }
}
