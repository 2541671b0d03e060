//! `deployVirtualMachine`, which checks and records a VM before its job starts it.

use std::{collections::BTreeMap, net::Ipv4Addr, ops::RangeInclusive, time::SystemTime};

use base64::prelude::*;

use super::{catalogue::serves, *};

pub const CUSTOM_DISK_GB: RangeInclusive<u64> = 1..=1024;

/// The longest user data for each method, counted as base64 text.
const USER_DATA_BY_GET: usize = 4096;
const USER_DATA_BY_POST: usize = 1 << 20;

pub fn deploy(cx: &mut Context) -> Result<Work> {
    let zone = cx.required::<Zone>("zoneid")?.id;
    let offering: ServiceOffering = cx.required("serviceofferingid")?;
    require!(
        serves(&offering.zone, Some(&zone)),
        "The service offering is not available in zone {zone}"
    );
    let owner = cx.owner()?;
    let id = chosen_id(cx)?;
    let name = host_name(cx, &id)?;
    let details = details(cx)?;
    let networks = networks(cx, &owner, &zone, &name)?;
    let mut vm = Vm {
        display_name: cx.short_text("displayname")?.unwrap_or(&name).into(),
        created: SystemTime::now() + cx.options.clock_ahead,
        template: template(cx, &owner, &zone)?,
        size: size(&offering, &details)?,
        state: VmState::Stopped,
        user_data: user_data(cx)?,
        key_pair: key_pair(cx, &owner)?,
        groups: groups(cx, &owner)?,
        nics: Vec::new(),
        offering: offering.id,
        id,
        name,
        owner,
        zone,
        details,
    };
    let data_disk = data_disk(cx, &vm.zone)?;
    cx.cloud.check_quota(&vm.owner, Resource::Vms, 1)?;
    cx.cloud
        .check_quota(&vm.owner, Resource::Cpus, vm.size.cpus)?;
    cx.cloud
        .check_quota(&vm.owner, Resource::Memory, vm.size.memory)?;

    let nics = networks
        .iter()
        .map(|(network, ip)| cx.cloud.plan_nic(network, *ip));
    match nics.collect() {
        Ok(nics) => vm.nics = nics,
        Err(error) => {
            // Old releases undo the whole deployment. New ones have stored the VM by now.
            if !cx.is_old() {
                vm.state = VmState::Error;
                cx.cloud.insert(vm);
            }
            return Err(error);
        }
    }
    let id = cx.cloud.record_vm(vm, data_disk);
    let start = cx.params.flag("startvm") != Some(false);
    let release = cx.options.release;
    let starting = id.clone();
    let started = id.clone();
    let work = Work::new(move |cloud| {
        if start {
            cloud.start_vm(&started)?;
        }
        Ok(json!({"virtualmachine": vms::render(cloud, cloud.existing(&started)?, release)}))
    });
    let work = work.beginning(move |cloud| {
        if start {
            cloud.transition_vm(&starting, VmState::Stopped, VmState::Starting);
        }
    });
    Ok(work.creating(&id, Cloud::fail_vm).on_vm(&id))
}

/// Parses the VM's details, to which any user may add keys.
fn details(cx: &Context) -> Result<BTreeMap<String, String>> {
    let mut details = BTreeMap::new();
    for (key, value) in cx.params.maps("details")?.into_iter().flatten() {
        require!(
            !key.starts_with("extraconfig"),
            "The name of a detail must not start with extraconfig"
        );
        details.insert(key.into(), value.into());
    }
    Ok(details)
}

fn chosen_id(cx: &Context) -> Result<Id> {
    let Some(id) = cx.params.non_empty("customid") else {
        return Ok(new_id());
    };
    if !cx.caller.is_root() {
        return Err(cx.caller.refusal("parameter, customid"));
    }
    let id = parse::<uuid::Uuid>("customid", id)?.to_string();
    require!(
        !cx.cloud.has_known::<Vm>(&id),
        "The UUID {id} already exists"
    );
    Ok(id)
}

fn host_name(cx: &Context, id: &str) -> Result<String> {
    let name = cx
        .params
        .text("name")
        .map_or(format!("VM-{id}"), String::from);
    require!(
        name.len() <= 63
            && name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            && !name.ends_with('-'),
        "Invalid name {name}: a VM's name has 1 to 63 letters, digits and hyphens, starts with \
         a letter and does not end with a hyphen"
    );
    Ok(name)
}

fn template(cx: &Context, owner: &str, zone: &str) -> Result<Id> {
    let template: Template = cx.required("templateid")?;
    let mut users = template.shared_with.iter().chain([&template.owner]);
    if !template.public && !users.any(|user| user == owner) && !cx.caller.is_root() {
        return Err(cx.caller.refusal("template"));
    }
    require!(
        template.ready && serves(&template.zone, Some(zone)),
        "Template {} is not available in zone {zone}",
        template.id
    );
    Ok(template.id)
}

