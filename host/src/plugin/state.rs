//! What the host holds for one plugin, across its revisions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::future::join_all;
use tokio_util::task::AbortOnDropHandle;

use super::canary::Canary;
use super::ceilings::Ceilings;
use super::earlier::Earlier;
use super::error::LoadError;
use super::history::{History, PartialRollback};
use super::loader::Loaded;
use super::metrics::PluginMetrics;
use super::rivals::watcher::Rivalry;
use super::track::Track;
use crate::capi::outcome::Cause;
use crate::capi::subject::Binding;
use crate::kube::error::CallResult;
use crate::kube::selection::Key;
use crate::kube::trigger::Trigger;
use crate::plugin::loader::Revision;
use crate::reconcile::assignment::{Assignment, Fallback};
use crate::reconcile::controller::Controller;
use crate::reconcile::shared::Shared;
use crate::reconcile::supervisor::{RevisionEvent, RevisionListener};
use crate::sandbox::rival::Rival;

struct Listener {
    rbac_verified: Arc<AtomicBool>,
    trigger: Trigger,
}

impl RevisionListener for Listener {
    fn notify(&self, event: RevisionEvent) {
        // One reconcile is enough, however many passes are refused before it.
        if event != RevisionEvent::MissingRbac || self.rbac_verified.swap(false, Relaxed) {
            self.trigger.fire();
        }
    }
}

pub struct Plugin {
    pub stable: Track,
    pub canary: Option<Canary>,
    pub earlier: Earlier,
    pub ceilings: Arc<Ceilings>,
    pub history: History,
    pub rivalry: Rivalry,
    /// Why it is not ready.
    pub refusal: Option<LoadError>,
    /// Those that an event has told of, and that still hold.
    pub warnings: Vec<Cause>,
    /// How often it has been looked at again for that, which sends no event when it ends.
    pub polls: u32,
    /// Gives it another turn in the registry.
    pub trigger: Trigger,
    pub metrics: Arc<PluginMetrics>,
    controllers: BTreeMap<String, (Controller, Arc<Binding>)>,
    /// The host's RBAC was seen to suffice for `stable`, and no pass has found otherwise.
    rbac_verified: Arc<AtomicBool>,
    _following_grants: AbortOnDropHandle<()>,
}

impl Plugin {
    pub fn new(
        shared: &Arc<Shared>,
        key: &Key,
        ceilings: Ceilings,
        history: History,
        trigger: &Trigger,
    ) -> Self {
        let ceilings = Arc::new(ceilings);
        let following = Arc::clone(&ceilings).follow(Arc::clone(shared), key.clone());
        Self {
            stable: Track::within(&ceilings.stable),
            canary: None,
            earlier: Earlier::default(),
            ceilings,
            history,
            rivalry: Rivalry::new(&shared.clusters.management, trigger),
            refusal: None,
            warnings: Vec::new(),
            polls: 0,
            trigger: trigger.clone(),
            metrics: PluginMetrics::of(&key.name),
            controllers: BTreeMap::new(),
            rbac_verified: Arc::default(),
            _following_grants: AbortOnDropHandle::new(tokio::spawn(following)),
        }
    }

    pub fn is_rbac_verified(&self) -> bool {
        self.rbac_verified.load(Relaxed)
    }

    pub fn set_rbac_verified(&self) {
        self.rbac_verified.store(true, Relaxed);
    }

    pub fn controllers(&self) -> Vec<String> {
        self.controllers.keys().cloned().collect()
    }

    pub fn bindings(&self) -> Vec<Arc<Binding>> {
        (self
            .controllers
            .values()
            .map(|(_, binding)| Arc::clone(binding)))
        .collect()
    }

    /// Those of its controllers, in lower case.
    pub fn kinds(&self) -> Vec<String> {
        (self.controllers.values())
            .map(|(_, binding)| binding.spec.kind.to_ascii_lowercase())
            .collect()
    }

    /// Those of both revisions.
    pub fn wanted_rivals(&self) -> Vec<Rival> {
        let canary = self
            .canary
            .as_ref()
            .and_then(|canary| canary.track.revision());
        let revisions = self.stable.revision().into_iter().chain(canary);
        revisions
            .flat_map(|revision| revision.rivals())
            .cloned()
            .collect()
    }

