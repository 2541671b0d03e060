//! Makes the CRDs of a plugin's kinds, with the fields that both Cluster API contracts require.

use serde_json::{Value, json};

use super::controller_spec::{KindSpec, Role, Template};
use super::metadata::{CONTRACT_V1BETA1, CONTRACT_V1BETA2};
use super::provider_results::ADDRESS_TYPES;
use super::rules::state::STATUS_FIELD;
use crate::util::merge_patch;
use crate::util::merge_patch::at;

/// The CRD of `kind`, and of its template if it has one.
pub fn definitions(kind: &KindSpec) -> Vec<Value> {
    let mut schema = contract_schema(kind.role);
    merge_patch::apply(&mut schema, &kind.schema);
    let mut columns = contract_columns(kind.role, &kind.columns);
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));
    let mut main = definition(kind, &kind.kind, &kind.resource, &schema);
    main["spec"]["versions"][0]["additionalPrinterColumns"] = columns.into();
    if !kind.short_names.is_empty() {
        main["spec"]["names"]["shortNames"] = kind.short_names.clone().into();
    }

    let template = kind.template.map(|_| {
        let (name, resource) = template_names(kind);
        let schema = template_schema(&kind.kind, &schema["properties"]["spec"]);
        let mut template = definition(kind, &name, &resource, &schema);
        template["metadata"]["labels"] = main["metadata"]["labels"].clone();
        template
    });
    let crds = [main].into_iter().chain(template);
    crds.map(|crd| with_served_versions(crd, &kind.also_served))
        .collect()
}

/// Adds copies of the storage version under other names. The API server converts between equal
/// schemas without a webhook.
fn with_served_versions(mut crd: Value, names: &[String]) -> Value {
    let stored = crd["spec"]["versions"][0].take();
    let copies = names.iter().map(|name| {
        let mut copy = stored.clone();
        merge_patch::apply(&mut copy, &json!({"name": name, "storage": false}));
        copy
    });
    crd["spec"]["versions"] = [stored.clone()].into_iter().chain(copies).collect();
    crd
}

/// The admission policy and binding that refuse edits to the template of `kind`, if it is
/// immutable. A validation rule in the CRD would also refuse the dry runs by which Cluster API
/// learns whether a ClusterClass needs a new template.
pub fn immutability_policy(kind: &KindSpec) -> Vec<Value> {
    if kind.template != Some(Template::Immutable) {
        return Vec::new();
    }
    let (template, resource) = template_names(kind);
    let name = format!("capwasm-immutable-{resource}.{}", kind.group);
    let is_dry_run = "has(request.dryRun) && request.dryRun && has(object.metadata.annotations) \
                    && 'topology.cluster.x-k8s.io/dry-run' in object.metadata.annotations";
    let policy = json!({
        "matchConstraints": {"resourceRules": [{
            "apiGroups": [kind.group],
            "apiVersions": [kind.version],
            "resources": [resource],
            "operations": ["UPDATE"],
        }]},
        "matchConditions": [{"name": "not-a-topology-dry-run", "expression": format!("!({is_dry_run})")}],
        "validations": [{
            "expression": "object.?spec == oldObject.?spec",
            "message": format!("the spec of a {template} is immutable; create a new template instead"),
        }],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let admission = |kind: &str, spec: Value| {
        let api_version = "admissionregistration.k8s.io/v1";
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
    };
    vec![
        admission("ValidatingAdmissionPolicy", policy),
        admission("ValidatingAdmissionPolicyBinding", binding),
    ]
}

pub(super) fn template_names(spec: &KindSpec) -> (String, String) {
    let kind = format!("{}Template", spec.kind);
    let resource = format!("{}s", kind.to_lowercase());
    (kind, resource)
}

fn definition(spec: &KindSpec, kind: &str, resource: &str, schema: &Value) -> Value {
    let mut labels = json!({"clusterctl.cluster.x-k8s.io": ""});
    if spec.role.is_infrastructure() || spec.template.is_some() {
        labels[CONTRACT_V1BETA1] = spec.version.as_str().into();
        // Under the newer contract, Cluster API stalls on a map of failure domains.
        let domains = ["properties", "status", "properties", "failureDomains"];
        if at(schema, &domains)["type"] != "object" {
            labels[CONTRACT_V1BETA2] = spec.version.as_str().into();
        }
    }
    merge_patch::apply(&mut labels, &json!(spec.labels));

    let mut root = json!({"type": "object", "properties": {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }});
    merge_patch::apply(&mut root, schema);
    let mut version = json!({"name": spec.version, "served": true, "storage": true});
    if root["properties"]["status"].is_object() {
        version["subresources"] = json!({"status": {}});
    }
    version["schema"] = json!({"openAPIV3Schema": root});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{resource}.{}", spec.group),
            "labels": labels,
            // Pruning a CRD deletes every object of its kind.
            "annotations": {
                "kustomize.toolkit.fluxcd.io/prune": "disabled",
                "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
                "helm.sh/resource-policy": "keep",
            },
        },
        "spec": {
            "group": spec.group,
            "scope": if spec.cluster_scoped { "Cluster" } else { "Namespaced" },
            "names": {
                "kind": kind,
                "listKind": format!("{kind}List"),
                "plural": resource,
                "singular": kind.to_lowercase(),
                "categories": ["cluster-api"],
            },
            "versions": [version],
        },
    })
}

