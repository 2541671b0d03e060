//! The controllers, permissions and CRDs that the plugin declares.

use super::*;

fn describe(settings: Value) -> Value {
    FakeHost::new(capwasm_metal::plugin, settings)
        .unwrap()
        .plugin()
        .description()
}

fn entry<'a>(list: &'a Value, kind: &str) -> &'a Value {
    list.as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["kind"] == kind)
        .unwrap_or(&Value::Null)
}

#[test]
fn a_machine_waits_at_every_gate_and_gets_no_pass_while_paused() {
    let description = describe(json!({}));
    let machines = entry(&description["controllers"], "MetalMachine");
    assert_eq!(
        (&machines["role"], &machines["gates"]),
        (&json!("infra-machine"), &Value::Null)
    );
    assert_eq!(machines["whilePaused"], false);
    assert_eq!(machines["providerIdsPerNamespace"], true);
    assert_eq!(description["permissions"]["bootstrapData"], false);
}

#[test]
fn without_bookkeeping_servers_get_no_finalizer_and_classes_are_only_read() {
    let description = describe(json!({"bookkeeping": "false"}));
    let servers = entry(&description["controllers"], "Server");
    assert!(servers.is_object() && servers["finalizer"].is_null());
    assert!(entry(&description["controllers"], "ServerClass").is_null());
    let rules = description["permissions"]["management"].as_array().unwrap();
    let on_pool = rules
        .iter()
        .filter(|rule| rule["apiGroups"][0] == "metal.sidero.dev");
    assert_eq!(
        on_pool.map(|rule| rule["verbs"].clone()).collect::<Value>(),
        json!([["get", "list"], ["get", "list"]])
    );
    assert_eq!(
        description["cededFinalizers"],
        json!(["storage.finalizers.server.k8s.io"])
    );
}

#[test]
fn machine_templates_are_immutable() {
    assert_eq!(
        entry(&describe(json!({}))["kinds"], "MetalMachine")["template"],
        "immutable"
    );
}

#[test]
fn the_crds_keep_the_metal_managers_fields_and_travel_in_a_move() {
    let description = describe(json!({}));
    for kind in ["ServerBinding", "Server", "ServerClass"] {
        let crd = entry(&description["kinds"], kind);
        assert_eq!(
            (&crd["clusterScoped"], &crd["labels"][MOVE]),
            (&json!(true), &json!(""))
        );
        for part in ["spec", "status"] {
            assert_eq!(
                crd["schema"]["properties"][part]["x-kubernetes-preserve-unknown-fields"],
                true
            );
        }
    }
}