    /// Has `loaded` serve exactly these kinds. Controllers that stay keep their queues.
    pub async fn serve(
        &mut self,
        shared: &Arc<Shared>,
        loaded: Loaded,
        bindings: Vec<Arc<Binding>>,
    ) -> CallResult<()> {
        let cache = &shared.clusters.management;
        self.rivalry.watch(cache, &loaded.revision).await?;
        let stays = |name: &String, controller: &Controller| {
            (bindings.iter())
                .any(|binding| binding.spec.name() == *name && controller.watches(binding))
        };
        let leaving: Vec<_> = self
            .controllers
            .extract_if(.., |name, (controller, _)| !stays(name, controller))
            .collect();
        // To the end, or a subject could have one pass in the old and one in the new.
        join_all(
            leaving
                .into_iter()
                .map(|(_, (controller, _))| controller.stop()),
        )
        .await;

        let revision = match self.stable.revision() {
            Some(running) if running.is_same(&loaded.revision) => Arc::clone(running),
            _ => {
                tracing::info!("running {}", loaded.revision);
                self.earlier = Earlier::default();
                Arc::clone(&self.stable.running.insert(loaded).revision)
            }
        };
        for binding in bindings {
            let (name, assignment) = (binding.spec.name(), self.assignment(&revision, &binding));
            let controller = match self.controllers.remove(&name) {
                Some((controller, _)) => {
                    controller.assign(assignment);
                    controller
                }
                None => Controller::start(shared, assignment),
            };
            self.controllers.insert(name, (controller, binding));
        }
        Ok(())
    }

    /// Passes on what has changed about the canary, the grants and the rivals.
    pub fn refresh(&mut self) {
        // What was refused may be allowed now, and the reverse should show.
        let is_due = self.rivalry.rivals.have_just_left() | self.ceilings.have_just_changed();
        let Some(revision) = self.stable.revision() else {
            return;
        };
        for (controller, binding) in self.controllers.values() {
            controller.assign(self.assignment(revision, binding));
            if is_due {
                controller.resync();
            }
        }
    }

    fn assignment(&self, stable: &Arc<Revision>, binding: &Arc<Binding>) -> Assignment {
        let listener = Arc::new(Listener {
            rbac_verified: Arc::clone(&self.rbac_verified),
            trigger: self.trigger.clone(),
        });
        let alone = |revision: &Arc<Revision>, binding: &Arc<Binding>| Assignment {
            rivals: self.rivalry.rivals.clone(),
            listener: listener.clone(),
            ..Assignment::alone(&revision.runtime, Arc::clone(binding))
        };
        let rolled_back = |partial, revision: &Revision| {
            let partial = PartialRollback::of(partial, revision);
            partial.map(|it| it.namespaces.clone()).unwrap_or_default()
        };
        let without_canary = || {
            let namespaces = rolled_back(&self.history.partial, stable);
            let is_on_probation = self.history.probation_left(&stable.manifest).is_some();
            let fallback = (self.earlier).fallback(binding, namespaces, is_on_probation, &alone);
            Assignment {
                fallback: fallback.map(Box::new),
                ..alone(stable, binding)
            }
        };
        let canary = self.canary.as_ref().and_then(|canary| {
            if canary.patience_left().is_some() {
                return Some(Box::new((canary.selector.clone()?, None)));
            }
            let (revision, selector) = canary.beside(Some(stable)).ok()??;
            let own = (canary.bindings.iter()).find(|own| own.resource == binding.resource)?;
            let fallback = Fallback {
                assignment: Some(without_canary()),
                namespaces: rolled_back(&self.history.partial_canary, revision),
                is_on_probation: true,
            };
            let assignment = Assignment {
                fallback: Some(Box::new(fallback)),
                ..alone(revision, own)
            };
            Some(Box::new((selector.clone(), Some(assignment))))
        });
        Assignment {
            canary,
            ..without_canary()
        }
    }

    /// Starts no more passes, and waits for those under way.
    pub async fn stop(self) {
        join_all(
            self.controllers
                .into_values()
                .map(|(controller, _)| controller.stop()),
        )
        .await;
    }
}
