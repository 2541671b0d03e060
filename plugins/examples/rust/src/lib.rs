//! A provider of VMs and load balancers, for the service that `capwasm-sim vms` runs.

use capwasm_sdk::{Code, capi::Endpoint, prelude::*};
use schemars::JsonSchema;
use serde::Deserialize;

/// A virtual machine.
#[derive(Deserialize, JsonSchema)]
struct ExampleMachine {
    /// The disk image to boot.
    image: String,
    /// How many processors it has.
    #[serde(default = "default_cpus")]
    #[schemars(range(min = 1))]
    cpus: i32,
    /// A Secret with the keys `url` and `token`.
    credentials: SecretRef,
}

fn default_cpus() -> i32 {
    2
}

impl MachineProvider for ExampleMachine {
    fn provision(&self, machine: &Machine) -> Result<Progress<Instance>> {
        let vms = Service::open(&self.credentials, "vms", machine.mark()?)?;
        let vm = match (vms.find(None)?, machine.provider_id()) {
            (Some(vm), _) => vm,
            // A second VM would join the cluster under the first one's name.
            (None, Some(id)) => return Err(Error::new("VMGone", format!("{id} is gone"))),
            (None, None) => {
                let create = vms.request("POST").query("image", &self.image);
                let create = create.query("cpus", self.cpus);
                vms.create(create.body(machine.bootstrap_data()?.data))?
            }
        };
        Ok(match &vm.ip {
            Some(ip) => Done(Instance::new(vm.provider_id()).internal_ip(ip)),
            None => poll("Booting", secs(1)),
        })
    }

    fn delete(&self, machine: &DeletingMachine) -> Result<Progress<Gone>> {
        Service::open(&self.credentials, "vms", machine.mark()?)?.destroy(None)
    }
}

/// A load balancer for a cluster's API servers.
#[derive(Deserialize, JsonSchema)]
struct ExampleCluster {
    /// A Secret with the keys `url` and `token`.
    credentials: SecretRef,
}

impl ClusterProvider for ExampleCluster {
    fn provision(&self, cluster: &Cluster) -> Result<Progress<Infrastructure>> {
        let balancers = Service::open(&self.credentials, "balancers", cluster.mark()?)?;
        let balancer = match (balancers.find(cluster.endpoint())?, cluster.endpoint()) {
            (Some(balancer), _) => balancer,
            // A second balancer would have an address that no machine knows.
            (None, Some(Endpoint { host, .. })) => {
                return Err(Error::new("BalancerGone", format!("{host} is gone")));
            }
            (None, None) => balancers.create(balancers.request("POST"))?,
        };
        Ok(match balancer.ip {
            Some(ip) => Done(Infrastructure::new().endpoint(ip, 6443)),
            None => poll("Booting", secs(1)),
        })
    }

    fn delete(&self, cluster: &DeletingCluster) -> Result<Progress<Gone>> {
        Service::open(&self.credentials, "balancers", cluster.mark()?)?.destroy(cluster.endpoint())
    }
}

fn plugin((): ()) -> Result<Plugin> {
    Ok(Plugin::new("example-rust", "0.1.0")
        .machine::<ExampleMachine>()
        .cluster::<ExampleCluster>()
        .permissions(Permissions::new().management(Rule::of::<Secret>(&[Verb::Get]))))
}

capwasm_sdk::plugin!(plugin);

#[derive(Clone, Deserialize)]
struct Server {
    id: String,
    label: Option<String>,
    ip: Option<String>,
}

impl Server {
    fn provider_id(&self) -> String {
        format!("example://{}", self.id)
    }
}

/// The service's VMs or balancers that have one object's name. A name does not prove ownership, so
/// the server that belongs to the object also has the object's mark as its label.
struct Service {
    url: String,
    token: String,
    mark: Mark,
    installation: String,
    servers: Vec<Server>,
}

impl Service {
    /// Lists the servers. Fails if the service cannot be reached, or if it is a different
    /// installation from the one that the object records.
    fn open(credentials: &SecretRef, collection: &str, mark: Mark) -> Result<Self> {
        let service = Self::list(credentials, collection, mark)
            .inspect_err(|_| pass::report_backend_unavailable())?;
        pass::check_backend(&service.installation)?;
        Ok(service)
    }

    fn list(credentials: &SecretRef, collection: &str, mark: Mark) -> Result<Self> {
        let secret = credentials.read()?;
        let base = secret.trimmed("url")?.trim_end_matches('/');
        // After a handover, only the mark still has the original owner's namespace and name.
        let (name, _) = mark.text.rsplit_once('/').unwrap_or_default();
        let url = format!("{base}/{collection}?name={}", http::escape(name));
        let token = format!("Bearer {}", secret.trimmed("token")?);
        let reply = send(http::Request::new("GET", &url).header("authorization", &token))?;
        Ok(Self {
            url,
            token,
            mark,
            installation: reply.header("x-installation").unwrap_or_default().into(),
            servers: reply.json()?,
        })
    }

    /// Returns the server that the object owns. Fails with `NotOwner` if all the servers of this
    /// name belong to others.
    fn find(&self, endpoint: Option<&Endpoint>) -> Result<Option<Server>> {
        let mut ownership = Ok(());
        for server in &self.servers {
            let label = server.label.as_deref();
            let id = server.provider_id();
            // For a balancer without a label, the endpoint serves as the provider ID.
            ownership = match (label, &server.ip, endpoint) {
                (None, Some(ip), Some(endpoint)) if *ip == endpoint.host => Ok(()),
                _ => pass::check_owner(&id, label, Some(&id)),
            };
            if ownership.is_ok() {
                pass::set_backend(&self.installation)?;
                return Ok(Some(server.clone()));
            }
        }
        ownership.map(|()| None)
    }

    fn create(&self, request: http::Request) -> Result<Server> {
        pass::set_backend(&self.installation)?;
        send(request.query("label", &self.mark.text))?.json()
    }

    fn destroy(&self, endpoint: Option<&Endpoint>) -> Result<Progress<Gone>> {
        let server = match self.find(endpoint) {
            Ok(Some(server)) => server,
            Err(error) if error.code() != Some(Code::NotOwner) => return Err(error),
            _ => return Ok(Done(Gone)),
        };
        send(self.request("DELETE").query("id", server.id))?;
        Ok(poll("Destroying", secs(1)))
    }

    fn request(&self, method: &str) -> http::Request {
        http::Request::new(method, &self.url).header("authorization", &self.token)
    }
}

fn send(request: http::Request) -> Result<http::Response> {
    match request.send()? {
        refusal if refusal.status == 422 => Err(Error::no_retry("Refused", refusal.text())),
        response => response.error_for_status(),
    }
}

#[cfg(test)]
mod tests;
