//! Commands that list, start and destroy VMs.

use std::time::SystemTime;

use jiff::{Timestamp, tz};

use super::*;

const DETAILS: [&str; 14] = [
    "all", "group", "nics", "stats", "secgrp", "tmpl", "servoff", "diskoff", "backoff", "iso",
    "volume", "min", "affgrp", "vnfnics",
];

/// The default of `user.vm.denied.details`. Only a root admin is shown these.
const DENIED_DETAILS: [&str; 4] = [
    "rootdisksize",
    "cpuOvercommitRatio",
    "memoryOvercommitRatio",
    "Message.ReservedCapacityFreed.Flag",
];

/// Lists VMs. The parameter `details` selects parts of the reply, and does not affect the field of
/// that name.
pub fn list(cx: &Context) -> Result<Value> {
    let scope = cx.scope()?;
    let ids = cx.ids::<Vm>("ids")?;
    require!(
        ids.is_empty() || cx.params.non_empty("id").is_none(),
        "Give either id or ids"
    );
    let zone = cx.id::<Zone>("zoneid")?;
    let network = cx.id::<Network>("networkid")?;
    let template = cx.id::<Template>("templateid")?;
    let group = cx.id::<AffinityGroup>("affinitygroupid")?;
    let details = cx.params.list("details");
    for detail in &details {
        require!(
            DETAILS.contains(detail),
            "Invalid value {detail} for parameter details"
        );
    }
    let shows = |part| details.is_empty() || details.contains(&"all") || details.contains(&part);

    let release = cx.options.release;
    let names = if cx.is_old() {
        Names::Substring
    } else {
        Names::Exact
    };
    let found = cx.select::<Vm>(names)?.filter(|vm| {
        scope.has(&vm.owner)
            && (cx.caller.is_admin() || !vm.is_destroyed())
            && (ids.is_empty() || ids.contains(&vm.id))
            && matches_filter(zone, &vm.zone)
            && matches_filter(template, &vm.template)
            && network.is_none_or(|network| vm.is_on(network))
            && group.is_none_or(|group| vm.groups.iter().any(|own| own == group))
            && cx.params.allows("state", &state(vm, release))
    });
    cx.page("virtualmachine", found, |vm| {
        let mut fields = render(cx.cloud, vm, release);
        for (part, field, blank) in [
            ("nics", "nic", json!([])),
            ("affgrp", "affinitygroup", json!([])),
            ("tmpl", "templateid", Value::Null),
            ("tmpl", "templatename", Value::Null),
            ("servoff", "serviceofferingid", Value::Null),
            ("servoff", "serviceofferingname", Value::Null),
            ("servoff", "cpunumber", Value::Null),
            ("servoff", "memory", Value::Null),
        ] {
            if !shows(part) {
                fields[field] = blank;
            }
        }
        if let Some(details) = fields["details"].as_object_mut() {
            details.retain(|key, _| cx.caller.is_root() || !DENIED_DETAILS.contains(&&**key));
        }
        fields
    })
}

pub fn start(cx: &mut Context) -> Result<Work> {
    let Vm { id, owner, .. } = cx.required("id")?;
    cx.check(&owner)?;
    let release = cx.options.release;
    let queue = id.clone();
    let work = Work::new(move |cloud| {
        let state = cloud.existing::<Vm>(&id)?.state;
        require!(
            state == VmState::Stopped,
            "The virtual machine {id} is {state:?}, and cannot be started"
        );
        cloud.transition_vm(&id, state, VmState::Starting);
        cloud.start_vm(&id)?;
        Ok(json!({"virtualmachine": render(cloud, cloud.existing(&id)?, release)}))
    });
    Ok(work.on_vm(&queue))
}

