//! What a token can learn about itself.

use serde_json::{Map, json};

use super::context::{Answer, Context, data};
use crate::proxmox::{
    error::Result,
    schema::{Param, Type, required},
};

/// Without a path, a real server lists all of them.
pub const PERMISSIONS: &[Param] = &[required("path", Type::Text)];

/// A real server also lists the privileges that change nothing about which guests are seen or made.
const LISTED: [&str; 3] = ["VM.Allocate", "VM.Audit", "VM.Clone"];

/// Each privilege that is held has a flag, which says whether it propagates. None does here.
pub fn permissions(cx: &mut Context) -> Result<Answer> {
    let path = cx.params.required("path");
    let held = LISTED.into_iter().filter(|name| cx.token.may(path, name));
    let held = Map::from_iter(held.map(|name| (name.to_owned(), json!(0))));
    data(json!({ path: held }))
}
