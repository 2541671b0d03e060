//! Commands for VPCs.

use ipnet::Ipv4Net;

use super::*;

pub fn list(cx: &Context) -> Result<Value> {
    let scope = cx.scope()?;
    let zone = cx.id::<Zone>("zoneid")?;
    let found = cx.select::<Vpc>(Names::Substring)?;
    let found = found.filter(|vpc| scope.has(&vpc.owner) && matches_filter(zone, &vpc.zone));
    cx.page("vpc", found, |vpc| render(cx.cloud, vpc))
}

/// Creates a VPC. Several may have the same name. Starting one allocates a source NAT address.
pub fn create(cx: &mut Context) -> Result<Work> {
    let cidr: Ipv4Net = parse("cidr", cx.params.required("cidr")?)?;
    require!(
        cidr.network().is_private() && cidr.broadcast().is_private(),
        "The cidr {cidr} is not RFC 1918 compliant"
    );
    let (name, display_text) = cx.new_names()?;
    let vpc = Vpc {
        id: new_id(),
        name: name.into(),
        display_text: display_text.into(),
        zone: cx.required::<Zone>("zoneid")?.id,
        owner: cx.owner()?,
        offering: cx.required::<VpcOffering>("vpcofferingid")?.id,
        cidr,
        created: std::time::SystemTime::now(),
    };
    let id = cx.cloud.insert(vpc);
    let start = cx.params.flag("start") != Some(false);
    let created = id.clone();
    let work = Work::new(move |cloud| {
        if start {
            cloud.ensure_source_nat(&created)?;
        }
        Ok(json!({"vpc": render(cloud, cloud.existing(&created)?)}))
    });
    Ok(work.creating(&id, Cloud::delete_vpc))
}

/// Deletes a VPC. Its tags are removed even if the deletion then fails.
pub fn delete(cx: &mut Context) -> Result<Work> {
    let Vpc { id, owner, .. } = cx.required("id")?;
    cx.check(&owner)?;
    Ok(Work::plain(move |cloud| {
        cloud.existing::<Vpc>(&id)?;
        cloud.tags.retain(|tag| tag.resource != id);
        let tiers = cloud.tiers(&id).count();
        require!(
            tiers == 0,
            "Can't delete VPC {id}, which is used by {tiers} networks"
        );
        cloud.delete_vpc(&id);
        Ok(())
    }))
}

fn render(cloud: &Cloud, vpc: &Vpc) -> Value {
    let tiers = cloud
        .tiers(&vpc.id)
        .map(|tier| json!({"id": tier.id, "name": tier.name}));
    let fields = json!({
        "id": vpc.id,
        "name": vpc.name,
        "displaytext": vpc.display_text,
        "state": "Enabled",
        "created": vms::timestamp(vpc.created),
        "cidr": vpc.cidr.to_string(),
        "vpcofferingid": vpc.offering,
        "vpcofferingname": cloud.name_of::<VpcOffering>(&vpc.offering),
        "network": Vec::from_iter(tiers),
    });
    cloud.with_common_fields(fields, &vpc.zone, Some(&vpc.owner))
}
