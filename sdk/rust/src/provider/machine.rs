//! Providers of machines.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{decode, default_kind, present};
use crate::capi::{self, Address, AddressType, Bootstrap};
use crate::host::{self, Phase};
use crate::kube::{Kind, Metadata, Object};
use crate::{Done, Gone, Mark, Progress, Result, pass};

/// Makes and removes machines. Implement it on the type of the kind's spec, from which its
/// CRD and template come, and register it with [`Plugin::machine`](crate::Plugin::machine).
///
/// Both methods run again and again, and may have been cut short at any point, so look for
/// what exists before you create. A provider that must write fields of its own is a
/// [`Controller`](crate::Controller) instead.
pub trait MachineProvider: DeserializeOwned + JsonSchema {
    /// By default, the type's name in `infrastructure.cluster.x-k8s.io/v1alpha1`.
    fn kind() -> Kind {
        default_kind::<Self>()
    }

    /// Runs once the Cluster's infrastructure and the bootstrap data are there, and the
    /// finalizer is stored. It goes on running after it is first done.
    fn provision(&self, machine: &Machine) -> Result<Progress<Instance>>;

    /// Runs until it returns [`Gone`], which is also the answer if nothing was ever made.
    fn delete(&self, machine: &DeletingMachine) -> Result<Progress<Gone>>;
}

/// A machine that exists, as Cluster API is told of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Instance {
    provider_id: String,
    addresses: Vec<Address>,
    failure_domain: Option<String>,
}

impl Instance {
    /// `provider_id` is exactly what the machine's Node will carry.
    pub fn new(provider_id: impl Into<String>) -> Self {
        Self {
            provider_id: provider_id.into(),
            addresses: Vec::new(),
            failure_domain: None,
        }
    }

    /// Adds an IP address that works inside the cluster.
    pub fn internal_ip(self, ip: impl ToString) -> Self {
        self.address(AddressType::InternalIp, ip)
    }

    /// Adds an address of any type.
    pub fn address(mut self, type_: AddressType, address: impl ToString) -> Self {
        self.addresses.push(Address::new(type_, address));
        self
    }

    /// Says where the machine really is.
    pub fn failure_domain(mut self, name: impl Into<String>) -> Self {
        self.failure_domain = Some(name.into());
        self
    }

    fn publish(self) -> Result<Progress> {
        pass::set_provider_id(self.provider_id)?;
        pass::set_addresses(self.addresses)?;
        self.failure_domain
            .map(pass::set_failure_domain)
            .transpose()?;
        pass::set_provisioned().map(Done)
    }
}

/// An infrastructure machine to provision. Its Machine, Cluster and bootstrap data exist.
#[derive(Debug)]
pub struct Machine {
    metadata: Metadata,
    provider_id: Option<String>,
}

impl Machine {
    /// The infrastructure machine's name. It lasts through a move, but is unique only in
    /// its namespace.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// The infrastructure machine's metadata.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// What to put on everything that is made for it; see [`pass::check_owner`].
    pub fn mark(&self) -> Result<Mark> {
        pass::mark()
    }

    /// The provider ID that an earlier pass reported.
    pub fn provider_id(&self) -> Option<&str> {
        self.provider_id.as_deref()
    }

    /// Cluster API's Machine.
    pub fn owner(&self) -> Result<Object<capi::Machine>> {
        present(capi::machine(&[])?, "the Machine")
    }

    /// Cluster API's Cluster.
    pub fn cluster(&self) -> Result<Object<capi::Cluster>> {
        present(capi::cluster(&[])?, "the Cluster")
    }

    /// What turns the machine into a Node.
    pub fn bootstrap_data(&self) -> Result<Bootstrap> {
        present(capi::bootstrap_data()?, "the bootstrap data")
    }
}

/// An infrastructure machine to remove. Its Machine and Cluster may be gone.
#[derive(Debug)]
pub struct DeletingMachine(Machine);

impl DeletingMachine {
    /// As [`Machine::name`].
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// The infrastructure machine's metadata.
    pub fn metadata(&self) -> &Metadata {
        self.0.metadata()
    }

    /// What everything that was made for it carries; see [`pass::owns`].
    pub fn mark(&self) -> Result<Mark> {
        pass::mark()
    }

    /// The provider ID, if provisioning got that far. Without one, something may still exist.
    pub fn provider_id(&self) -> Option<&str> {
        self.0.provider_id()
    }

    /// Cluster API's Machine, if it is still there.
    pub fn owner(&self) -> Result<Option<Object<capi::Machine>>> {
        capi::machine(&[])
    }

    /// Cluster API's Cluster, if it is still there.
    pub fn cluster(&self) -> Result<Option<Object<capi::Cluster>>> {
        capi::cluster(&[])
    }
}

pub(crate) fn run<P: MachineProvider>() -> Result<Progress> {
    let subject = host::with(|host| host.subject())?;
    let (metadata, provider) = decode::<P>(&subject)?;
    let provider_id = subject["spec"]["providerID"]
        .as_str()
        .filter(|id| !id.is_empty());
    let machine = Machine {
        metadata,
        provider_id: provider_id.map(str::to_owned),
    };
    match host::with(|host| host.phase()) {
        Phase::Normal => provider.provision(&machine)?.and_then(Instance::publish),
        Phase::Delete => provider
            .delete(&DeletingMachine(machine))
            .map(Progress::without_value),
        Phase::Paused => Ok(Done(())),
    }
}
