//! One list of a network's VMs a period, which all its checkers share through the memo.

use std::time::Duration;

use capwasm_sdk::runtime::{self, Lease};
use capwasm_sdk::{Done, Error, Progress, Result, secs, wait};
use serde::{Deserialize, Serialize};

use crate::cloud::Cloud;
use crate::cloud::items::Vm;
use crate::kinds::FailureDomainSpec;
use crate::settings;

/// The list is stored in parts, so that a checker decodes few VMs besides its own.
const PARTS: u8 = 32;
/// As long as a pass can last by default. A survey is kept that long, in case the next is slow.
const LONGEST: Duration = secs(2 * 60);

/// A part of the list, or why there is none.
#[derive(Deserialize, Serialize)]
enum Part {
    Vms(Vec<Vm>),
    Failure { reason: String, message: String },
}

/// A VM as the latest survey has it. One that it lacks may be newer than the survey.
pub fn vm(cloud: &Cloud, domain: &FailureDomainSpec, id: &str) -> Result<Progress<Option<Vm>>> {
    let key = format!("survey/{}/{}", cloud.fingerprint, domain.zone.network.id);
    let fresh = format!("{key}/fresh");
    if runtime::memo_get(&fresh).is_none()
        && let Some(_lease) = Lease::take(&format!("{key}/lease"), LONGEST)
        // Another pass may have finished one between those two calls.
        && runtime::memo_get(&fresh).is_none()
    {
        for (index, part) in take(cloud, domain).iter().enumerate() {
            let lifetime = LONGEST + settings::period()?;
            runtime::memo_set(
                &format!("{key}/{index}"),
                &serde_json::to_vec(part)?,
                lifetime,
            );
        }
        runtime::memo_set(&fresh, &[], settings::period()?);
    }
    let Some(part) = runtime::memo_get(&format!("{key}/{}", part_of(id))) else {
        return Ok(wait("WaitingForSurvey").because("the network's VMs are being listed"));
    };
    match serde_json::from_slice(&part)? {
        Part::Vms(vms) => Ok(Done(vms.into_iter().find(|vm| vm.id == id))),
        // The next period brings the next try, which backoff would only multiply.
        Part::Failure { reason, message } => Err(Error::no_retry(reason, message)),
    }
}

fn take(cloud: &Cloud, domain: &FailureDomainSpec) -> Vec<Part> {
    let query = (cloud.query::<Vm>())
        .with("zoneid", &domain.zone.id)
        .with("networkid", &domain.zone.network.id)
        .with("details", "nics");
    let mut vms = cloud.all::<Vm>(query);
    let part = |index| match &mut vms {
        Ok(vms) => Part::Vms(vms.extract_if(.., |vm| part_of(&vm.id) == index).collect()),
        Err(error) => Part::Failure {
            reason: error.reason().to_owned(),
            message: error.to_string(),
        },
    };
    (0..PARTS).map(part).collect()
}

fn part_of(id: &str) -> u8 {
    id.bytes().fold(0, u8::wrapping_add) % PARTS
}
