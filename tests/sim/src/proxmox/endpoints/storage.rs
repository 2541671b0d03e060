//! Endpoints for storages and the ISOs in them.

use std::time::UNIX_EPOCH;

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA384, SHA512, digest};
use serde_json::{Value, json};

use super::context::{Answer, Context, data, ensure};
use crate::proxmox::{
    Datacenter, Guest, Iso, Storage,
    error::{Error, Result},
    params::Params,
    properties,
    schema::{Param, Type, optional, required},
    tasks::Work,
};

const KINDS: Type = Type::OneOf(&["backup", "images", "iso", "rootdir", "snippets", "vztmpl"]);

pub const LIST: &[Param] = &[optional("content", KINDS), optional("enabled", Type::Flag)];
pub const CONTENT: &[Param] = &[optional("content", KINDS)];
pub const UPLOAD: &[Param] = &[
    required("content", Type::OneOf(&["iso"])),
    required("filename", Type::Text),
    optional("checksum", Type::Text),
    optional(
        "checksum-algorithm",
        Type::OneOf(&["sha1", "sha256", "sha384", "sha512"]),
    ),
];

impl Datacenter {
    pub(super) fn existing_iso(&self, vm: &Guest, volume: &str) -> Result<&Iso> {
        let missing = || Error::failed(format!("volume '{volume}' does not exist"));
        self.iso(&vm.node, volume).ok_or_else(missing)
    }
}

/// The storage in the path, and its name.
fn named<'a>(cx: &'a Context, privilege: &str) -> Result<(&'a str, &'a Storage)> {
    let name = cx.params.required("storage");
    cx.token.require(&format!("/storage/{name}"), privilege)?;
    Ok((name, cx.state.dc.usable_storage(name)?))
}

pub fn list(cx: &mut Context) -> Result<Answer> {
    let storages = cx.state.dc.storages.iter().filter(|(name, storage)| {
        let may = |privilege| cx.token.may(&format!("/storage/{name}"), privilege);
        (may("Datastore.Audit") || may("Datastore.AllocateSpace"))
            && cx
                .params
                .text("content")
                .is_none_or(|kind| storage.holds(kind))
            && (storage.enabled || cx.params.flag("enabled") != Some(true))
    });
    // The real order is arbitrary.
    data(Value::from_iter(storages.rev().map(|(name, storage)| {
        json!({
            "storage": name,
            "content": storage.content,
            "enabled": u8::from(storage.enabled),
            "active": u8::from(storage.enabled && storage.active),
            "shared": u8::from(storage.shared),
        })
    })))
}

pub fn content(cx: &mut Context) -> Result<Answer> {
    let (name, _) =
        named(cx, "Datastore.Audit").or_else(|_| named(cx, "Datastore.AllocateSpace"))?;
    let wanted = cx.params.text("content").is_none_or(|kind| kind == "iso");
    let isos = cx.state.dc.isos.iter();
    let isos = isos.filter(|iso| wanted && iso.storage == name && iso.is_on(cx.node()));
    data(Value::from_iter(isos.map(|iso| {
        let written = iso.written.duration_since(UNIX_EPOCH).unwrap_or_default();
        json!({
            "volid": iso.volume(), "content": "iso", "format": "iso", "size": iso.bytes.len(),
            "ctime": written.as_secs(),
        })
    })))
}

pub fn upload(cx: &mut Context) -> Result<Answer> {
    let (name, storage) = named(cx, "Datastore.AllocateTemplate")?;
    ensure(
        storage.holds("iso"),
        format!("storage '{name}' does not support 'iso' content"),
    )?;
    let file = cx
        .params
        .required("filename")
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or_default();
    let file = file.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c),
        "_",
    );
    if !file.ends_with(".iso") {
        return Err(Error::parameter("filename", "wrong file extension"));
    }
    let bytes = cx.params.file.clone();
    let bytes = bytes.ok_or_else(|| Error::failed("missing temporary file name"))?;
    let intact = matches_checksum(cx.params, &bytes)?;

    let node = cx.node().to_owned();
    let storage = name.to_owned();
    let mut nodes = cx.state.dc.nodes.iter();
    let receiver = nodes
        .find(|(_, node)| node.online)
        .map_or(cx.node(), |(name, _)| name);
    Ok(Answer::Task(Work::new(
        receiver,
        "imgcopy",
        "",
        move |dc| {
            ensure(intact, "checksum mismatch")?;
            dc.usable_storage(&storage)?;
            let iso = dc.add_iso(&node, &storage, &file, &bytes).clone();
            dc.uploads.push(iso);
            Ok(())
        },
    )))
}

fn matches_checksum(params: &Params, bytes: &[u8]) -> Result<bool> {
    let missing = |name| {
        Err(Error::parameter(
            name,
            "missing property, which another requires",
        ))
    };
    let (algorithm, checksum) = match (params.text("checksum-algorithm"), params.text("checksum")) {
        (None, None) => return Ok(true),
        (None, Some(_)) => return missing("checksum-algorithm"),
        (Some(_), None) => return missing("checksum"),
        (Some("sha1"), Some(checksum)) => (&SHA1_FOR_LEGACY_USE_ONLY, checksum),
        (Some("sha256"), Some(checksum)) => (&SHA256, checksum),
        (Some("sha384"), Some(checksum)) => (&SHA384, checksum),
        (Some(_), Some(checksum)) => (&SHA512, checksum),
    };
    Ok(properties::hex(digest(algorithm, bytes).as_ref()).eq_ignore_ascii_case(checksum))
}

/// Returns the ID of the volume in the path, which may leave out its storage.
fn volume_in(cx: &Context, name: &str) -> Result<String> {
    let volume = cx.params.required("volume");
    let (storage, file) = volume.split_once(':').unwrap_or((name, volume));
    if storage != name {
        let text = format!("storage ID mismatch ({storage} != {name})");
        return Err(Error::parameter("volume", text));
    }
    ensure(
        file.starts_with("iso/"),
        format!("unable to parse directory volume name '{file}'"),
    )?;
    Ok(format!("{name}:{file}"))
}

pub fn volume(cx: &mut Context) -> Result<Answer> {
    let (name, _) =
        named(cx, "Datastore.Audit").or_else(|_| named(cx, "Datastore.AllocateSpace"))?;
    let volume = volume_in(cx, name)?;
    let missing = || Error::failed(format!("volume_size_info on '{volume}' failed"));
    let iso = cx.state.dc.iso(cx.node(), &volume).ok_or_else(missing)?;
    let path = format!("/var/lib/vz/template/iso/{}", iso.name);
    let size = iso.bytes.len();
    data(json!({ "path": path, "format": "raw", "size": size, "used": size }))
}

pub fn delete(cx: &mut Context) -> Result<Answer> {
    let (name, _) = named(cx, "Datastore.Allocate")?;
    let node = cx.node().to_owned();
    let volume = volume_in(cx, name)?;
    Ok(Answer::Task(Work::new(
        cx.node(),
        "imgdel",
        name,
        move |dc| {
            dc.isos.retain(|iso| !iso.is(&node, &volume));
            Ok(())
        },
    )))
}