fn size(offering: &ServiceOffering, details: &BTreeMap<String, String>) -> Result<Size> {
    let keys = ["cpuNumber", "cpuSpeed", "memory"];
    if let Some(size) = offering.size {
        require!(
            !keys.iter().any(|key| details.contains_key(*key)),
            "The service offering is not customizable, so details cannot set {keys:?}"
        );
        return Ok(size);
    }
    let [cpus, speed, memory] = keys.map(|key| {
        let amount = details.get(key).and_then(|text| text.parse::<u32>().ok());
        let absent = || Error::invalid(format!("A custom service offering needs {key} in details"));
        amount
            .filter(|amount| *amount > 0)
            .map(u64::from)
            .ok_or_else(absent)
    });
    speed?;
    Ok(Size {
        cpus: cpus?,
        memory: memory?,
    })
}

/// Returns the data disk's offering and size. An offering of a fixed size ignores `size`.
fn data_disk(cx: &Context, zone: &str) -> Result<Option<(Id, u64)>> {
    let Some(offering) = cx.optional::<DiskOffering>("diskofferingid")? else {
        return Ok(None);
    };
    require!(
        serves(&offering.zone, Some(zone)),
        "The disk offering is not available in zone {zone}"
    );
    let asked = cx
        .params
        .parsed("size")?
        .filter(|size| CUSTOM_DISK_GB.contains(size));
    let size = offering.size_gb.or(asked).ok_or_else(|| {
        Error::invalid(format!(
            "A custom disk offering needs a size in {CUSTOM_DISK_GB:?} GB"
        ))
    })?;
    Ok(Some((offering.id, size)))
}

fn user_data(cx: &Context) -> Result<Option<String>> {
    let Some(text) = cx.params.non_empty("userdata") else {
        return Ok(None);
    };
    require!(
        BASE64_STANDARD.decode(text).is_ok(),
        "User data is not base64 encoded"
    );
    let by_method = if cx.posted {
        USER_DATA_BY_POST
    } else {
        USER_DATA_BY_GET
    };
    require!(
        text.len() <= by_method,
        "User data is too long for this HTTP method"
    );
    let limit = cx.options.max_user_data;
    require!(
        text.len() <= limit,
        "User data is too long: vm.userdata.max.length is {limit}"
    );
    Ok(Some(text.into()))
}

fn key_pair(cx: &Context, owner: &str) -> Result<Option<String>> {
    let Some(name) = cx.params.non_empty("keypair") else {
        return Ok(None);
    };
    let mut pairs = cx.cloud.key_pairs.iter();
    require!(
        pairs.any(|pair| pair.owner == owner && pair.name == name),
        "A key pair with name '{name}' was not found"
    );
    Ok(Some(name.into()))
}

fn groups(cx: &Context, owner: &str) -> Result<Vec<Id>> {
    let ids = cx.ids::<AffinityGroup>("affinitygroupids")?;
    for id in &ids {
        if cx.cloud.existing::<AffinityGroup>(id)?.owner != owner {
            return Err(Error::denied(format!(
                "Affinity group {id} has another owner"
            )));
        }
    }
    Ok(ids)
}

/// Returns each NIC's network, and its address if the call fixes one.
fn networks(
    cx: &Context,
    owner: &str,
    zone: &str,
    name: &str,
) -> Result<Vec<(Network, Option<Ipv4Addr>)>> {
    let mut networks = Vec::<(Network, _)>::new();
    for (id, ip) in wanted_networks(cx)? {
        let network: &Network = cx.cloud.existing(&id)?;
        if network.owner.as_ref().is_some_and(|other| other != owner) {
            return Err(Error::denied(format!(
                "Unable to use network {id}: permission denied"
            )));
        }
        require!(network.zone == zone, "Network {id} is not in zone {zone}");
        require!(
            networks.iter().all(|(other, _)| other.id != id),
            "Network {id} is given twice"
        );
        require!(
            ip.is_none_or(|ip| network.cidr.contains(&ip)),
            "The requested IP address is not in the CIDR of network {id}"
        );
        let mut neighbours = cx.cloud.vms.iter().filter(|vm| vm.is_on(&id));
        require!(
            !neighbours.any(|vm| vm.name.eq_ignore_ascii_case(name)),
            "The vm with hostName {name} already exists in the network domain of network {id}"
        );
        networks.push((network.clone(), ip));
    }
    Ok(networks)
}

fn wanted_networks(cx: &Context) -> Result<Vec<(Id, Option<Ipv4Addr>)>> {
    let ids = cx.ids::<Network>("networkids")?;
    let entries = cx.params.maps("iptonetworklist")?;
    require!(
        ids.is_empty() != entries.is_empty(),
        "Give either networkids or iptonetworklist"
    );
    let entries = entries.iter().map(|entry| {
        let id = entry
            .get("networkid")
            .ok_or_else(|| missing("iptonetworklist.networkid"))?;
        let ip = entry.get("ip").map(|ip| parse("iptonetworklist.ip", ip));
        Ok((
            cx.known::<Network>("iptonetworklist", id)?.into(),
            ip.transpose()?,
        ))
    });
    ids.into_iter()
        .map(|id| Ok((id, None)))
        .chain(entries)
        .collect()
}
