//! What the host holds for one plugin, across its revisions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};

use futures::future::join_all;

use super::loader::{Attempt, Loaded, Supply};
use super::pull::Pull;
use super::shelf::Shelf;
use crate::calls::Ceiling;
use crate::controller::{Assignment, Controller, Revision, Shared};
use crate::load::{Refusal, chunks};
use crate::model::grants::Grants;
use crate::model::manifest::Manifest;
use crate::model::source::Source;
use crate::write::Binding;

#[derive(Default)]
pub struct Plugin {
    pub running: Option<Loaded>,
    pub ceiling: Arc<Ceiling>,
    pub attempt: Option<Attempt>,
    pub pull: Pull,
    /// The last legible ones, so that a typo in `site.yaml` cannot hold up a narrowing.
    pub site_grants: Option<Grants>,
    /// Why it is not ready.
    pub refusal: Option<Refusal>,
    /// How often it has been looked at again for that, which sends no event when it ends.
    pub polls: u32,
    controllers: BTreeMap<String, Controller>,
    /// The host's RBAC was seen to suffice for `running`, and no pass has found otherwise.
    rbac_verified: Arc<AtomicBool>,
}

impl Plugin {
    pub fn is_running(&self, revision: &Revision) -> bool {
        (self.running.as_ref()).is_some_and(|running| running.revision.is_same(revision))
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

    pub fn limit_to(&self, grants: Grants) {
        if self.ceiling.get().as_ref() != Some(&grants) {
            self.ceiling.set(grants);
            // What was refused may be allowed now, and the reverse should show.
            self.controllers.values().for_each(Controller::resync);
        }
    }

    /// Where to load the component of `manifest` from. It never waits for a registry.
    pub async fn supply(
        &mut self,
        shelf: &mut Shelf<'_>,
        manifest: &Manifest,
        waker: &Waker,
    ) -> Result<Supply, Refusal> {
        let digest = &manifest.digest;
        let running =
            (self.running.as_ref()).filter(|running| running.revision.manifest.digest == *digest);
        match (&manifest.source, running) {
            (Source::Chunks(count), _) => {
                self.pull = Pull::Idle;
                let name = &shelf.plugin.name;
                Supply::shelved(count.0, |index| chunks::config_map_name(name, index))
            }
            (Source::Oci(_), Some(running)) => {
                self.pull = Pull::Idle;
                Ok(Supply::Held(Arc::clone(&running.chunks)))
            }
            (Source::Oci(source), None) => {
                let pulled = self.pull.poll(shelf, digest, source, waker).await;
                pulled.map(Supply::Held)
            }
        }
    }

    /// Has `loaded` serve exactly these kinds. Controllers that stay keep their queues.
    pub async fn serve(
        &mut self,
        shared: &Arc<Shared>,
        mut loaded: Loaded,
        bindings: Vec<Arc<Binding>>,
        registry: &Waker,
    ) {
        match &self.running {
            Some(running) if running.revision.is_same(&loaded.revision) => loaded = running.clone(),
            _ => tracing::info!("running {}", loaded.revision),
        }
        let stays = |name: &String, controller: &mut Controller| {
            (bindings.iter())
                .any(|binding| binding.spec.name() == *name && controller.watches(binding))
        };
        let leaving: Vec<_> = self
            .controllers
            .extract_if(.., |n, c| !stays(n, c))
            .collect();
        // To the end, or a subject could have one pass in the old and one in the new.
        join_all(leaving.into_iter().map(|(_, controller)| controller.stop())).await;

        let doubt = RbacDoubt(Arc::clone(&self.rbac_verified), registry.clone());
        let on_missing_rbac = Waker::from(Arc::new(doubt));
        for binding in bindings {
            let name = binding.spec.name();
            let assignment = Assignment {
                revision: Arc::clone(&loaded.revision),
                binding,
                on_missing_rbac: on_missing_rbac.clone(),
            };
            match self.controllers.get(&name) {
                Some(controller) => controller.assign(assignment),
                None => {
                    _ = self
                        .controllers
                        .insert(name, Controller::start(shared, assignment))
                }
            }
        }
        self.running = Some(loaded);
    }

    /// Starts no more passes, and waits for those under way.
    pub async fn stop(self) {
        join_all(self.controllers.into_values().map(Controller::stop)).await;
    }
}

/// Wakes the registry once, however many passes are refused before it has looked.
struct RbacDoubt(Arc<AtomicBool>, Waker);

impl Wake for RbacDoubt {
    fn wake(self: Arc<Self>) {
        if self.0.swap(false, Relaxed) {
            self.1.wake_by_ref();
        }
    }
}
