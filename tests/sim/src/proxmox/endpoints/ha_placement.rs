//! Endpoints that say where HA resources may run: groups, and from release 9 rules.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    context::{Answer, Context, data},
    ha::{digest, ensure_unchanged, entry, has_migrated, options, resource},
};
use crate::proxmox::{
    Datacenter, HaOptions,
    error::{Error, Result, ensure},
    properties,
    schema::{Param, Type, optional, required},
};

const ID: Type = Type::Format(properties::check_id);
const NODE_AFFINITY: &str = "node-affinity";
const RULE_TYPES: Type = Type::OneOf(&[NODE_AFFINITY, "resource-affinity"]);

pub const GROUP: &[Param] = &[
    required("group", ID),
    required("nodes", Type::Text),
    optional("comment", Type::Text),
    optional("nofailback", Type::Flag),
    optional("restricted", Type::Flag),
];
pub const RULES: &[Param] = &[
    optional("resource", Type::Text),
    optional("type", RULE_TYPES),
];
pub const RULE: &[Param] = &[
    required("rule", ID),
    required("type", RULE_TYPES),
    optional("affinity", Type::OneOf(&["positive", "negative"])),
    optional("comment", Type::Text),
    optional("disable", Type::Flag),
    optional("nodes", Type::Text),
    optional("resources", Type::Text),
    optional("strict", Type::Flag),
];

fn ensure_groups_remain(cx: &Context, action: &str) -> Result<()> {
    let refusal = format!("cannot {action}: ha groups have been migrated to rules");
    ensure(!has_migrated(cx), refusal)
}

pub fn groups(cx: &mut Context) -> Result<Answer> {
    ensure_groups_remain(cx, "index groups")?;
    let groups = cx.dc().ha.groups.iter();
    data(Value::from_iter(groups.map(|(name, group)| {
        entry(
            group,
            json!({ "group": name, "type": "group", "digest": digest(&cx.dc().ha.groups) }),
        )
    })))
}

pub fn add_group(cx: &mut Context) -> Result<Answer> {
    ensure_groups_remain(cx, "create group")?;
    let name = cx.params.required("group");
    ensure(
        !cx.dc().ha.groups.contains_key(name),
        format!("create ha group failed: ha group ID '{name}' already defined"),
    )?;
    let group = options(cx, "group");
    cx.state.dc.ha.groups.insert(name.into(), group);
    data(Value::Null)
}

pub fn remove_group(cx: &mut Context) -> Result<Answer> {
    ensure_groups_remain(cx, "delete group")?;
    let name = cx.params.required("group");
    let mut resources = cx.dc().guests.values().filter(|guest| guest.ha);
    if let Some(vm) = resources.find(|vm| vm.ha_options.get("group").is_some_and(|it| it == name)) {
        return Err(Error::failed(format!(
            "delete ha group failed: ha group is used by service 'vm:{}'",
            vm.id
        )));
    }
    cx.state.dc.ha.groups.remove(name);
    data(Value::Null)
}

fn items<'a>(rule: &'a HaOptions, option: &str) -> BTreeSet<&'a str> {
    properties::list(rule.get(option).map_or("", String::as_str)).collect()
}

fn describe(dc: &Datacenter, name: &str, rule: &HaOptions) -> Value {
    let position = 1 + dc.ha.rules.keys().take_while(|it| *it != name).count();
    entry(
        rule,
        json!({ "rule": name, "order": position, "digest": digest(&dc.ha.rules) }),
    )
}

pub fn rules(cx: &mut Context) -> Result<Answer> {
    let rules = cx.dc().ha.rules.iter().filter(|(_, rule)| {
        let has = |param, option| {
            (cx.params.text(param)).is_none_or(|wanted| items(rule, option).contains(wanted))
        };
        has("type", "type") && has("resource", "resources")
    });
    let entries = rules.map(|(name, rule)| describe(cx.dc(), name, rule));
    data(Value::from_iter(entries))
}

