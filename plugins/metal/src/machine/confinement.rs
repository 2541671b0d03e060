//! Finds the Servers that a machine may not use because their class is confined to other
//! namespaces.
//!
//! The host checks the sharing annotations of a class, as it does those of a Server. But a machine
//! can also get a member by its name or through the class `any`, so the plugin extends a class's
//! confinement to its members.

use std::collections::BTreeSet;

use capwasm_sdk::Result;
use capwasm_sdk::kube::{Api, Operator};
use serde_json::Value;

use crate::class_membership::Membership;
use crate::kinds::{Server, ServerClass};

/// Returns those of `servers` that match a class which is not open to the subject's namespace.
pub fn closed_to_namespace(servers: &[&str]) -> Result<BTreeSet<String>> {
    let classes = Api::<ServerClass>::new().fields(["spec.selector", "spec.qualifiers"]);
    let open = classes.clone().only_shared().list()?;
    let open = BTreeSet::from_iter(open.into_iter().map(|class| class.metadata.uid));
    let names = Vec::from_iter(servers.iter().copied().map(Value::from));
    let named = Api::<Server>::new().where_field("metadata.name", Operator::In, &names);

    let mut closed = BTreeSet::new();
    for class in classes.list()? {
        if open.contains(&class.metadata.uid) {
            continue;
        }
        // A mistake in a selector must not open what the class was meant to confine.
        let Ok(membership) = Membership::among(named.clone(), &class) else {
            return Ok(servers.iter().copied().map(str::to_owned).collect());
        };
        let members = membership.members()?.into_iter();
        closed.extend(members.map(|server| server.metadata.name));
    }
    Ok(closed)
}
