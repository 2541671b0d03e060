//! Sends one step of a table, and removes from the answer what differs between any two servers.

use std::collections::HashMap;

use capwasm_testbed::Bed;
use http::header;
use serde::Deserialize;
use serde_json::{Value, json};

/// Short names for paths.
const PATHS: [(&str, &str); 7] = [
    ("$core", "/api/v1/namespaces/tenant"),
    ("$widgets", "/apis/example.com/v1/namespaces/tenant/widgets"),
    (
        "$oldwidgets",
        "/apis/example.com/v1beta1/namespaces/tenant/widgets",
    ),
    (
        "$crds",
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
    ),
    ("$rbac", "/apis/rbac.authorization.k8s.io/v1"),
    ("$admission", "/apis/admissionregistration.k8s.io/v1"),
    ("$reviews", "/apis/authorization.k8s.io/v1"),
];

/// One request. Its path and body may use the short names in [`PATHS`], and `$uid(NAME)`,
/// `$version(NAME)`, `$first(NAME)` and `$continue` for values from earlier answers. `$first` is
/// an object's first resource version, `$token` is a token of the host, and `$large` is a text of 600 kB.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    /// The method and the path.
    pub send: String,
    pub body: Value,
    /// The status that the real server must answer with.
    pub code: u16,
    /// Whether the real server needs time to give this answer. The request must change nothing.
    pub eventually: bool,
    /// The content type after `application/`. A patch is a merge patch by default.
    r#type: Option<String>,
    /// What to ask for instead of whole objects, such as `PartialObjectMetadata`.
    r#as: Option<String>,
    /// Whether the user `alice` sends it, and not the administrator.
    alice: bool,
    /// Whether the message of a refusal is compared too.
    message: bool,
    /// JSON pointers to the only parts of the answer that are compared.
    only: Vec<String>,
    /// Whether the body is ignored. The real server answers an unknown path with plain text.
    code_only: bool,
}

#[derive(Clone)]
pub struct Client {
    administrator: kube::Client,
    alice: kube::Client,
    variables: HashMap<String, String>,
    /// The resource versions seen of each object. Answers show a version's position here.
    versions_by_uid: HashMap<String, Vec<Value>>,
    /// The UIDs in the order in which they were seen. Answers show a UID's position here.
    uids: Vec<Value>,
}

impl Client {
    pub async fn new(bed: &Bed) -> Self {
        let mut variables = HashMap::from(PATHS.map(|(name, path)| (name.into(), path.into())));
        variables.insert("$large".into(), "x".repeat(600_000));
        let token = bed.token_of("capwasm-system", "capwasm").await.unwrap();
        variables.insert("$token".into(), token);
        Self {
            administrator: bed.api.client(),
            alice: bed.api_as("alice", "testers").client(),
            variables,
            versions_by_uid: HashMap::new(),
            uids: Vec::new(),
        }
    }

    /// Returns the answer's `code`, and its `body` as a list of documents: a watch has several.
    pub async fn send(&mut self, step: &Step) -> Value {
        let line = self.expand(&step.send);
        let (method, path) = line.split_once(' ').unwrap();
        let default_type = if method == "PATCH" {
            "merge-patch+json"
        } else {
            "json"
        };
        let content_type = step.r#type.as_deref().unwrap_or(default_type);
        let form = step
            .r#as
            .as_ref()
            .map(|form| format!(";as={form};g=meta.k8s.io;v=v1"));
        let body = match &step.body {
            Value::Null => String::new(),
            body => self.expand(&body.to_string()),
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, format!("application/{content_type}"))
            .header(
                header::ACCEPT,
                format!("application/json{}", form.unwrap_or_default()),
            )
            .body(body.into_bytes().into());
        let client = if step.alice {
            &self.alice
        } else {
            &self.administrator
        };
        let (head, body) = client.send(request.unwrap()).await.unwrap().into_parts();
        let bytes = body.collect_bytes().await.unwrap();
        let mut documents = Vec::new();
        for document in serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>() {
            if step.code_only {
                break;
            }
            let mut document = document.unwrap_or_else(|error| error.to_string().into());
            self.normalize(&mut document, step);
            if !step.only.is_empty() {
                let parts = step.only.iter().map(|it| document.pointer(it).cloned());
                document = json!(Vec::from_iter(parts));
            }
            documents.push(document);
        }
        json!({"code": head.status.as_u16(), "body": documents})
    }

    fn expand(&self, text: &str) -> String {
        let used = self
            .variables
            .iter()
            .filter(|(name, _)| text.contains(*name));
        used.fold(text.into(), |text, (name, value)| text.replace(name, value))
    }

    fn normalize(&mut self, value: &mut Value, step: &Step) {
        if value["kind"] == "Status" && value["status"] == "Failure" {
            let causes = value["details"]["causes"].as_array().into_iter().flatten();
            let causes =
                causes.filter(|it| value["reason"] == "Invalid" && it["field"].is_string());
            let mut causes =
                Vec::from_iter(causes.map(|it| format!("{} {}", it["field"], it["reason"])));
            causes.sort();
            // The real server checks some fields several times.
            causes.dedup();
            *value = json!({
                "code": value["code"], "reason": value["reason"].as_str().unwrap_or_default(),
                "causes": causes, "message": step.message.then_some(&value["message"]),
            });
        } else if let Some(fields) = value.as_object_mut() {
            for ignored in ["managedFields", "remainingItemCount", "storageVersionHash"] {
                fields.remove(ignored);
            }
            if fields.contains_key("username") {
                fields.remove("uid");
            }
            self.remember(value);
            for (key, field) in value.as_object_mut().unwrap() {
                match key.as_str() {
                    "uid" => *field = position(&mut self.uids, field),
                    "creationTimestamp" | "deletionTimestamp" | "continue" => {
                        *field = field.as_str().is_some_and(|text| !text.is_empty()).into();
                    }
                    _ => self.normalize(field, step),
                }
            }
        } else if let Some(items) = value.as_array_mut() {
            for item in items {
                self.normalize(item, step);
            }
        }
    }

    /// If `metadata` is that of an object or a list, sets the variables and replaces the version.
    fn remember(&mut self, metadata: &mut Value) {
        let text = |field: &str| metadata[field].as_str().unwrap_or_default().to_owned();
        let [name, uid, version, token] = ["name", "uid", "resourceVersion", "continue"].map(text);
        if version.is_empty() {
            return;
        }
        if uid.is_empty() {
            metadata["resourceVersion"] = true.into();
            self.variables.insert("$continue".into(), token);
            return;
        }
        let versions = self.versions_by_uid.entry(uid.clone()).or_default();
        metadata["resourceVersion"] = position(versions, &metadata["resourceVersion"]);
        self.variables
            .entry(format!("$first({name})"))
            .or_insert(version.clone());
        self.variables.insert(format!("$version({name})"), version);
        self.variables.insert(format!("$uid({name})"), uid);
    }
}

fn position(seen: &mut Vec<Value>, value: &Value) -> Value {
    if !seen.contains(value) {
        seen.push(value.clone());
    }
    json!(seen.iter().position(|other| other == value))
}
