//! Collects a pass's changes to its subject, and merges them with other writers' changes.

use serde_json::{Map, Value};

use super::conditions::{self, Condition, ObservedAt, PAUSED, READY};
use super::controller_spec::ControllerSpec;
use super::metadata::BLOCK_MOVE;
use super::provider_results;
use super::schema::ServedKind;
use crate::kube::metadata::{annotation, is_annotated};
use crate::kube::{CallError, CallResult, Code};
use crate::util::merge_patch::{self, at, items, setting};

/// Cluster API's own bound on a list of conditions.
const MAX_CONDITIONS: usize = 32;
/// The API server refuses larger requests.
const MAX_STAGED_BYTES: usize = 3 * 1024 * 1024;

const OWNERS: &[&str] = &["metadata", "ownerReferences"];
const WRITABLE_METADATA: [&str; 3] = ["labels", "annotations", "ownerReferences"];

/// The two requests that a kind with a status subresource needs, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Main,
    Status,
}

pub struct StagedChanges {
    /// The subject as the pass saw it.
    base: Value,
    wanted: Value,
    /// The conditions to set, by type. `None` removes the condition.
    conditions: Vec<(String, Option<Condition>)>,
    /// Whether to record that this generation was reconciled.
    observed: bool,
}

impl StagedChanges {
    pub fn new(base: Value) -> Self {
        Self {
            wanted: base.clone(),
            base,
            conditions: Vec::new(),
            observed: false,
        }
    }

    pub fn base(&self) -> &Value {
        &self.base
    }

    pub fn wanted(&self) -> &Value {
        &self.wanted
    }

    /// Stages all of a merge patch, or nothing. The caller ensures that the patch and its
    /// `metadata` are JSON objects.
    pub fn patch(&mut self, patch: &Value, served_kind: &ServedKind) -> CallResult<()> {
        let invalid = |message: String| Err(Code::Invalid.because(message));
        if let Some(field) = served_kind.schema.dropped_field(patch) {
            return invalid(format!("the installed CRD has no field {field}"));
        }
        let mut wanted = self.wanted.clone();
        merge_patch::apply(&mut wanted, patch);
        if conditions::differ(&self.wanted, &wanted) {
            return invalid("conditions are set one by one, not through a patch".into());
        }
        if let Some(field) = reserved_field(&merge_patch::diff(&self.wanted, &wanted)) {
            return invalid(format!("a plugin cannot change its subject's {field}"));
        }
        if wanted.to_string().len() > MAX_STAGED_BYTES {
            return Err(Code::TooLarge.because("the subject would grow past 3 MiB"));
        }
        self.wanted = wanted;
        Ok(())
    }

    pub fn set_condition(&mut self, condition: Condition) -> CallResult<()> {
        condition.check()?;
        if self.conditions.len() >= MAX_CONDITIONS && !self.sets_condition(&condition.type_) {
            return Err(Code::Invalid.because(format!("more than {MAX_CONDITIONS} conditions")));
        }
        self.override_condition(condition);
        Ok(())
    }

    /// Stages one of the host's conditions, unless the plugin has staged one of that type.
    pub fn default_condition(&mut self, condition: Condition) {
        if !self.sets_condition(&condition.type_) {
            self.override_condition(condition);
        }
    }

    /// Stages a condition without checks, in place of any staged one of that type.
    pub fn override_condition(&mut self, condition: Condition) {
        self.put(condition.type_.clone(), Some(condition));
    }

    pub fn remove_condition(&mut self, type_: String) {
        self.conditions.retain(|(staged, _)| *staged != type_);
        if conditions::state(&self.base, &type_).is_some() {
            self.put(type_, None);
        }
    }

    fn sets_condition(&self, type_: &str) -> bool {
        self.conditions.iter().any(|(staged, _)| staged == type_)
    }

    fn put(&mut self, type_: String, condition: Option<Condition>) {
        let mut conditions = self.conditions.iter_mut();
        match conditions.find(|(staged, _)| *staged == type_) {
            Some((_, staged)) => *staged = condition,
            None => self.conditions.push((type_, condition)),
        }
    }

    pub fn block_move(&mut self, blocked: bool) {
        if blocked != is_annotated(&self.wanted, BLOCK_MOVE) {
            self.annotate(BLOCK_MOVE, blocked.then(String::new));
        }
    }

    /// Stages one of the host's annotations, or with `None` its removal.
    pub fn annotate(&mut self, key: &str, value: Option<String>) {
        if annotation(&self.wanted, key) != value.as_deref() {
            let patch = setting(&["metadata", "annotations", key], value);
            merge_patch::apply(&mut self.wanted, &patch);
        }
    }

