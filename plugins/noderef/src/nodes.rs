//! Finds the workload cluster's Nodes that have a given provider ID.

use capwasm_sdk::kube::{Api, Node, Object, Operator};
use capwasm_sdk::{Error, Result};
use serde::Deserialize;

const PROVIDER_ID: &str = "spec.providerID";

/// The rule by which two provider IDs name the same machine.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Comparison {
    #[default]
    Exact,
    /// Compares only the scheme and the last segment, so that `x:///a/1` equals `x:///b/1`.
    /// Cluster API did this up to v1.2.
    SchemeAndLastSegment,
}

pub fn with_provider_id(wanted: &str, comparison: Comparison) -> Result<Vec<Object<Node>>> {
    let nodes = Node::in_workload();
    let list = |nodes: Api<Node>| {
        nodes
            .list()
            .map_err(|error| error.context("cannot list Nodes"))
    };
    match comparison {
        Comparison::Exact => list(nodes.field(PROVIDER_ID, wanted)),
        Comparison::SchemeAndLastSegment => {
            let wanted = scheme_and_last_segment(wanted).ok_or_else(|| {
                let message =
                    format!("the provider ID {wanted:?} is not of the form scheme://…/id");
                Error::no_retry("InvalidProviderID", message)
            })?;
            let mut all = list(nodes.where_field(PROVIDER_ID, Operator::Exists, &[]))?;
            all.retain(|node| scheme_and_last_segment(&node.spec.provider_id) == Some(wanted));
            Ok(all)
        }
    }
}

/// Whether the API server still has this Node. Cluster API drains and deletes the Node in a
/// `nodeRef` by its name, which another computer may have taken since the cache saw it.
pub fn is_current(node: &Object<Node>) -> Result<bool> {
    let name = &node.metadata.name;
    let latest = Node::in_workload().live().get(name);
    let latest = latest.map_err(|error| error.context(format_args!("cannot read Node {name}")))?;
    Ok(latest.is_some_and(|latest| latest.metadata.uid == node.metadata.uid))
}

/// Returns `None` if the ID lacks either part.
fn scheme_and_last_segment(provider_id: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = provider_id.split_once("://")?;
    let last = rest.rsplit('/').next()?;
    (!scheme.is_empty() && !last.is_empty()).then_some((scheme, last))
}
