//! Deploys a VM for a machine that has not recorded one.

use capwasm_sdk::capi::{self, Bootstrap, CLUSTER_NAME_LABEL};
use capwasm_sdk::kube::{Api, Object, Secret};
use capwasm_sdk::runtime::EventType::{Normal, Warning};
use capwasm_sdk::runtime::event;
use capwasm_sdk::{Done, Error, Progress, Result, Subject, pass, ready, wait};

use super::placement::Placement;
use super::{Owner, affinity, networks, ownership, quota, user_data};
use crate::cloud::lookup::not_found;
use crate::cloud::response_types::{DiskOffering, Group, ServiceOffering, Template};
use crate::cloud::{Call, Cloud};
use crate::journal::{self, Journal};
use crate::kinds::{CloudStackMachine, MachineSpec};
use crate::{group, mark};

/// The inputs that a deployment needs from Kubernetes.
pub struct Deployment<'a> {
    owner: &'a Owner,
    group_id: Option<String>,
    bootstrap: Bootstrap,
}

/// Returns the name of the deployment's step in the journal.
pub fn step(machine: &Object<CloudStackMachine>) -> String {
    format!("deploy VM {}", machine.metadata.name)
}

pub fn report(error: &Error) {
    let message = format!("Creating CloudStack machine failed: {error}");
    event(Warning, "Creating", &message);
}

/// Waits for the affinity group and the bootstrap data. It makes no call to CloudStack.
pub fn prepare<'a>(
    machine: &mut Subject<CloudStackMachine>,
    owner: &'a Owner,
    placement: &Placement,
) -> Result<Progress<Deployment<'a>>> {
    if owner.metadata.is_deleting() {
        return Ok(wait("MachineDeleting").because("the Machine is being deleted"));
    }
    let group_id = ready!(affinity::group(machine, owner, placement)?);
    let secret = owner.spec.bootstrap.data_secret_name.as_ref();
    let Some((secret, bootstrap)) = secret.zip(capi::bootstrap_data()?) else {
        let message = "Bootstrap DataSecretName not yet available";
        event(Normal, "Creating", message);
        return Ok(wait("WaitingForBootstrapData").because(message));
    };
    label_secret(secret, &placement.clusters.core.metadata.name)?;
    Ok(Done(Deployment {
        owner,
        group_id,
        bootstrap,
    }))
}

/// Adds the cluster's label to the bootstrap Secret. Cluster API sees only Secrets that have it.
fn label_secret(name: &str, cluster: &str) -> Result<()> {
    let secrets = Api::<Secret>::new().fields(["metadata.labels"]);
    let Some(mut secret) = secrets.get(name)? else {
        return Ok(());
    };
    let label = secret.metadata.labels.entry(CLUSTER_NAME_LABEL.to_owned());
    label.or_insert_with(|| cluster.to_owned());
    secrets.update(&mut secret)
}

