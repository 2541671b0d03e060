//! Looks up other objects and handovers to decide whether a subject is an owner or a copy.

use std::sync::Arc;

use jiff::Timestamp;

use super::handovers::{self, Handovers};
use super::mark::Mark;
use super::records::records_uid;
use super::{HANDED_OVER_TO, IdHolder, NOT_OWNER, OwnerRecord, OwnershipClaim, PROVIDER_ID_HOLDER};
use crate::capi::controller_spec::Role;
use crate::capi::outcome::{Cause, Outcome};
use crate::capi::provider_results::PROVIDER_ID;
use crate::capi::subject_writer::{Binding, Subject};
use crate::kube::cache::{Read, no_room_for};
use crate::kube::{Cache, CallResult, Freshness, Key, Predicate, Resource, Selection, Tracker};

pub enum Ownership {
    Owner(OwnerRecord),
    Refused(Refusal),
}

/// Why a subject gets no pass.
#[derive(Clone)]
pub struct Refusal {
    pub cause: Cause,
    /// An annotation and its value, which keep the subject refused once the owner has gone.
    record: Option<(&'static str, String)>,
    /// The owner is being deleted, after which the provider ID is free.
    pub is_temporary: bool,
}

impl Refusal {
    pub fn stage_record(&self, subject: &mut Subject) {
        if let Some((key, value)) = &self.record
            && !subject.binding.spec.read_only
        {
            subject.staged.annotate(key, Some(value.clone()));
        }
    }

    pub fn outcome(&self) -> Outcome {
        let cause = self.cause.clone();
        if self.is_temporary {
            Outcome::wait(cause)
        } else {
            Outcome::Failure {
                cause,
                retry: false,
            }
        }
    }
}

impl Ownership {
    /// Looks for objects with a better claim, and subscribes `tracker` to what could change the
    /// answer. Unless it `compares_provider_ids`, other holders of the provider ID are ignored.
    pub async fn of(
        claim: &OwnershipClaim,
        binding: &Binding,
        tracker: &mut Tracker,
        cache: &Arc<Cache>,
        plugin_namespace: &str,
        compares_provider_ids: bool,
    ) -> CallResult<Self> {
        let is_machine = binding.spec.role == Role::InfraMachine;
        let provider_id = claim.provider_id.as_deref().filter(|_| is_machine);
        if !claim.is_marked && provider_id.is_none() {
            let mark = claim.mark.clone();
            return Ok(Self::Owner(OwnerRecord { mark, seal: None }));
        }
        let config_map = Key::new(plugin_namespace, handovers::CONFIG_MAP);
        let config_maps = Resource::config_maps();
        let handovers = tracker.value(cache, &config_maps, &config_map).await?;
        let mut search = Search {
            handovers: handovers.map(Handovers::of).unwrap_or_default(),
            seal_key: match provider_id {
                Some(_) => records_uid(tracker, cache, plugin_namespace).await?,
                None => None,
            },
            config_map,
            compares_provider_ids,
            claim,
            binding,
            tracker,
            cache,
        };
        if claim.is_copy(&search.handovers, search.seal_key.as_deref()) {
            let owner = Some(&claim.mark.owner).filter(|owner| **owner != claim.key);
            return Ok(search.copy_of(owner, None));
        }
        if let Some(refused) = search.handed_over(&claim.mark).await? {
            return Ok(refused);
        }
        match provider_id {
            Some(id) => search.holder_of(id).await,
            None => Ok(search.owner(&claim.mark)),
        }
    }

    fn refused(message: String, record: Option<(&'static str, String)>) -> Self {
        Self::Refused(Refusal {
            cause: Cause::new(NOT_OWNER, message),
            record,
            is_temporary: false,
        })
    }
}

/// A search for other objects with a better claim than the subject's.
struct Search<'a> {
    claim: &'a OwnershipClaim,
    binding: &'a Binding,
    tracker: &'a mut Tracker,
    cache: &'a Arc<Cache>,
    handovers: Handovers,
    config_map: Key,
    seal_key: Option<Box<str>>,
    compares_provider_ids: bool,
}

impl Search<'_> {
    fn owner(&self, mark: &Mark) -> Ownership {
        let key = self.seal_key.as_deref();
        Ownership::Owner(OwnerRecord {
            seal: key.and_then(|key| self.claim.seal(key, mark, Timestamp::now())),
            mark: mark.clone(),
        })
    }

    /// `owner` is `None` if the subject's namespace must not learn which object it is.
    fn describe(&self, owner: Option<&Key>) -> String {
        let kind = &self.binding.spec.kind;
        owner.map_or("another namespace".into(), |key| format!("{kind} {key}"))
    }

