//! Isolates namespaces that act in the same CloudStack account from each other.
//!
//! A network, VPC or address that was created for one namespace is hidden from the others. One that
//! was created by hand belongs to the account, and anyone with its keys may use it.

use capwasm_sdk::Result;
use capwasm_sdk::kube::{Api, Operator};
use serde::Deserialize;
use serde_json::Value;

use super::Cloud;
use super::response_types::{Item, Network, Owner, PublicAddress, Vpc};
use crate::kinds::CloudStackCluster;
use crate::mark::{self, MarkOwner};
use crate::names::CLUSTER_TAG_PREFIX;
use crate::{network, settings};

/// A resource that is tagged by each cluster that uses it.
pub trait Tagged: Item {
    /// The resource's type, as the tag commands spell it.
    const RESOURCE_TYPE: &str;

    /// Returns the text that may hold the resource's mark, or `None` if every namespace may use the
    /// resource regardless of its tags.
    fn description(&self) -> Option<&str>;
    fn owner(&self) -> &Owner;
    /// Returns the time since which its owner has had it, as CloudStack lists it.
    fn created(&self) -> &str;
}

impl Tagged for Network {
    const RESOURCE_TYPE: &str = "Network";

    fn description(&self) -> Option<&str> {
        (self.r#type == "Isolated").then_some(&self.displaytext)
    }

    fn owner(&self) -> &Owner {
        &self.owner
    }

    fn created(&self) -> &str {
        &self.created
    }
}

impl Tagged for Vpc {
    const RESOURCE_TYPE: &str = "Vpc";

    fn description(&self) -> Option<&str> {
        Some(&self.displaytext)
    }

    fn owner(&self) -> &Owner {
        &self.owner
    }

    fn created(&self) -> &str {
        &self.created
    }
}

impl Tagged for PublicAddress {
    const RESOURCE_TYPE: &str = "PublicIpAddress";

    fn description(&self) -> Option<&str> {
        Some("")
    }

    fn owner(&self) -> &Owner {
        &self.owner
    }

    fn created(&self) -> &str {
        &self.allocated
    }
}

/// How a resource was looked up. Anyone can guess a name or an IP address, but not an ID.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LookupBy {
    Id,
    Name,
}

impl Cloud {
    pub fn tag_keys(&self, resource_type: &str, id: &str) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Tag {
            key: String,
        }
        let call = self
            .call("listTags")
            .with("resourceid", id)
            .with("resourcetype", resource_type)
            .with("listall", true);
        let tags: Vec<Tag> = self.session.list(&call, "tag")?;
        Ok(tags.into_iter().map(|tag| tag.key).collect())
    }

    /// Whether the failure domain's namespace may use the resource, judging by its mark and tags.
    pub fn may_use<T: Tagged>(&self, resource: &T, lookup_by: LookupBy) -> Result<bool> {
        let Some(description) = resource.description() else {
            return Ok(true);
        };
        let owner = mark::owner_of(description, &self.domain_metadata.namespace)?;
        if owner == MarkOwner::ThisNamespace || settings::cross_namespace()? {
            return Ok(true);
        }
        let mut tags = self.tag_keys(T::RESOURCE_TYPE, resource.id())?;
        tags.retain(|tag| tag.starts_with(CLUSTER_TAG_PREFIX));
        if tags.is_empty() {
            // The last cluster to leave removes its tag first, and it may not be the creator.
            return Ok(owner == MarkOwner::Unmarked || lookup_by == LookupBy::Id);
        }
        let uids = tags.iter().map(|tag| &tag[CLUSTER_TAG_PREFIX.len()..]);
        let uids = Vec::from_iter(uids.map(Value::from));
        let users =
            Api::<CloudStackCluster>::new().where_field("metadata.uid", Operator::In, &uids);
        if users.clone().any()? || network::has_recorded_tag(&tags)? {
            return Ok(true);
        }
        if owner == MarkOwner::OtherNamespace || users.all_namespaces().any()? {
            return Ok(false);
        }
        // The clusters in the tags have been moved, or are in another management cluster.
        Ok(lookup_by == LookupBy::Id || !self.has_borrowed_keys)
    }
}
