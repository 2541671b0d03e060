//! A stand-in for the kubelets of simulated VMs, and for a cloud controller manager.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::{Api, kinds};

/// A simulator offers no watch, so its VMs are polled.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Registers a Node once for each VM that runs, and deletes it when the VM no longer does.
pub struct Kubelets {
    _task: AbortOnDropHandle<()>,
}

impl Kubelets {
    /// `running` returns the provider ID of each running VM by its name. A VM takes `boot` to register.
    pub fn start(
        workload: Api,
        boot: Duration,
        running: impl Fn() -> BTreeMap<String, String> + Send + 'static,
    ) -> Self {
        let task = tokio::spawn(async move {
            let mut registered = BTreeSet::<String>::new();
            loop {
                let running = running();
                tokio::time::sleep(boot.max(POLL_INTERVAL)).await;
                for name in registered.extract_if(.., |name| !running.contains_key(name)) {
                    workload.delete(kinds::NODE, &name).await;
                }
                for (name, id) in running {
                    if registered.insert(name.clone()) {
                        let node = ready(json!({"spec": {"providerID": id}}));
                        workload.create(kinds::NODE, &name, node).await;
                    }
                }
            }
        });
        Self {
            _task: AbortOnDropHandle::new(task),
        }
    }
}

/// Adds the conditions of a healthy Node, without which Cluster API does not continue a rollout.
pub(super) fn ready(mut node: Value) -> Value {
    let conditions = [
        ("Ready", "True"),
        ("MemoryPressure", "False"),
        ("DiskPressure", "False"),
        ("PIDPressure", "False"),
    ];
    let conditions = conditions.map(|(name, status)| json!({"type": name, "status": status}));
    node["status"] = json!({"conditions": conditions});
    node
}
