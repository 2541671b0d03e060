//! The steps that call Kubernetes.

use std::collections::BTreeMap;

use capwasm_sdk::kube::{Api, Kind, Metadata, Object};
use capwasm_sdk::runtime::EventType;
use capwasm_sdk::{Done, Progress, Result, wait};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Target {
    api_version: String,
    kind: String,
    name: String,
    /// The namespace, or `*` for all.
    namespace: String,
    workload: bool,
    live: bool,
    shared: bool,
    fields: Vec<String>,
    labels: BTreeMap<String, String>,
    /// The values that fields must have, by path.
    having: BTreeMap<String, Value>,
    limit: Option<u32>,
    uid: String,
    /// What to create, or to merge in.
    body: Option<Value>,
}

impl Target {
    pub fn get(&self) -> Result<Value> {
        Ok(self.api().get(&self.name)?.as_ref().map(to_json).into())
    }

    pub fn list(&self) -> Result<Value> {
        Ok(self.api().list()?.iter().map(to_json).collect())
    }

    /// The names on each page.
    pub fn pages(&self) -> Result<Value> {
        let mut pages = Vec::<Value>::new();
        let mut cursor = None;
        loop {
            let page = self.api().page(cursor)?;
            pages.push(page.items.iter().map(|item| &*item.metadata.name).collect());
            cursor = page.cursor;
            if cursor.is_none() {
                return Ok(pages.into());
            }
        }
    }

    pub fn create(&self) -> Result<Value> {
        Ok(to_json(&self.api().create(&self.object()?)?))
    }

    /// Patches without reading first.
    pub fn patch(&self) -> Result<Value> {
        let mut object = self.object()?;
        self.api().update(&mut object)?;
        Ok(to_json(&object))
    }

    pub fn delete(&self) -> Result<Value> {
        let mut metadata = Metadata::named(&self.name);
        metadata.uid.clone_from(&self.uid);
        Ok(self.api().delete(&metadata)?.into())
    }

    pub fn event(&self) -> Result<Value> {
        let about = Metadata::named(&self.name);
        self.api()
            .event(&about, EventType::Normal, "Probed", "seen by the probe")?;
        Ok(Value::Null)
    }

    /// Merges the body into the first object of the list, as an allocator would, or waits for one.
    pub fn claim(&self) -> Result<Progress<Value>> {
        let api = self.api().if_unchanged();
        while let Some(mut object) = api.list()?.into_iter().next() {
            let patch = self.body.clone().unwrap_or_default();
            merge(&mut object, &patch);
            match api.update(&mut object) {
                Ok(()) => return Ok(Done(object.metadata.name.into())),
                Err(error) if error.is_conflict() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(wait("NothingToClaim"))
    }

    fn api(&self) -> Api {
        let mut api = Api::untyped(Kind::from_api_version(&self.api_version, &self.kind))
            .fields(&self.fields);
        api = match self.namespace.as_str() {
            "*" => api.all_namespaces(),
            namespace => api.namespace(namespace),
        };
        for (key, value) in &self.labels {
            api = api.label(key, value);
        }
        for (path, value) in &self.having {
            api = api.field(path, value.clone());
        }
        if self.workload {
            api = api.workload();
        }
        if self.shared {
            api = api.only_shared();
        }
        if self.live {
            api = api.live();
        }
        if let Some(limit) = self.limit {
            api = api.limit(limit);
        }
        api
    }

    fn object(&self) -> Result<Object> {
        let mut object = Object::new(&self.name, json!({}));
        let mut body = self.body.clone().unwrap_or(json!({}));
        edit_metadata(&mut object.metadata, &mut body)?;
        *object = body;
        Ok(object)
    }
}

fn to_json(object: &Object) -> Value {
    let mut value = Value::clone(object);
    value["metadata"] = json!(object.metadata);
    value
}

/// Takes `metadata` out of a merge patch and applies it.
pub fn edit_metadata(metadata: &mut Metadata, patch: &mut Value) -> Result<()> {
    if let Some(part) = patch.as_object_mut().and_then(|all| all.remove("metadata")) {
        let mut edited = json!(metadata);
        merge(&mut edited, &part);
        *metadata = serde_json::from_value(edited)?;
    }
    Ok(())
}

pub fn merge(target: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(members) if target.is_object() => {
            for (key, member) in members {
                merge(&mut target[key], member);
            }
        }
        _ => target.clone_from(patch),
    }
}
