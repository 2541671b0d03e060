//! The tags that say who made a thing and which clusters use it.

use std::fmt;

use capwasm_sdk::kube::{Api, Metadata, Operator, Resource, escape_key};
use capwasm_sdk::{Done, Progress, Result, ready, wait};

use super::Work;
use crate::cloud::items::{Network, PublicAddress, Vpc};
use crate::cloud::tenancy::Tagged;
use crate::cloud::{Call, failure};
use crate::journal;
use crate::kinds::{CloudStackCluster, VpcSpec};
use crate::names::{self, CLUSTER_TAG_PREFIX, CREATED_TAG};

/// Keeps the cluster's tag what it was when a move changes the UID in it.
const CLUSTER_TAG: &str = "cloudstack.capwasm.cluster.x-k8s.io/cluster-tag";

#[derive(Clone, Copy)]
pub enum Sort {
    Vpc,
    Network,
    Address,
}

/// Something that can have tags, whether or not it exists.
#[derive(Clone, Copy)]
pub struct Thing<'a> {
    pub sort: Sort,
    /// As the spec has it. An address is its own name.
    pub name: &'a str,
}

/// The keys of a thing's tags.
pub struct Tags(Vec<String>);

pub fn set_cluster_tag(object: &mut Metadata, tag: String) {
    object.annotations.insert(CLUSTER_TAG.to_owned(), tag);
}

pub fn noted_cluster_tag(object: &Metadata) -> Option<&str> {
    object.annotations.get(CLUSTER_TAG).map(String::as_str)
}

/// Narrows a list to the objects that note one of these tags.
pub fn with_cluster_tag<T>(objects: Api<T>, tags: &[String]) -> Api<T> {
    let path = format!("metadata.annotations.{}", escape_key(CLUSTER_TAG));
    let tags = Vec::from_iter(tags.iter().map(|tag| tag.as_str().into()));
    objects.where_field(&path, Operator::In, &tags)
}

impl Sort {
    pub fn resource_type(self) -> &'static str {
        match self {
            Self::Vpc => Vpc::RESOURCE_TYPE,
            Self::Network => Network::RESOURCE_TYPE,
            Self::Address => PublicAddress::RESOURCE_TYPE,
        }
    }
}

impl fmt::Display for Thing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = match self.sort {
            Sort::Vpc => "VPC",
            Sort::Network => "network",
            Sort::Address => "address",
        };
        write!(f, "{noun} {}", self.name)
    }
}

impl<'a> Thing<'a> {
    pub fn vpc(spec: &'a VpcSpec) -> Self {
        let name = if spec.name.is_empty() {
            &spec.id
        } else {
            &spec.name
        };
        Self::new(Sort::Vpc, name)
    }

    pub fn network(name: &'a str) -> Self {
        Self::new(Sort::Network, name)
    }

    pub fn address(ip: &'a str) -> Self {
        Self::new(Sort::Address, ip)
    }

    pub fn new(sort: Sort, name: &'a str) -> Self {
        Self { sort, name }
    }

    /// The journal's name for the step that makes it.
    pub fn creation(self) -> String {
        match self.sort {
            Sort::Address => format!("associate {self}"),
            _ => format!("create {self}"),
        }
    }
}

impl Tags {
    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|other| other == key)
    }

    pub fn clusters(&self) -> impl Iterator<Item = &str> {
        (self.0.iter().map(String::as_str)).filter(|key| key.starts_with(CLUSTER_TAG_PREFIX))
    }
}

impl Work<'_> {
    /// Sends the call that makes a thing, and ends the pass.
    pub fn make<T>(&mut self, thing: Thing, call: &Call) -> Result<Progress<T>> {
        let step = thing.creation();
        ready!(self.journal.allows(&step)?);
        if matches!(thing.sort, Sort::Address) {
            self.claim(thing, thing.name);
        } else {
            // An earlier release claimed it by name, and this call puts the mark on it.
            self.drop_claim(thing);
        }
        let reply = self.journal.create(self.object, &step, call);
        if reply.as_ref().is_err_and(failure::is_refusal) {
            // Whatever turns up under that name is then somebody else's.
            self.drop_claim(thing);
        }
        ready!(reply?);
        journal::underway(&step)
    }

    /// Marks a claimed thing as made by a provider, and any such thing as used by the cluster.
    pub fn tag(&mut self, thing: Thing, id: &str) -> Result<Progress> {
        let tags = self.tags(thing, id)?;
        // Upstream's controller gives an address no cluster's tag, and a takeover changes nothing.
        let is_upstreams = matches!(thing.sort, Sort::Address) && tags.clusters().next().is_none();
        if is_upstreams && !self.claims(thing) {
            return Ok(Done(()));
        }
        if !tags.has(CREATED_TAG) && !self.claims(thing) {
            return Ok(Done(()));
        }
        let Some(cluster_tag) = self.cluster_tag(&tags)? else {
            let message = "no CloudStackCluster owns the failure domain";
            return Ok(wait("WaitingForCluster").because(message));
        };
        let mut missing = vec![CREATED_TAG, &cluster_tag];
        missing.retain(|key| !tags.has(key));
        if missing.is_empty() {
            self.drop_claim(thing);
            return Ok(Done(()));
        }
        let call = tagging("createTags", thing, id, &missing);
        self.journal
            .change(self.object, &format!("tag {thing}"), &call)
    }

    pub fn untag<T>(&mut self, thing: Thing, id: &str, key: &str) -> Result<Progress<T>> {
        let call = tagging("deleteTags", thing, id, &[key]);
        let step = format!("remove the tag {key} from {thing}");
        self.journal.change(self.object, &step, &call)
    }

    pub fn tags(&self, thing: Thing, id: &str) -> Result<Tags> {
        (self.cloud.tag_keys(thing.sort.resource_type(), id)).map(Tags)
    }

    /// The cluster's tag. An object that upstream's controller made has no note of it, and
    /// may have been moved since, so a lone cluster tag among `tags` is taken to be it.
    pub fn cluster_tag(&mut self, tags: &Tags) -> Result<Option<String>> {
        if let Some(tag) = noted_cluster_tag(&self.object.metadata) {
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

    /// The tag with the UID that the CloudStackCluster has now. The Cluster may be gone by then,
    /// and the UID in a copied owner reference is another object's.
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

fn tagging(command: &'static str, thing: Thing, id: &str, keys: &[&str]) -> Call {
    let call = Call::new(command)
        .with("resourceids", id)
        .with("resourcetype", thing.sort.resource_type());
    keys.iter().enumerate().fold(call, |call, (index, key)| {
        call.with(format!("tags[{index}].key"), key)
            .with(format!("tags[{index}].value"), 1)
    })
}
