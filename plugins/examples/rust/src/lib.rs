//! A provider of VMs and load balancers, for the service that `capwasm-sim vms` runs.

use capwasm_sdk::http::{Request, Response};
use capwasm_sdk::kube::Secret;
use capwasm_sdk::plugin::{Permissions, Rule, Verb};
use capwasm_sdk::{
    Cluster, ClusterProvider, DeletingCluster, DeletingMachine, Done, Error, Gone, Infrastructure,
    Instance, Machine, MachineProvider, Plugin, Progress, Result, SecretRef, poll, secs,
};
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
        let vms = Service::new(&self.credentials, "vms", machine.metadata().key())?;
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
        let Some(ip) = vm.ip else {
            return Ok(poll("Booting", secs(1)));
        };
        let instance = Instance::new(format!("example://{}", vm.id));
        Ok(Done(instance.internal_ip(ip)))
    }

    fn delete(&self, machine: &DeletingMachine) -> Result<Progress<Gone>> {
        Service::new(&self.credentials, "vms", machine.metadata().key())?.destroy()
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
        let balancers = Service::new(&self.credentials, "balancers", cluster.metadata().key())?;
        let balancer = match balancers.find()? {
            Some(balancer) => balancer,
            None => send(balancers.request("POST"))?.json()?,
        };
        Ok(match balancer.ip {
            Some(ip) => Done(Infrastructure::new().endpoint(ip, 6443)),
            None => poll("Booting", secs(1)),
        })
    }

    fn delete(&self, cluster: &DeletingCluster) -> Result<Progress<Gone>> {
        Service::new(&self.credentials, "balancers", cluster.metadata().key())?.destroy()
    }
}

fn plugin((): ()) -> Result<Plugin> {
    Ok(Plugin::new("example-rust", "0.1.0")
        .machine::<ExampleMachine>()
        .cluster::<ExampleCluster>()
        .permissions(Permissions::new().management(Rule::of::<Secret>(&[Verb::Get]))))
}

capwasm_sdk::plugin!(plugin);

/// The service's VMs or balancers of one name.
struct Service(Request);

#[derive(Deserialize)]
struct Server {
    id: String,
    ip: Option<String>,
}

impl Service {
    fn new(credentials: &SecretRef, collection: &str, name: String) -> Result<Self> {
        let secret = credentials.read()?;
        let url = secret.trimmed("url")?.trim_end_matches('/');
        let token = format!("Bearer {}", secret.trimmed("token")?);
        let request = Request::new("GET", format!("{url}/{collection}"));
        Ok(Self(
            request.header("authorization", token).query("name", name),
        ))
    }

    fn request(&self, method: &str) -> Request {
        let mut request = self.0.clone();
        request.method = method.into();
        request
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

fn send(request: Request) -> Result<Response> {
    let response = request.send()?;
    if response.status == 422 {
        return Err(Error::no_retry(
            "Refused",
            String::from_utf8_lossy(&response.body),
        ));
    }
    response.error_for_status()
}

#[cfg(test)]
mod tests;
