//! Isolates namespaces that act in the same CloudStack account from each other.
//!
//! A network, VPC or address that was created for one namespace is hidden from the others. One that
//! was created by hand belongs to the account, and anyone with its keys may use it.

use capwasm_sdk::Result;
use capwasm_sdk::kube::{Api, Operator};
use serde::Deserialize;
use serde_json::Value;

use super::Cloud;
use super::response_types::{Network, PublicAddress, Vpc};
use crate::kinds::{CloudStackCluster, IsolatedNetwork};
use crate::mark::{self, MarkOwner};
use crate::names::CLUSTER_TAG_PREFIX;
use crate::{network, settings};

/// A resource that is tagged by each cluster that uses it.
pub trait Tagged {
    /// The resource's type, as the tag commands spell it.
    const RESOURCE_TYPE: &str;

    /// Returns the ID, or `None` if every namespace may use the resource regardless of its tags.
    fn resource_id(&self) -> Option<&str>;
    /// Returns the text that holds the resource's mark, if it has one.
    fn description(&self) -> &str;
}

impl Tagged for Network {
    const RESOURCE_TYPE: &str = "Network";

    fn resource_id(&self) -> Option<&str> {
        (self.r#type == "Isolated").then_some(&self.id)
    }

    fn description(&self) -> &str {
        &self.displaytext
    }
}

impl Tagged for Vpc {
    const RESOURCE_TYPE: &str = "Vpc";

    fn resource_id(&self) -> Option<&str> {
        Some(&self.id)
    }

    fn description(&self) -> &str {
        &self.displaytext
    }
}

impl Tagged for PublicAddress {
    const RESOURCE_TYPE: &str = "PublicIpAddress";

    fn resource_id(&self) -> Option<&str> {
        Some(&self.id)
    }

    fn description(&self) -> &str {
        ""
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

    /// Filters out the resources that belong to other namespaces.
    pub fn usable<T: Tagged>(
        &self,
        resources: impl IntoIterator<Item = T>,
        lookup_by: LookupBy,
    ) -> Result<Vec<T>> {
        let mut usable = Vec::new();
        for resource in resources {
            if self.may_use(&resource, lookup_by)? {
                usable.push(resource);
            }
        }
        Ok(usable)
    }

    /// Whether the failure domain's namespace may use the resource, judging by its mark and tags.
    pub fn may_use<T: Tagged>(&self, resource: &T, lookup_by: LookupBy) -> Result<bool> {
        let namespace = &self.domain_metadata.namespace;
        let Some(id) = resource.resource_id() else {
            return Ok(true);
        };
        let owner = mark::owner_of(resource.description(), namespace)?;
        if owner == MarkOwner::ThisNamespace || settings::cross_namespace()? {
            return Ok(true);
        }
        let mut tags = self.tag_keys(T::RESOURCE_TYPE, id)?;
        tags.retain(|tag| tag.starts_with(CLUSTER_TAG_PREFIX));
        if tags.is_empty() {
            // The last cluster to leave removes its tag first, and it may not be the creator.
            return Ok(owner == MarkOwner::Unmarked || lookup_by == LookupBy::Id);
        }
        let uids = tags.iter().map(|tag| &tag[CLUSTER_TAG_PREFIX.len()..]);
        let uids = Vec::from_iter(uids.map(Value::from));
        let users =
            Api::<CloudStackCluster>::new().where_field("metadata.uid", Operator::In, &uids);
        if users.clone().any()? || has_tag_in_this_namespace(&tags)? {
            return Ok(true);
        }
        if owner == MarkOwner::OtherNamespace || users.all_namespaces().any()? {
            return Ok(false);
        }
        // The clusters in the tags have been moved, or are in another management cluster.
        Ok(lookup_by == LookupBy::Id || !self.has_borrowed_keys)
    }
}

/// Whether a cluster of this namespace had one of the tags before a move or a restore.
fn has_tag_in_this_namespace(tags: &[String]) -> Result<bool> {
    let networks = Api::<IsolatedNetwork>::new();
    network::with_cluster_tag(networks, tags).any()
}
