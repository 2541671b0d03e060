//! A network's bridge, and the stand-in for its virtual router on the gateway's address.
//!
//! All routers are in the site's one network namespace, so their subnets must differ.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    net::{Ipv4Addr, SocketAddrV4},
};

use capwasm_sim::cloudstack::{NetworkKind, Router};
use capwasm_testbed::process;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use super::{balancer, firewall, metadata};
use crate::site::{lxc, or_panic, try_lxc};

/// Returns the name of a network's bridge, which is also that of its ACL in LXD.
pub fn bridge(network_id: &str) -> String {
    format!("cs-{}", &network_id[..8])
}

pub struct VirtualRouter {
    bridge: String,
    config: watch::Sender<Router>,
    _metadata: AbortOnDropHandle<()>,
    public_addresses: HashSet<Ipv4Addr>,
    balancers: HashMap<SocketAddrV4, AbortOnDropHandle<()>>,
}

impl VirtualRouter {
    pub async fn start(config: Router) -> Self {
        let network = &config.network;
        let bridge = bridge(&network.id);
        let gateway = network.gateway;
        // LXD runs dnsmasq, as the real router does. cloud-init asks its DHCP server for metadata.
        lxc(&[
            "network",
            "create",
            &bridge,
            &format!("ipv4.address={gateway}/{}", network.cidr.prefix_len()),
            "ipv4.nat=false",
            "ipv6.address=none",
            "raw.dnsmasq=no-resolv",
        ])
        .await;
        if network.kind == NetworkKind::Isolated {
            lxc(&["network", "acl", "create", &bridge]).await;
            lxc(&["network", "set", &bridge, "security.acls", &bridge]).await;
        }
        let (sender, receiver) = watch::channel(config.clone());
        let metadata = metadata::serve(listen(SocketAddrV4::new(gateway, 80)).await, receiver);
        let mut router = Self {
            bridge,
            config: sender,
            _metadata: AbortOnDropHandle::new(tokio::spawn(metadata)),
            public_addresses: HashSet::new(),
            balancers: HashMap::new(),
        };
        router.configure(config).await;
        router
    }

    pub async fn configure(&mut self, config: Router) {
        if config.network.kind == NetworkKind::Isolated {
            let acl = firewall::acl(&config).to_string();
            or_panic(try_lxc(&["network", "acl", "edit", &self.bridge], &acl).await);
        }
        let endpoints = Vec::from_iter(config.balancers.keys().copied());
        self.config.send_replace(config);

        let wanted = HashSet::from_iter(endpoints.iter().map(|endpoint| *endpoint.ip()));
        for address in wanted.difference(&self.public_addresses) {
            self.change_address("add", *address).await;
        }
        for address in self.public_addresses.difference(&wanted) {
            self.change_address("delete", *address).await;
        }
        self.public_addresses = wanted;

        self.balancers
            .retain(|endpoint, _| endpoints.contains(endpoint));
        for endpoint in endpoints {
            if let Entry::Vacant(entry) = self.balancers.entry(endpoint) {
                let listener = listen(endpoint).await;
                let task = balancer::serve(listener, endpoint, self.config.subscribe());
                entry.insert(AbortOnDropHandle::new(tokio::spawn(task)));
            }
        }
    }

    /// The public addresses are on the bridge, and go with it.
    pub async fn destroy(self) {
        lxc(&["network", "delete", &self.bridge]).await;
        if self.config.borrow().network.kind == NetworkKind::Isolated {
            lxc(&["network", "acl", "delete", &self.bridge]).await;
        }
    }

    async fn change_address(&self, verb: &str, address: Ipv4Addr) {
        let mut ip = process::command("ip");
        ip.args([
            "address",
            verb,
            &format!("{address}/32"),
            "dev",
            &self.bridge,
        ]);
        or_panic(process::output(ip, "").await);
    }
}

async fn listen(address: SocketAddrV4) -> TcpListener {
    let listener = TcpListener::bind(address).await;
    listener.unwrap_or_else(|error| panic!("cannot listen on {address}: {error}"))
}
