//! The controller of CloudStackAffinityGroups, each of which manages one group in CloudStack.

use capwasm_sdk::kube::Api;
use capwasm_sdk::prelude::*;
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Controller, Subject};

use crate::cloud::Cloud;
use crate::cloud::response_types::Group;
use crate::cluster_objects::{self, Clusters, wait_for_own_vms};
use crate::jobs::{self, Note};
use crate::kinds::AffinityGroup;
use crate::mark::{self, MarkOwner};
use crate::{account_check, settings};

/// This annotation holds the ID of an unmarked group that was found by name. For such a group,
/// `spec.id` does not prove ownership.
const BORROWED: &str = "cloudstack.capwasm.cluster.x-k8s.io/borrowed";
/// The parameter that narrows a list of VMs to one group.
const VM_FILTER: &str = "affinitygroupid";

impl Controller for AffinityGroup {
    fn reconcile(group: &mut Subject<Self>) -> Result<Progress> {
        pass::requeue_after(settings::long_period()?);
        // The host detects copies of this object by its mark.
        pass::mark()?;
        let result = provision(group);
        cluster_objects::report_on_cluster(&title(group), group.status.ready, result)
    }

    fn delete(group: &mut Subject<Self>) -> Result<Progress<Gone>> {
        pass::requeue_after(settings::long_period()?);
        if group.spec.id.is_empty() && !jobs::has_operation(&group.metadata) {
            return Ok(Done(Gone));
        }
        let cloud = ready!(connect(group)?);
        let found = match find(group, &cloud) {
            // The host keeps the finalizer while an unanswered creation may take effect.
            Ok(None) => return Ok(Done(Gone)),
            Ok(Some(found)) if is_own(group, &found)? => found,
            Err(error) if !mark::is_refusal(&error) => return Err(error),
            _ => return Ok(skip_deletion(group, "this object did not make it")),
        };
        let name = &*group.metadata.name;
        let machines = Api::new().field("spec.cloudstackAffinityRef.name", name);
        ready!(cluster_objects::wait_for_vms(machines)?);
        ready!(wait_for_own_vms(
            &group.metadata,
            &cloud,
            VM_FILTER,
            &found.id
        )?);
        if is_used_by_others(&found, &cloud)? {
            return Ok(skip_deletion(group, "others still use it"));
        }
        let call = cloud.call("deleteAffinityGroup").with("id", &found.id);
        jobs::start_repeatable(&cloud, &format!("delete {}", title(group)), &call)
    }
}

fn provision(group: &mut Subject<AffinityGroup>) -> Result<Progress> {
    ready!(Clusters::read()?);
    let cloud = ready!(connect(group)?);
    let found = find(group, &cloud)?;
    group.status.ready = false;
    let Some(found) = found else {
        let call = cloud
            .call("createAffinityGroup")
            .with("name", &group.spec.name)
            .with("description", mark::description()?)
            .with("type", &group.spec.type_);
        let step = creation(group);
        ready!(operation::check(&step)?);
        account_check::record_for_creation(&mut group.metadata, &cloud)?;
        group.stage()?;
        return jobs::start(&cloud, &step, &call);
    };
    if found.r#type != group.spec.type_ {
        let message = format!("the group exists with the type {:?}", found.r#type);
        return Err(Error::new("WrongGroupType", message));
    }
    group.status.ready = true;
    Ok(Done(()))
}

/// Fails if the group belongs to another namespace. Joining it could keep that namespace's VMs off
/// the hosts that they need.
pub fn check_usable(group: &Group, title: &str, cloud: &Cloud) -> Result<()> {
    let owner = mark::owner_of(&group.description, &cloud.domain_metadata.namespace)?;
    if owner != MarkOwner::OtherNamespace || settings::cross_namespace()? {
        return Ok(());
    }
    let message = format!("{title} belongs to another namespace; choose another");
    Err(Error::new(mark::NOT_OWNER, message))
}

/// Whether this object created the group. An unmarked group, from an earlier release or another
/// provider, counts if its ID was not found by name.
fn is_own(group: &Subject<AffinityGroup>, found: &Group) -> Result<bool> {
    if found.description.is_empty() {
        return Ok(group.metadata.annotations.get(BORROWED) != Some(&found.id));
    }
    Ok(found.description == mark::description()?)
}

fn is_used_by_others(found: &Group, cloud: &Cloud) -> Result<bool> {
    let others = Api::<AffinityGroup>::new().field("spec.id", &*found.id);
    // A copy of the object has the ID too, and the last one to be deleted deletes the group.
    let has_other_owner = found.description.is_empty()
        && mark::live_with_other_marks(others)?
            .iter()
            .any(|other| other.metadata.annotations.get(BORROWED) != Some(&found.id));
    Ok(has_other_owner || !cloud.live_vms(VM_FILTER, &found.id)?.is_empty())
}

fn skip_deletion(group: &AffinityGroup, cause: &str) -> Progress<Gone> {
    let message = format!("{} stays in CloudStack, since {cause}", title(group));
    runtime::event(EventType::Normal, "LeftAlone", &message);
    Done(Gone)
}

/// Connects, waits for the last job, and records the group that the job has created.
fn connect(group: &mut Subject<AffinityGroup>) -> Result<Progress<Cloud>> {
    let domain = cluster_objects::domain(&group.metadata, &group.spec.failure_domain_name)?;
    let cloud = Cloud::of(&domain)?;
    let last = ready!(jobs::follow(&group.metadata, &group.spec.id, &cloud)?);
    let step = creation(group);
    let note = Note::of(last.of(&step));
    if let Some(id) = last.created_id(&step) {
        group.spec.id = id;
    } else if note.unmarked
        && let Some(found) = named(group, &cloud)?
        && note.id.is_none_or(|id| id == found.id)
        && found.description.is_empty()
    {
        // Earlier releases set no mark, and created the group only if the name was free.
        group.spec.id = found.id;
    }
    Ok(Done(cloud))
}

/// Looks for the group by its ID or else its name, and records what it finds.
fn find(group: &mut Subject<AffinityGroup>, cloud: &Cloud) -> Result<Option<Group>> {
    let mut found = None;
    if !group.spec.id.is_empty() {
        found = cloud.get::<Group>(&group.spec.id)?;
        if found.is_none() {
            account_check::confirm(&group.metadata, cloud)?;
        }
    }
    if found.is_none() {
        found = named(group, cloud)?;
    }
    let Some(found) = found else {
        return Ok(None);
    };
    check_usable(&found, &title(group), cloud)?;
    if found.description.is_empty() && !found.id.eq_ignore_ascii_case(&group.spec.id) {
        let annotations = &mut group.metadata.annotations;
        annotations.insert(BORROWED.to_owned(), found.id.clone());
    }
    group.spec.id.clone_from(&found.id);
    account_check::record(&mut group.metadata, cloud)?;
    Ok(Some(found))
}

fn named(group: &AffinityGroup, cloud: &Cloud) -> Result<Option<Group>> {
    cloud.named(cloud.query::<Group>(), &group.spec.name, |_| true)
}

fn title(group: &AffinityGroup) -> String {
    format!("affinity group {}", group.spec.name)
}

fn creation(group: &AffinityGroup) -> String {
    format!("create {}", title(group))
}