impl Deployment<'_> {
    /// Records the VM that an earlier pass deployed, or deploys one and ends the pass.
    pub fn deploy(
        &self,
        machine: &mut Subject<CloudStackMachine>,
        placement: &Placement,
        cloud: &Cloud,
    ) -> Result<Progress> {
        let found = self.find_or_deploy(machine, placement, cloud);
        found.inspect_err(report)
    }

    fn find_or_deploy(
        &self,
        machine: &mut Subject<CloudStackMachine>,
        placement: &Placement,
        cloud: &Cloud,
    ) -> Result<Progress> {
        if let Some(vm) = ownership::search(machine, &placement.domain.spec, cloud)? {
            record_vm(machine, &vm.id, cloud)?;
            // From here on, the saved ID proves ownership of a VM without a mark.
            return machine.save().map(Done);
        }
        let journal = Journal::open(machine, cloud)?;
        let step = step(machine);
        ready!(journal.check_may_send(&step)?);
        let call = self.call(machine, placement, cloud)?;
        let reply = ready!(journal.create(machine, &step, &call)?);
        if let Some(id) = reply["id"].as_str() {
            record_vm(machine, id, cloud)?;
        }
        journal::wait_for_new_job(&step)
    }

    fn call(
        &self,
        machine: &Object<CloudStackMachine>,
        placement: &Placement,
        cloud: &Cloud,
    ) -> Result<Call> {
        let spec = &machine.spec;
        let domain = &placement.domain.spec;
        let zone = &domain.zone.id;
        let offering = cloud.resolve(
            cloud.query::<ServiceOffering>().with("zoneid", zone),
            &spec.offering,
            |offering: &ServiceOffering| !offering.zoneid.is_empty(),
        )?;
        let template = template(spec, zone, cloud)?;
        let data =
            user_data::personalise(&self.bootstrap, &self.owner.metadata.name, &domain.name)?;
        let groups = if spec.affinity_group_ids.is_empty() {
            self.group_id.clone().unwrap_or_default()
        } else {
            spec.affinity_group_ids.join(",")
        };
        if cloud.has_borrowed_keys {
            check_groups(&groups, cloud)?;
        }
        let mut call = cloud
            .call("deployVirtualMachine")
            .with("name", &machine.metadata.name)
            .with("displayname", &self.owner.metadata.name)
            .with("zoneid", zone)
            .with("serviceofferingid", &offering.id)
            .with("templateid", template.id)
            .with_non_empty("keypair", &spec.ssh_key)
            .with_non_empty("affinitygroupids", &groups)
            .with_non_empty(
                "userdata",
                &user_data::encode(&data, !spec.uncompressed_user_data)?,
            );
        for (key, value) in &spec.details {
            call = call.with(format!("details[0].{key}"), value);
        }
        let mark_key = format!("details[0].{}", mark::VM_DETAIL);
        call = call.with(mark_key, pass::mark()?.text);
        call = with_disk(call, spec, zone, cloud)?;
        call = networks::attach(call, spec, domain, cloud)?;
        quota::check(cloud, &offering, spec)?;
        Ok(call)
    }
}

fn record_vm(machine: &mut Subject<CloudStackMachine>, id: &str, cloud: &Cloud) -> Result<()> {
    ownership::adopt(machine, id, cloud)?;
    "Success".clone_into(&mut machine.status.status);
    event(Normal, "Created", "CloudStack instance Created");
    Ok(())
}

/// Fails if a group is missing or belongs to another namespace. `ids` is the comma-separated
/// parameter that CloudStack gets, because one entry of the spec can hold several IDs.
fn check_groups(ids: &str, cloud: &Cloud) -> Result<()> {
    for id in ids.split(',').map(str::trim).filter(|id| !id.is_empty()) {
        let found = cloud.get(id)?.ok_or_else(|| not_found::<Group>(id))?;
        group::check_usable(&found, &format!("affinity group {id}"), cloud)?;
    }
    Ok(())
}

fn template(spec: &MachineSpec, zone: &str, cloud: &Cloud) -> Result<Template> {
    let identity = &cloud.identity;
    let is_own = |template: &Template| match &*identity.project_id {
        "" => template.account == identity.account && template.domainid == identity.domain_id,
        project => template.projectid == project,
    };
    let query = cloud
        .query::<Template>()
        .with("templatefilter", "executable")
        .with("zoneid", zone);
    cloud.resolve(query, &spec.template, is_own)
}

fn with_disk(call: Call, spec: &MachineSpec, zone: &str, cloud: &Cloud) -> Result<Call> {
    let disk = &spec.disk_offering;
    if !disk.reference.is_given() {
        return Ok(call);
    }
    let offering = cloud.resolve(
        cloud.query::<DiskOffering>().with("zoneid", zone),
        &disk.reference,
        |offering: &DiskOffering| !offering.zoneid.is_empty(),
    )?;
    let call = call.with("diskofferingid", &offering.id);
    let problem = match (offering.iscustomized, disk.custom_size_in_gb) {
        (true, size @ 1..) => return Ok(call.with("size", size)),
        (false, 0) => return Ok(call),
        (true, _) => "has a custom size, and needs a customSizeInGB above 0",
        (false, _) => "has a fixed size, and takes no customSizeInGB",
    };
    let message = format!("disk offering {:?} {problem}", offering.name);
    Err(Error::new("InvalidSpec", message))
}
