//! Reads and writes conditions, in whichever of Cluster API's two formats the CRD has.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::outcome::{Cause, Outcome, camel_case};
use super::schema::{Schema, ServedKind};
use crate::kube::events::Event;
use crate::kube::names::is_qualified_name;
use crate::kube::{CallResult, Code};
use crate::util::merge_patch::{self, at, items, setting};

pub const READY: &str = "Ready";
pub const PAUSED: &str = "Paused";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub type_: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub severity: Option<String>,
}

/// Cluster API reads the second list whenever it exists, so the host writes both.
const LIST_PATHS: [&[&str]; 2] = [
    &["status", "conditions"],
    &["status", "v1beta2", "conditions"],
];

/// The time and generation that every condition of one write gets.
#[derive(Clone, Copy)]
pub struct ObservedAt<'a> {
    pub now: &'a str,
    pub generation: Option<i64>,
}

impl Condition {
    pub fn new(type_: &str, is_true: bool, reason: &str, message: &str) -> Self {
        Self {
            type_: type_.into(),
            status: if is_true { "True" } else { "False" }.into(),
            reason: reason.into(),
            message: message.into(),
            severity: None,
        }
    }

    pub fn paused(paused: bool) -> Self {
        let reason = if paused { "Paused" } else { "NotPaused" };
        Self::new(PAUSED, paused, reason, "")
    }

    pub fn ready(outcome: &Outcome) -> Self {
        let not_ready = |Cause { reason, message }: &Cause, severity: &str| Self {
            severity: Some(severity.into()),
            ..Self::new(READY, false, reason, message)
        };
        match outcome {
            Outcome::Done => Self::new(READY, true, "Ready", ""),
            Outcome::Wait { cause, .. } => not_ready(cause, "Info"),
            Outcome::Failure { cause, retry: true } => not_ready(cause, "Warning"),
            Outcome::Failure { cause, .. } => not_ready(cause, "Error"),
        }
    }

    pub fn check(&self) -> CallResult<()> {
        let severity = self.severity.as_deref();
        let problem = if !is_qualified_name(&self.type_) {
            "has a type that Kubernetes would refuse"
        } else if !["True", "False", "Unknown"].contains(&self.status.as_str()) {
            "needs the status True, False or Unknown"
        } else if !matches!(severity, None | Some("Error" | "Warning" | "Info")) {
            "can have the severity Error, Warning or Info"
        } else {
            return Ok(());
        };
        Err(Code::Invalid.because(format!("the condition {:?} {problem}", self.type_)))
    }

    /// Turns the condition into an event, for a CRD that has no conditions.
    pub fn into_event(self) -> Event {
        let is_severe = self.severity.is_some_and(|severity| severity != "Info");
        let message = format!("{} is {}: {}", self.type_, self.status, self.message);
        let reason = Some(self.reason).filter(|reason| !reason.is_empty());
        Event {
            warning: self.status == "False" && is_severe,
            message: message.trim_end_matches([':', ' ']).into(),
            reason: reason.unwrap_or(self.type_),
        }
    }

    fn render(
        &self,
        format: &Schema,
        stored: Option<&Value>,
        observed_at: ObservedAt<'_>,
    ) -> Value {
        let unchanged = stored.filter(|stored| stored["status"] == self.status);
        let since = unchanged.and_then(|stored| stored["lastTransitionTime"].as_str());
        let since = since.unwrap_or(observed_at.now);
        let mut entry = json!({"type": self.type_, "status": self.status});
        let mut set = |field: &str, value: Value| {
            if format.kept(&[field]).is_some() && !value.is_null() {
                entry[field] = value;
            }
        };
        set("lastTransitionTime", since.into());
        if !self.reason.is_empty() {
            set("reason", camel_case(&self.reason).into());
        } else if format.requires("reason") {
            set("reason", camel_case(&self.type_).into());
        }
        if !self.message.is_empty() || format.requires("message") {
            set("message", self.message.as_str().into());
        }
        if self.status == "False" {
            set("severity", self.severity.as_deref().into());
        }
        set("observedGeneration", observed_at.generation.into());
        entry
    }
}

pub fn are_supported(served_kind: &ServedKind) -> bool {
    lists(served_kind).next().is_some()
}

fn lists(served_kind: &ServedKind) -> impl Iterator<Item = (&'static [&'static str], &Schema)> {
    let declared = |path| Some((path, served_kind.schema.declared(path)?.item()));
    LIST_PATHS.into_iter().filter_map(declared)
}

