//! Provider IDs, which have the form `sidero://<server>`.

use capwasm_sdk::kube::{Api, Object, Operator};
use serde_json::Value;

use crate::kinds::MetalMachine;

const PREFIX: &str = "sidero://";
const FIELD: &str = "spec.providerID";

pub fn of(server: &str) -> String {
    format!("{PREFIX}{server}")
}

/// Returns the name of the Server in the machine's provider ID.
pub fn server_of(machine: &Object<MetalMachine>) -> Option<&str> {
    let server = machine.field(FIELD)?.as_str()?.strip_prefix(PREFIX);
    server.filter(|server| !server.is_empty())
}

/// Queries the machines that have the provider ID of one of these Servers, and are not being
/// deleted. Only the subject's namespace counts, since any tenant can write any ID.
pub fn holders<'a>(servers: impl IntoIterator<Item = &'a str>) -> Api<MetalMachine> {
    let ids = Vec::from_iter(servers.into_iter().map(|server| Value::from(of(server))));
    Api::new()
        .fields([FIELD])
        .where_field(FIELD, Operator::In, &ids)
        .not_deleting()
}
