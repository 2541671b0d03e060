//! Carries a backend's outage from the objects that run into it to their infrastructure cluster.
//!
//! Nothing here is stored. After a restart, the objects run into the outage again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::capi::Cause;
use crate::kube::{Key, Trigger};

/// The outage of each Cluster's backend, by the key of the Cluster.
#[derive(Clone, Default)]
pub struct Outages(Arc<Mutex<HashMap<Key, Outage>>>);

#[derive(Default)]
struct Outage {
    /// Queues the infrastructure cluster, on which the outage is shown.
    listener: Option<Trigger>,
    /// What each object reports, ordered by kind and name so that the one shown stays the same.
    causes: BTreeMap<String, Cause>,
    /// Queues the objects that are backing off, once the backend has served another object.
    retries: BTreeMap<String, Trigger>,
}

impl Outage {
    fn shown(&self) -> Option<Cause> {
        let (object, Cause { reason, message }) = self.causes.first_key_value()?;
        let message = format!(
            "the backend cannot be asked, so machines keep their last known state; \
             {object} says: {message}"
        );
        Some(Cause::new(reason, message))
    }

    fn retry_now(&mut self) {
        self.retries.values().for_each(Trigger::fire);
        self.retries.clear();
    }
}

impl Outages {
    /// `object` is the kind and the name of the object that reports.
    pub fn reporter(&self, cluster: &Key, object: String) -> Reporter {
        Reporter {
            outages: self.clone(),
            cluster: cluster.clone(),
            object,
        }
    }

    pub fn listener(&self, cluster: &Key) -> Listener {
        Listener {
            outages: self.clone(),
            cluster: cluster.clone(),
        }
    }

    /// Applies `change`, and queues the listener if it now has something else to show.
    fn change<T>(&self, cluster: &Key, change: impl FnOnce(&mut Outage) -> T) -> T {
        let mut all = self.0.lock();
        let outage = all.entry(cluster.clone()).or_default();
        let before = outage.shown();
        let result = change(outage);
        match &outage.listener {
            Some(listener) if outage.shown() != before => listener.fire(),
            None if outage.causes.is_empty() => _ = all.remove(cluster),
            _ => {}
        }
        result
    }
}

/// An object that cannot reach the backend. Dropping this says that the object has recovered.
pub struct Reporter {
    outages: Outages,
    pub cluster: Key,
    object: String,
}

impl Reporter {
    /// Returns whether an infrastructure cluster will show the outage. `retry` is fired when the
    /// backend has served another object.
    pub fn report(&self, cause: Cause, retry: &Trigger) -> bool {
        self.outages.change(&self.cluster, |outage| {
            outage.retries.insert(self.object.clone(), retry.clone());
            // If a new message counted as a change, the cluster and this object would keep
            // queueing each other.
            let reported = outage.causes.get(&self.object);
            if reported.is_none_or(|it| it.reason != cause.reason) {
                outage.causes.insert(self.object.clone(), cause);
            }
            outage.listener.is_some()
        })
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.outages.change(&self.cluster, |outage| {
            outage.causes.remove(&self.object);
            outage.retries.remove(&self.object);
            outage.retry_now();
        });
    }
}

/// The infrastructure cluster that shows a Cluster's outages, until this is dropped.
pub struct Listener {
    outages: Outages,
    pub cluster: Key,
}

impl Listener {
    /// Returns the outage to show. `on_change` is fired when that changes.
    pub fn listen(&self, is_backend_up: bool, on_change: &Trigger) -> Option<Cause> {
        self.outages.change(&self.cluster, |outage| {
            outage.listener = Some(on_change.clone());
            if is_backend_up {
                outage.retry_now();
            }
            outage.shown()
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.outages
            .change(&self.cluster, |outage| outage.listener = None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::TriggerFlag;

    #[test]
    fn an_outage_shows_once_until_its_last_machine_has_recovered() {
        let outages = Outages::default();
        let key = Key::new("a", "c");
        let [cluster_flag, flag] = [(); 2].map(|()| TriggerFlag::default());
        let [one, two] = ["1", "2"].map(|it| outages.reporter(&key, it.into()));
        let cause = || Cause::new("Unreachable", "no route");
        assert!(!one.report(cause(), &Trigger::none()));

        let cluster = outages.listener(&key);
        let shown = cluster.listen(false, &cluster_flag.trigger()).unwrap();
        assert_eq!(shown.reason, "Unreachable");
        assert!(shown.message.ends_with("1 says: no route"), "{shown}");
        assert!(two.report(cause(), &flag.trigger()));
        one.report(Cause::new("Unreachable", "request 2"), &Trigger::none());
        assert!(!cluster_flag.take());

        drop(one);
        assert!(flag.take() && cluster_flag.take());
        drop(two);
        assert!(cluster_flag.take());
        assert_eq!(cluster.listen(false, &Trigger::none()), None);
        drop(cluster);
        assert!(outages.0.lock().is_empty());
    }

    #[test]
    fn machines_try_again_once_the_backend_has_served_their_cluster() {
        let outages = Outages::default();
        let key = Key::new("a", "c");
        let machine = outages.reporter(&key, "1".into());
        let flag = TriggerFlag::default();
        machine.report(Cause::new("Unreachable", ""), &flag.trigger());
        let cluster = outages.listener(&key);
        for is_backend_up in [false, true] {
            cluster.listen(is_backend_up, &Trigger::none());
            assert_eq!(flag.take(), is_backend_up);
        }
    }
}
