//! Manages the load balancer rule for the API server, and publishes it as the cluster's endpoint.

use capwasm_sdk::kube::Api;
use capwasm_sdk::{Done, Progress, Result, ready};

use super::NetworkPass;
use super::tags::ResourceName;
use crate::cloud::Call;
use crate::cloud::response_types::{BalancerRule, Network, PublicAddress};
use crate::cluster_objects::Clusters;
use crate::kinds::{CloudStackCluster, IsolatedNetwork};
use crate::{jobs, mark};

const DEFAULT_PORT: u16 = 6443;
/// The name that every provider gives its rule.
const RULE_NAME: &str = "Kubernetes_API_Server";

impl NetworkPass<'_> {
    /// Ensures the public address and its balancer rule, and fills in any empty part of the
    /// CloudStackCluster's endpoint.
    pub fn endpoint(&mut self, network: &Network, clusters: &mut Clusters) -> Result<Progress> {
        let private_port = clusters.api_server_port().unwrap_or(DEFAULT_PORT.into());
        let cluster = &mut clusters.infra;
        let address = ready!(self.address(network, cluster)?);
        let port = self.endpoint_port(cluster);

        self.object.status.public_ip_id.clone_from(&address.id);
        self.inherit_reservation(&address)?;
        let own = &mut self.object.spec.control_plane_endpoint;
        own.host = address.ipaddress.clone();
        own.port = port;
        // Another network of the cluster may be doing the same.
        Api::new().modify(cluster, |cluster| {
            let endpoint = &mut cluster.spec.control_plane_endpoint;
            if endpoint.host.is_empty() {
                endpoint.host.clone_from(&address.ipaddress);
            }
            if endpoint.port == 0 {
                endpoint.port = port;
            }
            true
        })?;

        ready!(self.tag(&ResourceName::address(&address.ipaddress), &address.id)?);
        self.balancer_rule(network, &address, port, private_port)
    }

    pub fn endpoint_port(&self, cluster: &CloudStackCluster) -> u16 {
        let ports = [
            &cluster.spec.control_plane_endpoint,
            &self.object.spec.control_plane_endpoint,
        ]
        .map(|endpoint| endpoint.port);
        let port = ports.into_iter().find(|&port| port != 0);
        port.unwrap_or(DEFAULT_PORT)
    }

    pub fn balancer_rules(&self, address: &PublicAddress) -> Result<Vec<BalancerRule>> {
        let query = self.cloud.query::<BalancerRule>().with("listall", true);
        self.cloud.all(query.with("publicipid", &address.id))
    }

    fn rule_on(&self, address: &PublicAddress, port: u16) -> Result<Option<BalancerRule>> {
        let mut rules = self.balancer_rules(address)?.into_iter();
        Ok(rules.find(|rule| rule.publicport == port.to_string()))
    }

    fn balancer_rule(
        &mut self,
        network: &Network,
        address: &PublicAddress,
        port: u16,
        private_port: u64,
    ) -> Result<Progress> {
        if let Some(rule) = self.rule_on(address, port)? {
            self.object.status.load_balancer_rule_id = rule.id;
            return Ok(Done(()));
        }
        let call = self
            .cloud
            .call("createLoadBalancerRule")
            .with("name", RULE_NAME)
            .with("algorithm", "roundrobin")
            .with("protocol", "tcp")
            .with("publicport", port)
            .with("privateport", private_port)
            .with("publicipid", &address.id)
            .with("networkid", &network.id);
        let step = format!("create the balancer rule for {}:{port}", address.ipaddress);
        self.start(&step, &call)
    }

    /// Deletes the endpoint's rule from an address that stays, if a provider created the rule and
    /// nobody else uses it.
    pub fn delete_balancer_rule(&self, address: &PublicAddress) -> Result<Progress> {
        let port = self.object.spec.control_plane_endpoint.port;
        let Some(rule) = self
            .rule_on(address, port)?
            .filter(|it| it.name == RULE_NAME)
        else {
            return Ok(Done(()));
        };
        let users = Api::<IsolatedNetwork>::new().field("status.loadBalancerRuleID", &*rule.id);
        if !mark::live_with_other_marks(users)?.is_empty()
            || !self.cloud.members_of_rule(&rule.id)?.is_empty()
        {
            return Ok(Done(()));
        }
        let step = format!("delete the balancer rule for {}:{port}", address.ipaddress);
        let call = Call::new("deleteLoadBalancerRule").with("id", &rule.id);
        jobs::if_allowed(&step, jobs::start_repeatable(self.cloud, &step, &call))
    }
}
