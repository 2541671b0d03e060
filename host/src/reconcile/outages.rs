//! Brings a backend's outage from the objects that meet it to their infrastructure cluster.
//!
//! Nothing here outlasts the process: after a restart, the objects meet it again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::capi::outcome::Cause;
use crate::kube::selection::Key;
use crate::kube::trigger::Trigger;

/// By the key of the Cluster.
#[derive(Clone, Default)]
pub struct Outages(Arc<Mutex<HashMap<Key, Outage>>>);

#[derive(Default)]
struct Outage {
    /// The infrastructure cluster, where the outage shows.
    listener: Option<Trigger>,
    /// By kind and name, so that the one which shows stays the same.
    causes: BTreeMap<String, Cause>,
    /// Those that are backing off, and try again as soon as the backend has served another.
    sleepers: BTreeMap<String, Trigger>,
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
            .for_each(|trigger| trigger.fire());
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
            Some(listener) if outage.shown() != before => listener.fire(),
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
    pub fn report(&self, cause: Cause, trigger: &Trigger) -> bool {
        let name = self.reporter.clone().unwrap_or_default();
        self.outages.change(&self.cluster, |outage| {
            outage.sleepers.insert(name.clone(), trigger.clone());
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

    /// What the infrastructure cluster has to show. `trigger` is woken when that changes.
    pub fn listen(&self, was_served: bool, trigger: &Trigger) -> Option<Cause> {
        self.outages.change(&self.cluster, |outage| {
            outage.listener = Some(trigger.clone());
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
    use crate::kube::trigger::TriggerFlag;

    #[test]
    fn an_outage_shows_once_until_its_last_machine_has_recovered() {
        let (outages, key) = (Outages::default(), Key::new("a", "c"));
        let [cluster_alarm, flag] = [(); 2].map(|()| TriggerFlag::default());
        let [one, two] = ["1", "2"].map(|it| Participant::new(&outages, &key, Some(it.into())));
        let cause = || Cause::new("Unreachable", "no route");
        assert!(!one.report(cause(), &Trigger::none()));

        let cluster = Participant::new(&outages, &key, None);
        let shown = cluster.listen(false, &cluster_alarm.trigger()).unwrap();
        assert_eq!(shown.reason, "Unreachable");
        assert!(shown.message.ends_with("1 says: no route"), "{shown}");
        assert!(two.report(cause(), &flag.trigger()));
        one.report(Cause::new("Unreachable", "request 2"), &Trigger::none());
        assert!(!cluster_alarm.take());

        drop(one);
        assert!(flag.take() && cluster_alarm.take());
        drop(two);
        assert!(cluster_alarm.take());
        assert_eq!(cluster.listen(false, &Trigger::none()), None);
        drop(cluster);
        assert!(outages.0.lock().is_empty());
    }

    #[test]
    fn machines_try_again_once_the_backend_has_served_their_cluster() {
        let (outages, key) = (Outages::default(), Key::new("a", "c"));
        let (machine, flag) = (
            Participant::new(&outages, &key, Some("1".into())),
            TriggerFlag::default(),
        );
        machine.report(Cause::new("Unreachable", ""), &flag.trigger());
        let cluster = Participant::new(&outages, &key, None);
        for was_served in [false, true] {
            cluster.listen(was_served, &Trigger::none());
            assert_eq!(flag.take(), was_served);
        }
    }
}