    fn copy_of(&self, owner: Option<&Key>, record: Option<String>) -> Ownership {
        let provider_id = self.claim.provider_id.as_deref();
        let what = provider_id.unwrap_or("what this stands for");
        let placeholder = Key::new("NAMESPACE", "NAME");
        let entry = Handovers::entry(owner.unwrap_or(&placeholder), &self.claim.key);
        let owner = self.describe(owner);
        let message = format!(
            "{what} belongs to {owner}, so nothing is done for this copy, and deleting it \
             destroys nothing. To make a new one, apply the manifest without IDs and \
             annotations. To take over, have `{entry}` added to the ConfigMap {}",
            self.config_map,
        );
        Ownership::refused(message, record.map(|record| (PROVIDER_ID_HOLDER, record)))
    }

    /// Returns a refusal if `mark` has been handed to another object than the subject.
    async fn handed_over(&mut self, mark: &Mark) -> CallResult<Option<Ownership>> {
        let key = &self.claim.key;
        let mut successor = self.claim.successor.clone().filter(|_| mark.owner == *key);
        let resource = &self.binding.resource;
        let tracker = &mut *self.tracker;
        let candidates = self.handovers.successors(&mark.owner);
        for other in candidates.filter(|it| it != key) {
            let fields = OwnershipClaim::fields();
            let read = tracker.get(self.cache, resource, &other, fields, Freshness::Cached);
            let found = read.await?;
            if found.is_some_and(|it| OwnershipClaim::of(&it.value(), None).mark == *mark) {
                successor = Some(other);
            }
        }
        Ok(successor.map(|successor| self.handed_to(mark, &successor)))
    }

    fn handed_to(&self, mark: &Mark, successor: &Key) -> Ownership {
        let kind = &self.binding.spec.kind;
        let config_map = &self.config_map;
        if mark.owner == self.claim.key {
            let message = format!(
                "the ConfigMap {config_map} has handed this over to {kind} {successor}, so \
                 nothing is done for it, and deleting it destroys nothing. To take it back, \
                 remove that entry, and then the annotation {HANDED_OVER_TO}"
            );
            Ownership::refused(message, Some((HANDED_OVER_TO, successor.to_string())))
        } else {
            let message = format!(
                "the ConfigMap {config_map} hands {} to {kind} {successor} too, so nothing \
                 is done for either; remove one of the two entries",
                mark.owner
            );
            Ownership::refused(message, None)
        }
    }

    async fn holder_of(&mut self, id: &str) -> CallResult<Ownership> {
        let claim = self.claim;
        let Binding { spec, resource, .. } = self.binding;
        let has_id = Predicate::equals(PROVIDER_ID, id);
        let same_id = Read::of(Selection::matching(has_id, OwnershipClaim::fields()));
        let mut others = self.tracker.list(self.cache, resource, same_id).await?;
        others.retain(|other| other.key != claim.key && self.compares_provider_ids);
        let finalizer = spec.finalizer.as_deref();
        let values = others.iter().map(|it| it.value());
        let claims = values.map(|value| OwnershipClaim::of(&value, finalizer));
        let mut others = Vec::from_iter(claims);
        let in_same_namespace = |key: &Key| key.namespace == claim.key.namespace;
        // A seal that is given now would beat that of a holder that does not fit into the cache.
        let store = self.cache.store(resource, None);
        let unseen = store.left_out_with_provider_id(id);
        let competes = |key: &Key| in_same_namespace(key) || !spec.provider_ids_per_namespace;
        if unseen.iter().any(competes) && !claim.is_sealed(self.seal_key.as_deref()) {
            return Err(no_room_for(resource));
        }
        if spec.provider_ids_per_namespace {
            let is_handed_over =
                |it: &OwnershipClaim| self.handovers.allow(&it.mark.owner, &claim.key);
            others.retain(|other| in_same_namespace(&other.key) || is_handed_over(other));
        }
        let id_holder = claim.id_holder(&others, &self.handovers, self.seal_key.as_deref());
        Ok(match id_holder {
            IdHolder::This => self.owner(&claim.mark),
            // It has taken the mark since this pass looked for a successor.
            IdHolder::Successor(successor) => self.handed_to(&claim.mark, &successor.key),
            IdHolder::Predecessor(holder) => {
                let refused = self.handed_over(&holder.mark).await?;
                refused.unwrap_or_else(|| self.owner(&holder.mark))
            }
            // A pool gives a machine out again a moment before its last holder has gone.
            IdHolder::Unrelated(holder) if holder.is_terminating => {
                let owner = self.describe(Some(&holder.key).filter(|key| in_same_namespace(key)));
                let message = format!("{id} belongs to {owner}, which is being deleted");
                Ownership::Refused(Refusal {
                    cause: Cause::new(NOT_OWNER, message),
                    record: None,
                    is_temporary: true,
                })
            }
            IdHolder::Unrelated(holder) if in_same_namespace(&holder.key) => {
                self.copy_of(Some(&holder.mark.owner), claim.holder_record(&holder.mark))
            }
            IdHolder::Unrelated(holder) => {
                tracing::info!(holder = %holder.mark, "another namespace holds the provider ID");
                let key = self.seal_key.as_deref();
                self.copy_of(None, claim.hidden_record(&holder.mark.owner, key))
            }
        })
    }
}
