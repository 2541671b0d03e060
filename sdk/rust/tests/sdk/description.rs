//! The document that `describe` returns.

use capwasm_sdk::plugin::{Gate, Role};
use capwasm_sdk::{DeletingMachine, Gone, Instance, Machine, MachineProvider};
use schemars::JsonSchema;

use super::*;

/// A machine on a ferry.
#[derive(Deserialize, JsonSchema)]
struct Ferry {
    deck: String,
}

impl MachineProvider for Ferry {
    fn provision(&self, _: &Machine) -> Result<Progress<Instance>> {
        Ok(Done(Instance::new(&self.deck)))
    }

    fn delete(&self, _: &DeletingMachine) -> Result<Progress<Gone>> {
        Ok(Done(Gone))
    }
}

#[test]
fn a_provider_is_described_from_its_type_alone() {
    let description = Plugin::new("ferry", "1.2.0")
        .machine::<Ferry>()
        .description();
    assert_eq!(
        description["controllers"],
        json!([{
            "group": "infrastructure.cluster.x-k8s.io", "kind": "Ferry", "resource": "ferries",
            "versions": ["v1alpha1"], "role": "infra-machine", "whilePaused": false,
            "finalizer": "ferry.infrastructure.cluster.x-k8s.io",
        }])
    );
    assert_eq!(description["permissions"]["bootstrapData"], true);
    let kind = &description["kinds"][0];
    assert_eq!(kind["template"], "immutable");
    assert_eq!(kind["schema"]["description"], "A machine on a ferry.");
    assert_eq!(kind["schema"]["required"], json!(["spec"]));
    assert_eq!(
        kind["schema"]["properties"]["spec"]["required"],
        json!(["deck"])
    );
}

#[test]
fn every_option_has_the_name_that_the_host_reads() {
    let controller = ControllerSpec::of::<Widget>()
        .role(Role::InfraCluster)
        .versions(&["v1", "v2"])
        .gates(&[Gate::ClusterInfrastructure])
        .concurrency(3)
        .while_paused()
        .conditions(&["Oiled"])
        .reports_ready(false)
        .provider_ids_per_namespace()
        .event_source("workshop");
    let rule = Rule::of::<Widget>(&[Verb::Get])
        .namespaces(&["a"])
        .names(&["b"]);
    let optional = Permissions::new()
        .workload(rule)
        .http("*")
        .insecure_tls("https://lab.test");
    let plugin = Plugin::new("widgets", "1")
        .controller(controller)
        .optional_permissions(optional);
    let description = plugin.cede_finalizer("example.com/old").description();
    assert_eq!(
        description["controllers"],
        json!([{
            "group": "example.com", "kind": "Widget", "resource": "widgets", "versions": ["v1", "v2"],
            "role": "infra-cluster", "gates": ["cluster-infrastructure"], "concurrency": 3,
            "whilePaused": true, "conditions": ["Oiled"], "reportsReady": false, "eventSource": "workshop",
            "providerIdsPerNamespace": true,
        }])
    );
    assert_eq!(
        description["optionalPermissions"],
        json!({
            "management": [], "bootstrapData": false, "http": ["*"], "insecureTls": ["https://lab.test"],
            "workload": [{
                "apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["get"],
                "namespaces": ["a"], "resourceNames": ["b"],
            }],
        })
    );
    assert_eq!(description["cededFinalizers"], json!(["example.com/old"]));
}
