//! Gives a Node of the workload cluster its provider ID, within the plugin's grants.

use super::host_state::HostState;
use super::target::parse_argument;
use crate::capi::rules::node::{NodeSelector, wait_for_cluster};
use crate::kube::{CallResult, Code, Operator, Side};
use crate::sandbox::call::Requirement;
use crate::sandbox::{Query, Reply};

impl HostState {
    pub(super) async fn set_node_provider_id(&mut self, node: &str, id: &str) -> CallResult<()> {
        let selector: NodeSelector = parse_argument("the choice of a Node", node)?;
        selector.check(id).map_err(|stop| self.stopped(stop))?;
        let found = match self.read_nodes(&selector).await {
            Err(error) if error.code == Code::NotSent => {
                let wait = wait_for_cluster(self.subject.staged.base(), &error.message);
                self.backend.is_reported_unavailable |= wait.is_none();
                return Err(wait.map_or(error, |wait| self.stopped(wait)));
            }
            found => found?.objects(),
        };
        let patch = selector.patch(&found, id);
        if let Some((node, patch)) = patch.map_err(|stop| self.stopped(stop))? {
            let metadata = |field: &str| node["metadata"][field].as_str().map(String::from);
            let query = Query {
                name: metadata("name"),
                uid: metadata("uid"),
                ..nodes()
            };
            self.patch(query, &patch.to_string()).await?;
        }
        Ok(())
    }

    async fn read_nodes(&mut self, selector: &NodeSelector) -> CallResult<Reply> {
        let mut query = nodes();
        match selector {
            NodeSelector::Name(name) => {
                query.name = Some(name.clone());
                self.get(query).await
            }
            NodeSelector::Labels(labels) => {
                let requirements = labels.iter().map(|(key, value)| Requirement {
                    key: key.clone(),
                    operator: Operator::In,
                    values: vec![value.clone()],
                });
                query.labels = requirements.collect();
                self.list(query).await
            }
        }
    }
}

/// Only the provider ID is read, so that heartbeats trigger no pass.
fn nodes() -> Query {
    Query {
        side: Side::Workload,
        kind: "Node".into(),
        version: Some("v1".into()),
        fields: vec!["spec.providerID".into()],
        ..Query::default()
    }
}
