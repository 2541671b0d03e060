//! The [`ClusterProvider`] trait, with its arguments and its result.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{decode, default_kind, require_present};
use crate::capi::{self, Endpoint, FailureDomain};
use crate::host::{self, Phase};
use crate::kube::{Kind, Metadata, Object};
use crate::{Done, Gone, Mark, Progress, Result, pass};

/// Creates and deletes the infrastructure that a cluster's machines share, such as a network or a
/// load balancer. It works like [`MachineProvider`](crate::MachineProvider), and is registered with
/// [`Plugin::cluster`](crate::Plugin::cluster).
pub trait ClusterProvider: DeserializeOwned + JsonSchema {
    /// Returns the provider's kind. The default is the type's name in
    /// `infrastructure.cluster.x-k8s.io/v1alpha1`.
    fn kind() -> Kind {
        default_kind::<Self>()
    }

    /// Creates the cluster's infrastructure if necessary, and reports its state. The host first
    /// calls it once a Cluster owns the object and the finalizer is stored. It keeps calling it
    /// after the infrastructure is provisioned.
    fn provision(&self, cluster: &Cluster) -> Result<Progress<Infrastructure>>;

    /// Deletes the cluster's infrastructure. The host calls it until it returns [`Gone`], which is
    /// also the right result if nothing was ever created.
    fn delete(&self, cluster: &DeletingCluster) -> Result<Progress<Gone>>;
}

/// The result of provisioning a cluster's infrastructure, which the host reports to Cluster API.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Infrastructure {
    endpoint: Option<(String, u16)>,
    failure_domains: Vec<FailureDomain>,
}

impl Infrastructure {
    /// Creates a result with no endpoint, which leaves the control-plane endpoint to the user.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the address of the cluster's API server.
    pub fn endpoint(mut self, host: impl ToString, port: u16) -> Self {
        self.endpoint = Some((host.to_string(), port));
        self
    }

    /// Adds a failure domain in which machines can be placed.
    pub fn failure_domain(mut self, domain: FailureDomain) -> Self {
        self.failure_domains.push(domain);
        self
    }

    fn publish(self) -> Result<Progress> {
        if let Some((host, port)) = self.endpoint {
            pass::set_control_plane_endpoint(host, port)?;
        }
        pass::set_failure_domains(self.failure_domains)?;
        pass::set_provisioned().map(Done)
    }
}

/// An infrastructure cluster to provision. Its Cluster exists.
#[derive(Debug)]
pub struct Cluster {
    metadata: Metadata,
    endpoint: Option<Endpoint>,
}

impl Cluster {
    /// Returns the infrastructure cluster's name, which may differ from its Cluster's.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Returns the infrastructure cluster's metadata.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Returns the endpoint that an earlier pass reported or the user set, or `None` while it has
    /// no host.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        self.endpoint.as_ref()
    }

    /// Returns the mark to put on every resource that is created for this cluster. See
    /// [`pass::check_owner`].
    pub fn mark(&self) -> Result<Mark> {
        pass::mark()
    }

    /// Returns Cluster API's Cluster, which owns this object.
    pub fn owner(&self) -> Result<Object<capi::Cluster>> {
        require_present(capi::cluster(&[])?, "the Cluster")
    }
}

/// An infrastructure cluster to remove. Its Cluster may be gone.
#[derive(Debug)]
pub struct DeletingCluster(Cluster);

impl DeletingCluster {
    /// Returns the infrastructure cluster's name, which may differ from its Cluster's.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// Returns the infrastructure cluster's metadata.
    pub fn metadata(&self) -> &Metadata {
        self.0.metadata()
    }

    /// Returns the endpoint that an earlier pass reported or the user set, or `None` while it has
    /// no host.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        self.0.endpoint()
    }

    /// Returns the mark of the resources that were created for this cluster. See [`pass::owns`].
    pub fn mark(&self) -> Result<Mark> {
        pass::mark()
    }

    /// Returns Cluster API's Cluster, if it still exists.
    pub fn owner(&self) -> Result<Option<Object<capi::Cluster>>> {
        capi::cluster(&[])
    }
}

pub(crate) fn run<P: ClusterProvider>() -> Result<Progress> {
    let subject = host::with(|host| host.subject())?;
    let (metadata, provider) = decode::<P>(&subject)?;
    let endpoint = Endpoint::deserialize(&subject["spec"]["controlPlaneEndpoint"]).ok();
    let endpoint = endpoint.filter(|endpoint| !endpoint.host.is_empty());
    let cluster = Cluster { metadata, endpoint };
    match host::with(|host| host.phase()) {
        Phase::Normal => provider
            .provision(&cluster)?
            .and_then(Infrastructure::publish),
        Phase::Delete => provider
            .delete(&DeletingCluster(cluster))
            .map(Progress::without_value),
        Phase::Paused => Ok(Done(())),
    }
}
