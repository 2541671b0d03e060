//! The MetalMachine controller. It binds a Server to a machine, copies the Server's state to the
//! machine, and releases the Server when the machine is deleted.

mod addresses;
mod allocation;
mod bindings;
mod confinement;
mod node;
mod owner;
pub mod provider_id;

use capwasm_sdk::kube::{Object, ObjectReference};
use capwasm_sdk::{Controller, Done, Error, Gone, Progress, Result, Subject, pass};

use self::owner::Owner;
use crate::kinds::{MetalMachine, ServerBinding};

/// The conditions of a MetalMachine that only this plugin should write.
pub const CONDITIONS: &[&str] = &[
    node::PROVIDER_SET,
    "TalosConfigLoaded",
    "TalosConfigValidated",
    "TalosInstalled",
];

impl Controller for MetalMachine {
    fn reconcile(machine: &mut Subject<Self>) -> Result<Progress> {
        find_or_create_binding(&Owner::of(machine)?)?.and_then(|binding| {
            let server = &binding.metadata.name;
            if machine.server_name().is_none() {
                machine.spec.server_ref = Some(reference("Server", server));
            }
            let provider_id = provider_id::of(server);
            pass::set_provider_id(&provider_id)?;
            pass::set_provisioned()?;
            copy_conditions(&binding)?;
            let reported = addresses::of_binding(&binding);
            if reported.is_empty() {
                // Until its Node can be read, the machine keeps the addresses that it has.
                return node::set_provider_id(server, &provider_id)?
                    .and_then(|()| pass::set_addresses(addresses::of_node(server)?).map(Done));
            }
            pass::set_addresses(reported)?;
            node::set_provider_id(server, &provider_id)
        })
    }

    fn delete(machine: &mut Subject<Self>) -> Result<Progress<Gone>> {
        bindings::release(&Owner::of(machine)?)?.and_then(|gone| {
            machine.spec.server_ref = None;
            Ok(Done(gone))
        })
    }
}

/// Returns the machine's binding, and creates one if a suitable Server is free.
fn find_or_create_binding(owner: &Owner) -> Result<Progress<Object<ServerBinding>>> {
    let machine = owner.machine;
    let server = machine.server_name().or(provider_id::server_of(machine));
    match (server, machine.class_name()) {
        (Some(server), _) => allocation::bind_named_server(owner, server),
        // An interrupted pass can leave a binding that `serverRef` does not name yet. Even if the
        // binding belongs to an earlier machine of this name, the metal manager gives its Server
        // this machine's configuration. So the machine must not take a second Server.
        (None, Some(class)) => match bindings::referring_to(owner)?.into_iter().next() {
            Some(binding) => bindings::adopt(owner, binding).map(Done),
            None => allocation::bind_from_class(owner, class),
        },
        (None, None) => Err(Error::no_retry(
            "InvalidSpec",
            "set spec.serverClassRef or spec.serverRef",
        )),
    }
}

/// Copies to the machine the conditions that the metal manager has written on the binding.
fn copy_conditions(binding: &ServerBinding) -> Result<()> {
    for mut condition in binding.status.conditions.iter().cloned() {
        // Cluster API acts on these two, so they must describe the machine itself.
        if matches!(condition.type_.as_str(), "Ready" | "Paused") {
            continue;
        }
        if condition.reason.is_empty() && !condition.is_true() {
            condition.reason = "NoReasonReported".to_owned();
        }
        pass::set_condition(condition)?;
    }
    Ok(())
}

fn reference(kind: &str, name: &str) -> ObjectReference {
    ObjectReference {
        kind: kind.to_owned(),
        name: name.to_owned(),
        ..ObjectReference::default()
    }
}
