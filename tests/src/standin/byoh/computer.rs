//! The computer under an agent, which no object in the management cluster shows.

/// What the agent's commands have done to its computer.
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

    /// Runs `kubeadm join`, whose checks refuse a computer that has joined before.
    pub(super) fn join(&mut self, secret: String) -> bool {
        if self.joined_with.is_some() {
            self.bootstraps_while_joined += 1;
            return false;
        }
        self.joined_with = self.has_kubeadm.then_some(secret);
        self.has_kubeadm
    }

    /// Runs `kubeadm reset`, and says whether that worked.
    pub(super) fn reset(&mut self) -> bool {
        if self.has_kubeadm {
            self.joined_with = None;
        }
        self.has_kubeadm
    }

    pub(super) fn uninstall(&mut self) {
        self.is_altered = false;
        self.has_kubeadm = false;
    }
}
