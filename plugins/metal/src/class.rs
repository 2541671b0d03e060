//! A class's status lists its members.
//!
//! The metal manager keeps the same lists, so every value here must be the one it computes.

use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::{Controller, Done, Progress, Result, Subject};

use crate::kinds::{Qualifiers, ServerClass};
use crate::membership::Membership;

/// The class that every site has.
const ANY: &str = "any";

impl Controller for ServerClass {
    fn reconcile(class: &mut Subject<Self>) -> Result<Progress> {
        if class.metadata.name == ANY {
            class.spec.qualifiers = Qualifiers::default();
        }
        let (mut in_use, mut available) = (Vec::new(), Vec::new());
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

/// A deleted class gets no pass of its own, so every Server's pass calls this.
pub fn ensure_any_exists() -> Result<()> {
    let classes = Api::<ServerClass>::new().names_only();
    if classes.get(ANY)?.is_some() {
        return Ok(());
    }
    let created = classes.create_if_absent(&Object::new(ANY, ServerClass::default()));
    (created.map(drop)).map_err(|error| error.context("cannot restore the ServerClass any"))
}
