//! A MetalMachine takes a Server, reports on it, and gives it back.

mod allocate;
mod bindings;
mod confinement;
mod node;
mod owner;
pub mod provider_id;

use capwasm_sdk::capi::{Address, AddressType};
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
        obtain_binding(&Owner::of(machine)?)?.and_then(|binding| {
            let server = &binding.metadata.name;
            if machine.server_name().is_none() {
                machine.spec.server_ref = Some(reference("Server", server));
            }
            let provider_id = provider_id::of(server);
            pass::set_provider_id(&provider_id)?;
            pass::set_provisioned()?;
            mirror(&binding)?;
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

fn obtain_binding(owner: &Owner) -> Result<Progress<Object<ServerBinding>>> {
    let machine = owner.machine;
    let server = machine.server_name().or(provider_id::server_of(machine));
    match (server, machine.class_name()) {
        (Some(server), _) => allocate::named(owner, server),
        // A binding without a `serverRef` is left by a pass that was cut short. If it is an
        // earlier machine's, the metal manager serves it this one's configuration all the
        // same, so the machine must not take a second Server.
        (None, Some(class)) => match bindings::naming(owner)?.into_iter().next() {
            Some(binding) => bindings::adopt(owner, binding).map(Done),
            None => allocate::from_class(owner, class),
        },
        (None, None) => Err(Error::no_retry(
            "InvalidSpec",
            "set spec.serverClassRef or spec.serverRef",
        )),
    }
}

/// Copies what the metal manager has written on the binding.
fn mirror(binding: &ServerBinding) -> Result<()> {
    let ips = binding
        .spec
        .addresses
        .iter()
        .map(|ip| (AddressType::InternalIp, ip));
    let addresses = ips.chain([(AddressType::Hostname, &binding.spec.hostname)]);
    pass::set_addresses(
        addresses
            .filter(|(_, address)| !address.is_empty())
            .map(|(type_, address)| Address::new(type_, address)),
    )?;

    for mut condition in binding.status.conditions.iter().cloned() {
        // Cluster API acts on these two, which must speak of the machine itself.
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
