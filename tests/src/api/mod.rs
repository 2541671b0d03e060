//! An administrator's client for untyped objects.

mod expect;
pub mod kinds;
mod object;

use std::{fmt, sync::Arc};

use http::{Method, header};
pub use kinds::Kind;
use kube::client::Body;
pub use object::Object;
use serde_json::{Value, json};

use crate::wait::WAIT_TIMEOUT;

/// Makes the API server refuse a field that the schema would drop.
const STRICT: &str = "fieldValidation=Strict";
const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// An error from the API server. The code is 0 if the server did not answer.
#[derive(Debug)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ApiError {}

type Result<T> = std::result::Result<T, ApiError>;

/// A client that looks up names in one namespace. Its lists cover all namespaces.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    namespace: String,
}

impl Api {
    pub fn new(client: kube::Client, namespace: &str) -> Self {
        Self {
            client,
            namespace: namespace.into(),
        }
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self::new(self.client(), namespace)
    }

    pub async fn try_get(&self, kind: Kind, name: &str) -> Result<Option<Object>> {
        match self.read(&self.path(kind, name), JSON).await {
            Ok(json) => Ok(Some(Object::new(kind, json))),
            Err(error) if error.code == 404 => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn try_list(&self, kind: Kind) -> Result<Vec<Object>> {
        self.list_as(kind, JSON).await
    }

    pub(crate) async fn try_list_metadata(&self, kind: Kind) -> Result<Vec<Object>> {
        self.list_as(
            kind,
            "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
        )
        .await
    }

    /// Creates `body` with this kind and name filled in.
    pub async fn try_create(&self, kind: Kind, name: &str, body: Value) -> Result<Object> {
        let mut object = Object::new(kind, body).json;
        object["metadata"]["name"] = name.into();
        let path = format!("{}?{STRICT}", self.collection(kind));
        Ok(Object::new(
            kind,
            self.write(Method::POST, &path, JSON, &object).await?,
        ))
    }

    /// Applies a whole manifest on the server side.
    pub async fn try_apply(&self, manifest: &Value) -> Result<Object> {
        let kind = self.discover(manifest).await?;
        let metadata = &manifest["metadata"];
        let api = self.within(metadata["namespace"].as_str().unwrap_or(&self.namespace));
        let path = api.path(kind, metadata["name"].as_str().unwrap_or_default());
        let path = format!("{path}?fieldManager=testbed&force=true&{STRICT}");
        let applied = self.write(
            Method::PATCH,
            &path,
            "application/apply-patch+yaml",
            manifest,
        );
        Ok(Object::new(kind, applied.await?))
    }

    pub(crate) async fn try_apply_all(&self, manifests: &[Arc<Value>]) -> Result<()> {
        for manifest in manifests {
            self.try_apply(manifest).await?;
        }
        Ok(())
    }

    /// Sends a merge patch. `name` may end in a subresource, as in `web/status`.
    pub async fn try_patch(&self, kind: Kind, name: &str, patch: Value) -> Result<Object> {
        let path = format!("{}?{STRICT}", self.path(kind, name));
        Ok(Object::new(
            kind,
            self.write(Method::PATCH, &path, MERGE_PATCH, &patch)
                .await?,
        ))
    }

    /// Patches exactly this version of an object, unless that would change nothing.
    /// A patch of `status` goes to the subresource.
    pub async fn try_amend(&self, object: &Object, mut patch: Value) -> Result<Object> {
        let mut amended = object.clone();
        json_patch::merge(&mut amended.json, &patch);
        if amended == *object {
            return Ok(amended);
        }
        let subresource = if patch.get("status").is_some() {
            "/status"
        } else {
            ""
        };
        let name = format!("{}{subresource}", object.name());
        patch["metadata"]["resourceVersion"] = object.resource_version().into();
        self.within(object.namespace())
            .try_patch(object.kind, &name, patch)
            .await
    }

    /// Adds or removes one finalizer of exactly this version of an object.
    pub async fn try_set_finalizer(
        &self,
        object: &Object,
        finalizer: &str,
        present: bool,
    ) -> Result<Object> {
        let mut finalizers = object.finalizers();
        if finalizers.contains(&finalizer) == present {
            return Ok(object.clone());
        }
        finalizers.retain(|other| *other != finalizer);
        finalizers.extend(present.then_some(finalizer));
        self.try_amend(object, json!({"metadata": {"finalizers": finalizers}}))
            .await
    }

    /// Starts the deletion of the object with this UID. It succeeds if the object is already gone.
    pub async fn try_delete(&self, object: &Object) -> Result<()> {
        let path = self
            .within(object.namespace())
            .path(object.kind, object.name());
        let options = json!({"preconditions": {"uid": object.uid()}});
        ignore_not_found(self.write(Method::DELETE, &path, JSON, &options).await)
    }

    /// Deletes an object without waiting for its finalizers.
    pub async fn try_destroy(&self, object: &Object) -> Result<()> {
        // The delete comes first, because nobody can add a finalizer to a terminating object.
        self.try_delete(object).await?;
        let api = self.within(object.namespace());
        let patch = json!({"metadata": {"finalizers": null}});
        ignore_not_found(api.try_patch(object.kind, object.name(), patch).await)
    }

    pub(crate) async fn post(&self, kind: Kind, name: &str, body: &Value) -> Result<Value> {
        self.write(Method::POST, &self.path(kind, name), JSON, body)
            .await
    }

    pub(crate) async fn read(&self, path: &str, accept: &str) -> Result<Value> {
        self.send(
            http::Request::get(path).header(header::ACCEPT, accept),
            Vec::new(),
        )
        .await
    }

    async fn write(&self, method: Method, path: &str, format: &str, body: &Value) -> Result<Value> {
        let request = http::Request::builder().method(method).uri(path);
        self.send(
            request.header(header::CONTENT_TYPE, format),
            body.to_string().into(),
        )
        .await
    }

    async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Value> {
        let request = request
            .body(Body::from(body))
            .expect("a well-formed request");
        let line = format!("{} {}", request.method(), request.uri().path());
        let failed = |code, cause: &dyn fmt::Display| ApiError {
            code,
            message: format!("{line}: {cause}"),
        };
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            kube::Result::<_>::Ok((head.status, body.collect_bytes().await?))
        };
        let (status, bytes) = tokio::time::timeout(WAIT_TIMEOUT, exchange)
            .await
            .map_err(|error| failed(0, &error))?
            .map_err(|error| failed(0, &error))?;
        let reply = serde_json::from_slice::<Value>(&bytes);
        if status.is_success() {
            return match reply {
                // The health endpoints answer with plain text.
                Err(_) if bytes == "ok" => Ok(Value::Null),
                reply => reply.map_err(|error| failed(status.as_u16(), &error)),
            };
        }
        let reply = reply.unwrap_or_default();
        Err(failed(
            status.as_u16(),
            &reply["message"].as_str().unwrap_or(status.as_str()),
        ))
    }

    async fn list_as(&self, kind: Kind, accept: &str) -> Result<Vec<Object>> {
        let mut list = self
            .read(
                &format!("{}/{}", prefix(kind.api_version), kind.plural),
                accept,
            )
            .await?;
        let items = list["items"]
            .as_array_mut()
            .map(std::mem::take)
            .unwrap_or_default();
        Ok(items
            .into_iter()
            .map(|json| Object::new(kind, json))
            .collect())
    }

    async fn discover(&self, manifest: &Value) -> Result<Kind> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let api_version = text(&manifest["apiVersion"]);
        let kind = text(&manifest["kind"]);
        let served = self.read(&prefix(&api_version), JSON).await?;
        let mut resources = served["resources"].as_array().into_iter().flatten();
        resources
            .find(|resource| resource["kind"] == kind && !text(&resource["name"]).contains('/'))
            .map(|found| {
                Kind::discovered(
                    &api_version,
                    &kind,
                    &text(&found["name"]),
                    found["namespaced"] == true,
                )
            })
            .ok_or_else(|| ApiError {
                code: 404,
                message: format!("{api_version} has no kind {kind}"),
            })
    }

    fn collection(&self, kind: Kind) -> String {
        let prefix = prefix(kind.api_version);
        if kind.namespaced {
            format!("{prefix}/namespaces/{}/{}", self.namespace, kind.plural)
        } else {
            format!("{prefix}/{}", kind.plural)
        }
    }

    fn path(&self, kind: Kind, name: &str) -> String {
        assert!(!name.is_empty(), "a {} needs a name", kind.kind);
        format!("{}/{name}", self.collection(kind))
    }
}

fn prefix(api_version: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    format!("/{root}/{api_version}")
}

fn ignore_not_found<T>(result: Result<T>) -> Result<()> {
    match result {
        Err(error) if error.code != 404 => Err(error),
        _ => Ok(()),
    }
}
