//! Shows whether the host runs the plugin, and the conditions and events of the plugin's objects.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use capwasm_testenv::{GroupKind, Object};
use k8s_openapi::api::core::v1::Event;
use serde_json::Value;

use super::{Applied, Cluster};
use crate::author::progress;
use crate::capi::conditions::{PAUSED, READY};
use crate::kube::cache::{self, Read};
use crate::kube::metadata::provider_id;
use crate::kube::{CallResult, Code, Key, Resource, Selection, Tracker};
use crate::plugin::status::wasm_plugin;

/// A poll reads only the cache.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A host may refuse a revision for a moment, until it has seen the new CRDs and roles.
const REFUSAL_DELAY: Duration = Duration::from_secs(1);
/// After this long, it is worth saying that no host has reported on the revision.
const SILENCE_DELAY: Duration = Duration::from_secs(15);

pub async fn follow(cluster: &Cluster) -> Infallible {
    let mut follower = Follower::default();
    loop {
        if let Some(applied) = cluster.applied() {
            let results = [
                follower.show_objects(cluster, &applied).await,
                follower.show_plugin(cluster, &applied).await,
                follower.show_events(cluster, &applied).await,
            ];
            for error in results.into_iter().filter_map(Result::err) {
                cluster.show_once(format!("Not everything can be followed: {error}"));
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

#[derive(Default)]
struct Follower {
    plugin: Option<PluginState>,
    /// The subjects as they were last shown, with their resource versions.
    subjects_by_uid: HashMap<Box<str>, (u64, Object)>,
    /// This is `None` until the events from before this command have been passed over.
    event_versions_by_uid: Option<HashMap<Box<str>, u64>>,
    /// The revision under which each event was last shown. Its count then grows silently.
    revisions_by_event_uid: HashMap<Box<str>, Arc<Applied>>,
}

struct PluginState {
    applied: Arc<Applied>,
    line: String,
    /// This is `None` once the line has been shown.
    due_at: Option<Instant>,
}

impl Follower {
    async fn show_plugin(&mut self, cluster: &Cluster, applied: &Arc<Applied>) -> CallResult<()> {
        let key = Key::new(&cluster.plugin_namespace, &applied.name);
        let resource = wasm_plugin::resource();
        let found = Tracker::default()
            .value(&cluster.cache, &resource, &key)
            .await?;
        let plugin = Object::from(found.unwrap_or_default());
        let ready = condition(&plugin, READY).unwrap_or_default();
        let label = &applied.label;
        // All chunks have been applied, so a host that waits for one has yet to catch up.
        let is_current = plugin.text("/status/wantedDigest") == applied.digest.to_string()
            && ready["reason"] != "WaitingForChunks";
        let is_running = is_current && ready["status"] == "True";
        let (line, delay) = if is_running {
            (format!("The host runs {label}"), Duration::ZERO)
        } else if !is_current {
            (
                format!("No host has reported on {label} yet. Is one running?"),
                SILENCE_DELAY,
            )
        } else if ready["reason"] == "Compiling" {
            (format!("The host is compiling {label}"), REFUSAL_DELAY)
        } else {
            let serving = condition(&plugin, "Serving").unwrap_or_default();
            let [refusal, serving] = [ready, serving].map(cause);
            (
                format!("The host does not run {label}: {refusal}; {serving}"),
                REFUSAL_DELAY,
            )
        };

        self.plugin
            .take_if(|it| !Arc::ptr_eq(&it.applied, applied) || it.line != line);
        let state = self.plugin.get_or_insert_with(|| PluginState {
            applied: Arc::clone(applied),
            line,
            due_at: Some(Instant::now() + delay),
        });
        if state.due_at.take_if(|at| *at <= Instant::now()).is_some() {
            let time = is_running.then(|| applied.time_since_save());
            progress::show(&format!("{}{}", state.line, time.unwrap_or_default()));
        }
        Ok(())
    }

    async fn show_objects(&mut self, cluster: &Cluster, applied: &Applied) -> CallResult<()> {
        let mut current = HashSet::new();
        for spec in &applied.controllers {
            let resource = match cluster.resource_of(spec).await {
                // The host's refusal names a CRD that is missing.
                Err(error) if error.code == Code::UnknownKind => continue,
                resource => resource?,
            };
            for found in list(cluster, &resource).await? {
                let known = self.subjects_by_uid.get(&found.uid);
                if known.is_none_or(|(version, _)| *version != found.version) {
                    let object = Object::from(found.value());
                    for change in changes(known.map(|(_, old)| old), &object) {
                        progress::show(&format!("{}: {change}", object.display_name()));
                    }
                    self.subjects_by_uid
                        .insert(found.uid.clone(), (found.version, object));
                }
                current.insert(found.uid.clone());
            }
        }
        for (_, (_, gone)) in self
            .subjects_by_uid
            .extract_if(|uid, _| !current.contains(uid))
        {
            progress::show(&format!("{}: is gone", gone.display_name()));
        }
        Ok(())
    }

    async fn show_events(&mut self, cluster: &Cluster, applied: &Arc<Applied>) -> CallResult<()> {
        let events = list(cluster, &Resource::of::<Event>()).await?;
        let versions = events.iter().map(|it| (it.uid.clone(), it.version));
        let Some(known) = self.event_versions_by_uid.replace(versions.collect()) else {
            return Ok(());
        };
        for found in events
            .iter()
            .filter(|it| known.get(&it.uid) != Some(&it.version))
        {
            let event = Object::from(found.value());
            let about = &event["involvedObject"];
            let GroupKind { group, kind } = GroupKind::of(about);
            let is_subject = applied
                .controllers
                .iter()
                .any(|it| it.group == group && it.kind == kind);
            let is_plugin = kind == wasm_plugin::resource().kind && about["name"] == applied.name;
            let subject = self.subjects_by_uid.get(event.text("/involvedObject/uid"));
            let conditions = subject.map_or(&[][..], |(_, it)| conditions(it));
            if !(is_subject || is_plugin) || conditions.iter().any(|it| cause(it) == cause(&event))
            {
                continue;
            }
            let shown = self
                .revisions_by_event_uid
                .insert(found.uid.clone(), Arc::clone(applied));
            if shown.is_none_or(|shown| !Arc::ptr_eq(&shown, applied)) {
                let key = Key::new(
                    event.text("/involvedObject/namespace"),
                    event.text("/involvedObject/name"),
                );
                let severity = event.text("/type");
                progress::show(&format!("{kind} {key}: {severity} event {}", cause(&event)));
            }
        }
        Ok(())
    }
}

async fn list(cluster: &Cluster, resource: &Resource) -> CallResult<Vec<Arc<cache::Object>>> {
    let all = Read::of(Selection::default());
    Tracker::default().list(&cluster.cache, resource, all).await
}

/// Returns a phrase for each thing about a subject that is new.
fn changes(old: Option<&Object>, new: &Object) -> Vec<String> {
    let describe = |it: &Value| {
        format!(
            "{}={} {}",
            text(&it["type"]),
            text(&it["status"]),
            cause(it)
        )
    };
    let mut changes = Vec::new();
    if new.is_terminating() && !old.is_some_and(Object::is_terminating) {
        changes.push("is being deleted".into());
    }
    for current in conditions(new) {
        let is_news = match old.and_then(|old| condition(old, text(&current["type"]))) {
            Some(earlier) => describe(earlier) != describe(current),
            None => !(current["type"] == PAUSED && current["status"] == "False"),
        };
        changes.extend(is_news.then(|| describe(current)));
    }
    if let Some(id) =
        provider_id(new).filter(|&id| old.and_then(|old| provider_id(old)) != Some(id))
    {
        changes.push(format!("has the provider ID {id}"));
    }
    changes
}

fn conditions(object: &Object) -> &[Value] {
    match object.items("/status/v1beta2/conditions") {
        [] => object.items("/status/conditions"),
        conditions => conditions,
    }
}

fn condition<'a>(object: &'a Object, type_: &str) -> Option<&'a Value> {
    conditions(object).iter().find(|it| it["type"] == type_)
}

/// Returns the reason and the message of a condition or an event, on one line.
fn cause(of: &Value) -> String {
    let mut parts = vec![text(&of["reason"]), text(&of["message"])];
    parts.retain(|part| !part.is_empty());
    parts.join(": ").replace(['\n', '\t'], " ")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn machine(ready: &str, paused: &str, time: u32) -> Object {
        let conditions = json!([
            {"type": "Ready", "status": ready, "reason": "Why", "message": "a\nb", "lastTransitionTime": time},
            {"type": "Paused", "status": paused},
        ]);
        json!({"spec": {"providerID": "a://1"}, "status": {"conditions": conditions}}).into()
    }

    #[test]
    fn only_what_has_changed_is_shown() {
        let first = machine("False", "False", 1);
        let expected = ["Ready=False Why: a b", "has the provider ID a://1"];
        assert_eq!(changes(None, &first), expected);
        assert_eq!(
            changes(Some(&first), &machine("False", "False", 2)),
            [""; 0]
        );
        let paused = machine("False", "True", 1);
        assert_eq!(changes(Some(&paused), &first), ["Paused=False "]);
    }
}
