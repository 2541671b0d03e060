//! Parses and validates the values of a VM's options, such as `virtio=<MAC>,bridge=vmbr0`.

use std::collections::{BTreeMap, BTreeSet};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::schema::{Param, Type, UNKNOWN, Validation, optional};

pub const NIC_MODELS: &[&str] = &["e1000", "e1000e", "rtl8139", "virtio", "vmxnet3"];

const NIC: &[Param] = &[
    optional("model", Type::OneOf(NIC_MODELS)),
    optional("macaddr", Type::Format(check_mac)),
    optional("bridge", Type::Format(check_bridge)),
    optional("firewall", Type::Flag),
    optional("link_down", Type::Flag),
    optional("mtu", Type::Between(1, 65520)),
    optional("queues", Type::Between(0, 64)),
    optional("rate", Type::Text),
    optional("tag", Type::Between(1, 4094)),
    optional("trunks", Type::Text),
];
const UNITS: [(&str, u64); 4] = [
    ("T", 1 << 40),
    ("G", 1 << 30),
    ("M", 1 << 20),
    ("K", 1 << 10),
];

type Parts<'a> = BTreeMap<&'a str, &'a str>;

pub fn find<'a>(option: &'a str, key: &str) -> Option<&'a str> {
    let mut parts = option.split(',');
    parts.find_map(|part| part.strip_prefix(key)?.strip_prefix('='))
}

/// An option's name without its number, such as `scsi` for `scsi1`.
pub fn family(option: &str) -> &str {
    option.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// Turns the words that an option's part may have for a flag into `1` and `0`.
pub fn flag(value: &str) -> &str {
    match value {
        "on" | "yes" | "true" => "1",
        "off" | "no" | "false" => "0",
        other => other,
    }
}

pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split([';', ',', ' ']).filter(|item| !item.is_empty())
}

/// Parses an option's parts. A part without a key is the value of `unnamed`, which is required.
pub fn parse<'a>(option: &'a str, unnamed: &'a str, schema: &[Param]) -> Result<Parts<'a>, String> {
    let mut parts = Parts::new();
    for part in option.split(',').filter(|part| !part.is_empty()) {
        let pairs = match part.split_once('=') {
            Some((model, mac)) if NIC_MODELS.contains(&model) => {
                vec![("model", model), ("macaddr", mac)]
            }
            Some(pair) => vec![pair],
            None => vec![(unnamed, part)],
        };
        for (key, value) in pairs {
            let param = schema.iter().find(|param| param.is_called(key));
            let value = if param.is_some_and(Param::is_flag) {
                flag(value)
            } else {
                value
            };
            let validation = param.map_or(Err(UNKNOWN.into()), |param| param.check(key, value));
            validation.map_err(|why| format!("{key}: {why}"))?;
            if parts.insert(key, value).is_some() {
                return Err(format!("{key}: duplicate key"));
            }
        }
    }
    let missing = || format!("{unnamed}: property is missing and it is not optional");
    parts
        .contains_key(unnamed)
        .then_some(parts)
        .ok_or_else(missing)
}

/// Normalises a NIC as the server does: with a MAC, new if needed, and the other parts sorted.
pub fn nic(option: &str) -> Result<String, String> {
    let mut parts = parse(option, "model", NIC)?;
    let mac = parts
        .remove("macaddr")
        .map_or_else(new_mac, str::to_uppercase);
    let first = format!("{}={mac}", parts.remove("model").unwrap_or_default());
    Ok(parts
        .iter()
        .fold(first, |nic, (key, value)| format!("{nic},{key}={value}")))
}

/// Returns the tags in lower case, sorted and joined, as with the default tag style.
pub fn tags(text: &str) -> String {
    let tags = BTreeSet::from_iter(list(text).map(str::to_lowercase));
    Vec::from_iter(tags).join(";")
}