pub fn rule(cx: &mut Context) -> Result<Answer> {
    let name = cx.params.required("rule");
    let missing = || Error::failed(format!("no such ha rule '{name}'"));
    let rule = cx.dc().ha.rules.get(name).ok_or_else(missing)?;
    data(describe(cx.dc(), name, rule))
}

pub fn add_rule(cx: &mut Context) -> Result<Answer> {
    let name = cx.params.required("rule");
    if cx.params.text("resources").is_none() {
        let text = "property is missing and it is not optional";
        return Err(Error::parameter("resources", text));
    }
    let refusal = "cannot create ha rule: ha groups have not been migrated yet";
    ensure(has_migrated(cx), refusal)?;
    let failed = "create ha rule failed";
    let taken = format!("{failed}: HA rule '{name}' already defined");
    ensure(!cx.dc().ha.rules.contains_key(name), taken)?;
    store(cx, HaOptions::new(), failed)
}

pub fn set_rule(cx: &mut Context) -> Result<Answer> {
    let name = cx.params.required("rule");
    let failed = "update HA rules failed";
    ensure_unchanged(cx, &cx.dc().ha.rules, failed)?;
    let missing = || Error::failed(format!("{failed}: HA rule '{name}' does not exist"));
    let old = cx.dc().ha.rules.get(name).ok_or_else(missing)?.clone();
    store(cx, old, failed)
}

pub fn remove_rule(cx: &mut Context) -> Result<Answer> {
    cx.state.dc.ha.rules.remove(cx.params.required("rule"));
    data(Value::Null)
}

/// Stores a rule with the call's options added, if it is valid. `failed` starts an error's text.
fn store(cx: &mut Context, mut rule: HaOptions, failed: &str) -> Result<Answer> {
    let name = cx.params.required("rule");
    rule.extend(options(cx, "rule"));
    let is_for_nodes = items(&rule, "type").contains(NODE_AFFINITY);
    let needed = if is_for_nodes { "nodes" } else { "affinity" };
    let missing = format!("missing value for required option '{needed}'");
    ensure(rule.contains_key(needed), missing)?;

    let dc = cx.dc();
    let mut unmanaged = items(&rule, "resources");
    unmanaged.retain(|sid| resource(dc, sid).is_none());
    let nodes = items(&rule, "nodes").into_iter();
    let nodes = nodes.filter_map(|node| node.split(':').next());
    let unknown = nodes.filter(|node| !dc.nodes.contains_key(*node)).collect();
    for (what, names) in [
        ("unmanaged resource(s)", unmanaged),
        ("non-existent node(s)", unknown),
    ] {
        let listed = Vec::from_iter(names).join(", ");
        ensure(
            listed.is_empty(),
            format!("{failed}: cannot use {what} {listed}."),
        )?;
    }
    if let Some(why) = conflict(dc, name, &rule, is_for_nodes) {
        let text = format!("{failed}: 400 Rule '{name}' is invalid.\nresources: {why}");
        return Err(Error::failed(text));
    }
    for option in ["nodes", "resources"] {
        let sorted = Vec::from_iter(items(&rule, option)).join(",");
        rule.entry(option.into())
            .and_modify(|value| *value = sorted);
    }
    cx.state.dc.ha.rules.insert(name.into(), rule);
    data(Value::Null)
}

/// Why the manager could not follow a rule.
fn conflict(dc: &Datacenter, name: &str, rule: &HaOptions, is_for_nodes: bool) -> Option<String> {
    let resources = items(rule, "resources");
    if is_for_nodes {
        let others =
            dc.ha.rules.iter().filter(|(other, rule)| {
                *other != name && items(rule, "type").contains(NODE_AFFINITY)
            });
        let mut used = others.flat_map(|(_, rule)| items(rule, "resources"));
        let sid = used.find(|sid| resources.contains(sid))?;
        return Some(format!(
            "resource '{sid}' is already used in another node affinity rule"
        ));
    }
    if resources.len() < 2 {
        return Some("rule is ineffective as there are less than two resources".into());
    }
    let is_crowded =
        items(rule, "affinity").contains("negative") && resources.len() > dc.nodes.len();
    is_crowded.then(|| "rule defines more resources than available nodes".into())
}
