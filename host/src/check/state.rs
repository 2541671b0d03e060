//! What there is at the end of a stage, in the cluster and in the backend.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::Value;
use tokio::process::Command;

use super::manifests::Manifests;
use super::objects::Item;
use crate::contract::metadata::finalizers;
use crate::contract::results::is_provisioned;
use crate::model::patch::items;

const INVENTORY_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct State {
    /// The lines of the inventory command.
    pub backend: Vec<String>,
    /// A line for each object, with its finalizers and conditions.
    pub objects: Vec<String>,
    pub provider_ids: Vec<String>,
    /// The objects that are neither from the manifests nor Nodes.
    pub made: Vec<String>,
}

impl State {
    pub fn new(backend: Vec<String>, objects: &[Item], manifests: &Manifests) -> Self {
        let is_made =
            |item: &&Item| item.resource.kind != "Node" && manifests.source_of(item).is_none();
        let with_id = |item: &Item| {
            let id = item["spec"]["providerID"].as_str()?;
            Some(format!(
                "{} {} has the provider ID {id}",
                item.resource.kind, item.key
            ))
        };
        Self {
            backend,
            made: objects.iter().filter(is_made).map(describe).collect(),
            objects: objects.iter().map(describe).collect(),
            provider_ids: objects.iter().filter_map(with_id).collect(),
        }
    }

    /// How it differs from another run's, in which IDs and addresses may have been others.
    pub fn compared_with(&self, expected: &Self) -> Vec<String> {
        let backend = differences(&self.backend, &expected.backend, without_numbers);
        [
            backend,
            differences(&self.objects, &expected.objects, without_numbers),
        ]
        .concat()
    }
}

fn describe(item: &Item) -> String {
    let mut words = vec![item.resource.kind.clone(), item.key.to_string()];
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

/// `+` and a line that is too much, or `-` and one that is missing.
pub fn differences(found: &[String], expected: &[String], key: fn(&str) -> String) -> Vec<String> {
    let mut missing = Vec::from_iter(expected);
    let mut lines = Vec::new();
    for line in found {
        match missing.iter().position(|other| key(other) == key(line)) {
            Some(index) => _ = missing.remove(index),
            None => lines.push(format!("+ {line}")),
        }
    }
    lines.extend(missing.into_iter().map(|line| format!("- {line}")));
    lines
}

/// Puts `#` for each word that has a digit, and for a UUID or the like as a whole.
pub fn without_numbers(text: &str) -> String {
    let mut result = String::new();
    for piece in text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '-') {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '-');
        let has_digit = |word: &str| word.contains(|c: char| c.is_ascii_digit());
        let is_hex = |part: &str| part.chars().all(|c| c.is_ascii_hexdigit());
        let is_number = |part: &str| has_digit(part) || has_digit(word) && is_hex(part);
        let mut parts = Vec::from_iter(
            word.split('-')
                .map(|part| if is_number(part) { "#" } else { part }),
        );
        parts.dedup_by(|one, other| (*one, *other) == ("#", "#"));
        result += &(parts.join("-") + &piece[word.len()..]);
    }
    result
}

pub async fn inventory(command: &str) -> anyhow::Result<Vec<String>> {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", command])
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = tokio::time::timeout(INVENTORY_TIME, shell.output()).await;
    let output = output
        .with_context(|| format!("the inventory command took more than {INVENTORY_TIME:?}"))??;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "the inventory command failed ({}): {}",
        output.status,
        complaint.trim()
    );
    let text = String::from_utf8_lossy(&output.stdout);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    Ok(lines.map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_may_differ_between_runs_and_counts_may_not() {
        let lines = |lines: &[&str]| Vec::from_iter(lines.iter().map(|&line| line.to_owned()));
        let expected = lines(&["vm web-1 id=0b7e1c2a-beef-4c1d at 10.0.0.7", "disk"]);
        let found = lines(&[
            "vm web-1 id=abcdefab-77aa-face at 10.0.0.8",
            "vm web-1 id=9 at 10.0.0.9",
        ]);
        let differences = differences(&found, &expected, without_numbers);
        assert_eq!(differences, ["+ vm web-1 id=9 at 10.0.0.9", "- disk"]);
    }
}
