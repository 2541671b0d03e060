//! The privileges that an endpoint declares, and the endpoint that lists a token's own.

use serde_json::{Map, Value, json};

use super::context::{Answer, Context, data};
use crate::proxmox::{
    Datacenter, Release,
    access::Caller,
    error::{Error, Result},
    params::Params,
    schema::{Param, Type, optional},
};

pub const PERMISSIONS: &[Param] = &[optional("path", Type::Text)];

/// What is checked before a call is forwarded or validated. Its handler may check more.
#[derive(Clone, Copy)]
pub enum Needs {
    Token,
    /// A privilege on `/`.
    Root(&'static str),
    Node(&'static str),
    /// One of these privileges on the storage.
    Storage(&'static [&'static str]),
    /// One of these privileges on the VM.
    Vm(&'static [&'static str]),
    /// One of these privileges on the VM in release 9, and `VM.Monitor` before.
    Agent(&'static [&'static str]),
    /// `VM.Clone`, and `VM.Allocate` on the new ID or on the pool.
    Clone,
}

impl Needs {
    pub fn check(self, dc: &Datacenter, caller: &Caller, params: &Params) -> Result<()> {
        let path = |folder, name| format!("/{folder}/{}", params.text(name).unwrap_or_default());
        let on = |folder, name, any_of: &[&str]| caller.require(dc, &path(folder, name), any_of);
        match self {
            Self::Token => Ok(()),
            Self::Root(privilege) => caller.require(dc, "/", &[privilege]),
            Self::Node(privilege) => on("nodes", "node", &[privilege]),
            Self::Storage(any_of) => on("storage", "storage", any_of),
            Self::Agent(_) if caller.release < Release::New => on("vms", "vmid", &["VM.Monitor"]),
            Self::Vm(any_of) | Self::Agent(any_of) => on("vms", "vmid", any_of),
            Self::Clone => {
                on("vms", "vmid", &["VM.Clone"])?;
                let may = |folder, name| caller.may(dc, &path(folder, name), "VM.Allocate");
                if may("vms", "newid") || (params.text("pool").is_some() && may("pool", "pool")) {
                    return Ok(());
                }
                Err(Error::new(403, "Permission check failed"))
            }
        }
    }
}

/// Lists the token's privileges by path, each with a flag that says whether it propagates.
pub fn permissions(cx: &mut Context) -> Result<Answer> {
    let on = |path: &str| {
        let held = cx.caller.privileges(cx.dc(), path).into_iter();
        Map::from_iter(held.map(|(name, propagates)| (name.into(), json!(u8::from(propagates)))))
    };
    if let Some(path) = cx.params.text("path") {
        return data(json!({ path: on(path) }));
    }
    let paths = Caller::notable_paths(cx.dc()).into_iter();
    let listed = paths.map(|path| (on(&path), path));
    let listed = listed.filter(|(held, _)| !held.is_empty());
    data(Value::from_iter(listed.map(|(held, path)| (path, held))))
}
