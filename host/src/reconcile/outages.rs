//! Brings a backend's outage from the objects that meet it to their infrastructure cluster.
//!
//! Nothing here outlasts the process: after a restart, the objects meet it again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use crate::capi::outcome::Cause;
use crate::kube::selection::Key;

/// By the key of the Cluster.
#[derive(Clone, Default)]
pub struct Outages(Arc<Mutex<HashMap<Key, Outage>>>);

#[derive(Default)]
struct Outage {
    /// The infrastructure cluster, where the outage shows.
    listener: Option<Waker>,
    /// By kind and name, so that the one which shows stays the same.
    causes: BTreeMap<String, Cause>,
    /// Those that are backing off, and try again as soon as the backend has served another.
    sleepers: BTreeMap<String, Waker>,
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

    fn wake_sleepers(&mut self) {
        std::mem::take(&mut self.sleepers)
            .into_values()
            .for_each(Waker::wake);
    }
}

impl Outages {
    /// Wakes the listener if that changes what it has to show.
    fn change<T>(&self, cluster: &Key, change: impl FnOnce(&mut Outage) -> T) -> T {
        let mut all = self.0.lock();
        let outage = all.entry(cluster.clone()).or_default();
        let before = outage.shown();
        let result = change(outage);
        match &outage.listener {
            Some(listener) if outage.shown() != before => listener.wake_by_ref(),
            None if outage.causes.is_empty() => _ = all.remove(cluster),
            _ => {}
        }
        result
    }
}

/// One object's part in the outages of its Cluster, which ends when this is dropped.
pub struct Participant {
    outages: Outages,
    pub cluster: Key,
    /// The kind and the name of an object that reports. The listener has none.
    reporter: Option<String>,
}

impl Participant {
    pub fn new(outages: &Outages, cluster: &Key, reporter: Option<String>) -> Self {
        Self {
            outages: outages.clone(),
            cluster: cluster.clone(),
            reporter,
        }
    }

    /// Says whether an infrastructure cluster will show it.
    pub fn report(&self, cause: Cause, waker: &Waker) -> bool {
        let name = self.reporter.clone().unwrap_or_default();
        self.outages.change(&self.cluster, |outage| {
            outage.sleepers.insert(name.clone(), waker.clone());
            // A message that differs each time would have the cluster and this wake each other.
            if outage
                .causes
                .get(&name)
                .is_none_or(|it| it.reason != cause.reason)
            {
                outage.causes.insert(name, cause);
            }
            outage.listener.is_some()
        })
    }

    /// What the infrastructure cluster has to show. `waker` is woken when that changes.
    pub fn listen(&self, was_served: bool, waker: &Waker) -> Option<Cause> {
        self.outages.change(&self.cluster, |outage| {
            outage.listener = Some(waker.clone());
            if was_served {
                outage.wake_sleepers();
            }
            outage.shown()
        })
    }
}

impl Drop for Participant {
    fn drop(&mut self) {
        self.outages
            .change(&self.cluster, |outage| match &self.reporter {
                Some(name) => {
                    outage.causes.remove(name);
                    outage.sleepers.remove(name);
                    outage.wake_sleepers();
                }
                None => outage.listener = None,
            });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::cache::tests::Alarm;

    #[test]
    fn an_outage_shows_once_until_its_last_machine_has_recovered() {
        let (outages, key) = (Outages::default(), Key::new("a", "c"));
        let [cluster_alarm, alarm] = [(); 2].map(|()| Arc::<Alarm>::default());
        let [one, two] = ["1", "2"].map(|it| Participant::new(&outages, &key, Some(it.into())));
        let cause = || Cause::new("Unreachable", "no route");
        assert!(!one.report(cause(), Waker::noop()));

        let cluster = Participant::new(&outages, &key, None);
        let shown = cluster.listen(false, &cluster_alarm.waker()).unwrap();
        assert_eq!(shown.reason, "Unreachable");
        assert!(shown.message.ends_with("1 says: no route"), "{shown}");
        assert!(two.report(cause(), &alarm.waker()));
        one.report(Cause::new("Unreachable", "request 2"), Waker::noop());
        assert!(!cluster_alarm.take());

        drop(one);
        assert!(alarm.take() && cluster_alarm.take());
        drop(two);
        assert!(cluster_alarm.take());
        assert_eq!(cluster.listen(false, Waker::noop()), None);
        drop(cluster);
        assert!(outages.0.lock().is_empty());
    }

    #[test]
    fn machines_try_again_once_the_backend_has_served_their_cluster() {
        let (outages, key) = (Outages::default(), Key::new("a", "c"));
        let (machine, alarm) = (
            Participant::new(&outages, &key, Some("1".into())),
            Arc::<Alarm>::default(),
        );
        machine.report(Cause::new("Unreachable", ""), &alarm.waker());
        let cluster = Participant::new(&outages, &key, None);
        for was_served in [false, true] {
            cluster.listen(was_served, Waker::noop());
            assert_eq!(alarm.take(), was_served);
        }
    }
}