    /// Drops the staged conditions and terminal failure, and keeps the other changes.
    pub fn keep_last_known_state(&mut self) {
        self.conditions.clear();
        if self.wanted["status"].is_object() {
            let patch = provider_results::without_new_failure(&self.base);
            merge_patch::apply(&mut self.wanted, &patch);
        }
    }

    /// Applies a patch that has already been written, without losing the staged changes.
    pub(super) fn include_written(&mut self, patch: &Value) {
        merge_patch::apply(&mut self.base, patch);
        merge_patch::apply(&mut self.wanted, patch);
    }

    pub fn observe_generation(&mut self) {
        self.observed = true;
    }

    /// Starts again from `saved`. Conditions stay, since a plugin's `Ready` must
    /// still win over the host's at the end of the pass.
    pub(super) fn rebase(&mut self, saved: Value) {
        self.wanted = saved.clone();
        self.base = saved;
    }

    /// The patch that brings `part` of `current` to what is staged. `current` may be
    /// newer than what the pass saw; it is a conflict if that changed the same array.
    pub(super) fn patch_for(
        &self,
        part: Part,
        current: &Value,
        spec: &ControllerSpec,
        served_kind: &ServedKind,
        observed_at: ObservedAt<'_>,
    ) -> CallResult<Map<String, Value>> {
        let in_part = |field: &str| {
            (field == "status" && served_kind.has_status_subresource) == (part == Part::Status)
        };
        let mut changes = merge_patch::diff(&self.base, &self.wanted);
        changes.retain(|field, _| in_part(field));
        let mut changes = Value::from(changes);
        let metadata = changes.get_mut("metadata").and_then(Value::as_object_mut);
        let owners = metadata.and_then(|metadata| metadata.remove("ownerReferences"));
        if let Some(array) = merge_patch::contested_array(&changes, &self.base, current) {
            return Err(changed_by_another_writer(&array));
        }

        let mut target = current.clone();
        merge_patch::apply(&mut target, &changes);
        if owners.is_some() {
            merge_patch::apply(&mut target, &setting(OWNERS, self.merged_owners(current)));
        }
        if in_part("status") {
            self.apply_conditions(&mut target, spec, served_kind, observed_at)?;
            let observed = ["status", "observedGeneration"];
            if self.observed && served_kind.schema.declared(&observed).is_some() {
                merge_patch::apply(&mut target, &setting(&observed, observed_at.generation));
            }
            if spec.role.is_infrastructure() {
                provider_results::keep_provisioned(current, &mut target);
            }
            provider_results::default_ready(served_kind, &mut target);
        }
        Ok(merge_patch::diff(current, &target))
    }

    fn apply_conditions(
        &self,
        target: &mut Value,
        spec: &ControllerSpec,
        served_kind: &ServedKind,
        observed_at: ObservedAt<'_>,
    ) -> CallResult<()> {
        for (type_, condition) in &self.conditions {
            let owned =
                [READY, PAUSED].contains(&type_.as_str()) || spec.conditions.contains(type_);
            let theirs = conditions::state(target, type_);
            conditions::set(target, served_kind, type_, condition.as_ref(), observed_at);
            let ours = conditions::state(target, type_);
            if !owned && theirs != conditions::state(&self.base, type_) && theirs != ours {
                return Err(changed_by_another_writer(&format!("the condition {type_}")));
            }
        }
        Ok(())
    }

    /// The owners of `current`, without those that the pass removed and with those that it added.
    fn merged_owners(&self, current: &Value) -> Option<Vec<Value>> {
        let [base, wanted, current] =
            [&self.base, &self.wanted, current].map(|o| items(at(o, OWNERS)));
        let added = || wanted.iter().filter(|owner| !base.contains(owner));
        let is_kept = |owner: &&Value| {
            let same = |other: &Value| other["uid"] == owner["uid"];
            let removed = base.iter().any(same) && !wanted.iter().any(same);
            !removed && !added().any(same)
        };
        let owners = Vec::from_iter(current.iter().filter(is_kept).chain(added()).cloned());
        Some(owners).filter(|owners| !owners.is_empty())
    }
}

fn reserved_field(changes: &Map<String, Value>) -> Option<String> {
    let metadata = changes.get("metadata").and_then(Value::as_object);
    let mut metadata = metadata.into_iter().flat_map(Map::keys);
    if let Some(field) = metadata.find(|field| !WRITABLE_METADATA.contains(&field.as_str())) {
        return Some(format!("metadata.{field}"));
    }
    let mut type_fields = ["apiVersion", "kind"].into_iter().map(String::from);
    type_fields.find(|field| changes.contains_key(field))
}

