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
    Rule,
}

/// Names a VPC, a network, an address or a firewall rule, which may not exist yet.
pub struct ResourceName {
    pub kind: ResourceKind,
    /// The name in the spec, the IP of an address, or the traffic of a rule.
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
            Self::Rule => "FirewallRule",
        }
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = match self.kind {
            ResourceKind::Vpc => "VPC",
            ResourceKind::Network => "network",
            ResourceKind::Address => "address",
            ResourceKind::Rule => "the rule for",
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

    pub fn rule(traffic: &str) -> Self {
        Self::new(ResourceKind::Rule, traffic)
    }

    fn new(kind: ResourceKind, name: &str) -> Self {
        let name = name.to_owned();
        Self { kind, name }
    }

    /// Returns the name of the operation that creates the resource.
    pub fn creation(&self) -> String {
        match self.kind {
            ResourceKind::Address => format!("associate {self}"),
            ResourceKind::Rule => format!("allow {}", self.name),
            _ => format!("create {self}"),
        }
    }
}

impl Tags {
    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|other| other == key)
    }

    /// Returns the tag which says that a provider created the resource.
    pub fn created(&self) -> Option<&str> {
        self.starting_with(CREATED_TAG).next()
    }

    pub fn clusters(&self) -> impl Iterator<Item = &str> {
        self.starting_with(CLUSTER_TAG_PREFIX)
    }

    pub fn of_providers(&self) -> impl Iterator<Item = &str> {
        self.clusters().chain(self.created())
    }

    fn starting_with(&self, prefix: &'static str) -> impl Iterator<Item = &str> {
        let keys = self.0.iter().map(String::as_str);
        keys.filter(move |key| key.starts_with(prefix))
    }
}

impl NetworkPass<'_> {
    /// Sends the call that creates a resource, and ends the pass.
    pub fn create<T>(&mut self, resource: &ResourceName, call: &Call) -> Result<Progress<T>> {
        let step = resource.creation();
        ready!(operation::check(&step)?);
        account_check::record_for_creation(&mut self.object.metadata, self.cloud)?;
        if matches!(resource.kind, ResourceKind::Address | ResourceKind::Rule) {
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
        if (is_from_original_provider || tags.created().is_none()) && !self.claims(resource) {
            return Ok(Done(()));
        }
        let Some(cluster_tag) = self.cluster_tag(resource.kind, &tags)? else {
            let message = "no CloudStackCluster owns the failure domain";
            return Ok(wait("WaitingForCluster").because(message));
        };
        let (step, created_tag) = self.tagging_step(resource);
        let mut missing = vec![tags.created().unwrap_or(&created_tag), &cluster_tag];
        missing.retain(|key| !tags.has(key));
        if missing.is_empty() {
            self.drop_claim_on(resource);
            return Ok(Done(()));
        }
        let call = tagging("createTags", resource, id, &missing);
        self.start(&step, &call)
    }

    /// Returns the step that tags the resource, and the tag that says that a provider created it.
    ///
    /// An address can still have the usual tag from another account, which this one can neither see
    /// nor remove. The tag then gets a suffix for this account.
    fn tagging_step(&self, resource: &ResourceName) -> (String, String) {
        let usual = format!("tag {resource}");
        let suffixed = format!("tag {resource} for this account");
        let refusal = self.last.failure(&usual);
        let is_taken = refusal.is_some_and(|it| failure::message_contains(&it, "already on"));
        if is_taken || self.last.of(&suffixed).is_some() {
            let account = names::digest(&self.cloud.identity.owner());
            (suffixed, format!("{CREATED_TAG}_{account}"))
        } else {
            (usual, CREATED_TAG.to_owned())
        }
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
    /// That provider tags no rules.
    pub fn cluster_tag(&mut self, kind: ResourceKind, tags: &Tags) -> Result<Option<String>> {
        if let Some(tag) = recorded_cluster_tag(&self.object.metadata) {
            return Ok(Some(tag.to_owned()));
        }
        let tag = match Vec::from_iter(tags.clusters())[..] {
            [only] if !matches!(kind, ResourceKind::Rule) => Some(only.to_owned()),
            _ => self.tag_by_uid()?,
        };
        if let Some(tag) = tag.clone().filter(|_| tags.created().is_some()) {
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
