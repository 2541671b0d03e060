//! Tests of machines that an earlier release or the original provider marked as failed.

use crate::world::*;

fn failed(version: &'static str, reason: &str, machine: Value, proxmox: Proxmox) -> World {
    let condition = |type_: &str| {
        let message = format!("{reason}: the cause");
        json!({"type": type_, "status": "False", "reason": "VMProvisionFailed", "message": message})
    };
    let status = match version {
        "v1alpha1" => json!({
            "failureReason": reason, "failureMessage": "the cause",
            "conditions": [condition("VMProvisioned")],
        }),
        _ => json!({"conditions": [condition("VirtualMachineProvisioned")]}),
    };
    let mut world = World::of_version(version, proxmox);
    world.add_machine(WEB, merged(machine, json!({"status": status})));
    world
}

#[test]
fn a_failure_with_a_temporary_cause_is_cleared() {
    let unplaced = json!({"spec": {"virtualMachineID": null}});
    for version in ["v1alpha1", "v1alpha2"] {
        for (reason, machine, changes) in [
            ("InsufficientResources", &unplaced, 1),
            ("InsufficientResourcesMachineError", &unplaced, 1),
            ("VMTemplateNotFound", &unplaced, 1),
            ("UnkownMachine", &ready(), 0),
        ] {
            let proxmox = Proxmox {
                is_running: true,
                ..with_vm(json!({}))
            };
            let mut w = failed(version, reason, machine.clone(), proxmox);
            let pass = w.reconcile(WEB);
            assert_eq!(w.changes().len(), changes, "{pass:?}");
            let status = w.get(MACHINE, WEB)["status"].to_string();
            assert!(
                !status.contains("failure") && !status.contains("Failed"),
                "{status}"
            );
        }
    }
}

#[test]
fn a_failed_bootstrap_stays_a_failure() {
    for version in ["v1alpha1", "v1alpha2"] {
        let mut w = failed(version, "BootstrapFailed", ready(), with_vm(json!({})));
        for _ in 0..2 {
            let pass = w.reconcile(WEB);
            assert_eq!(pass.reason(), Some("VMProvisionFailed"));
            assert_eq!(pass.message(), "BootstrapFailed: the cause");
        }
        assert_eq!(w.changes(), [""; 0]);
    }
}
