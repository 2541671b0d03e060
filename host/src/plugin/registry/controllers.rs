//! A plugin's running controllers, and which revision each of them uses for which subjects.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::future::join_all;

use crate::capi::Binding;
use crate::kube::Trigger;
use crate::plugin::loaded_revision::Revision;
use crate::plugin::rollout::history::PartialRollback;
use crate::plugin::rollout::{Previous, Rollout};
use crate::reconcile::controller::Controller;
use crate::reconcile::controller::config::Fallback;
use crate::reconcile::process_state::Shared;
use crate::reconcile::supervisor::{RevisionEvent, RevisionListener};
use crate::reconcile::{ControllerConfig, RivalCheck};
use crate::util::clock::since_epoch;

pub struct Controllers {
    by_name: BTreeMap<String, Controller>,
    rivals: Arc<dyn RivalCheck>,
    listener: Arc<Listener>,
}

/// Has the plugin reconciled when a pass reports an event.
struct Listener {
    /// The host's RBAC was seen to suffice for the stable revision, and no pass has found otherwise.
    is_rbac_verified: AtomicBool,
    trigger: Trigger,
}

impl RevisionListener for Listener {
    fn notify(&self, event: RevisionEvent) {
        // One reconcile is enough, however many passes are refused before it.
        if event != RevisionEvent::MissingRbac || self.is_rbac_verified.swap(false, Relaxed) {
            self.trigger.fire();
        }
    }
}

impl Controllers {
    pub fn new(rivals: Arc<dyn RivalCheck>, trigger: &Trigger) -> Self {
        Self {
            by_name: BTreeMap::new(),
            rivals,
            listener: Arc::new(Listener {
                is_rbac_verified: false.into(),
                trigger: trigger.clone(),
            }),
        }
    }

    pub fn is_rbac_verified(&self) -> bool {
        self.listener.is_rbac_verified.load(Relaxed)
    }

    pub fn set_rbac_verified(&self) {
        self.listener.is_rbac_verified.store(true, Relaxed);
    }

    /// Stops the controllers that cannot go on with one of `kinds`. It waits for their passes, so
    /// that no subject has one pass in an old controller and another in a new one.
    pub async fn stop_all_but(&mut self, kinds: &[Arc<Binding>]) {
        let leaving = self.by_name.extract_if(.., |name, controller| {
            let mut named = kinds.iter().filter(|kind| kind.spec.name() == *name);
            !named.any(|kind| controller.watches(kind))
        });
        let stopping = Vec::from_iter(leaving.map(|(_, controller)| controller.stop()));
        join_all(stopping).await;
    }

    /// Configures the controllers that run, and starts those that are missing.
    pub fn start(&mut self, shared: &Arc<Shared>, rollout: &Rollout) {
        self.configure(rollout);
        for (name, config) in self.configs(rollout) {
            let start = || Controller::start(shared, config);
            self.by_name.entry(name).or_insert_with(start);
        }
    }

    /// Passes that begin from now on follow `rollout`.
    pub fn configure(&self, rollout: &Rollout) {
        for (name, config) in self.configs(rollout) {
            if let Some(controller) = self.by_name.get(&name) {
                controller.configure(config);
            }
        }
    }

    /// Gives every subject a pass.
    pub fn resync(&self) {
        self.by_name.values().for_each(Controller::resync);
    }

    /// Returns the name and the config of each controller that should run.
    fn configs(&self, rollout: &Rollout) -> Vec<(String, ControllerConfig)> {
        let Some(stable) = &rollout.stable else {
            return Vec::new();
        };
        let configs = stable.kinds.iter().map(|kind| {
            let without_canary = || self.with_previous(rollout, &stable.revision, kind);
            let canary = || {
                let canary = rollout.canary.as_ref()?;
                if canary.wait_until.is_some() {
                    return Some((canary.selector.clone()?, None));
                }
                let (canary, selector) = rollout.serving_canary().ok()??;
                let mut kinds = canary.kinds.iter();
                let own = kinds.find(|it| it.resource == kind.resource)?;
                let partial = &rollout.history.partial_canary;
                let mut config = self.alone(&canary.revision, own);
                config.fallback = Some(Box::new(Fallback {
                    config: Some(without_canary()),
                    namespaces: PartialRollback::namespaces(partial, &canary.revision.manifest),
                    is_on_probation: true,
                }));
                Some((selector.clone(), Some(config)))
            };
            let mut config = without_canary();
            config.canary = canary().map(Box::new);
            (kind.spec.name(), config)
        });
        configs.collect()
    }

    /// Assigns `stable`, with the previous revision as its fallback if that can serve `kind`.
    fn with_previous(
        &self,
        rollout: &Rollout,
        stable: &Revision,
        kind: &Arc<Binding>,
    ) -> ControllerConfig {
        let mut config = self.alone(stable, kind);
        let mut fallback = Fallback {
            config: None,
            namespaces: PartialRollback::namespaces(&rollout.history.partial, &stable.manifest),
            is_on_probation: rollout.probation_left(since_epoch()).is_some(),
        };
        match &rollout.previous {
            Previous::NotLoaded => {}
            Previous::Failed(_) => return config,
            Previous::Loaded(previous) => {
                let Some(own) = previous.counterpart(kind) else {
                    return config;
                };
                fallback.config = Some(self.alone(&previous.revision, own));
                if !previous.can_take_over(kind) {
                    fallback.namespaces.clear();
                }
            }
        }
        config.fallback = Some(Box::new(fallback));
        config
    }

    fn alone(&self, revision: &Revision, kind: &Arc<Binding>) -> ControllerConfig {
        ControllerConfig {
            rivals: Arc::clone(&self.rivals),
            listener: self.listener.clone(),
            ..ControllerConfig::alone(&revision.code.runtime, Arc::clone(kind))
        }
    }
}
