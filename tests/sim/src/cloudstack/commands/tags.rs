//! Commands for tags. Their jobs do most of the validation, and change all tags or none.

use super::*;

const TYPES: [&str; 6] = [
    "Network",
    "PublicIpAddress",
    "Vpc",
    "UserVm",
    "Volume",
    "FirewallRule",
];

/// An entry of the parameter `tags`.
pub struct Pair {
    key: String,
    value: Option<String>,
}

impl Pair {
    pub fn matches(&self, tag: &Tag) -> bool {
        self.key.eq_ignore_ascii_case(&tag.key)
            && self
                .value
                .iter()
                .all(|value| value.eq_ignore_ascii_case(&tag.value))
    }
}

pub fn pairs(cx: &Context) -> Result<Vec<Pair>> {
    let entries = cx.params.maps("tags")?.into_iter().map(|entry| {
        let field = |name| {
            entry
                .get(name)
                .filter(|it| !it.is_empty())
                .map(|it| it.to_string())
        };
        Ok(Pair {
            key: field("key").ok_or_else(|| missing("tags.key"))?,
            value: field("value"),
        })
    });
    entries.collect()
}

pub fn list(cx: &Context) -> Result<Value> {
    let scope = cx.scope()?;
    let found = cx.cloud.tags.iter().filter(|tag| {
        scope.has(&tag.owner)
            && cx.params.allows("resourceid", &tag.resource)
            && cx.params.allows("resourcetype", &tag.resource_type)
            && cx.params.allows("key", &tag.key)
            && cx.params.allows("value", &tag.value)
    });
    cx.page("tag", found, |tag| render(cx.cloud, tag))
}

pub fn create(cx: &mut Context) -> Result<Work> {
    let (kind, resources) = resources(cx)?;
    let pairs = pairs(cx)?;
    if pairs.is_empty() {
        return Err(missing("tags"));
    }
    let caller = cx.caller.clone();
    Ok(Work::plain(move |cloud| {
        let mut tags = cloud.tags.clone();
        for resource in &resources {
            let (_, owner) = cloud
                .taggable(resource)
                .filter(|(actual, _)| *actual == kind)
                .ok_or_else(|| Error::invalid(format!("Unable to find {kind} {resource}")))?;
            caller.check(cloud, owner)?;
            for Pair { key, value } in &pairs {
                let same =
                    |tag: &Tag| tag.resource == *resource && tag.key.eq_ignore_ascii_case(key);
                if tags.iter().any(same) {
                    return Err(Error::internal(format!(
                        "tag {key} already on {kind} {resource}"
                    )));
                }
                tags.push(Tag {
                    resource: resource.clone(),
                    resource_type: kind.into(),
                    key: key.clone(),
                    value: value.clone().ok_or_else(|| missing("tags.value"))?,
                    owner: owner.unwrap_or(&caller.account.id).clone(),
                });
            }
        }
        cloud.tags = tags;
        Ok(())
    }))
}

/// Deletes the given tags, or all of a resource's tags if `tags` is absent.
pub fn delete(cx: &mut Context) -> Result<Work> {
    let (kind, resources) = resources(cx)?;
    let pairs = pairs(cx)?;
    let caller = cx.caller.clone();
    Ok(Work::plain(move |cloud| {
        let (deleted, kept): (Vec<_>, _) = cloud.tags.iter().cloned().partition(|tag| {
            tag.resource_type == kind
                && resources.contains(&tag.resource)
                && (pairs.is_empty() || pairs.iter().any(|pair| pair.matches(tag)))
        });
        if deleted.is_empty() {
            return Err(Error::internal("Failed to delete tags: none matches"));
        }
        for tag in &deleted {
            caller.check(cloud, Some(&tag.owner))?;
        }
        cloud.tags = kept;
        Ok(())
    }))
}

fn resources(cx: &Context) -> Result<(&'static str, Vec<Id>)> {
    let sent = cx.params.required("resourcetype")?;
    let kind = TYPES
        .into_iter()
        .find(|kind| kind.eq_ignore_ascii_case(sent));
    let kind = kind.ok_or_else(|| Error::invalid(format!("Invalid resource type {sent}")))?;
    cx.params.required("resourceids")?;
    let ids = cx.params.list("resourceids").into_iter().map(Id::from);
    Ok((kind, ids.collect()))
}

pub fn render(cloud: &Cloud, tag: &Tag) -> Value {
    let fields = json!({
        "key": tag.key,
        "value": tag.value,
        "resourceid": tag.resource,
        "resourcetype": tag.resource_type,
    });
    merged(fields, cloud.owner_fields(&tag.owner))
}