/// The status, reason and message of a stored condition.
pub fn state(object: &Value, type_: &str) -> Option<[Value; 3]> {
    let mut stored = LIST_PATHS.iter().flat_map(|path| items(at(object, path)));
    let condition = stored.find(|condition| condition["type"] == type_)?;
    Some(["status", "reason", "message"].map(|field| condition[field].clone()))
}

/// Replaces, appends or (with `None`) removes one condition, and leaves the others as they are.
pub fn set(
    object: &mut Value,
    served_kind: &ServedKind,
    type_: &str,
    condition: Option<&Condition>,
    observed_at: ObservedAt<'_>,
) {
    for (path, format) in lists(served_kind) {
        let mut list = items(at(object, path)).to_vec();
        match (list.iter().position(|c| c["type"] == type_), condition) {
            (Some(i), Some(new)) => list[i] = new.render(format, Some(&list[i]), observed_at),
            (None, Some(new)) => list.push(new.render(format, None, observed_at)),
            (Some(i), None) => drop(list.remove(i)),
            (None, None) => continue,
        }
        merge_patch::apply(object, &setting(path, list));
    }
}

pub fn differ(one: &Value, other: &Value) -> bool {
    let differs = |path| at(one, path) != at(other, path);
    LIST_PATHS.into_iter().any(differs)
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::capi::schema::tests::served_kind;

    pub fn old_format() -> Value {
        json!({"items": {"properties": {
            "type": {}, "status": {}, "lastTransitionTime": {}, "reason": {}, "message": {},
            "severity": {},
        }}})
    }

    fn new_format() -> Value {
        json!({"items": {"required": ["reason", "message"], "properties": {
            "type": {}, "status": {}, "lastTransitionTime": {}, "reason": {}, "message": {},
            "observedGeneration": {},
        }}})
    }

    fn put(object: &mut Value, served_kind: &ServedKind, condition: &Condition, now: &str) {
        let generation = Some(7);
        let observed_at = ObservedAt { now, generation };
        let type_ = &condition.type_;
        set(object, served_kind, type_, Some(condition), observed_at);
    }

    #[test]
    fn each_list_gets_its_own_format() {
        let status = json!({
            "conditions": old_format(),
            "v1beta2": {"properties": {"conditions": new_format()}},
        });
        let served_kind = served_kind(&[], json!({}), status);
        let mut object = json!({});
        let waiting = Condition::ready(&Outcome::wait(Cause::new("Booting", "")));
        put(&mut object, &served_kind, &waiting, "t1");
        let up = Condition::new("Up", true, "", "");
        put(&mut object, &served_kind, &up, "t1");
        let expected = json!({
            "conditions": [
                {"type": "Ready", "status": "False", "lastTransitionTime": "t1",
                 "reason": "Booting", "severity": "Info"},
                {"type": "Up", "status": "True", "lastTransitionTime": "t1"},
            ],
            "v1beta2": {"conditions": [
                {"type": "Ready", "status": "False", "lastTransitionTime": "t1",
                 "reason": "Booting", "message": "", "observedGeneration": 7},
                {"type": "Up", "status": "True", "lastTransitionTime": "t1",
                 "reason": "Up", "message": "", "observedGeneration": 7},
            ]},
        });
        assert_eq!(object["status"], expected);
    }

    #[test]
    fn only_a_new_status_changes_the_time_and_other_conditions_stay_in_place() {
        let served_kind = served_kind(&[], json!({}), json!({"conditions": old_format()}));
        let theirs = json!({"type": "Theirs", "status": "True", "lastTransitionTime": "t0"});
        let mut object = json!({"status": {"conditions": [theirs]}});
        let mut put = |type_, is_true, reason, now| {
            let condition = Condition::new(type_, is_true, reason, "");
            put(&mut object, &served_kind, &condition, now);
            let list = items(&object["status"]["conditions"]);
            assert_eq!(list[0], theirs);
            Value::from_iter(list[1..].iter().map(|c| c["lastTransitionTime"].clone()))
        };
        put("Z", false, "One", "t1");
        put("A", true, "", "t2");
        assert_eq!(put("Z", false, "Two", "t3"), json!(["t1", "t2"]));
        assert_eq!(put("Z", true, "", "t4"), json!(["t4", "t2"]));
    }
}
