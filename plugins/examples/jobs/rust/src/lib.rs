//! A provider of VMs with static addresses, for the jobs of the service that `capwasm-sim vms` runs.

use capwasm_sdk::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

/// A virtual machine with a static address.
#[derive(Deserialize, JsonSchema)]
struct JobsMachine {
    /// The disk image to boot.
    image: String,
    /// The pool that its address comes from.
    pool: PoolRef,
    /// A Secret with the keys `url` and `token`.
    credentials: SecretRef,
}

#[derive(Deserialize)]
struct Item {
    id: String,
    state: Option<String>,
    error: Option<String>,
}

impl MachineProvider for JobsMachine {
    fn provision(&self, machine: &Machine) -> Result<Progress<Instance>> {
        let vm = ready!(self.find()?);
        if let (None, Some(id)) = (&vm, machine.provider_id()) {
            return Err(Error::new("VMGone", format!("{id} is gone")));
        }
        let ip = ready!(machine.claim_address(&self.pool)?);
        if let Some(vm) = vm {
            let instance = Instance::new(format!("jobs://{}", vm.id));
            return Ok(Done(instance.internal_ip(ip.address)));
        }
        let gateway = ip.gateway.map(|it| it.to_string()).unwrap_or_default();
        let create = self.request("POST", "/jobs?action=create")?;
        let create = create
            .query("name", machine.mark()?.name)
            .query("image", &self.image)
            .query("address", ip.cidr())
            .query("gateway", gateway)
            .body(machine.bootstrap_data()?.data);
        operation::start("create the VM", || Ok(send::<Item>(create)?.id))
    }

    fn delete(&self, _: &DeletingMachine) -> Result<Progress<Gone>> {
        let Some(vm) = ready!(self.find()?) else {
            return Ok(Done(Gone));
        };
        let destroy = self.request("POST", "/jobs?action=destroy")?;
        let destroy = destroy.query("id", vm.id);
        operation::start_repeatable("destroy the VM", || Ok(send::<Item>(destroy)?.id))
    }
}

impl JobsMachine {
    /// Waits for the last job, and returns the VM that is named after the machine's mark.
    fn find(&self) -> Result<Progress<Option<Item>>> {
        ready!(operation::follow(|id| self.job(id))?);
        let list = self.request("GET", "/vms")?;
        let vms: Vec<Item> = send(list.query("name", pass::mark()?.name))?;
        Ok(Done(vms.into_iter().next()))
    }

    fn job(&self, id: &str) -> Result<Job> {
        let job = match send::<Item>(self.request("GET", "/jobs")?.query("id", id)) {
            Err(error) if error.status() == Some(404) => return Ok(Job::Unknown),
            job => job?,
        };
        Ok(match (job.state.as_deref(), job.error) {
            (_, Some(error)) => Job::Failed(Error::new("JobFailed", error)),
            (Some("succeeded"), None) => Job::Succeeded,
            _ => Job::Running,
        })
    }

    fn request(&self, method: &str, path: &str) -> Result<http::Request> {
        let secret = self.credentials.read()?;
        let url = secret.trimmed("url")?.trim_end_matches('/');
        let token = format!("Bearer {}", secret.trimmed("token")?);
        Ok(http::Request::new(method, format!("{url}{path}")).header("authorization", token))
    }
}

/// Sends a request, and fails if the answer is from another installation than the machine's.
fn send<T: DeserializeOwned>(request: http::Request) -> Result<T> {
    let reply = request.send()?;
    if let Some(installation) = reply.header("x-installation") {
        pass::check_backend(installation)?;
        if reply.status < 300 {
            pass::set_backend(installation)?;
        }
    }
    reply.error_for_status()?.json()
}

/// A cluster whose endpoint the user provides.
#[derive(Deserialize, JsonSchema)]
struct JobsCluster {}

impl ClusterProvider for JobsCluster {
    fn provision(&self, _: &Cluster) -> Result<Progress<Infrastructure>> {
        Ok(Done(Infrastructure::new()))
    }

    fn delete(&self, _: &DeletingCluster) -> Result<Progress<Gone>> {
        Ok(Done(Gone))
    }
}

fn plugin((): ()) -> Result<Plugin> {
    let secrets = Rule::of::<Secret>(&[Verb::Get]);
    Ok(Plugin::new("jobs-rust", "0.1.0")
        .machine::<JobsMachine>()
        .cluster::<JobsCluster>()
        .operations(secs(1), secs(5)) // The service's jobs take two seconds.
        .permissions(Permissions::new().management(secrets).addresses()))
}

capwasm_sdk::plugin!(plugin);
