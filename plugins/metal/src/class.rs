//! The ServerClass controller, which lists the members of a class in its status.
//!
//! The metal manager writes the same lists, so both must compute the same values.

use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::{Controller, Done, Progress, Result, Subject};

use crate::class_membership::Membership;
use crate::kinds::{Qualifiers, ServerClass};

/// The name of the class of all Servers, which must always exist.
const ANY: &str = "any";

impl Controller for ServerClass {
    fn reconcile(class: &mut Subject<Self>) -> Result<Progress> {
        if class.metadata.name == ANY {
            class.spec.qualifiers = Qualifiers::default();
        }
        let mut in_use = Vec::new();
        let mut available = Vec::new();
        for server in Membership::of(class)?.members()? {
            let list = if server.status.in_use {
                &mut in_use
            } else {
                &mut available
            };
            list.push(server.metadata.name);
        }
        class.status.servers_in_use = Some(in_use);
        class.status.servers_available = Some(available);
        Ok(Done(()))
    }
}

/// Creates the class `any` if it is missing. A deleted class gets no pass of its own, so every
/// pass over a Server calls this.
pub fn ensure_any_exists() -> Result<()> {
    let classes = Api::<ServerClass>::new().names_only();
    if classes.get(ANY)?.is_some() {
        return Ok(());
    }
    classes
        .create_if_absent(&Object::new(ANY, ServerClass::default()))
        .map_err(|error| error.context("cannot restore the ServerClass any"))?;
    Ok(())
}
