//! Keeping namespaces apart that act in the same account.
//!
//! A network, a VPC or an address that was made for one namespace does not exist for the others.
//! What was made by hand belongs to the account, and serves all who may use its keys.

use capwasm_sdk::Result;
use capwasm_sdk::kube::{Api, Operator};
use serde::Deserialize;
use serde_json::Value;

use super::Cloud;
use super::items::{Network, PublicAddress, Vpc};
use crate::kinds::{CloudStackCluster, IsolatedNetwork};
use crate::mark::{self, Whose};
use crate::names::CLUSTER_TAG_PREFIX;
use crate::{network, settings};

/// Something that the clusters which use it put their tags on.
pub trait Tagged {
    /// As the commands about tags call it.
    const RESOURCE_TYPE: &str;

    /// None if it is common to all, whatever its tags.
    fn resource_id(&self) -> Option<&str>;
    /// The text that holds its mark, if it has one.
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

/// How a thing was asked for. Anybody can guess a name or an IP address, and nobody an ID.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sought {
    ById,
    ByName,
}

impl Cloud {
    pub fn tag_keys(&self, resource_type: &str, id: &str) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Tag {
            key: String,
        }
        let call = (self.call("listTags"))
            .with("resourceid", id)
            .with("resourcetype", resource_type)
            .with("listall", true);
        let tags: Vec<Tag> = self.session.list(&call, "tag")?;
        Ok(tags.into_iter().map(|tag| tag.key).collect())
    }

    /// Leaves out what is another namespace's.
    pub fn usable<T: Tagged>(
        &self,
        things: impl IntoIterator<Item = T>,
        sought: Sought,
    ) -> Result<Vec<T>> {
        let mut usable = Vec::new();
        for thing in things {
            if self.may_use(&thing, sought)? {
                usable.push(thing);
            }
        }
        Ok(usable)
    }

    pub fn may_use<T: Tagged>(&self, thing: &T, sought: Sought) -> Result<bool> {
        let namespace = &self.domain_metadata.namespace;
        let Some(id) = thing.resource_id() else {
            return Ok(true);
        };
        let whose = mark::whose(thing.description(), namespace)?;
        if whose == Whose::Ours || settings::cross_namespace()? {
            return Ok(true);
        }
        let mut tags = self.tag_keys(T::RESOURCE_TYPE, id)?;
        tags.retain(|tag| tag.starts_with(CLUSTER_TAG_PREFIX));
        if tags.is_empty() {
            // The last cluster to leave takes its tag off first, and need not be the one that made it.
            return Ok(whose == Whose::Unmarked || sought == Sought::ById);
        }
        let uids = tags.iter().map(|tag| &tag[CLUSTER_TAG_PREFIX.len()..]);
        let uids = Vec::from_iter(uids.map(Value::from));
        let users =
            Api::<CloudStackCluster>::new().where_field("metadata.uid", Operator::In, &uids);
        if users.clone().any()? || is_noted_here(&tags)? {
            return Ok(true);
        }
        if whose == Whose::Anothers || users.all_namespaces().any()? {
            return Ok(false);
        }
        // Its clusters have been moved, or are in another management cluster.
        Ok(sought == Sought::ById || !self.has_borrowed_keys)
    }
}

/// Whether a cluster of this namespace had one of the tags before a move or a restore.
fn is_noted_here(tags: &[String]) -> Result<bool> {
    let networks = Api::<IsolatedNetwork>::new();
    network::with_cluster_tag(networks, tags).any()
}
