//! Keeps a plugin idle while a rival, which is another controller that does its job, is active.

mod active;
mod installation;
mod lease_filter;
mod watch_health;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use tokio_util::task::AbortOnDropHandle;

use self::active::ActiveRivals;
use self::lease_filter::LeaseFilter;
use crate::kube::cache::{Change, NamedWatch};
use crate::kube::{Cache, CallResult, Object, Observer, Resource, Trigger, WatchState};
use crate::plugin::error::{LoadResult, Reason};
use crate::plugin::loaded_revision::Revision;
use crate::reconcile::RivalCheck;
use crate::sandbox::Rival;
use crate::util::vital;

/// Watches the Leases of a plugin's rivals, and decides when one has stopped.
pub struct RivalWatcher {
    cache: Arc<Cache>,
    pub active: Arc<ActiveRivals>,
    filter: Arc<LeaseFilter>,
    watches: BTreeMap<Rival, (NamedWatch, Arc<LeaseObserver>)>,
    /// Whether the last check could read the Leases that seemed to have expired.
    confirmation: CallResult<()>,
    _task: AbortOnDropHandle<()>,
}

impl RivalWatcher {
    /// `trigger` fires whenever [`Self::check`] may have another result.
    pub fn new(cache: &Arc<Cache>, trigger: &Trigger) -> Self {
        let rivals = Arc::new(ActiveRivals::new(trigger.clone()));
        let reporting = {
            let rivals = Arc::clone(&rivals);
            let trigger = trigger.clone();
            async move { rivals.watches.report_changes(trigger).await }
        };
        let filter = Arc::new(LeaseFilter::new(cache, &rivals));
        let tasks = futures::future::join(reporting, Arc::clone(&filter).run());
        let task = tokio::spawn(vital::watch("the check for rivals", tasks));
        Self {
            cache: Arc::clone(cache),
            active: rivals,
            filter,
            watches: BTreeMap::new(),
            confirmation: Ok(()),
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// Once this has succeeded, it is known which of the revision's rivals are active.
    pub async fn watch(&mut self, revision: &Revision) -> CallResult<()> {
        self.filter.add(revision);
        let wanted = revision.rivals();
        for rival in wanted {
            let is_covered_by =
                |other: &Rival| other != rival && rival.key().is_some_and(|key| other.covers(&key));
            if !self.watches.contains_key(rival) && !wanted.iter().any(is_covered_by) {
                let place = (rival.namespace.as_deref(), rival.name.as_str());
                let observer = Arc::new(LeaseObserver {
                    rival: rival.clone(),
                    filter: Arc::clone(&self.filter),
                });
                let watch =
                    NamedWatch::start(&self.cache, Resource::leases(), place, &observer).await;
                let watch =
                    watch.map_err(|it| it.during(format!("looking for the rival {rival}")))?;
                self.watches.insert(rival.clone(), (watch, observer));
            }
        }
        self.filter.check_new().await;
        Ok(())
    }

    /// Forgets the rivals that are not `wanted` or have stopped, and fails with whatever still
    /// keeps the plugin idle.
    pub async fn check(&mut self, wanted: &[Rival]) -> LoadResult<()> {
        self.watches.retain(|rival, _| wanted.contains(rival));
        self.filter.retain(wanted);
        self.confirmation = self.confirm_expiries().await;
        let active = self.active.check();
        active.map_err(|it| Reason::RivalActive.because(it.message))?;
        let watches = self.active.watches.check();
        watches.map_err(|it| Reason::RivalUnknown.because(it.message))
    }

    /// Asks the API server, since a watch that has stalled looks like a rival that has stopped.
    async fn confirm_expiries(&self) -> CallResult<()> {
        for (key, expires) in self.active.expiries() {
            if expires <= Instant::now() {
                let lease = self.cache.fetch(&Resource::leases(), &key).await?;
                self.filter
                    .update(&key, lease.as_deref().map(spec_of), false);
                self.active.expire(&key, expires);
            }
        }
        Ok(())
    }

    /// How long it is until the next check is due. It fails if the last could not read a Lease.
    pub fn next_expiry(&self) -> CallResult<Option<Duration>> {
        self.confirmation.clone()?;
        let next = self.active.expiries().into_iter().map(|(_, at)| at).min();
        Ok(next.map(|at| at.saturating_duration_since(Instant::now())))
    }
}

fn spec_of(lease: &Object) -> LeaseSpec {
    let lease = lease.parse_as::<Lease>().ok();
    lease.and_then(|lease| lease.spec).unwrap_or_default()
}

/// Passes on the changes to one rival's Lease, and the state of its watch.
struct LeaseObserver {
    rival: Rival,
    filter: Arc<LeaseFilter>,
}

impl Observer for LeaseObserver {
    fn observe(&self, change: &Change, _: bool) {
        let old = change.old.as_deref().map(spec_of);
        let new = change.new.as_deref().map(spec_of);
        // A change to the metadata alone does not show that the rival is alive.
        if old != new {
            self.filter.update(&change.key, new, old.is_none());
        }
    }

    fn note_watch_state(&self, state: WatchState<'_>) {
        self.filter.rivals.watches.note(&self.rival, state);
    }
}

impl Drop for LeaseObserver {
    fn drop(&mut self) {
        self.filter.rivals.watches.forget(&self.rival);
    }
}
