//! What a handler is given, and the checks that handlers share.

use serde_json::Value;

use crate::proxmox::{
    Datacenter, Guest, Kind, Node, Pending, Release,
    access::Caller,
    error::{Error, Result},
    params::Params,
    properties,
    server::State,
    tasks::Work,
};

pub struct Context<'a> {
    pub state: &'a mut State,
    pub caller: &'a Caller,
    /// The node that runs the call.
    pub node: &'a str,
    /// The call's parameters, which have passed the endpoint's schema.
    pub params: &'a Params,
}

pub enum Answer {
    Data(Value),
    /// Data that takes time, during which the call holds its worker.
    Later(Pending<Result<Value>>),
    Task(Work),
    /// A task that the caller never learns of, because its connection times out.
    CutOff(Work),
}

pub fn data(value: impl Into<Value>) -> Result<Answer> {
    Ok(Answer::Data(value.into()))
}

impl Context<'_> {
    pub fn dc(&self) -> &Datacenter {
        &self.state.dc
    }

    pub fn release(&self) -> Release {
        self.caller.release
    }

    pub fn may(&self, path: &str, privilege: &str) -> bool {
        self.caller.may(self.dc(), path, privilege)
    }

    /// Fails unless the caller has one of the privileges on a storage.
    pub fn require_storage(&self, name: &str, any_of: &[&str]) -> Result<()> {
        (self.caller).require(self.dc(), &format!("/storage/{name}"), any_of)
    }

    /// Returns the VM in the path.
    pub fn vm(&self) -> Result<&Guest> {
        self.dc().vm_on(self.node, self.params.id("vmid"))
    }

    /// A task on the VM in the path. `change` gets a copy, which is kept if it succeeds.
    pub fn change_vm(
        &self,
        kind: &'static str,
        change: impl FnOnce(&mut Guest, &Datacenter) -> Result<()> + Send + 'static,
    ) -> Result<Answer> {
        self.vm_task(kind, |dc, mut vm| {
            change(&mut vm, dc)?;
            dc.guests.insert(vm.id, vm);
            Ok(())
        })
    }

    /// A task that holds the lock file of the VM in the path, and is given a copy of it.
    pub fn vm_task(
        &self,
        kind: &'static str,
        finish: impl FnOnce(&mut Datacenter, Guest) -> Result<()> + Send + 'static,
    ) -> Result<Answer> {
        let node = self.node.to_owned();
        let id = self.params.id("vmid");
        let mut work = Work::new(self.node, kind, id, move |dc| {
            let vm = dc.vm_on(&node, id)?.clone();
            finish(dc, vm)
        });
        work.locks = Some(id);
        Ok(Answer::Task(work))
    }
}

impl Datacenter {
    fn vm_on(&self, node: &str, id: u32) -> Result<&Guest> {
        let guest = self.guests.get(&id);
        guest
            .filter(|guest| guest.node == node && guest.kind == Kind::Vm)
            .ok_or_else(|| {
                Error::failed(format!(
                    "Configuration file 'nodes/{node}/qemu-server/{id}.conf' does not exist"
                ))
            })
    }

    /// Finds a node as another does when it wants its address.
    pub(in crate::proxmox) fn resolve(&self, node: &str) -> Result<&Node> {
        self.nodes.get(node).ok_or_else(|| {
            Error::failed(format!(
                "hostname lookup '{node}' failed - failed to get address info for: {node}: \
                Name or service not known"
            ))
        })
    }
}

impl Caller {
    /// Fails unless the caller may use the bridge and the VLANs of a NIC.
    pub(super) fn require_bridge(&self, dc: &Datacenter, nic: &str) -> Result<()> {
        let bridge = properties::find(nic, "bridge").filter(|_| self.release > Release::Old);
        let Some(bridge) = bridge else {
            return Ok(());
        };
        let path = format!("/sdn/zones/localnetwork/{bridge}");
        let vlans = ["tag", "trunks"].map(|key| properties::find(nic, key));
        let vlans = vlans.into_iter().flatten().flat_map(properties::list);
        let mut paths = Vec::from_iter(vlans.map(|vlan| format!("{path}/{vlan}")));
        if paths.is_empty() {
            paths.push(path);
        }
        let mut paths = paths.iter();
        paths.try_for_each(|path| self.require(dc, path, &["SDN.Use"]))
    }
}
