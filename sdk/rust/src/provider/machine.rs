//! The [`MachineProvider`] trait, with its arguments and its result.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{decode, default_kind, require_present};
use crate::capi::{self, Address, AddressType, Bootstrap};
use crate::host::{self, Phase};
use crate::ipam::{AddressClaim, Allocation, PoolRef};
use crate::kube::{Kind, Metadata, Object};
use crate::{Done, Gone, Mark, Progress, Result, pass};

/// Creates and deletes machines. Implement it on the type of the kind's spec, from which the CRD
/// and its template are generated, and register it with
/// [`Plugin::machine`](crate::Plugin::machine).
///
/// Both methods are called repeatedly, and an earlier call may have been interrupted at any point.
/// Always check what exists before you create anything. Use an
/// [`operation`](crate::operation) for a change that takes effect later, and [`pass::set_state`] for
/// what a later pass must know.
pub trait MachineProvider: DeserializeOwned + JsonSchema {
    /// Returns the provider's kind. The default is the type's name in
    /// `infrastructure.cluster.x-k8s.io/v1alpha1`.
    fn kind() -> Kind {
        default_kind::<Self>()
    }

    /// Creates the machine if necessary, and reports its state. The host first calls it once the
    /// Cluster's infrastructure is provisioned, the bootstrap data exists and the finalizer is
    /// stored. It keeps calling it after the machine is provisioned.
    fn provision(&self, machine: &Machine) -> Result<Progress<Instance>>;

    /// Deletes the machine. The host calls it until it returns [`Gone`], which is also the right
    /// result if nothing was ever created.
    fn delete(&self, machine: &DeletingMachine) -> Result<Progress<Gone>>;
}

/// The result of provisioning a machine, which the host reports to Cluster API.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Instance {
    provider_id: String,
    addresses: Vec<Address>,
    failure_domain: Option<String>,
}

impl Instance {
    /// Creates the result. `provider_id` must equal the provider ID of the machine's Node.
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

    /// Sets the failure domain in which the machine was placed.
    pub fn failure_domain(mut self, name: impl Into<String>) -> Self {
        self.failure_domain = Some(name.into());
        self
    }

    /// Reports the machine as provisioned now. Returning it from `provision` does the same, so call
    /// this only if the pass goes on to a step that may wait, such as a clean-up.
    pub fn publish(self) -> Result<()> {
        pass::set_provider_id(self.provider_id)?;
        pass::set_addresses(self.addresses)?;
        self.failure_domain
            .map(pass::set_failure_domain)
            .transpose()?;
        pass::set_provisioned()
    }
}

/// An infrastructure machine to provision. Its Machine, Cluster and bootstrap data exist.
#[derive(Debug)]
pub struct Machine {
    metadata: Metadata,
    provider_id: Option<String>,
}

impl Machine {
    /// Returns the infrastructure machine's name. It survives `clusterctl move`, but is unique only
    /// within its namespace.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Returns the infrastructure machine's metadata.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Returns the mark to put on every resource that is created for this machine. See
    /// [`pass::check_owner`].
    pub fn mark(&self) -> Result<Mark> {
        pass::mark()
    }

    /// Returns the provider ID that an earlier pass reported, if any.
    pub fn provider_id(&self) -> Option<&str> {
        self.provider_id.as_deref()
    }

    /// Returns Cluster API's Machine, which owns this object.
    pub fn owner(&self) -> Result<Object<capi::Machine>> {
        require_present(capi::machine(&[])?, "the Machine")
    }

    /// Returns the Cluster that the machine belongs to.
    pub fn cluster(&self) -> Result<Object<capi::Cluster>> {
        require_present(capi::cluster(&[])?, "the Cluster")
    }

    /// Returns the machine's address from a pool of Cluster API's IPAM, and waits until it has one.
    /// For several addresses, see [`AddressClaim`].
    pub fn claim_address(&self, pool: &PoolRef) -> Result<Progress<Allocation>> {
        AddressClaim::named(self.name()).obtain(pool)
    }

    /// Returns the bootstrap data that turns the machine into a Node.
    pub fn bootstrap_data(&self) -> Result<Bootstrap> {
        require_present(capi::bootstrap_data()?, "the bootstrap data")
    }
}

/// An infrastructure machine to remove. Its Machine and Cluster may be gone.
#[derive(Debug)]
pub struct DeletingMachine(Machine);

impl DeletingMachine {
    /// Returns the infrastructure machine's name. It survives `clusterctl move`, but is unique only
    /// within its namespace.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// Returns the infrastructure machine's metadata.
    pub fn metadata(&self) -> &Metadata {
        self.0.metadata()
    }

    /// Returns the mark of the resources that were created for this machine. See [`pass::owns`].
    pub fn mark(&self) -> Result<Mark> {
        pass::mark()
    }

    /// Returns the provider ID, if provisioning got that far. Resources may exist even if there is
    /// none.
    pub fn provider_id(&self) -> Option<&str> {
        self.0.provider_id()
    }

    /// Returns Cluster API's Machine, if it still exists.
    pub fn owner(&self) -> Result<Option<Object<capi::Machine>>> {
        capi::machine(&[])
    }

    /// Returns Cluster API's Cluster, if it still exists.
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
        Phase::Normal => provider
            .provision(&machine)?
            .and_then(|instance| instance.publish().map(Done)),
        Phase::Delete => provider
            .delete(&DeletingMachine(machine))
            .map(Progress::without_value),
        Phase::Paused => Ok(Done(())),
    }
}
