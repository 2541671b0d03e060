//! Turns a host's log into the lines that matter to a plugin's author.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use super::{Applied, Cluster};
use crate::author::progress;

/// The levels at which a host logs all that the plugin says, and the end of each pass.
pub const LOG_LEVELS: &str = "plugin=debug,capwasm::reconcile::pass::write_outcome=debug";
const END_OF_PASS: &str = "pass finished";
const PLUGIN_TARGET: &str = "plugin";
/// This logs the failures of passes, which their objects' conditions or events show as well.
const FAILURE_TARGET: &str = "capwasm::reconcile::pass::events";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    level: String,
    target: String,
    message: String,
    outcome: String,
    error: Option<String>,
    span: Span,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Span {
    plugin: String,
    controller: String,
    object: String,
    revision: String,
}

impl Entry {
    /// Reads a line in either of the host's formats. Of text, it reads only the lines of passes.
    fn parse(line: &str) -> Option<Self> {
        if line.starts_with('{') {
            return serde_json::from_str(line).ok();
        }
        let (head, rest) = line.split_once(" pass{")?;
        let (fields, rest) = rest.split_once("}: ")?;
        let (target, message) = rest.split_once(": ")?;
        let field = |name: &str| {
            let mut fields = fields.split(' ').filter_map(|it| it.split_once('='));
            fields
                .find(|(key, _)| *key == name)
                .unwrap_or_default()
                .1
                .to_owned()
        };
        Some(Self {
            level: head.rsplit(' ').next()?.into(),
            target: target.into(),
            message: message.trim_end().into(),
            span: Span {
                plugin: field("plugin"),
                controller: field("controller"),
                object: field("object"),
                revision: field("revision"),
            },
            ..Self::default()
        })
    }
}

#[derive(Default)]
pub struct HostLog {
    /// The host logs at [`LOG_LEVELS`], and runs no other plugin.
    is_own_host: bool,
    passes_by_subject: HashMap<String, Passes>,
    /// The short digest of the last revision that was shown to be acting.
    acting: String,
}

#[derive(Default)]
struct Passes {
    revision: String,
    /// What the last pass logged, if it failed. Its retries do not show these lines again.
    failed_lines: HashSet<String>,
    current_lines: HashSet<String>,
}

impl HostLog {
    pub fn of_own_host() -> Self {
        Self {
            is_own_host: true,
            ..Self::default()
        }
    }

    pub(super) fn show(&mut self, line: &str, cluster: &Cluster) {
        for line in self.lines_for(line, cluster.applied().as_deref()) {
            progress::show(&line);
        }
    }

    pub(super) fn lines_for(&mut self, line: &str, applied: Option<&Applied>) -> Vec<String> {
        let Some(entry) = Entry::parse(line) else {
            return Vec::from_iter(self.is_own_host.then(|| format!("host: {line}")));
        };
        let span = &entry.span;
        let level = entry.level.to_lowercase();
        let text = match &entry.error {
            Some(error) => format!("{}: {error}", entry.message),
            None => entry.message.clone(),
        };
        if span.object.is_empty() {
            // What the host says about loading the plugin is in the plugin's status.
            let is_shown = self.is_own_host && span.plugin.is_empty() && level != "info";
            return Vec::from_iter(is_shown.then(|| format!("host: {level}: {text}")));
        }
        let subject = format!("{} {}", span.controller, span.object);
        let is_shown = match &*entry.target {
            PLUGIN_TARGET => true,
            FAILURE_TARGET => false,
            _ => level != "debug",
        };
        let line = is_shown.then(|| format!("{subject}: {level}: {text}"));
        if !self.is_own_host {
            let is_ours = applied.is_some_and(|it| it.name == span.plugin);
            return Vec::from_iter(line.filter(|_| is_ours));
        }

        let mut lines = Vec::new();
        let passes = self.passes_by_subject.entry(subject).or_default();
        if passes.revision != span.revision && !span.revision.is_empty() {
            let is_swap = !passes.revision.is_empty() && self.acting != span.revision;
            if let Some(applied) =
                applied.filter(|it| is_swap && it.digest.short() == span.revision)
            {
                lines.push(format!(
                    "{} is acting{}",
                    applied.label,
                    applied.time_since_save()
                ));
                self.acting.clone_from(&span.revision);
            }
            *passes = Passes {
                revision: span.revision.clone(),
                ..Passes::default()
            };
        }
        if let Some(line) = line {
            passes.current_lines.insert(line.clone());
            lines.extend(Some(line).filter(|line| !passes.failed_lines.contains(line)));
        } else if entry.message == END_OF_PASS {
            passes.failed_lines = std::mem::take(&mut passes.current_lines);
            if entry.outcome != "failure" {
                passes.failed_lines.clear();
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pass(log: &mut HostLog, revision: &str, outcome: &str) -> Vec<String> {
        let span =
            json!({"plugin": "acme", "controller": "M", "object": "a/b", "revision": revision});
        let entries = [
            json!({"level": "ERROR", "target": "plugin", "message": "main.go:7", "span": span}),
            json!({"level": "WARN", "target": FAILURE_TARGET, "message": "trapped", "span": span}),
            json!({"level": "DEBUG", "message": END_OF_PASS, "outcome": outcome, "span": span}),
        ];
        entries
            .iter()
            .flat_map(|it| log.lines_for(&it.to_string(), None))
            .collect()
    }

    #[test]
    fn the_retries_of_a_failure_do_not_repeat_its_log() {
        let log = &mut HostLog::of_own_host();
        let shown = ["M a/b: error: main.go:7"];
        assert_eq!(pass(log, "1", "failure"), shown);
        assert_eq!(pass(log, "1", "failure"), [""; 0]);
        assert_eq!(pass(log, "1", "failure"), [""; 0]);
        assert_eq!(pass(log, "2", "done"), shown);
        assert_eq!(pass(log, "2", "done"), shown);
    }
}
