//! A CloudStackAffinityGroup stands for one group in CloudStack.

use capwasm_sdk::{Controller, Done, Error, Gone, Progress, Result, Subject, pass, ready};

use crate::cloud::Cloud;
use crate::cloud::items::Group;
use crate::family::{self, Clusters};
use crate::journal::{self, Journal};
use crate::kinds::{AffinityGroup, AffinityGroupSpec};
use crate::settings;

impl Controller for AffinityGroup {
    fn reconcile(group: &mut Subject<Self>) -> Result<Progress> {
        pass::requeue_after(settings::long_period()?);
        let result = provide(group);
        family::tell_cluster(&title(group), result)
    }

    fn delete(group: &mut Subject<Self>) -> Result<Progress<Gone>> {
        pass::requeue_after(settings::long_period()?);
        if group.spec.id.is_empty() && !journal::has_entry(group) {
            return Ok(Done(Gone));
        }
        let cloud = connect(group)?;
        let journal = open_journal(group, &cloud)?;
        ready!(journal.idle()?);
        let Some(found) = find(&cloud, &group.spec)? else {
            if journal.tried(&creation(group)) {
                ready!(journal.certain()?);
            }
            return Ok(Done(Gone));
        };
        group.spec.id = found.id;
        let call = cloud.call("deleteAffinityGroup").with("id", &group.spec.id);
        let step = format!("delete {}", title(group));
        journal.change(group, &step, &call)
    }
}

fn provide(group: &mut Subject<AffinityGroup>) -> Result<Progress> {
    ready!(Clusters::read()?);
    let cloud = connect(group)?;
    let journal = open_journal(group, &cloud)?;
    ready!(journal.idle()?);
    let found = find(&cloud, &group.spec)?;
    group.status.ready = false;
    let Some(found) = found else {
        let call = (cloud.call("createAffinityGroup"))
            .with("name", &group.spec.name)
            .with("type", &group.spec.type_);
        let step = creation(group);
        ready!(journal.create(group, &step, &call)?);
        return journal::underway(&step);
    };
    if found.r#type != group.spec.type_ {
        let message = format!("the group exists with the type {:?}", found.r#type);
        return Err(Error::new("WrongGroupType", message));
    }
    group.spec.id = found.id;
    group.status.ready = true;
    Ok(Done(()))
}

fn connect(group: &Subject<AffinityGroup>) -> Result<Cloud> {
    let domain = family::domain(&group.metadata, &group.spec.failure_domain_name)?;
    Cloud::of(&domain)
}

fn open_journal<'a>(group: &mut Subject<AffinityGroup>, cloud: &'a Cloud) -> Result<Journal<'a>> {
    let journal = Journal::open(group, cloud)?;
    // The journal forgets a job that has succeeded, even if this pass then fails.
    if let Some(id) = journal.made(&creation(group)) {
        id.clone_into(&mut group.spec.id);
    }
    Ok(journal)
}

fn find(cloud: &Cloud, spec: &AffinityGroupSpec) -> Result<Option<Group>> {
    if !spec.id.is_empty()
        && let Some(group) = cloud.get(&spec.id)?
    {
        return Ok(Some(group));
    }
    cloud.named(cloud.query::<Group>(), &spec.name, |_| true)
}

fn title(group: &AffinityGroup) -> String {
    format!("affinity group {}", group.spec.name)
}

fn creation(group: &AffinityGroup) -> String {
    format!("create {}", title(group))
}
