//! A cached list of each network's VMs, refreshed once per poll period and shared by all checkers.

use capwasm_sdk::runtime::{self, Lease};
use capwasm_sdk::{Done, Progress, Result, wait};

use crate::cloud::Cloud;
use crate::cloud::cache;
use crate::cloud::response_types::Vm;
use crate::kinds::FailureDomainSpec;
use crate::settings;

/// The list is stored in this many shards, so that a checker decodes few VMs besides its own.
const SHARDS: u8 = 32;

/// Returns a VM from the cached list, which it refreshes if needed. `None` does not prove that the
/// VM is gone, because the VM may be newer than the list.
pub fn vm(cloud: &Cloud, domain: &FailureDomainSpec, id: &str) -> Result<Progress<Option<Vm>>> {
    let key = format!("survey/{}/{}", cloud.fingerprint, domain.zone.network.id);
    let fresh = format!("{key}/fresh");
    if runtime::memo_get(&fresh).is_none()
        && let Some(_lease) = Lease::take(&format!("{key}/lease"))
        // Another pass may have refreshed the list between the two calls above.
        && runtime::memo_get(&fresh).is_none()
    {
        refresh(cloud, domain, &key)?;
        runtime::memo_set(&fresh, &[], settings::poll_period()?);
    }
    let shard = cache::load::<Vec<Vm>>(&format!("{key}/{}", shard_of(id)))?;
    Ok(match shard {
        Some(vms) => Done(vms.into_iter().find(|vm| vm.id == id)),
        None => wait("WaitingForSurvey").because("the network's VMs are being listed"),
    })
}

fn refresh(cloud: &Cloud, domain: &FailureDomainSpec, key: &str) -> Result<()> {
    let query = cloud
        .query::<Vm>()
        .with("zoneid", &domain.zone.id)
        .with("networkid", &domain.zone.network.id)
        .with("details", "nics");
    let vms = cloud.all::<Vm>(query);
    // The list must stay available during the next refresh, however slow that is.
    let lifetime = settings::poll_period()? + capwasm_sdk::secs(120);
    for index in 0..SHARDS {
        let in_shard = |vm: &&Vm| shard_of(&vm.id) == index;
        let shard = vms
            .as_ref()
            .map(|vms| Vec::from_iter(vms.iter().filter(in_shard)));
        let shard = shard.as_ref().map_err(|&error| error);
        cache::store(&format!("{key}/{index}"), shard, lifetime)?;
    }
    Ok(())
}

fn shard_of(id: &str) -> u8 {
    id.bytes().fold(0, u8::wrapping_add) % SHARDS
}
