//! Adds a VM's name and network to its Ignition config, because Ignition reads no other file.

use capwasm_sdk::http::escape;
use capwasm_sdk::{Error, Result};
use serde_json::{Value, json};

use super::Seed;
use crate::family::Family;
use crate::network::networkd;

const RESOLVER: &str = "systemd-resolved.service";

pub fn parse(given: &[u8]) -> Result<Value> {
    let given = given.strip_prefix("\u{feff}".as_bytes()).unwrap_or(given);
    // Serde's own message could quote the data, which holds keys.
    let config: Value = serde_json::from_slice(given)
        .map_err(|error| invalid(&format!("is not JSON at line {}", error.line())))?;
    let version = config["ignition"]["version"].as_str();
    if !version.is_some_and(|it| it.starts_with("2.")) {
        return Err(invalid("has no ignition.version of 2.x"));
    }
    Ok(config)
}

/// Returns the extended config. Existing entries with the same name or path are kept.
pub fn extend(given: &[u8], seed: &Seed) -> Result<Vec<u8>> {
    let mut config = parse(given)?;
    for (path, text) in [
        ("/etc/hostname", seed.hostname),
        ("/etc/proxmox-env", &environment(seed)),
    ] {
        let source = format!("data:,{}", escape(text));
        let file = json!({"filesystem": "root", "path": path, "mode": 0o644, "contents": {"source": source}});
        add(&mut config, ["storage", "files"], "path", file)?;
    }
    let resolver = json!({"name": RESOLVER});
    add(&mut config, ["systemd", "units"], "name", resolver)?["enabled"] = true.into();
    for (name, contents) in networkd::units(&seed.network_config) {
        let unit = json!({"name": name, "contents": contents});
        add(&mut config, ["networkd", "units"], "name", unit)?;
    }
    Ok(serde_json::to_vec(&config)?)
}

fn environment(seed: &Seed) -> String {
    let mut variables = vec![
        ("HOSTNAME", seed.hostname.to_owned()),
        ("INSTANCE_ID", seed.uuid.to_owned()),
        ("PROVIDER_ID", seed.provider_id()),
    ];
    for family in Family::ALL {
        let mut defaults = seed.leases.iter().filter(|lease| lease.is_default);
        if let Some(lease) = defaults.find(|lease| Family::of(lease.address.addr()) == family) {
            let name = family.pick("PRIVATE_IPV4", "PRIVATE_IPV6");
            variables.push((name, lease.address.to_string()));
        }
    }
    let line = |(name, value)| format!("COREOS_CUSTOM_{name}={value}\n");
    variables.into_iter().map(line).collect()
}

/// Adds `item` to a list unless an item has the same `key`, and returns the item that is there.
fn add<'a>(
    config: &'a mut Value,
    [section, list]: [&str; 2],
    key: &str,
    item: Value,
) -> Result<&'a mut Value> {
    let malformed = || invalid(&format!("has no list in {section}.{list}"));
    let section = &mut config[section];
    if !section.is_object() && !section.is_null() {
        return Err(malformed());
    }
    if section[list].is_null() {
        section[list] = json!([]);
    }
    let items = section[list].as_array_mut().ok_or_else(malformed)?;
    let index = items.iter().position(|other| other[key] == item[key]);
    let index = index.unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    });
    Ok(&mut items[index])
}

fn invalid(problem: &str) -> Error {
    let message = format!("the Ignition config {problem}");
    Error::no_retry("InvalidBootstrapData", message)
}
