//! Turns a manifest and its component into a revision that is ready to run: it resolves the
//! settings, and then assembles, verifies, compiles and describes the component.

mod file;
mod standalone;
mod task;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};
use tokio::sync::Semaphore;

pub use self::file::OpenedPlugin;
pub use self::standalone::StandalonePlugin;
pub(super) use self::task::{Load, Polled};
use crate::kube::{Fence, Key, Resource};
use crate::plugin::compile::compiler::Compiler;
use crate::plugin::error::{LoadError, LoadResult, Reason};
use crate::plugin::loaded_revision::{Code, Revision};
use crate::plugin::manifest::{Manifest, SecretRef, Setting};
use crate::plugin::plugin_store::PluginStore;
use crate::plugin::source::chunks::{self, Chunk};
use crate::reconcile::revision::authorizer::Authorizer;
use crate::reconcile::revision::environment::Environment;
use crate::reconcile::sharing::allowed_namespaces::AllowedNamespaces;
use crate::reconcile::{self, Capacity, GrantLimit, Settings};
use crate::util::base64_bytes::decode;
use crate::util::{Redactor, Size};

/// Each load holds an uncompressed component while it waits for the compiler.
const MAX_CONCURRENT_LOADS: usize = 16;

pub struct Loader {
    pub compiler: Compiler,
    capacity: Arc<Capacity>,
    /// The fence that the plugins' HTTP requests must pass.
    http_fence: Fence,
    loads: Semaphore,
}

/// Everything that a load needs, so that it reads nothing from the cluster.
struct LoadRequest {
    plugin: Key,
    manifest: Manifest,
    settings: Settings,
    redactor: Redactor,
    chunks: Arc<[Chunk]>,
    grant_limit: Arc<GrantLimit>,
}

impl Loader {
    pub fn new(compiler: Compiler, capacity: Arc<Capacity>, http_fence: Fence) -> Self {
        Self {
            compiler,
            capacity,
            http_fence,
            loads: Semaphore::new(MAX_CONCURRENT_LOADS),
        }
    }

    /// A loader for a command that runs one pass at a time, outside a host.
    pub fn standalone(compiler: Compiler) -> Self {
        Self::new(compiler, Capacity::of_host(2, Size(8 << 30)), Fence::open())
    }

    /// Returns a revision whose component has the manifest's digest, and which is granted all
    /// that it requires. No error quotes a Secret. Cancelling this kills the compiler's process.
    async fn load(&self, request: LoadRequest) -> LoadResult<Arc<Revision>> {
        let _permit = self.loads.acquire().await;
        let redactor = request.redactor.clone();
        self.build(request).await.map_err(|error| LoadError {
            message: redactor.clean(error.message),
            ..error
        })
    }

    async fn build(&self, request: LoadRequest) -> LoadResult<Arc<Revision>> {
        let manifest = request.manifest;
        let settings = request.settings;
        let chunks = Arc::clone(&request.chunks);
        let digest = manifest.digest.clone();
        let assemble = move || (chunks::assemble(&chunks, &digest), chunks::digest(&chunks));
        let (component, chunks_digest) = tokio::task::spawn_blocking(assemble).await?;
        let program = self.compiler.load(&component?, &manifest.digest).await?;
        let description = self.compiler.describe(&program, &settings.json).await?;

        let missing = manifest.grants.missing(&description.required_grants());
        if !missing.is_empty() {
            return Err(Reason::MissingGrants.because(format!(
                "the plugin wants more; add {} in site.yaml or plugin.yaml",
                missing.join(", ")
            )));
        }
        let authorizer = Authorizer {
            grants: manifest.grants.clone(),
            grant_limit: request.grant_limit,
            plugin_namespace: request.plugin.namespace,
            plugin_name: Arc::clone(&request.plugin.name),
        };
        let redactor = request.redactor;
        let limits = manifest.limits.resolve();
        let fence = self.http_fence.clone();
        let environment = Environment::new(settings.clone(), redactor, authorizer, limits, fence);
        let runtime = reconcile::revision::Revision::new(
            request.plugin.name,
            manifest.digest.clone(),
            manifest.rollback.failure_limit(),
            (program, description.clone()),
            environment,
            &self.capacity,
        );
        Ok(Arc::new(Revision {
            label: runtime.to_string(),
            manifest,
            settings,
            description,
            code: Code {
                runtime,
                chunks: request.chunks,
                chunks_digest,
            },
        }))
    }
}

/// Replaces each reference to a Secret with its value. The redactor knows those values.
async fn resolve_settings(
    store: &mut PluginStore<'_>,
    manifest: &Manifest,
) -> LoadResult<(Settings, Redactor)> {
    let mut settings = Map::new();
    let mut redactor = Redactor::default();
    let mut confined = BTreeMap::new();
    for (setting, value) in &manifest.settings {
        let SecretRef { name, key } = match value {
            Setting::Secret { secret_ref } => secret_ref,
            Setting::Value(value) => {
                settings.insert(setting.clone(), value.clone());
                continue;
            }
        };
        let unusable = |problem: &str| {
            Reason::MissingSecret.because(format!("setting {setting}: Secret {name} {problem}"))
        };
        let secret = store.get(&Resource::secrets(), name).await?;
        let secret = secret.ok_or_else(|| unusable("does not exist in the plugin namespace"))?;
        confined.extend(AllowedNamespaces::of(&secret).map(|it| (setting.clone(), it)));
        let bytes =
            decode(&secret["data"][key]).ok_or_else(|| unusable(&format!("has no key {key}")))?;
        let text =
            str::from_utf8(&bytes).map_err(|_| unusable(&format!("holds no text under {key}")))?;
        // `echo` and editors add what no password or token means to have.
        let text = text.trim_start_matches('\u{feff}').trim();
        redactor.learn(text.as_bytes());
        settings.insert(setting.clone(), text.into());
    }
    let json = Value::from(settings).to_string();
    Ok((Settings { json, confined }, redactor))
}
