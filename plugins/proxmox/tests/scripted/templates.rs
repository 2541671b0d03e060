//! Tests that only a template is ever cloned.

use crate::world::*;

/// The reason and the message of a machine that asks for a clone of the guest 100.
fn answer(spec: &Value, proxmox: Proxmox) -> (String, String) {
    let mut w = World::new(proxmox);
    let spec = merged(json!({"virtualMachineID": null}), spec.clone());
    w.add_machine(WEB, json!({"spec": spec}));
    let pass = w.reconcile(WEB);
    assert_eq!(w.changes(), [""; 0]);
    let reason = pass.reason().unwrap_or_default();
    (reason.to_owned(), pass.message().to_owned())
}

#[test]
fn an_id_that_is_no_template_gets_one_answer_whatever_has_it() {
    let spec = json!({"templateID": 100});
    let free = answer(&spec, Proxmox::default());
    assert_eq!(free.0, "VMTemplateNotFound");
    let vm = || with_vm(json!({"name": "payroll"}));
    for proxmox in [
        vm(),
        with_vm(json!({"template": 0})),
        Proxmox {
            is_running: true,
            ..vm()
        },
        Proxmox {
            is_hidden: true,
            ..vm()
        },
    ] {
        assert_eq!(answer(&spec, proxmox), free);
    }
}

#[test]
fn a_selector_checks_that_a_listed_template_really_is_one() {
    let spec = json!({"templateSelector": {"matchTags": ["capi"]}});
    for is_listed_as_template in [false, true] {
        let proxmox = Proxmox {
            is_listed_as_template,
            ..with_vm(json!({"name": "payroll"}))
        };
        let (reason, message) = answer(&spec, proxmox);
        assert_eq!(reason, "VMTemplateNotFound");
        assert!(!message.contains("100"), "{message}");
    }
}
