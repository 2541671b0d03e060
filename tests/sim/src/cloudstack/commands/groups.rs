//! Commands for affinity groups.

use super::*;

const TYPES: [&str; 4] = [
    "host affinity",
    "host anti-affinity",
    "non-strict host affinity",
    "non-strict host anti-affinity",
];

/// Lists groups. As on a real server, the count includes a group once for each of its members.
pub fn list(cx: &Context) -> Result<Value> {
    let scope = cx.scope()?;
    let vm = cx.id::<Vm>("virtualmachineid")?;
    let found = Vec::from_iter(cx.select::<AffinityGroup>(Names::Exact)?.filter(|group| {
        scope.has(&group.owner)
            && cx.params.allows("type", &group.kind)
            && vm.is_none_or(|vm| members(cx.cloud, group).contains(&vm))
    }));
    let rows = found
        .iter()
        .map(|group| members(cx.cloud, group).len().max(1));
    let count = rows.reduce(|sum, rows| sum + rows);
    let page = cx.page("affinitygroup", found, |group| render(cx.cloud, group))?;
    Ok(merged(page, json!({"count": count})))
}

pub fn create(cx: &mut Context) -> Result<Work> {
    let name = cx.params.required("name")?;
    let kind = cx.params.required("type")?;
    require!(TYPES.contains(&kind), "Invalid affinity group type {kind}");
    require!(
        name.len() <= 255,
        "The name of an affinity group has at most 255 characters"
    );
    let description = cx.short_text("description")?.map(String::from);
    let owner = cx.owner()?;
    require!(
        named(cx.cloud, &owner, name).is_none(),
        "An affinity group with name {name} already exists"
    );
    let id = cx.cloud.insert(AffinityGroup {
        id: new_id(),
        name: name.into(),
        description,
        owner,
        kind: kind.into(),
    });
    let created = id.clone();
    let work = Work::new(move |cloud| {
        Ok(json!({"affinitygroup": render(cloud, cloud.existing(&created)?)}))
    });
    Ok(work.creating(&id, Cloud::delete_group))
}

/// Deletes a group, even if it has members.
pub fn delete(cx: &mut Context) -> Result<Work> {
    let group = match cx.params.non_empty("name") {
        Some(name) if cx.params.non_empty("id").is_none() => named(cx.cloud, &cx.owner()?, name)
            .cloned()
            .ok_or_else(|| Error::invalid(format!("Unable to find affinity group {name}")))?,
        _ => cx.required("id")?,
    };
    cx.check(&group.owner)?;
    Ok(Work::plain(move |cloud| {
        cloud.existing::<AffinityGroup>(&group.id)?;
        cloud.delete_group(&group.id);
        Ok(())
    }))
}

fn named<'a>(cloud: &'a Cloud, owner: &str, name: &str) -> Option<&'a AffinityGroup> {
    let mut groups = cloud.groups.iter();
    groups.find(|group| group.owner == owner && group.name.eq_ignore_ascii_case(name))
}

fn members<'a>(cloud: &'a Cloud, group: &AffinityGroup) -> Vec<&'a str> {
    let vms = cloud.vms.iter().filter(|vm| vm.groups.contains(&group.id));
    vms.map(|vm| vm.id.as_str()).collect()
}

fn render(cloud: &Cloud, group: &AffinityGroup) -> Value {
    let members = members(cloud, group);
    let fields = json!({
        "id": group.id,
        "name": group.name,
        "description": group.description,
        "type": group.kind,
        "virtualmachineIds": (!members.is_empty()).then_some(members),
    });
    merged(fields, cloud.owner_fields(&group.owner))
}
