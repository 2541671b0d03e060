//! Creates the load balancer rule for the API server, and publishes it as the cluster's endpoint.

use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::{Done, Progress, Result, ready};

use super::NetworkPass;
use super::tags::ResourceName;
use crate::cloud::response_types::{BalancerRule, Network, PublicAddress};
use crate::kinds::CloudStackCluster;

const API_SERVER_PORT: u16 = 6443;

impl NetworkPass<'_> {
    /// Ensures the public address and its balancer rule, and fills in any empty part of the
    /// CloudStackCluster's endpoint.
    pub fn endpoint(
        &mut self,
        network: &Network,
        cluster: &mut Object<CloudStackCluster>,
    ) -> Result<Progress> {
        let address = ready!(self.address(network, cluster)?);
        let ports = [
            &cluster.spec.control_plane_endpoint,
            &self.object.spec.control_plane_endpoint,
        ]
        .map(|endpoint| endpoint.port);
        let port = ports.into_iter().find(|&port| port != 0);
        let port = port.unwrap_or(API_SERVER_PORT);

        self.object.status.public_ip_id.clone_from(&address.id);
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
        self.balancer_rule(network, &address, port)
    }

    pub fn balancer_rules(&self, address: &PublicAddress) -> Result<Vec<BalancerRule>> {
        let query = self.cloud.query::<BalancerRule>().with("listall", true);
        self.cloud.all(query.with("publicipid", &address.id))
    }

    fn balancer_rule(
        &mut self,
        network: &Network,
        address: &PublicAddress,
        port: u16,
    ) -> Result<Progress> {
        let mut rules = self.balancer_rules(address)?.into_iter();
        if let Some(rule) = rules.find(|rule| rule.publicport == port.to_string()) {
            self.object.status.load_balancer_rule_id = rule.id;
            return Ok(Done(()));
        }
        let call = self
            .cloud
            .call("createLoadBalancerRule")
            .with("name", "Kubernetes_API_Server")
            .with("algorithm", "roundrobin")
            .with("protocol", "tcp")
            .with("publicport", port)
            .with("privateport", API_SERVER_PORT)
            .with("publicipid", &address.id)
            .with("networkid", &network.id);
        let step = format!("create the balancer rule for {}:{port}", address.ipaddress);
        self.start(&step, &call)
    }
}
