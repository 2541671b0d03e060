//! The upload endpoint. The node that receives the file runs the task, and reaches another by SSH.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA384, SHA512, digest};

use super::context::{Answer, Context};
use crate::proxmox::{
    Ssh,
    error::{Error, Result, ensure},
    params::Params,
    properties,
    schema::{Param, Type, optional, required},
    storage::iso_path,
    tasks::Work,
};

pub const PARAMS: &[Param] = &[
    required("content", Type::OneOf(&["iso"])),
    required("filename", Type::Text),
    optional("checksum", Type::Text),
    optional(
        "checksum-algorithm",
        Type::OneOf(&["sha1", "sha256", "sha384", "sha512"]),
    ),
];

pub fn start(cx: &mut Context) -> Result<Answer> {
    let node = match cx.params.required("node") {
        "localhost" => cx.node,
        node => node,
    };
    let name = cx.params.required("storage");
    let bytes = cx.params.file.clone();
    let verified = verify(cx.params, bytes.as_deref().unwrap_or_default())?;
    let storage = cx.dc().enabled_storage(node, name)?;
    let refusal = format!("can't upload to storage type '{}'", storage.kind.name());
    ensure(storage.has_files(), refusal)?;
    let bytes = bytes.ok_or_else(|| Error::failed("missing temporary file name"))?;
    let file = file_name(cx.params.required("filename"))?;
    let refusal = format!("storage '{name}' does not support 'iso' content");
    ensure(storage.holds("iso"), refusal)?;

    if node == cx.node {
        cx.dc().active_storage(node, name)?;
    } else {
        let remote = cx.dc().resolve(node)?;
        let number = cx.dc().nodes.keys().take_while(|it| *it != node).count();
        let refusal = format!(
            "can't activate storage '{name}' on node '{node}': command '/usr/bin/ssh \
            -o 'BatchMode=yes' -o 'HostKeyAlias={node}' 192.0.2.{} -- \
            /usr/sbin/pvesm status --storage {name}' failed: exit code 255\n",
            201 + number
        );
        ensure(remote.online && remote.ssh != Ssh::Refused, refusal)?;
        if remote.ssh == Ssh::Slow {
            // Closing the connection deletes the file that it brought.
            let gone = Error::failed("import failed: scp: No such file or directory");
            return Ok(Answer::CutOff(Work::new(cx.node, "imgcopy", "", |_| {
                Err(gone)
            })));
        }
    }

    let (node, name) = (node.to_owned(), name.to_owned());
    Ok(Answer::Task(Work::new(cx.node, "imgcopy", "", move |dc| {
        verified?;
        dc.active_storage(&node, &name)?;
        // The copy overwrites any older file, and one that fails removes it.
        let volume = format!("{name}:iso/{file}");
        dc.isos.retain(|iso| !iso.is(&node, &volume));
        ensure(
            dc.free(&node, &name) >= bytes.len() as u64,
            format!(
                "import failed: cp: error writing '{}': No space left on device",
                iso_path(&name, &file)
            ),
        )?;
        let iso = dc.add_iso(&node, &name, &file, &bytes).clone();
        dc.uploads.push(iso);
        Ok(())
    })))
}

fn file_name(given: &str) -> Result<String> {
    let name = given.rsplit(['/', '\\']).next().unwrap_or_default();
    let name = name.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c),
        "_",
    );
    if ![".iso", ".img"]
        .iter()
        .any(|it| name.to_lowercase().ends_with(it))
    {
        return Err(Error::parameter("filename", "wrong file extension"));
    }
    Ok(name)
}

/// The outer error refuses the call, and the inner one fails the task.
fn verify(params: &Params, bytes: &[u8]) -> Result<Result<()>> {
    let missing = |name, other| {
        let text = format!("missing property - '{other}' requires this property");
        Err(Error::parameter(name, text))
    };
    let (algorithm, expected) = match (params.text("checksum-algorithm"), params.text("checksum")) {
        (None, None) => return Ok(Ok(())),
        (None, Some(_)) => return missing("checksum-algorithm", "checksum"),
        (Some(_), None) => return missing("checksum", "checksum-algorithm"),
        (Some("sha1"), Some(checksum)) => (&SHA1_FOR_LEGACY_USE_ONLY, checksum),
        (Some("sha256"), Some(checksum)) => (&SHA256, checksum),
        (Some("sha384"), Some(checksum)) => (&SHA384, checksum),
        (Some(_), Some(checksum)) => (&SHA512, checksum),
    };
    let got = properties::hex(digest(algorithm, bytes).as_ref());
    Ok(ensure(
        got.eq_ignore_ascii_case(expected),
        format!("checksum mismatch: got '{got}' != expect '{expected}'"),
    ))
}