/// Destroys a VM. The job begins by stopping it and detaching its data disks, and deletes those in
/// `volumeids` last.
pub fn destroy(cx: &mut Context) -> Result<Work> {
    let id = cx.id::<Vm>("id")?.ok_or_else(|| missing("id"))?.to_owned();
    match cx.cloud.get::<Vm>(&id) {
        Some(vm) => cx.check(&vm.owner)?,
        None if cx.is_old() => {}
        None => return Err(Error::invalid(format!("Unable to find UUID for id {id}"))),
    }
    let volumes = cx.ids::<Volume>("volumeids")?;
    let expunge = cx.params.flag("expunge") == Some(true);
    if let Err(error) = check_destruction(cx, &id, &volumes, expunge) {
        return Ok(Work::new(|_| Err(error)));
    }
    let release = cx.options.release;

    let [queue, stopping] = [id.clone(), id.clone()];
    let work = Work::new(move |cloud| {
        cloud.existing::<Vm>(&id)?;
        cloud.destroy_vm(&id);
        let result = json!({"virtualmachine": render(cloud, cloud.existing(&id)?, release)});
        if expunge {
            cloud.expunge_vm(&id);
        }
        for volume in &volumes {
            if expunge {
                cloud.remove::<Volume>(volume);
            } else if let Some(volume) = cloud.get_mut::<Volume>(volume) {
                volume.destroyed = true;
            }
        }
        Ok(result)
    });
    let work = work.beginning(move |cloud| {
        cloud.transition_vm(&stopping, VmState::Running, VmState::Stopped);
        cloud.detach_data_volumes(&stopping);
    });
    Ok(work.on_vm(&queue))
}

/// Makes the checks that fail the job of a destruction before it has changed anything.
fn check_destruction(cx: &Context, vm: &str, volumes: &[Id], expunge: bool) -> Result<()> {
    let may_expunge = (cx.caller.is_admin() || cx.options.users_may_expunge)
        && (cx.is_old() || !cx.caller.is_denied("expungeVirtualMachine"));
    if expunge && !may_expunge {
        return Err(Error::internal(
            "Account does not have permission for expunging",
        ));
    }
    require!(
        cx.cloud.get::<Vm>(vm).is_some(),
        "unable to find a virtual machine with id {vm}"
    );
    for id in volumes {
        let volume: &Volume = cx.cloud.existing(id)?;
        require!(
            volume.vm.as_deref() == Some(vm),
            "Volume {id} is not attached to this VM"
        );
        require!(
            volume.kind == VolumeKind::Data,
            "Volume {id} is not of type DATADISK"
        );
    }
    Ok(())
}

pub fn render(cloud: &Cloud, vm: &Vm, release: Release) -> Value {
    let nics = vm.nics.iter().enumerate().map(|(index, nic)| {
        let network = cloud.get::<Network>(&nic.network);
        json!({
            "id": nic.id,
            "networkid": nic.network,
            "networkname": network.map(|network| &network.name),
            "gateway": network.map(|network| network.gateway),
            "netmask": network.map(|network| network.cidr.netmask()),
            "ipaddress": nic.ip,
            "macaddress": nic.mac,
            "isdefault": index == 0,
            "deviceid": index.to_string(),
        })
    });
    let groups = vm
        .groups
        .iter()
        .filter_map(|id| cloud.get::<AffinityGroup>(id));
    let groups = groups.map(|group| json!({"id": group.id, "name": group.name}));
    let fields = json!({
        "id": vm.id,
        "name": vm.name,
        "displayname": vm.display_name,
        "state": state(vm, release),
        "created": timestamp(vm.created),
        "templateid": vm.template,
        "templatename": cloud.name_of::<Template>(&vm.template),
        "serviceofferingid": vm.offering,
        "serviceofferingname": cloud.name_of::<ServiceOffering>(&vm.offering),
        "cpunumber": vm.size.cpus,
        "memory": vm.size.memory,
        (if release == Release::Old { "keypair" } else { "keypairs" }): vm.key_pair,
        "details": vm.details,
        "nic": Vec::from_iter(nics),
        "affinitygroup": Vec::from_iter(groups),
    });
    cloud.with_common_fields(fields, &vm.zone, Some(&vm.owner))
}

/// Formats a time in the server's own time zone, which need not be UTC.
pub(super) fn timestamp(time: SystemTime) -> String {
    let time = Timestamp::try_from(time).expect("a time of our age");
    let local = time.to_zoned(tz::offset(2).to_time_zone());
    local.strftime("%Y-%m-%dT%H:%M:%S%z").to_string()
}

pub(super) fn state(vm: &Vm, release: Release) -> String {
    match (vm.state, release) {
        (VmState::Shutdown, Release::Old) => "Shutdowned".into(),
        (state, _) => format!("{state:?}"),
    }
}
