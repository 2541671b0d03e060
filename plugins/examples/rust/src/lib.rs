//! A provider of VMs and load balancers, for the service that `capwasm-sim vms` runs.

use capwasm_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

/// A virtual machine.
#[derive(Deserialize, JsonSchema)]
struct ExampleMachine {
    /// The disk image to boot.
    image: String,
    /// How many processors it has.
    #[serde(default = "two")]
    #[schemars(range(min = 1))]
    cpus: i32,
    /// A Secret with the keys `url` and `token`.
    credentials: SecretRef,
}

fn two() -> i32 {
    2
}

impl MachineProvider for ExampleMachine {
    fn provision(&self, machine: &Machine) -> Result<Progress<Instance>> {
        let vms = Service::new(&self.credentials, "vms", machine.metadata())?;
        let vm = match (vms.find()?, machine.provider_id()) {
            (Some(vm), _) => vm,
            // A second VM would join the cluster under the first one's name.
            (None, Some(id)) => return Err(Error::no_retry("VMGone", format!("{id} is gone"))),
            (None, None) => {
                let create = vms.request("POST").query("image", &self.image);
                let create = create.query("cpus", self.cpus);
                send(create.body(machine.bootstrap_data()?.data))?.json()?
            }
        };
        Ok(match vm.ip {
            Some(ip) => Done(Instance::new(format!("example://{}", vm.id)).internal_ip(ip)),
            None => poll("Booting", secs(1)),
        })
    }

    fn delete(&self, machine: &DeletingMachine) -> Result<Progress<Gone>> {
        Service::new(&self.credentials, "vms", machine.metadata())?.destroy()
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
        let balancers = Service::new(&self.credentials, "balancers", cluster.metadata())?;
        let create = || send(balancers.request("POST"))?.json();
        Ok(match balancers.find()?.map_or_else(create, Ok)?.ip {
            Some(ip) => Done(Infrastructure::new().endpoint(ip, 6443)),
            None => poll("Booting", secs(1)),
        })
    }

    fn delete(&self, cluster: &DeletingCluster) -> Result<Progress<Gone>> {
        Service::new(&self.credentials, "balancers", cluster.metadata())?.destroy()
    }
}

fn plugin((): ()) -> Result<Plugin> {
    Ok(Plugin::new("example-rust", "0.1.0")
        .machine::<ExampleMachine>()
        .cluster::<ExampleCluster>()
        .permissions(Permissions::new().management(Rule::of::<Secret>(&[Verb::Get]))))
}

capwasm_sdk::plugin!(plugin);

/// The service's VMs or balancers that are named after one object.
struct Service {
    url: String,
    token: String,
}

#[derive(Deserialize)]
struct Server {
    id: String,
    ip: Option<String>,
}

impl Service {
    fn new(credentials: &SecretRef, collection: &str, owner: &Metadata) -> Result<Self> {
        let secret = credentials.read()?;
        let base = secret.trimmed("url")?.trim_end_matches('/');
        let url = format!("{base}/{collection}?name={}", http::escape(owner.key()));
        let token = format!("Bearer {}", secret.trimmed("token")?);
        Ok(Self { url, token })
    }

    fn request(&self, method: &str) -> http::Request {
        http::Request::new(method, &self.url).header("authorization", &self.token)
    }

    fn find(&self) -> Result<Option<Server>> {
        Ok(send(self.request("GET"))?.json::<Vec<Server>>()?.pop())
    }

    fn destroy(&self) -> Result<Progress<Gone>> {
        let Some(server) = self.find()? else {
            return Ok(Done(Gone));
        };
        send(self.request("DELETE").query("id", server.id))?;
        Ok(poll("Destroying", secs(1)))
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
