//! Finds out whether a subject owns what it stands for, and answers a plugin's questions
//! about that.

use std::sync::Arc;

use serde_json::json;

use super::live::Live;
use crate::cache::{Cache, Freshness, Read, Tracker};
use crate::clients::resource::Resource;
use crate::contract::handovers::{self, Handovers};
use crate::contract::mark::Mark;
use crate::contract::ownership::{Claim, HOLDER, MARK, NOT_OWNER, SUCCESSOR};
use crate::contract::results::{PROVIDER_ID, provider_id};
use crate::model::call::{Event, Reply};
use crate::model::description::Role;
use crate::model::error::{CallResult, Code};
use crate::model::outcome::{Cause, Outcome, Phase};
use crate::model::selection::{Key, Predicate, Selection};
use crate::write::{Binding, Notice, Subject};

pub enum Ownership {
    /// The subject owns whatever carries this mark.
    Owner(Mark),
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
        if let Some((key, value)) = &self.record {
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
    pub async fn of(
        claim: &Claim,
        binding: &Binding,
        tracker: &mut Tracker,
        cache: &Arc<Cache>,
        plugin_namespace: &str,
    ) -> CallResult<Self> {
        let holds_id = binding.spec.role == Role::InfraMachine && claim.provider_id.is_some();
        if !(claim.is_marked || holds_id) {
            return Ok(Self::Owner(claim.mark.clone()));
        }
        let (kind, finalizer) = (&binding.spec.kind, binding.spec.finalizer.as_deref());
        let config_map = Key::new(plugin_namespace, handovers::CONFIG_MAP);
        let handovers = tracker
            .value(cache, &Resource::config_maps(), &config_map)
            .await?;
        let handovers = handovers.map(Handovers::of).unwrap_or_default();
        let refused = |message: String, record, is_temporary| {
            Ok(Self::Refused(Refusal {
                cause: Cause::new(NOT_OWNER, message),
                record,
                is_temporary,
            }))
        };
        let copy_of = |owner: &Key| {
            let what = claim
                .provider_id
                .as_deref()
                .unwrap_or("what this stands for");
            format!(
                "{what} belongs to {kind} {owner}, so nothing is done for this copy, and deleting \
                 it destroys nothing. To make a new one, apply the manifest without IDs and \
                 annotations. To take over, have `{}` added to the ConfigMap {config_map}",
                Handovers::entry(owner, &claim.key)
            )
        };

        if claim.is_copy(&handovers) {
            return refused(copy_of(&claim.mark.owner), None, false);
        }
        for successor in handovers
            .successors(&claim.key)
            .filter(|it| *it != claim.key)
        {
            let (fields, cached) = (Claim::fields(), Freshness::Cached);
            let found = tracker.get(cache, &binding.resource, &successor, fields, cached);
            let found = found.await?.map(|it| Claim::of(&it.value(), finalizer));
            if claim.successor.as_ref() == Some(&successor)
                || found.is_some_and(|found| found.mark == claim.mark)
            {
                let message = format!(
                    "the ConfigMap {config_map} has handed this over to {kind} {successor}, so \
                     nothing is done for it, and deleting it destroys nothing"
                );
                return refused(message, Some((SUCCESSOR, successor.to_string())), false);
            }
        }
        let Some(id) = claim.provider_id.as_deref().filter(|_| holds_id) else {
            return Ok(Self::Owner(claim.mark.clone()));
        };

        let same_id = Read::of(Selection {
            predicates: [Predicate::equals(PROVIDER_ID, id)].into(),
            fields: Claim::fields(),
            ..Selection::default()
        });
        let mut others = tracker.list(cache, &binding.resource, same_id).await?;
        others.retain(|other| other.key != claim.key && !tracker.overlooks_other_holders);
        let others = Vec::from_iter(others.iter().map(|it| Claim::of(&it.value(), finalizer)));
        match claim.outranked_by(&others, &handovers) {
            None => Ok(Self::Owner(claim.mark.clone())),
            Some(first) if handovers.allow(&first.mark.owner, &claim.key) => {
                Ok(Self::Owner(first.mark.clone()))
            }
            // A pool gives a machine out again a moment before its last holder has gone.
            Some(first) if first.is_terminating => {
                let owner = &first.key;
                let message = format!("{id} belongs to {kind} {owner}, which is being deleted");
                refused(message, None, true)
            }
            Some(first) => {
                let record = claim.holder_record(&first.mark).map(|it| (HOLDER, it));
                refused(copy_of(&first.mark.owner), record, false)
            }
        }
    }
}

impl Live {
    pub(super) async fn mark(&mut self) -> CallResult<Reply> {
        let Claim {
            mark, is_marked, ..
        } = self.subject.claim();
        if !is_marked {
            self.check_writable()?;
            let annotations = json!({MARK: mark.to_string()});
            self.subject
                .annotate(&mut self.tracker, annotations)
                .await?;
        }
        Ok(Reply::Mark {
            text: mark.to_string(),
            name: mark.name(),
        })
    }

    pub(super) fn check_owner(
        &mut self,
        what: &str,
        mark: Option<&str>,
        provider_id: Option<&str>,
    ) -> CallResult<()> {
        let Err(mut error) = self.subject.claim().check_proof(what, mark, provider_id) else {
            return Ok(());
        };
        error.message = self.presentable(error.message);
        if self.phase == Phase::Delete {
            let event = Event {
                warning: true,
                reason: NOT_OWNER.into(),
                message: format!("{error}; it is left as it is"),
            };
            let about = self.subject.reference();
            self.notices.push(Notice { about, event });
        }
        Err(error)
    }

    /// Checks a provider ID that the pass has staged. If another object holds it, all that
    /// is kept of the pass is that ID, by which later passes are refused: a plugin that finds
    /// machines by name would otherwise destroy this one with the subject.
    pub async fn vet_provider_id(&mut self) -> CallResult<()> {
        let (binding, staged) = (Arc::clone(&self.subject.binding), &self.subject.staged);
        let id = provider_id(staged.wanted());
        let is_new = binding.spec.role == Role::InfraMachine && id != provider_id(staged.base());
        if let Some(id) = id
            .filter(|_| is_new && self.refusal.is_none())
            .map(String::from)
        {
            let mut claim = self.subject.claim();
            (claim.provider_id, claim.is_recorded) = (Some(id.clone()), false);
            let (cache, authority) = (&self.clusters.management, &self.environment.authority);
            let home = &authority.plugin_namespace;
            match Ownership::of(&claim, &binding, &mut self.tracker, cache, home).await? {
                Ownership::Owner(mark) => {
                    self.subject
                        .staged
                        .annotate(HOLDER, claim.holder_record(&mark));
                }
                Ownership::Refused(refusal) => self.refusal = Some((id, refusal)),
            }
        }
        let Some((id, refusal)) = &self.refusal else {
            return Ok(());
        };
        self.subject.discard_staged();
        self.subject.stage(&json!({"spec": {"providerID": id}}))?;
        refusal.stage_record(&mut self.subject);
        self.check_not_refused()
    }

    pub(super) fn check_not_refused(&self) -> CallResult<()> {
        match &self.refusal {
            Some((_, refusal)) => Err(Code::NotOwner.because(&refusal.cause.message)),
            None => Ok(()),
        }
    }
}
