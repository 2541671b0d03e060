//! Which plugin is in charge of which kind.
//!
//! Each `WasmPlugin`'s status has a copy of its claims. That wakes the plugins that wait for a
//! claim, and keeps a restart from changing which plugin holds it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::capi::Role;
use crate::kube::cache::Read;
use crate::kube::names::qualified;
use crate::kube::{Code, FieldPath, Key, Predicate, Projection, Selection, Window};
use crate::plugin::error::{LoadResult, Reason};
use crate::plugin::plugin_store::PluginStore;
use crate::plugin::status::wasm_plugin;
use crate::sandbox::Description;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    group: String,
    kind: String,
    role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    finalizer: Option<String>,
}

impl Claim {
    pub fn is_among(&self, claims: &[Self]) -> bool {
        claims.iter().any(|claim| claim.is_on_same_kind(self))
    }

    fn is_on_same_kind(&self, other: &Self) -> bool {
        self.group == other.group && self.kind == other.kind
    }
}

pub fn of_description(description: &Description) -> Vec<Claim> {
    let specs = description.controllers.iter();
    let claims = specs.filter(|it| it.manages_lifecycle()).map(|spec| Claim {
        group: spec.group.clone(),
        kind: spec.kind.clone(),
        role: spec.role,
        finalizer: spec.finalizer.clone(),
    });
    claims.collect()
}

/// The claims of the plugins that this process has run.
#[derive(Default)]
pub struct Claims(tokio::sync::Mutex<HashMap<Key, Vec<Claim>>>);

impl Claims {
    /// Replaces a plugin's claims, unless another plugin holds one of them.
    pub async fn set(&self, store: &mut PluginStore<'_>, wanted: Vec<Claim>) -> LoadResult<()> {
        let mut granted = self.0.lock().await;
        let fields = [&["status", "claims"][..], &["metadata", "labels"]].map(FieldPath::of);
        let resource = wasm_plugin::resource();
        let statuses = store.list(&resource, None, Projection::new(fields)).await?;
        let statuses = statuses.iter().map(|found| found.value());
        let mut held = HashMap::new();
        for status in statuses.filter(|found| store.is_ours(found)) {
            let plugin = store.plugin.sibling(wasm_plugin::plugin_of(&status));
            let claims = Vec::<Claim>::deserialize(&status["status"]["claims"]);
            held.insert(plugin, claims.unwrap_or_default());
        }
        held.extend(granted.clone());
        let own = granted.get(store.plugin).map_or(&[][..], Vec::as_slice);
        let new = Vec::from_iter(wanted.iter().filter(|claim| !claim.is_among(own)));
        for (other, held) in held.iter().filter(|(other, _)| *other != store.plugin) {
            if let Some(claim) = new.iter().find(|claim| claim.is_among(held)) {
                let kind = qualified(&claim.kind, &claim.group);
                let other = &other.name;
                let message =
                    format!("plugin {other} is in charge of {kind}; remove one of the two");
                return Err(Reason::Conflict.because(message));
            }
        }
        granted.insert(store.plugin.clone(), wanted.clone());
        let note = |object: &mut Value| object["status"]["claims"] = json!(wanted);
        Ok(wasm_plugin::update(store, note).await?)
    }

    /// The caller must then delete the plugin's status, which holds the copy.
    pub async fn release(&self, plugin: &Key) {
        self.0.lock().await.remove(plugin);
    }
}

/// Refuses a revision after which no controller would release a finalizer that objects carry.
pub async fn check_finalizers(
    store: &mut PluginStore<'_>,
    before: &[Claim],
    description: &Description,
) -> LoadResult<()> {
    let wanted = of_description(description);
    for held in before {
        let is_kept =
            |claim: &Claim| claim.is_on_same_kind(held) && claim.finalizer == held.finalizer;
        let Some(finalizer) = &held.finalizer else {
            continue;
        };
        if wanted.iter().any(is_kept) || description.ceded_finalizers.contains(finalizer) {
            continue;
        }
        let resource = match store.cache.discover(&held.group, &held.kind, &[]).await {
            Err(error) if error.code == Code::UnknownKind => continue,
            found => found?.resource,
        };
        let has_finalizer = Predicate::equals(&["metadata", "finalizers"], finalizer);
        let carrying = Selection::matching(has_finalizer, Projection::metadata(&["uid"]));
        let mut read = Read::of(carrying);
        read.window = Window::FIRST;
        let carriers = store.tracker.list(store.cache, &resource, read).await?;
        if let Some(object) = carriers.first() {
            let message = format!(
                "the revision drops the finalizer {finalizer}, which {} {} still carries",
                held.kind, object.key
            );
            return Err(Reason::FinalizerInUse.because(message));
        }
    }
    Ok(())
}