pub fn memory_mib(option: &str) -> Option<u64> {
    option
        .strip_prefix("current=")
        .unwrap_or(option)
        .parse()
        .ok()
}

/// The bytes in a size such as `20G` or `1.5T`.
pub fn bytes(size: &str) -> Option<u64> {
    let mut units = UNITS.iter();
    let scaled = units.find_map(|(suffix, unit)| Some((size.strip_suffix(suffix)?, *unit)));
    let (number, unit) = scaled.unwrap_or((size, 1));
    let plain = number.chars().all(|c| c.is_ascii_digit() || c == '.');
    let number = number.parse::<f64>().ok().filter(|_| plain)?;
    Some((number * unit as f64) as u64)
}

/// Formats a size in the largest unit that leaves no fraction.
pub fn size(bytes: u64) -> String {
    match UNITS.iter().find(|(_, unit)| bytes.is_multiple_of(*unit)) {
        Some((suffix, unit)) => format!("{}{suffix}", bytes / unit),
        None => bytes.to_string(),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn sha1(text: &str) -> String {
    hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()).as_ref())
}

pub fn new_mac() -> String {
    let [a, b, c, _] = fastrand::u32(..).to_be_bytes();
    format!("BC:24:11:{a:02X}:{b:02X}:{c:02X}")
}

pub fn new_uuid() -> String {
    let random = uuid::Builder::from_random_bytes(fastrand::u128(..).to_be_bytes());
    random.into_uuid().to_string()
}

fn require(holds: bool, otherwise: &str) -> Validation {
    holds.then_some(()).ok_or_else(|| otherwise.into())
}

fn is_word(text: &str, punctuation: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    !text.is_empty() && text.chars().all(allowed)
}

fn check_mac(mac: &str) -> Validation {
    let octet = |text: &str| {
        u8::from_str_radix(text, 16)
            .ok()
            .filter(|_| text.len() == 2)
    };
    let octets: Option<Vec<u8>> = mac.split(':').map(octet).collect();
    let unicast = octets.is_some_and(|octets| octets.len() == 6 && octets[0] & 1 == 0);
    require(
        unicast,
        "value does not look like a valid unicast MAC address",
    )
}

fn check_bridge(bridge: &str) -> Validation {
    require(is_word(bridge, "-_."), "invalid bridge name")
}

pub fn check_name(name: &str) -> Validation {
    let is_label = |label| is_word(label, "-") && label.trim_matches('-') == label;
    require(
        name.split('.').all(is_label),
        "value does not look like a valid DNS name",
    )
}

/// Validates the name of an HA group or rule.
pub fn check_id(id: &str) -> Validation {
    let starts_well = id.len() > 1 && id.starts_with(|c: char| c.is_ascii_alphabetic());
    require(
        starts_well && is_word(id, "-_"),
        &format!("invalid configuration ID '{id}'"),
    )
}

pub fn check_tags(tags: &str) -> Validation {
    let is_tag = |tag| is_word(tag, "_-+.") && !tag.starts_with(['-', '+', '.']);
    require(list(tags).all(is_tag), "invalid characters in tag")
}

pub fn check_pool(name: &str) -> Validation {
    let refusal = format!("pool name '{name}' contains invalid characters");
    require(is_word(name, "-_./"), &refusal)
}

pub fn check_storage(name: &str) -> Validation {
    let is_valid = is_word(name, "-_.")
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name[1..].ends_with(|c: char| c.is_ascii_alphanumeric());
    require(
        is_valid,
        &format!("storage ID '{name}' contains illegal characters"),
    )
}

pub fn check_memory(option: &str) -> Validation {
    const MEMORY: &[Param] = &[optional("current", Type::Between(16, u32::MAX))];
    parse(option, "current", MEMORY).map(drop)
}

/// Whether it is a size. A leading `+` means an increase by that much.
pub fn is_size(size: &str) -> bool {
    bytes(size.strip_prefix('+').unwrap_or(size)).is_some()
}
