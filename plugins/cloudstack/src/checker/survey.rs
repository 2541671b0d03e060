//! One list of a network's VMs a period, which all its checkers share.

use capwasm_sdk::runtime::{self, Lease};
use capwasm_sdk::{Done, Progress, Result, wait};

use crate::cloud::Cloud;
use crate::cloud::items::Vm;
use crate::cloud::memory;
use crate::kinds::FailureDomainSpec;
use crate::settings;

/// The list is stored in parts, so that a checker decodes few VMs besides its own.
const PARTS: u8 = 32;

/// A VM as the latest survey has it. One that it lacks may be newer than the survey.
pub fn vm(cloud: &Cloud, domain: &FailureDomainSpec, id: &str) -> Result<Progress<Option<Vm>>> {
    let key = format!("survey/{}/{}", cloud.fingerprint, domain.zone.network.id);
    let fresh = format!("{key}/fresh");
    if runtime::memo_get(&fresh).is_none()
        && let Some(_lease) = Lease::take(&format!("{key}/lease"))
        // Another pass may have finished one between those two calls.
        && runtime::memo_get(&fresh).is_none()
    {
        take(cloud, domain, &key)?;
        runtime::memo_set(&fresh, &[], settings::period()?);
    }
    let part = memory::recall::<Vec<Vm>>(&format!("{key}/{}", part_of(id)))?;
    Ok(match part {
        Some(vms) => Done(vms.into_iter().find(|vm| vm.id == id)),
        None => wait("WaitingForSurvey").because("the network's VMs are being listed"),
    })
}

fn take(cloud: &Cloud, domain: &FailureDomainSpec, key: &str) -> Result<()> {
    let query = (cloud.query::<Vm>())
        .with("zoneid", &domain.zone.id)
        .with("networkid", &domain.zone.network.id)
        .with("details", "nics");
    let vms = cloud.all::<Vm>(query);
    // It has to serve while the next one is taken, however slow that is.
    let lifetime = settings::period()? + Lease::LONGEST;
    for index in 0..PARTS {
        let in_part = |vm: &&Vm| part_of(&vm.id) == index;
        let part = (vms.as_ref()).map(|vms| Vec::from_iter(vms.iter().filter(in_part)));
        let part = part.as_ref().map_err(|&error| error);
        memory::remember(&format!("{key}/{index}"), part, lifetime)?;
    }
    Ok(())
}

fn part_of(id: &str) -> u8 {
    id.bytes().fold(0, u8::wrapping_add) % PARTS
}
