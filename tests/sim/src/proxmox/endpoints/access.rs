//! The endpoint that lists a token's own permissions.

use serde_json::{Map, json};

use super::context::{Answer, Context, data};
use crate::proxmox::{
    error::Result,
    schema::{Param, Type, required},
};

/// The path is required here. Without one, a real server lists every path.
pub const PERMISSIONS: &[Param] = &[required("path", Type::Text)];

/// The privileges that are listed. A real server also lists those that do not affect which guests a
/// token sees or creates.
const LISTED: [&str; 3] = ["VM.Allocate", "VM.Audit", "VM.Clone"];

/// Lists the token's privileges, each with a flag that says whether it propagates. None does here.
pub fn permissions(cx: &mut Context) -> Result<Answer> {
    let path = cx.params.required("path");
    let held = LISTED.into_iter().filter(|name| cx.token.may(path, name));
    let held = Map::from_iter(held.map(|name| (name.to_owned(), json!(0))));
    data(json!({ path: held }))
}
