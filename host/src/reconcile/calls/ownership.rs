//! Answers a plugin's calls about ownership, and checks the provider ID that it reports.

use std::sync::Arc;

use serde_json::json;

use super::host_state::HostState;
use crate::capi::ownership::mark::Mark;
use crate::capi::ownership::{
    MARK, NOT_OWNER, OwnerRecord, OwnershipClaim, PROVIDER_ID_HOLDER, PROVIDER_ID_SEAL,
};
use crate::capi::{Ownership, Phase, Role};
use crate::kube::metadata::provider_id;
use crate::kube::{CallResult, Code};
use crate::sandbox::Reply;

impl HostState {
    pub(super) async fn mark(&mut self) -> CallResult<Reply> {
        let claim = self.subject.claim();
        let mark = claim.mark;
        if !claim.is_marked {
            self.check_writable()?;
            let annotations = json!({MARK: mark.to_string()});
            let stored = self.subject.annotate(&mut self.tracker, annotations);
            stored.await?;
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
        error.message = self.sanitize(error.message);
        // Only the administrator may learn whose it is.
        if let Some(mark) = mark.and_then(Mark::parse) {
            tracing::info!(%mark, "{}", error.message.replace(char::is_control, " "));
        }
        if self.phase == Phase::Delete {
            self.warn(NOT_OWNER, format!("{error}; it is left as it is"));
        }
        Err(error)
    }

    /// Checks a provider ID that the pass has staged. If another object holds it, all that
    /// is kept of the pass is that ID, by which later passes are refused: a plugin that finds
    /// machines by name would otherwise destroy this one with the subject.
    pub async fn check_provider_id(&mut self) -> CallResult<()> {
        let binding = Arc::clone(&self.subject.binding);
        let staged = &self.subject.staged;
        let id = provider_id(staged.wanted());
        let is_new = binding.spec.role == Role::InfraMachine && id != provider_id(staged.base());
        let unchecked = id.filter(|_| is_new && self.refusal.is_none());
        if let Some(id) = unchecked.map(String::from) {
            // The claim includes the backend that the pass has staged.
            let mut claim = OwnershipClaim::of(staged.wanted(), binding.spec.finalizer.as_deref());
            claim.rank_as_staged();
            let cache = &self.clusters.management;
            let authorizer = &self.environment.authorizer;
            let namespace = &authorizer.plugin_namespace;
            let tracker = &mut self.tracker;
            let compares_ids = self.options.compares_provider_ids;
            match Ownership::of(&claim, &binding, tracker, cache, namespace, compares_ids).await? {
                Ownership::Owner(OwnerRecord { mark, seal }) => {
                    let staged = &mut self.subject.staged;
                    staged.annotate(PROVIDER_ID_HOLDER, claim.holder_record(&mark));
                    staged.annotate(PROVIDER_ID_SEAL, seal);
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