fn changed_by_another_writer(what: &str) -> CallError {
    CallError::conflict(format!("somebody else changed {what} during the pass"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::capi::conditions::tests::old_format;
    use crate::capi::controller_spec::tests::controller;
    use crate::capi::schema;

    fn served_kind() -> ServedKind {
        let status = json!({"ready": {}, "hosts": {}, "conditions": old_format()});
        schema::tests::served_kind(&[], json!({"size": {}, "disks": {}}), status)
    }

    fn staged(base: Value, patch: Value) -> StagedChanges {
        let mut staged = StagedChanges::new(base);
        staged.patch(&patch, &served_kind()).unwrap();
        staged
    }

    fn patch(staged: &StagedChanges, part: Part, current: &Value) -> CallResult<Value> {
        let spec = controller(json!({"conditions": ["Ours"]}));
        let observed_at = ObservedAt {
            now: "now",
            generation: Some(1),
        };
        let patch = staged.patch_for(part, current, &spec, &served_kind(), observed_at);
        patch.map(Value::from)
    }

    #[test]
    fn only_what_differs_is_sent_and_each_part_gets_its_own() {
        let base = json!({"spec": {"size": 1, "disks": [1]}, "status": {"hosts": ["a"]}});
        let changes = json!({"spec": {"size": 2, "disks": [1]}, "status": {"hosts": ["a"]}});
        let staged = staged(base.clone(), changes);
        let resize = json!({"spec": {"size": 2}});
        assert_eq!(patch(&staged, Part::Main, &base), Ok(resize));
        assert_eq!(patch(&staged, Part::Status, &base), Ok(json!({})));
    }

    #[test]
    fn what_a_plugin_may_not_write_is_refused_when_staged() {
        let base = json!({"kind": "A", "metadata": {"name": "a"}, "status": {"conditions": [{}]}});
        let finalizers = json!({"metadata": {"finalizers": []}});
        for (patch, expected) in [
            (json!({"spec": {"colour": 1}}), "no field spec.colour"),
            (finalizers, "metadata.finalizers"),
            (json!({"kind": "B"}), "kind"),
            (json!({"status": {"conditions": []}}), "one by one"),
            (json!({"status": null}), "one by one"),
        ] {
            let mut staged = StagedChanges::new(base.clone());
            let error = staged.patch(&patch, &served_kind()).unwrap_err();
            assert!(error.message.contains(expected), "{error}");
            assert_eq!(staged.wanted(), &base);
        }
    }

    #[test]
    fn an_array_that_somebody_else_changed_is_a_conflict() {
        let disks = |disks: &[u8]| json!({"spec": {"disks": disks}});
        let staged = staged(disks(&[1]), disks(&[1, 2]));
        let resized = json!({"spec": {"disks": [1], "size": 9}});
        assert_eq!(patch(&staged, Part::Main, &resized), Ok(disks(&[1, 2])));
        let error = patch(&staged, Part::Main, &disks(&[3])).unwrap_err();
        assert!(error.is_conflict() && error.message.contains("spec.disks"));
    }

    #[test]
    fn owners_are_merged_one_by_one() {
        let owner = |uid: &&str| json!({"uid": uid});
        let owned_by = |uids: &[&str]| setting(OWNERS, Value::from_iter(uids.iter().map(owner)));
        let staged = staged(owned_by(&["kept", "removed"]), owned_by(&["kept", "ours"]));
        let current = owned_by(&["kept", "removed", "theirs"]);
        let merged = patch(&staged, Part::Main, &current);
        assert_eq!(merged, Ok(owned_by(&["kept", "theirs", "ours"])));
    }

    #[test]
    fn an_owned_condition_wins_and_a_differing_edit_to_another_is_a_conflict() {
        let theirs =
            |type_| json!({"status": {"conditions": [{"type": type_, "status": "False"}]}});
        let after = |ours, is_true, current: &Value| {
            let mut staged = StagedChanges::new(json!({}));
            staged.set_condition(Condition::new(ours, is_true, "", ""))?;
            let list = patch(&staged, Part::Status, current)?["status"]["conditions"].take();
            let statuses = items(&list).iter().map(|c| c["status"].clone());
            CallResult::Ok(Value::from_iter(statuses))
        };
        for (ours, is_true, other, expected) in [
            ("Ours", true, "Ours", json!(["True"])),
            ("Ours", true, "Other", json!(["False", "True"])),
            ("Other", false, "Other", json!(["False"])),
        ] {
            assert_eq!(after(ours, is_true, &theirs(other)), Ok(expected));
        }
        let error = after("Other", true, &theirs("Other")).unwrap_err();
        assert!(error.is_conflict());
    }

    #[test]
    fn a_provisioned_subject_stays_provisioned() {
        let base = json!({"status": {"ready": true}});
        let staged = staged(base.clone(), json!({"status": {"ready": false}}));
        assert_eq!(patch(&staged, Part::Status, &base), Ok(json!({})));
    }
}