fn template_schema(kind: &str, spec: &Value) -> Value {
    let strings = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let empty = object(json!({}));
    let spec = if spec.is_object() { spec } else { &empty };
    let metadata = object(json!({"labels": strings, "annotations": strings}));
    let mut template = object(json!({"metadata": metadata, "spec": spec}));
    template["required"] = json!(["spec"]);
    let mut outer = object(json!({"template": template}));
    outer["required"] = json!(["template"]);
    json!({
        "description": format!("The pattern from which Cluster API makes each {kind}."),
        "required": ["spec"],
        "properties": {"spec": outer},
    })
}

fn contract_schema(role: Role) -> Value {
    let (spec, status) = match role {
        Role::Plain => return json!({}),
        Role::InfraCluster => {
            let endpoint = object(json!({
                "host": field("string", "The name or address of the cluster's API server."),
                "port": field("integer", "The port of the cluster's API server."),
            }));
            (json!({"controlPlaneEndpoint": endpoint}), json!({}))
        }
        Role::InfraMachine => {
            let mut address = object(json!({
                "type": {"type": "string", "enum": ADDRESS_TYPES},
                "address": {"type": "string"},
            }));
            address["required"] = json!(["type", "address"]);
            let description = "Identifies the machine, and is the same on its Node.";
            let status = json!({
                "addresses": {"type": "array", "items": address},
                "failureDomain": field("string", "Where the machine was placed."),
            });
            (json!({"providerID": field("string", description)}), status)
        }
    };
    let mut common = json!({
        "ready": field("boolean", "Provisioning has finished, for Cluster API's v1beta1 contract."),
        "initialization": object(json!({
            "provisioned": field("boolean", "Provisioning has finished. It never turns false again."),
        })),
        "observedGeneration": field("integer", "The generation last reconciled without a failure."),
        "failureReason": field("string", "Names a failure that no retry can fix."),
        "failureMessage": field("string", "Explains failureReason."),
        "conditions": conditions_schema(),
        STATUS_FIELD: {
            "type": "object",
            "description": "A copy of what the provider has noted of this object.",
            "x-kubernetes-preserve-unknown-fields": true,
        },
    });
    merge_patch::apply(&mut common, &status);
    json!({"properties": {"spec": object(spec), "status": object(common)}})
}

/// Has the fields of both condition formats, so that objects written in either stay valid.
fn conditions_schema() -> Value {
    let mut condition = object(json!({
        "type": {"type": "string"},
        "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
        "lastTransitionTime": {"type": "string", "format": "date-time"},
        "reason": {"type": "string"},
        "message": {"type": "string"},
        "severity": {"type": "string"},
        "observedGeneration": {"type": "integer"},
    }));
    condition["required"] = json!(["type", "status"]);
    json!({"type": "array", "items": condition})
}

fn contract_columns(role: Role, own: &[Value]) -> Vec<Value> {
    let own = own.iter().filter(|column| column["name"] != "Age").cloned();
    if role == Role::Plain {
        return own.collect();
    }
    let ready = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    let cluster = r".metadata.labels.cluster\.x-k8s\.io/cluster-name";
    let mut columns = vec![
        column("Cluster", "string", cluster),
        column("Ready", "string", &ready("status")),
        column("Reason", "string", &ready("reason")),
        match role {
            Role::InfraMachine => column("ProviderID", "string", ".spec.providerID"),
            _ => column("Endpoint", "string", ".spec.controlPlaneEndpoint.host"),
        },
    ];
    for column in own {
        columns.retain(|standard| standard["name"] != column["name"]);
        columns.push(column);
    }
    columns
}

fn column(name: &str, type_: &str, path: &str) -> Value {
    json!({"name": name, "type": type_, "jsonPath": path})
}

fn field(type_: &str, description: &str) -> Value {
    json!({"type": type_, "description": description})
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capi::schema::ServedKind;

    fn crds(role: &str, status: Value) -> Vec<Value> {
        let properties = json!({"spec": object(json!({"image": {}})), "status": object(status)});
        let kind = json!({
            "group": "a.io", "version": "v3", "kind": "Thing", "resource": "things",
            "role": role, "template": "immutable", "schema": {"properties": properties},
        });
        definitions(&serde_json::from_value(kind).unwrap())
    }

    fn served_kind(crd: &Value) -> ServedKind {
        ServedKind::of_crd(crd, &crd["spec"]["versions"][0])
    }

    #[test]
    fn a_machine_meets_both_contracts_and_keeps_its_own_fields() {
        let [machine, template] = &crds("infra-machine", json!({"state": {}}))[..] else {
            panic!("expected a machine and its template");
        };
        let machine = served_kind(machine);
        let schema = served_kind(template).schema;
        assert!(machine.v1beta1 && machine.v1beta2 && machine.has_status_subresource);
        let object = json!({
            "spec": {"image": "i", "providerID": "p"},
            "status": {"state": "s", "ready": true, "initialization": {"provisioned": true}},
        });
        assert_eq!(machine.schema.dropped_field(&object), None);
        assert_eq!(template["metadata"]["name"], "thingtemplates.a.io");
        let image = schema.declared(&["spec", "template", "spec", "image"]);
        assert!(image.is_some());
    }

    #[test]
    fn a_crd_with_a_map_of_failure_domains_is_labelled_for_v1beta1_only() {
        let status = json!({"failureDomains": {"type": "object"}});
        for crd in crds("infra-cluster", status) {
            let served_kind = served_kind(&crd);
            assert!(served_kind.v1beta1 && !served_kind.v1beta2);
        }
    }
}
