//! A simulated computer under an agent. It runs nothing, and records what the commands would do.

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Step, commands::Commands};

/// What the agent's commands have done to its computer, which no object in the management cluster
/// shows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Computer {
    /// Whether the install script has changed it, even in part, since the last uninstall.
    pub is_altered: bool,
    pub has_kubeadm: bool,
    /// The bootstrap Secret, as `namespace/name`, whose cluster's kubelet and credentials it has.
    pub joined_with: Option<String>,
    /// How often it was bootstrapped while it still had a kubelet and credentials.
    pub bootstraps_while_joined: usize,
}

impl Computer {
    /// Says whether it is as its owner offered it, and never got bootstrap data in another state.
    pub fn is_clean(&self) -> bool {
        !self.is_altered && self.joined_with.is_none() && self.bootstraps_while_joined == 0
    }
}

pub(super) struct SimulatedComputer {
    pub state: Mutex<Computer>,
    pub hostinfo: Value,
    pub failing_step: Option<Step>,
}

#[async_trait]
impl Commands for SimulatedComputer {
    async fn describe(&self) -> Value {
        let network = json!([{
            "networkInterfaceName": "eth0", "macAddr": "02:00:00:00:00:01",
            "ipAddrs": ["192.0.2.10/24"], "connected": true, "isDefault": true,
        }]);
        json!({"hostinfo": self.hostinfo, "network": network})
    }

    async fn install(&self, _script: &str) -> bool {
        let mut computer = self.state.lock();
        computer.is_altered = true;
        if self.failing_step == Some(Step::Install) {
            return false;
        }
        computer.has_kubeadm = true;
        true
    }

    /// kubeadm's checks refuse a computer that has joined before.
    async fn bootstrap(&self, secret: &str, _data: &str) -> bool {
        let mut computer = self.state.lock();
        if computer.joined_with.is_some() {
            computer.bootstraps_while_joined += 1;
            return false;
        }
        computer.joined_with = computer.has_kubeadm.then(|| secret.into());
        computer.has_kubeadm && self.failing_step != Some(Step::Join)
    }

    async fn reset(&self) -> bool {
        let mut computer = self.state.lock();
        if computer.has_kubeadm {
            computer.joined_with = None;
        }
        computer.has_kubeadm
    }

    async fn uninstall(&self, _script: &str) -> bool {
        let mut computer = self.state.lock();
        computer.is_altered = false;
        computer.has_kubeadm = false;
        true
    }

    async fn leave(&self, _endpoint: Option<&str>) -> bool {
        true
    }
}
