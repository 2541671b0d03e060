//! Writes the subject of a pass, in an order that Cluster API can rely on.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::conditions::{self, ObservedAt};
use super::controller_spec::{ControllerSpec, Role};
use super::credentials::CREDENTIALS;
use super::ownership::{
    BACKEND, MARK, OwnerRecord, OwnershipClaim, PROVIDER_ID_HOLDER, PROVIDER_ID_SEAL,
};
use super::rules::state;
use super::schema::ServedKind;
use super::staged_changes::{Part, StagedChanges};
use crate::kube::cache::{Operation, Write};
use crate::kube::events::Reference;
use crate::kube::metadata::{annotation, finalizers, has_finalizer};
use crate::kube::{Cache, CallError, CallResult, Freshness, Object, Projection, Resource, Tracker};
use crate::util::clock::timestamp;
use crate::util::merge_patch;

const MAX_CONFLICT_RETRIES: usize = 5;

/// A controller's kind as the cluster serves it.
#[derive(Debug, PartialEq)]
pub struct Binding {
    pub spec: ControllerSpec,
    pub resource: Arc<Resource>,
    pub served_kind: ServedKind,
    /// The name of the CRD, unless the kind is built in.
    pub crd: Option<String>,
}

pub struct Subject {
    pub binding: Arc<Binding>,
    pub staged: StagedChanges,
    cache: Arc<Cache>,
    stored: Arc<Object>,
    /// The generation that the pass saw or wrote. It does not follow another writer's edits.
    generation: Option<i64>,
}

impl Subject {
    pub fn new(binding: Arc<Binding>, cache: Arc<Cache>, stored: Arc<Object>) -> Self {
        let value = stored.value();
        Self {
            generation: generation(&value),
            staged: StagedChanges::new(value),
            binding,
            cache,
            stored,
        }
    }

    pub fn stored(&self) -> &Arc<Object> {
        &self.stored
    }

    pub fn reference(&self) -> Reference {
        Reference::to(&self.binding.resource, &self.stored)
    }

    /// Whether the host writes the conditions `Ready` and `Paused` on the subject.
    pub fn shows_conditions(&self) -> bool {
        self.binding.spec.reports_ready() && conditions::are_supported(&self.binding.served_kind)
    }

    pub fn stage(&mut self, patch: &Value) -> CallResult<()> {
        self.staged.patch(patch, &self.binding.served_kind)
    }

    pub fn discard_staged(&mut self) {
        self.staged = StagedChanges::new(self.stored.value());
    }

    /// What the stored subject claims to own.
    pub fn claim(&self) -> OwnershipClaim {
        OwnershipClaim::of(self.staged.base(), self.binding.spec.finalizer.as_deref())
    }

    /// Writes what must be stored before the plugin has any effect: the finalizer and, for an
    /// infrastructure role, the ownership annotations. A conflict is not retried, because the newer
    /// subject may be paused or terminating and must go through the gates again.
    pub async fn store_finalizer_and_mark(
        &mut self,
        tracker: &mut Tracker,
        owner_record: &OwnerRecord,
    ) -> CallResult<()> {
        let OwnerRecord { mark, seal } = owner_record;
        let subject = self.staged.base();
        let spec = &self.binding.spec;
        let mut patch = json!({});
        if let Some(finalizer) = spec.finalizer.as_deref()
            && !has_finalizer(subject, finalizer)
        {
            patch["metadata"]["finalizers"] =
                [finalizers(subject), &[finalizer.into()]].concat().into();
        }
        let text = mark.to_string();
        if spec.role.is_infrastructure() && annotation(subject, MARK) != Some(&text) {
            patch["metadata"]["annotations"][MARK] = text.into();
        }
        if spec.role == Role::InfraMachine
            && let Some(record) = self.claim().holder_record(mark)
            && annotation(subject, PROVIDER_ID_HOLDER) != Some(&record)
        {
            patch["metadata"]["annotations"][PROVIDER_ID_HOLDER] = record.into();
        }
        if seal.is_some() && annotation(subject, PROVIDER_ID_SEAL) != seal.as_deref() {
            patch["metadata"]["annotations"][PROVIDER_ID_SEAL] = seal.as_deref().into();
        }
        if patch != json!({}) {
            self.send(tracker, Part::Main, patch).await?;
            self.discard_staged();
        }
        Ok(())
    }

    /// Writes the staged annotations for the credentials, the backend and the plugin's state. Without
    /// them, a resource that a request creates could not be found again after a crash.
    pub async fn store_records(&mut self, tracker: &mut Tracker) -> CallResult<()> {
        let stored = self.staged.base();
        let wanted = self.staged.wanted();
        let changed = [CREDENTIALS, BACKEND, state::ANNOTATION]
            .into_iter()
            .filter(|key| annotation(stored, key) != annotation(wanted, key));
        let records =
            Map::from_iter(changed.map(|key| (key.into(), annotation(wanted, key).into())));
        if records.is_empty() {
            return Ok(());
        }
        self.annotate(tracker, records.into()).await
    }

