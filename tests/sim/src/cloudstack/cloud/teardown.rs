//! Removes resources, together with whatever CloudStack removes along with them.

use super::*;

impl Cloud {
    /// Puts a VM that could not start into `Error`, and removes its volumes.
    pub(crate) fn fail_vm(&mut self, id: &str) {
        self.transition_vm(id, VmState::Stopped, VmState::Error);
        self.transition_vm(id, VmState::Starting, VmState::Error);
        self.volumes
            .retain(|volume| volume.vm.as_deref() != Some(id));
    }

    /// Removes the destroyed VMs and volumes, as CloudStack does by itself after a day or two.
    pub fn clean_up(&mut self) {
        let destroyed = self.vms.iter().filter(|vm| vm.is_destroyed());
        for id in Vec::from_iter(destroyed.map(|vm| vm.id.clone())) {
            self.expunge_vm(&id);
        }
        self.volumes.retain(|volume| !volume.destroyed);
    }

    /// Destroys a VM, which keeps its name, addresses and root volume until it is expunged.
    pub(crate) fn destroy_vm(&mut self, id: &str) {
        if let Some(vm) = self.get_mut::<Vm>(id) {
            vm.state = match vm.state {
                VmState::Error | VmState::Expunging => VmState::Expunging,
                _ => VmState::Destroyed,
            };
        }
    }

    pub(crate) fn detach_data_volumes(&mut self, vm: &str) {
        for volume in &mut self.volumes {
            if volume.kind == VolumeKind::Data {
                volume.vm.take_if(|attached| attached == vm);
            }
        }
    }

    pub(crate) fn expunge_vm(&mut self, id: &str) {
        let nics = self.get::<Vm>(id).map(|vm| vm.nics.clone());
        for nic in nics.iter().flatten() {
            if let Some(address) = self.shared_address_mut(nic) {
                address.owner = None;
            }
        }
        self.detach_data_volumes(id);
        self.volumes
            .retain(|volume| volume.vm.as_deref() != Some(id));
        for rule in &mut self.balancer_rules {
            rule.members.retain(|member| member != id);
        }
        self.remove::<Vm>(id);
    }

    pub(crate) fn release_address(&mut self, id: &str) {
        self.release_addresses(|address| address.id == id);
    }

    /// Frees the chosen addresses and deletes their balancer rules. Their tags remain.
    fn release_addresses(&mut self, chosen: impl Fn(&Address) -> bool) {
        for address in self.addresses.iter_mut().filter(|address| chosen(address)) {
            self.balancer_rules
                .retain(|rule| rule.address != address.id);
            address.owner = None;
            address.network = None;
            address.vpc = None;
            address.source_nat = false;
            address.allocating = false;
            address.reserved = false;
        }
    }

    /// Deletes a rule. An address of a VPC leaves its tier with its last rule.
    pub(crate) fn delete_balancer_rule(&mut self, id: &str) {
        self.remove::<BalancerRule>(id);
        for address in self.addresses.iter_mut().filter(|it| it.vpc.is_some()) {
            if !self
                .balancer_rules
                .iter()
                .any(|rule| rule.address == address.id)
            {
                address.network = None;
            }
        }
    }

    /// Deletes a network. The addresses of a tier stay with its VPC.
    pub(crate) fn delete_network(&mut self, id: &str) {
        self.release_addresses(|a| a.network.as_deref() == Some(id) && a.vpc.is_none());
        for address in &mut self.addresses {
            address.network.take_if(|network| network == id);
        }
        self.addresses
            .retain(|address| address.shared_network.as_deref() != Some(id));
        self.balancer_rules.retain(|rule| rule.network != id);
        let rules = self.firewall_rules.iter().filter(|rule| rule.network == id);
        for rule in Vec::from_iter(rules.map(|rule| rule.id.clone())) {
            self.remove::<FirewallRule>(&rule);
        }
        self.remove::<Network>(id);
    }

    pub(crate) fn delete_vpc(&mut self, id: &str) {
        self.release_addresses(|address| address.vpc.as_deref() == Some(id));
        self.remove::<Vpc>(id);
    }

    /// Deletes a group. Unlike for other resources, the API then treats its ID as never issued.
    pub(crate) fn delete_group(&mut self, id: &str) {
        for vm in &mut self.vms {
            vm.groups.retain(|group| group != id);
        }
        self.remove::<AffinityGroup>(id);
        self.issued.remove(id);
    }
}
