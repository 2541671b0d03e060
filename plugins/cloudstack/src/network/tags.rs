//! Manages the tags that say that a provider created a resource, and which clusters use it.

use std::fmt;

use capwasm_sdk::kube::{Api, Metadata, Operator, Resource, escape_key};
use capwasm_sdk::{Done, Progress, Result, operation, ready, wait};

use super::NetworkPass;
use crate::account_check;
use crate::cloud::response_types::{Network, PublicAddress, Vpc};
use crate::cloud::tenancy::Tagged;
use crate::cloud::{Call, failure};
use crate::kinds::{CloudStackCluster, IsolatedNetwork, VpcSpec};
use crate::names::{self, CLUSTER_TAG_PREFIX, CREATED_TAG};

/// This annotation keeps the cluster's tag stable when a move changes the cluster's UID.
const CLUSTER_TAG: &str = "cloudstack.capwasm.cluster.x-k8s.io/cluster-tag";

#[derive(Clone, Copy)]
pub enum ResourceKind {
    Vpc,
    Network,
    Address,
}

/// Names a VPC, a network or an address, which may not exist yet.
pub struct ResourceName {
    pub kind: ResourceKind,
    /// The name in the spec, or the IP of an address.
    pub name: String,
}

/// The keys of a resource's tags.
pub struct Tags(Vec<String>);

pub fn set_cluster_tag(object: &mut Metadata, tag: String) {
    object.annotations.insert(CLUSTER_TAG.to_owned(), tag);
}

pub fn recorded_cluster_tag(object: &Metadata) -> Option<&str> {
    object.annotations.get(CLUSTER_TAG).map(String::as_str)
}

/// Whether a cluster of this namespace had one of these tags before a move or a restore.
pub fn has_recorded_tag(tags: &[String]) -> Result<bool> {
    let path = format!("metadata.annotations.{}", escape_key(CLUSTER_TAG));
    let tags = Vec::from_iter(tags.iter().map(|tag| tag.as_str().into()));
    let networks = Api::<IsolatedNetwork>::new();
    networks.where_field(&path, Operator::In, &tags).any()
}

impl ResourceKind {
    pub fn resource_type(self) -> &'static str {
        match self {
            Self::Vpc => Vpc::RESOURCE_TYPE,
            Self::Network => Network::RESOURCE_TYPE,
            Self::Address => PublicAddress::RESOURCE_TYPE,
        }
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = match self.kind {
            ResourceKind::Vpc => "VPC",
            ResourceKind::Network => "network",
            ResourceKind::Address => "address",
        };
        write!(f, "{noun} {}", self.name)
    }
}

impl ResourceName {
    pub fn vpc(spec: &VpcSpec) -> Self {
        match &*spec.name {
            "" => Self::new(ResourceKind::Vpc, &spec.id),
            name => Self::new(ResourceKind::Vpc, name),
        }
    }

    pub fn network(name: &str) -> Self {
        Self::new(ResourceKind::Network, name)
    }

    pub fn address(ip: &str) -> Self {
        Self::new(ResourceKind::Address, ip)
    }

    fn new(kind: ResourceKind, name: &str) -> Self {
        let name = name.to_owned();
        Self { kind, name }
    }

    /// Returns the name of the operation that creates the resource.
    pub fn creation(&self) -> String {
        match self.kind {
            ResourceKind::Address => format!("associate {self}"),
            _ => format!("create {self}"),
        }
    }
}

impl Tags {
    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|other| other == key)
    }

    pub fn clusters(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .map(String::as_str)
            .filter(|key| key.starts_with(CLUSTER_TAG_PREFIX))
    }
}