    /// Writes some of the host's annotations now, and nothing that is staged.
    pub async fn annotate(&mut self, tracker: &mut Tracker, annotations: Value) -> CallResult<()> {
        let changes = json!({"metadata": {"annotations": annotations}});
        self.write(tracker, Part::Main, |_, current| {
            let mut wanted = current.clone();
            merge_patch::apply(&mut wanted, &changes);
            Ok(merge_patch::diff(current, &wanted))
        })
        .await?;
        self.staged.include_written(&changes);
        Ok(())
    }

    /// Writes all staged changes. Metadata and spec go first, so that nobody sees `provisioned`
    /// without the provider ID or the endpoint. A failure or cancellation may leave only those
    /// written.
    pub async fn save(&mut self, tracker: &mut Tracker) -> CallResult<()> {
        for part in [Part::Main, Part::Status] {
            let patch_for = |subject: &Self, current: &Value| subject.patch_for(part, current);
            self.write(tracker, part, patch_for).await?;
        }
        self.staged.rebase(self.stored.value());
        Ok(())
    }

    /// Saves, and removes the finalizer and the credentials annotation with the last write.
    pub async fn release(&mut self, tracker: &mut Tracker) -> CallResult<()> {
        let status = self.patch_for(Part::Status, &self.stored.value())?;
        if !status.is_empty() {
            self.save(tracker).await?;
        }
        // The credentials belong to the controller that has the finalizer.
        if self.binding.spec.finalizer.is_some() {
            self.staged.annotate(CREDENTIALS, None);
        }
        self.write(tracker, Part::Main, |subject, current| {
            let mut changes = subject.patch_for(Part::Main, current)?;
            if let Some(ours) = subject.binding.spec.finalizer.as_deref()
                && has_finalizer(current, ours)
            {
                let others = finalizers(current).iter().filter(|it| *it != ours).cloned();
                changes.entry("metadata").or_insert(Value::Null)["finalizers"] = others.collect();
            }
            Ok(changes)
        })
        .await
    }

    fn patch_for(&self, part: Part, current: &Value) -> CallResult<Map<String, Value>> {
        let Binding {
            spec, served_kind, ..
        } = &*self.binding;
        let observed_at = ObservedAt {
            now: &timestamp(),
            generation: self.generation,
        };
        self.staged
            .patch_for(part, current, spec, served_kind, observed_at)
    }

    /// Sends the patch that `patch_for` computes from the stored subject, again after a conflict.
    async fn write(
        &mut self,
        tracker: &mut Tracker,
        part: Part,
        patch_for: impl Fn(&Self, &Value) -> CallResult<Map<String, Value>>,
    ) -> CallResult<()> {
        let mut retries = 0..MAX_CONFLICT_RETRIES;
        loop {
            let patch = patch_for(self, &self.stored.value())?;
            if patch.is_empty() {
                return Ok(());
            }
            match self.send(tracker, part, patch.into()).await {
                Err(error) if error.is_conflict() && retries.next().is_some() => {
                    self.read_again(tracker).await?;
                }
                result => return result,
            }
        }
    }

    /// Every write names the resource version, so it cannot hit a new object of the same name.
    async fn send(&mut self, tracker: &mut Tracker, part: Part, patch: Value) -> CallResult<()> {
        let operation = Operation::Patch {
            patch,
            subresource: (part == Part::Status).then(|| "status".into()),
            version: Some(self.stored.version),
        };
        let resource = Arc::clone(&self.binding.resource);
        let write = Write::new(resource, self.stored.key.clone(), operation);
        let written = tracker.write(&self.cache, write).await?;
        let reply = written.object.ok_or_else(gone)?;
        if generation(&self.stored.value()) == self.generation {
            self.generation = generation(&reply.value());
        }
        self.stored = reply;
        Ok(())
    }

    /// Reads from the cache, which the refused write has brought up to date.
    async fn read_again(&mut self, tracker: &mut Tracker) -> CallResult<()> {
        let resource = &self.binding.resource;
        let key = &self.stored.key;
        let all = Projection::default();
        let found = tracker.get(&self.cache, resource, key, all, Freshness::Cached);
        let same_object = found.await?.filter(|found| found.uid == self.stored.uid);
        self.stored = same_object.ok_or_else(gone)?;
        Ok(())
    }
}

fn generation(object: &Value) -> Option<i64> {
    object["metadata"]["generation"].as_i64()
}

fn gone() -> CallError {
    CallError::not_found("the subject is gone")
}
