//! Commands that list zones, offerings and templates.

use super::*;

pub fn zones(cx: &Context) -> Result<Value> {
    cx.page("zone", cx.select::<Zone>(Names::Exact)?, |zone| {
        json!({
            "id": zone.id,
            "name": zone.name,
            "networktype": "Advanced",
            "allocationstate": "Enabled",
        })
    })
}

pub fn service_offerings(cx: &Context) -> Result<Value> {
    let zone = cx.id::<Zone>("zoneid")?;
    let is_offered = offered(cx)?;
    let found = cx.select::<ServiceOffering>(Names::Exact)?;
    let found = found.filter(|it| serves(&it.zone, zone) && is_offered(&it.domain));
    cx.page("serviceoffering", found, |offering| {
        json!({
            "id": offering.id,
            "name": offering.name,
            "zoneid": offering.zone,
            "iscustomized": offering.size.is_none(),
            "cpunumber": offering.size.map(|size| size.cpus),
            "memory": offering.size.map(|size| size.memory),
        })
    })
}

pub fn disk_offerings(cx: &Context) -> Result<Value> {
    let zone = cx.id::<Zone>("zoneid")?;
    let is_offered = offered(cx)?;
    let found = cx.select::<DiskOffering>(Names::Exact)?;
    let found = found.filter(|it| serves(&it.zone, zone) && is_offered(&it.domain));
    cx.page("diskoffering", found, |offering| {
        json!({
            "id": offering.id,
            "name": offering.name,
            "zoneid": offering.zone,
            "iscustomized": offering.size_gb.is_none(),
            "disksize": offering.size_gb.unwrap_or(0),
        })
    })
}

/// Returns a test of whether a list shows an offering that may be confined to a domain. It goes by
/// the domain of the owner that the call names, and in old releases by the caller's.
fn offered(cx: &Context) -> Result<impl Fn(&Option<Id>) -> bool> {
    let owner = if cx.is_old() {
        cx.caller.account.id.clone()
    } else {
        cx.owner()?
    };
    let cloud = &*cx.cloud;
    let sees_all = cx.caller.is_root() && owner == cx.caller.account.id;
    Ok(move |domain: &Option<Id>| sees_all || domain.iter().all(|it| cloud.is_under(&owner, it)))
}

pub fn network_offerings(cx: &Context) -> Result<Value> {
    let zone = cx.id::<Zone>("zoneid")?;
    let for_vpc = cx.params.flag("forvpc");
    let found = cx
        .select::<NetworkOffering>(Names::Exact)?
        .filter(|offering| {
            serves(&offering.zone, zone) && for_vpc.is_none_or(|wanted| wanted == offering.for_vpc)
        });
    cx.page("networkoffering", found, |offering| {
        json!({
            "id": offering.id,
            "name": offering.name,
            "zoneid": offering.zone,
            "state": "Enabled",
            "guestiptype": "Isolated",
            "forvpc": offering.for_vpc,
            "egressdefaultpolicy": offering.egress_allowed,
            "networkmode": offering.routed.then_some("ROUTED"),
            "routingmode": offering.routed.then_some("Static"),
        })
    })
}

pub fn vpc_offerings(cx: &Context) -> Result<Value> {
    cx.id::<Zone>("zoneid")?;
    let found = cx.select::<VpcOffering>(Names::Substring)?;
    cx.page(
        "vpcoffering",
        found,
        |offering| json!({"id": offering.id, "name": offering.name, "state": "Enabled"}),
    )
}

/// Lists templates, with one entry for each zone of each template.
pub fn templates(cx: &Context) -> Result<Value> {
    let filter = cx.params.required("templatefilter")?;
    let (with_own, with_public, only_ready) = match filter {
        "executable" => (true, true, true),
        "self" => (true, false, false),
        "selfexecutable" => (true, false, true),
        "featured" => (false, true, true),
        "community" | "sharedexecutable" => (false, false, true),
        "all" if cx.caller.is_admin() => (true, true, false),
        other => return Err(Error::invalid(format!("Invalid templatefilter {other}"))),
    };
    let scope = cx.scope()?;
    let wanted_zone = cx.id::<Zone>("zoneid")?;
    let is_shared = |template: &Template| {
        filter == "sharedexecutable" && template.shared_with.iter().any(|it| scope.has(it))
    };
    let entries = cx
        .select::<Template>(Names::Exact)?
        .filter(|it| {
            (with_own && scope.has(&it.owner)) || (with_public && it.public) || is_shared(it)
        })
        .filter(|template| template.ready || !only_ready)
        .flat_map(|template| cx.cloud.zones.iter().map(move |zone| (template, &zone.id)))
        .filter(|(template, zone)| {
            serves(&template.zone, Some(zone)) && matches_filter(wanted_zone, *zone)
        });
    cx.page("template", entries, |(template, zone)| {
        let fields = json!({
            "id": template.id,
            "name": template.name,
            "ispublic": template.public,
            "isfeatured": template.public,
            "isready": template.ready,
            "crossZones": template.zone.is_none(),
        });
        let fields = cx
            .cloud
            .with_common_fields(fields, zone, Some(&template.owner));
        if template.owner.is_empty() {
            let root = cx.cloud.domain("ROOT").map(|root| &root.id);
            merged(
                fields,
                json!({"account": "system", "domain": "ROOT", "domainid": root}),
            )
        } else {
            fields
        }
    })
}

/// Whether an offering or a template, which may be limited to one zone, is available in `zone`.
pub fn serves(confined_to: &Option<Id>, zone: Option<&str>) -> bool {
    confined_to.is_none() || matches_filter(zone, confined_to.as_ref())
}
