//! Deploys a VM for a machine that has not recorded one.

use capwasm_sdk::capi::{self, CLUSTER_NAME_LABEL};
use capwasm_sdk::kube::Api;
use capwasm_sdk::prelude::*;
use capwasm_sdk::runtime::EventType::{Normal, Warning};
use capwasm_sdk::runtime::event;

use super::{PlacedMachine, edit, networks, ownership, quota, user_data};
use crate::cloud::lookup::{NOT_FOUND, not_found};
use crate::cloud::response_types::{DiskOffering, Group, ServiceOffering, Template};
use crate::cloud::{Call, Cloud, failure};
use crate::jobs::{self, Note};
use crate::kinds::MachineSpec;
use crate::{account_check, group, mark};

/// Returns the name of the deployment's operation.
pub fn step(machine: &Metadata) -> String {
    format!("deploy VM {}", machine.name)
}

pub fn report(error: &Error) {
    let message = format!("Creating CloudStack machine failed: {error}");
    event(Warning, "Creating", &message);
}

impl PlacedMachine<'_> {
    /// Waits for the affinity group and the bootstrap data. It then records the VM that an earlier
    /// pass deployed or deploys one, and ends the pass.
    pub fn deploy<T>(&self) -> Result<Progress<T>> {
        if self.owner.metadata.is_deleting() {
            return Ok(wait("MachineDeleting").because("the Machine is being deleted"));
        }
        let group_id = ready!(self.affinity_group()?);
        let secret = self.owner.spec.bootstrap.data_secret_name.as_ref();
        let Some((secret, bootstrap)) = secret.zip(capi::bootstrap_data()?) else {
            let message = "Bootstrap DataSecretName not yet available";
            event(Normal, "Creating", message);
            return Ok(wait("WaitingForBootstrapData").because(message));
        };
        label_secret(secret, &self.placement.clusters.core.metadata.name)?;
        let deployed = self.find_or_deploy(&group_id, &bootstrap);
        deployed.inspect_err(report)
    }

    fn find_or_deploy<T>(&self, group_id: &str, bootstrap: &[u8]) -> Result<Progress<T>> {
        let cloud = Cloud::of(&self.placement.domain)?;
        let step = step(self.metadata);
        let waiting = if ready!(ownership::recover(self.spec, self.metadata, &cloud)?) {
            jobs::look_again("the VM has been found")?
        } else {
            ready!(operation::check(&step)?);
            let call = self.call(group_id, bootstrap, &cloud)?;
            edit(|machine| account_check::record_for_creation(&mut machine.metadata, &cloud))?;
            let started = jobs::start(&cloud, &step, &call);
            // Each deployment that CloudStack takes up and then refuses may leave a VM behind.
            if let Err(error) = &started
                && error.code().is_none()
                && failure::is_refusal(error)
                && !failure::is_unavailability(error)
            {
                jobs::hold_back(&step, error)?;
            }
            let waiting = started?;
            let Some(id) = Note::of(operation::last()?.as_ref()).id else {
                return Ok(waiting);
            };
            ownership::record(&id, &cloud)?;
            waiting
        };
        event(Normal, "Created", "CloudStack instance Created");
        Ok(waiting)
    }

    fn call(&self, group_id: &str, bootstrap: &[u8], cloud: &Cloud) -> Result<Call> {
        let spec = self.spec;
        let hostname = &self.owner.metadata.name;
        let offering: ServiceOffering = cloud.offering(&spec.offering)?;
        let template = template(spec, cloud)?;
        let data = user_data::personalise(bootstrap, hostname, &cloud.domain.name)?;
        let data = user_data::encode(&data, !spec.uncompressed_user_data)?;
        let groups = match &spec.affinity_group_ids[..] {
            [] => group_id.to_owned(),
            ids => ids.join(","),
        };
        if cloud.has_borrowed_keys {
            check_groups(&groups, cloud)?;
        }
        let mut call = cloud
            .call("deployVirtualMachine")
            .with("name", &self.metadata.name)
            .with("displayname", hostname)
            .with("zoneid", cloud.zone_id())
            .with("serviceofferingid", &offering.id)
            .with("templateid", template.id)
            .with_non_empty("keypair", &spec.ssh_key)
            .with_non_empty("affinitygroupids", &groups)
            .with_non_empty("userdata", &data);
        for (key, value) in &spec.details {
            call = call.with(format!("details[0].{key}"), value);
        }
        let mark_key = format!("details[0].{}", mark::VM_DETAIL);
        call = call.with(mark_key, pass::mark()?.text);
        call = with_disk(call, spec, cloud)?;
        call = networks::attach(call, spec, cloud)?;
        quota::check(cloud, &offering, spec)?;
        Ok(call)
    }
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

/// Fails if a group is missing or belongs to another namespace. `ids` is the comma-separated
/// parameter that CloudStack gets, because one entry of the spec can hold several IDs.
fn check_groups(ids: &str, cloud: &Cloud) -> Result<()> {
    for id in ids.split(',').map(str::trim).filter(|id| !id.is_empty()) {
        let found = cloud.get(id)?.ok_or_else(|| not_found::<Group>(id))?;
        group::check_usable(&found, &format!("affinity group {id}"), cloud)?;
    }
    Ok(())
}

/// Resolves the template among the user's own and the public ones, or else among those that other
/// accounts share with the user.
fn template(spec: &MachineSpec, cloud: &Cloud) -> Result<Template> {
    let resolve = |filter: &str| {
        let query = cloud.in_zone::<Template>().with("templatefilter", filter);
        cloud.resolve(query, &spec.template, |it: &Template| {
            cloud.identity.owns(&it.owner)
        })
    };
    match resolve("executable") {
        Err(error) if error.reason() == NOT_FOUND => resolve("sharedexecutable"),
        result => result,
    }
}

fn with_disk(call: Call, spec: &MachineSpec, cloud: &Cloud) -> Result<Call> {
    let disk = &spec.disk_offering;
    if !disk.reference.is_given() {
        return Ok(call);
    }
    let offering: DiskOffering = cloud.offering(&disk.reference)?;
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
