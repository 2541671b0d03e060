//! Providers of what a cluster's machines share.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{decode, default_kind, present};
use crate::capi::{self, Endpoint, FailureDomain};
use crate::host::{self, Phase};
use crate::kube::{Kind, Metadata, Object};
use crate::{Done, Gone, Mark, Progress, Result, pass};

/// Makes and removes what a cluster's machines share, such as a network or a load
/// balancer. It works like [`MachineProvider`](crate::MachineProvider), and is registered
/// with [`Plugin::cluster`](crate::Plugin::cluster).
pub trait ClusterProvider: DeserializeOwned + JsonSchema {
    /// By default, the type's name in `infrastructure.cluster.x-k8s.io/v1alpha1`.
    fn kind() -> Kind {
        default_kind::<Self>()
    }

    /// Runs once a Cluster owns the object and the finalizer is stored. It goes on running
    /// after it is first done.
    fn provision(&self, cluster: &Cluster) -> Result<Progress<Infrastructure>>;

    /// Runs until it returns [`Gone`], which is also the answer if nothing was ever made.
    fn delete(&self, cluster: &DeletingCluster) -> Result<Progress<Gone>>;
}

/// A cluster's infrastructure, as Cluster API is told of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Infrastructure {
    endpoint: Option<(String, u16)>,
    failure_domains: Vec<FailureDomain>,
}

impl Infrastructure {
    /// Infrastructure that leaves the control-plane endpoint to the user.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says where the API server is reached.
    pub fn endpoint(mut self, host: impl ToString, port: u16) -> Self {
        self.endpoint = Some((host.to_string(), port));
        self
    }

    /// Adds a place where machines can go.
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
    /// The infrastructure cluster's name, which may differ from its Cluster's.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// The infrastructure cluster's metadata.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The endpoint that an earlier pass reported or the user has set, once it has a host.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        self.endpoint.as_ref()
    }

    /// What to put on everything that is made for it; see [`pass::check_owner`].
    pub fn mark(&self) -> Result<Mark> {
        pass::mark()
    }

    /// Cluster API's Cluster.
    pub fn owner(&self) -> Result<Object<capi::Cluster>> {
        present(capi::cluster(&[])?, "the Cluster")
    }
}

/// An infrastructure cluster to remove. Its Cluster may be gone.
#[derive(Debug)]
pub struct DeletingCluster(Cluster);

impl DeletingCluster {
    /// As [`Cluster::name`].
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// The infrastructure cluster's metadata.
    pub fn metadata(&self) -> &Metadata {
        self.0.metadata()
    }

    /// As [`Cluster::endpoint`].
    pub fn endpoint(&self) -> Option<&Endpoint> {
        self.0.endpoint()
    }

    /// What everything that was made for it carries; see [`pass::owns`].
    pub fn mark(&self) -> Result<Mark> {
        pass::mark()
    }

    /// Cluster API's Cluster, if it is still there.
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
