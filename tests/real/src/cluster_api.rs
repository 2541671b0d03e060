//! Cluster API's manifests, with certificates for its webhooks in place of cert-manager's.

use std::{collections::HashMap, fs};

use anyhow::{Context, Result};
use base64::prelude::*;
use capwasm_testbed::template;
use serde_json::{Value, json};

use crate::site;

/// The names under which `site/build` keeps each manager's image and manifests.
pub(crate) const MANAGERS: [&str; 3] = ["core", "bootstrap", "control-plane"];

const INJECT_CA_FROM: &str = "cert-manager.io/inject-ca-from";

/// One manager's objects. Each Certificate has become the Secret that cert-manager would issue.
pub(crate) fn manifests(manager: &str) -> Result<Vec<Value>> {
    let yaml = fs::read_to_string(site::built(&format!("cluster-api/{manager}.yaml")))?;
    let mut objects = template::render(&yaml, &[])?;
    objects.retain(|object| object["kind"] != "Issuer");
    // The first object is the Namespace.
    objects.insert(1, default_request(&objects[0]["metadata"]["name"]));

    let mut authorities = HashMap::new();
    for object in objects
        .iter_mut()
        .filter(|object| object["kind"] == "Certificate")
    {
        let [namespace, name] = ["namespace", "name"].map(|key| object["metadata"][key].as_str());
        let reference = format!(
            "{}/{}",
            namespace.unwrap_or_default(),
            name.unwrap_or_default()
        );
        let names: Vec<String> = serde_json::from_value(object["spec"]["dnsNames"].take())?;
        let issued = rcgen::generate_simple_self_signed(names)?;
        authorities.insert(reference, BASE64_STANDARD.encode(issued.cert.pem()));
        *object = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"namespace": object["metadata"]["namespace"], "name": object["spec"]["secretName"]},
            "stringData": {"tls.crt": issued.cert.pem(), "tls.key": issued.signing_key.serialize_pem()},
        });
    }
    for object in &mut objects {
        if let Some(reference) = object["metadata"]["annotations"][INJECT_CA_FROM].as_str() {
            let authority = authorities
                .get(reference)
                .context("a Certificate is missing")?;
            inject(object, authority);
        }
    }
    Ok(objects)
}

/// Makes a CRD's conversion, or each webhook of a configuration, trust this authority.
fn inject(object: &mut Value, authority: &str) {
    if let Some(client) = object.pointer_mut("/spec/conversion/webhook/clientConfig") {
        client["caBundle"] = authority.into();
    }
    let webhooks = object.get_mut("webhooks").and_then(Value::as_array_mut);
    for webhook in webhooks.into_iter().flatten() {
        webhook["clientConfig"]["caBundle"] = authority.into();
    }
}

/// The managers request no CPU, so a busy node would starve them until they lose their Leases.
fn default_request(namespace: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "LimitRange",
        "metadata": {"namespace": namespace, "name": "default-request"},
        "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "100m"}}]},
    })
}
