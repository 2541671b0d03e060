//! What a handler is given, and the checks that handlers share.

use serde_json::Value;

use crate::proxmox::{
    Datacenter, Guest, Kind, Pending, Release, Storage, Token,
    error::{Error, Result},
    params::Params,
    server::State,
    tasks::Work,
};

pub struct Context<'a> {
    pub state: &'a mut State,
    pub token: &'a Token,
    /// The call's parameters, which have passed the endpoint's schema.
    pub params: &'a Params,
}

pub enum Answer {
    Data(Value),
    /// Data that a real guest has yet to give.
    Later(Pending<Result<Value>>),
    Task(Work),
}

pub fn data(value: impl Into<Value>) -> Result<Answer> {
    Ok(Answer::Data(value.into()))
}

/// Fails with a 500 unless the condition holds.
pub fn ensure(condition: bool, otherwise: impl Into<String>) -> Result<()> {
    condition
        .then_some(())
        .ok_or_else(|| Error::failed(otherwise))
}

impl<'a> Context<'a> {
    pub fn node(&self) -> &'a str {
        self.params.required("node")
    }

    pub fn is_old(&self) -> bool {
        self.state.options.release == Release::Old
    }

    /// Checks a privilege on the VM in the path, which need not exist.
    pub fn require(&self, privilege: &str) -> Result<()> {
        let path = format!("/vms/{}", self.params.id("vmid"));
        self.token.require(&path, privilege)
    }

    /// Returns the VM in the path, after checking the privilege.
    pub fn vm(&self, privilege: &str) -> Result<&Guest> {
        self.require(privilege)?;
        self.state.dc.vm_on(self.node(), self.params.id("vmid"))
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
        let node = self.node().to_owned();
        let id = self.params.id("vmid");
        let mut work = Work::new(self.node(), kind, id, move |dc| {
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

    pub(super) fn usable_storage(&self, name: &str) -> Result<&Storage> {
        let missing = || Error::failed(format!("storage '{name}' does not exist"));
        let storage = self.storages.get(name).ok_or_else(missing)?;
        ensure(storage.enabled, format!("storage '{name}' is disabled"))?;
        ensure(storage.active, format!("storage '{name}' is not online"))?;
        Ok(storage)
    }
}

impl Guest {
    pub(super) fn ensure_unlocked(&self) -> Result<()> {
        let locked = |lock| Err(Error::failed(format!("VM is locked ({lock})")));
        self.get("lock").map_or(Ok(()), locked)
    }

    /// The option and the volume of each disk, or else of each CD drive that is not empty.
    pub(in crate::proxmox) fn volumes(&self, cdrom: bool) -> impl Iterator<Item = (&str, &str)> {
        self.config.iter().filter_map(move |(option, value)| {
            let bus = option.trim_end_matches(|c: char| c.is_ascii_digit());
            let volume = value.split(',').next()?;
            let wanted = ["ide", "sata", "scsi", "virtio"].contains(&bus)
                && volume.contains(':')
                && (self.property(option, "media") == Some("cdrom")) == cdrom;
            wanted.then_some((option.as_str(), volume))
        })
    }
}