impl NetworkPass<'_> {
    /// Sends the call that creates a resource, and ends the pass.
    pub fn create<T>(&mut self, resource: &ResourceName, call: &Call) -> Result<Progress<T>> {
        let step = resource.creation();
        ready!(operation::check(&step)?);
        account_check::record_for_creation(&mut self.object.metadata, self.cloud)?;
        if matches!(resource.kind, ResourceKind::Address) {
            self.claim(resource, &resource.name);
        } else {
            // Earlier releases claimed it by name. This call sets the mark instead.
            self.drop_claim(resource.kind);
        }
        let started = self.start(&step, call);
        if started.as_ref().is_err_and(failure::is_refusal) {
            // A resource that appears under that name later belongs to someone else.
            self.drop_claim(resource.kind);
        }
        started
    }

    /// Tags a claimed resource as created by a provider, and adds the cluster's tag to any resource
    /// that a provider created.
    pub fn tag(&mut self, resource: &ResourceName, id: &str) -> Result<Progress> {
        let tags = self.tags(resource, id)?;
        // The original provider puts no cluster tag on an address, and a takeover must change
        // nothing.
        let is_from_original_provider =
            matches!(resource.kind, ResourceKind::Address) && tags.clusters().next().is_none();
        if (is_from_original_provider || !tags.has(CREATED_TAG)) && !self.claims(resource) {
            return Ok(Done(()));
        }
        let Some(cluster_tag) = self.cluster_tag(&tags)? else {
            let message = "no CloudStackCluster owns the failure domain";
            return Ok(wait("WaitingForCluster").because(message));
        };
        let mut missing = vec![CREATED_TAG, &cluster_tag];
        missing.retain(|key| !tags.has(key));
        if missing.is_empty() {
            self.drop_claim(resource.kind);
            return Ok(Done(()));
        }
        let call = tagging("createTags", resource, id, &missing);
        self.start(&format!("tag {resource}"), &call)
    }

    pub fn untag<T>(
        &mut self,
        resource: &ResourceName,
        id: &str,
        key: &str,
    ) -> Result<Progress<T>> {
        let call = tagging("deleteTags", resource, id, &[key]);
        self.start(&format!("remove the tag {key} from {resource}"), &call)
    }

    pub fn tags(&self, resource: &ResourceName, id: &str) -> Result<Tags> {
        let keys = self.cloud.tag_keys(resource.kind.resource_type(), id)?;
        Ok(Tags(keys))
    }

    /// Returns the cluster's tag. An object from the original provider does not record it, and may
    /// have been moved since, so a single cluster tag among `tags` is assumed to be this cluster's.
    pub fn cluster_tag(&mut self, tags: &Tags) -> Result<Option<String>> {
        if let Some(tag) = recorded_cluster_tag(&self.object.metadata) {
            return Ok(Some(tag.to_owned()));
        }
        let tag = match Vec::from_iter(tags.clusters())[..] {
            [only] => Some(only.to_owned()),
            _ => self.tag_by_uid()?,
        };
        if let Some(tag) = tag.clone().filter(|_| tags.has(CREATED_TAG)) {
            set_cluster_tag(&mut self.object.metadata, tag);
        }
        Ok(tag)
    }

    /// Returns the tag for the CloudStackCluster's current UID. It reads the object, because the
    /// Cluster may be gone and a copied owner reference has another object's UID.
    pub fn tag_by_uid(&self) -> Result<Option<String>> {
        let Some(owner) = self.domain.metadata.owner(&CloudStackCluster::KIND) else {
            return Ok(None);
        };
        let cluster = Api::<CloudStackCluster>::new()
            .names_only()
            .get(&owner.name)?;
        Ok(cluster.map(|cluster| names::cluster_tag(&cluster.metadata.uid)))
    }
}

fn tagging(command: &'static str, resource: &ResourceName, id: &str, keys: &[&str]) -> Call {
    let call = Call::new(command)
        .with("resourceids", id)
        .with("resourcetype", resource.kind.resource_type());
    keys.iter().enumerate().fold(call, |call, (index, key)| {
        call.with(format!("tags[{index}].key"), key)
            .with(format!("tags[{index}].value"), 1)
    })
}
