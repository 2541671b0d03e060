//! What a controller currently runs: a revision of its plugin, and any canary or earlier revision.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::capi::{Binding, Context, Subject};
use crate::kube::{
    Cache, CallError, CallResult, Code, Key, LabelSelector, Resource, Side, Tracker,
};
use crate::reconcile::metrics::RevisionMetrics;
use crate::reconcile::revision::Revision;
use crate::reconcile::revision::environment::Environment;
use crate::reconcile::supervisor::{RevisionEvent, RevisionListener, RivalCheck, Unsupervised};

/// A kind, and the environment of a revision that reconciles some of its objects.
pub type ServedKind = (Arc<Resource>, Arc<Environment>);

/// A pass keeps the configuration that it began with, even if a rollout replaces it.
pub struct ControllerConfig {
    pub revision: Arc<Revision>,
    pub binding: Arc<Binding>,
    pub listener: Arc<dyn RevisionListener>,
    pub rivals: Arc<dyn RivalCheck>,
    pub metrics: Arc<RevisionMetrics>,
    /// The canary, for the subjects of the selected Clusters. They wait while it is `None`.
    pub canary: Option<Box<(LabelSelector, Option<ControllerConfig>)>>,
    pub fallback: Option<Box<Fallback>>,
}

/// The revision to roll back to. For a canary, that is the plugin's own revision.
pub struct Fallback {
    /// This is `None` until the revision has loaded.
    pub config: Option<ControllerConfig>,
    /// The namespaces that have been rolled back to this revision.
    pub namespaces: BTreeSet<String>,
    /// Repeated failures still count against the later revision.
    pub is_on_probation: bool,
}

impl ControllerConfig {
    /// Runs `revision` outside a host, with no canary and no rollback, and whatever its rivals do.
    pub fn alone(revision: &Arc<Revision>, binding: Arc<Binding>) -> Self {
        Self {
            revision: Arc::clone(revision),
            binding,
            listener: Arc::new(Unsupervised),
            rivals: Arc::new(Unsupervised),
            metrics: revision.metrics(),
            canary: None,
            fallback: None,
        }
    }

    /// Returns `self`, or the earlier revision if the subject's namespace was rolled back. Returns
    /// `None` while that revision is loading.
    pub fn serving(&self, key: &Key) -> Option<&Self> {
        match self.fallback.as_deref() {
            Some(fallback) if fallback.namespaces.contains(&*key.namespace) => {
                fallback.config.as_ref()?.serving(key)
            }
            _ => Some(self),
        }
    }

    /// Says whether a repeated failure on this subject would still count against the revision.
    pub fn is_on_probation(&self, key: &Key) -> bool {
        let revision = &self.revision;
        let fallback = self.fallback.as_deref();
        let is_below = |limit| revision.repeated_failures.count(&key.namespace) < limit;
        fallback.is_some_and(|fallback| fallback.is_on_probation)
            && revision.failure_limit.is_some_and(is_below)
    }

    /// Returns the earlier revision that must succeed on this subject for a failure to count.
    pub fn compared_with(&self, key: &Key) -> Option<&Self> {
        let fallback = self.fallback.as_ref().filter(|_| self.is_on_probation(key));
        fallback?.config.as_ref()?.serving(key)
    }

    /// Returns the revision that a pass over `key` would pick now. This subscribes to nothing.
    pub async fn likely_revision(&self, cache: &Arc<Cache>, key: &Key) -> &Revision {
        let canary = async {
            let (selector, canary) = self.canary.as_deref()?;
            let object = cache.peek(&self.binding.resource, key)?;
            let subject = Subject::new(Arc::clone(&self.binding), Arc::clone(cache), object);
            let labels = Context::cluster_labels(&mut Tracker::default(), cache, &subject).await;
            let cluster = labels.ok()??;
            canary.as_ref().filter(|_| selector.matches(&cluster))
        };
        let chosen = canary.await.unwrap_or(self);
        &chosen.serving(key).unwrap_or(chosen).revision
    }

    /// Returns the controller's kind, with the environment of each revision that serves some of its subjects.
    pub fn served(&self) -> Vec<ServedKind> {
        let canary = self.canary.as_deref().and_then(|(_, it)| it.as_ref());
        let served = |it: &Self| (it.binding.resource.clone(), it.revision.environment.clone());
        [self].into_iter().chain(canary).map(served).collect()
    }

    /// Says whether every subject would get the same pass from `other`.
    pub fn is_same(&self, other: &Self) -> bool {
        let agree = |ours: &Option<Self>, theirs: &Option<Self>| match (ours, theirs) {
            (Some(ours), Some(theirs)) => ours.is_same(theirs),
            _ => ours.is_none() && theirs.is_none(),
        };
        let canaries_agree = match (self.canary.as_deref(), other.canary.as_deref()) {
            (Some((ours, one)), Some((theirs, other))) => ours == theirs && agree(one, other),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        let fallbacks_agree = match (self.fallback_in_use(), other.fallback_in_use()) {
            (Some(ours), Some(theirs)) => {
                ours.namespaces == theirs.namespaces && agree(&ours.config, &theirs.config)
            }
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        canaries_agree
            && fallbacks_agree
            && Arc::ptr_eq(&self.revision, &other.revision)
            && self.binding == other.binding
    }

    fn fallback_in_use(&self) -> Option<&Fallback> {
        let fallback = self.fallback.as_deref();
        fallback.filter(|it| !it.namespaces.is_empty())
    }

    /// Says whether the revision's ConfigMap is gone. The registry may not have removed it yet.
    pub fn is_withdrawn(&self) -> bool {
        let authorizer = &self.revision.environment.authorizer;
        authorizer.grant_limit.grants_nothing()
    }

    /// Fails unless the grants cover the subject, which the host reads and writes for the plugin.
    pub fn check_granted(&self, key: &Key) -> CallResult<()> {
        let rules = self.binding.spec.rules();
        let authorizer = &self.revision.environment.authorizer;
        let mut actions = rules.iter().flat_map(|rule| rule.actions(Side::Management));
        actions.try_for_each(|action| authorizer.check_beside_subject(action, key))
    }

    /// Has the plugin's RBAC checked again if `error` shows that some is missing.
    pub fn report_missing_rbac(&self, error: &CallError) {
        if error.code == Code::MissingRbac {
            self.listener.notify(RevisionEvent::MissingRbac);
        }
    }
}
