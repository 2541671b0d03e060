//! From a manifest and its ConfigMaps to a revision that is ready to run.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::OptionFuture;
use serde_json::{Map, Value};

use super::chunks::{self, Chunk};
use super::compile::compiler::Compiler;
use super::error::{LoadError, Reason};
use super::manifest::{Manifest, SecretRef, Setting};
use super::notice::Notice;
use super::store::PluginStore;
use crate::kube::client::resource::Resource;
use crate::kube::fence::Fence;
use crate::reconcile::calls::authority::{Authority, Ceiling};
use crate::reconcile::calls::environment::Environment;
use crate::reconcile::capacity::Capacity;
use crate::reconcile::revision;
use crate::reconcile::settings::Settings;
use crate::reconcile::sharing::AllowedNamespaces;
use crate::sandbox::rival::Rival;
use crate::util::base64_bytes::decode;
use crate::util::redact::Redactor;
use crate::util::units::Size;

/// A revision that can run, with the manifest that it was loaded from.
pub struct Revision {
    pub manifest: Manifest,
    pub runtime: Arc<revision::Revision>,
}

impl Revision {
    /// Whether running `other` instead would change nothing.
    pub fn is_same(&self, other: &Self) -> bool {
        self.manifest == other.manifest && self.environment.settings == other.environment.settings
    }

    /// Whether it is the same component with the same settings, grants and limits, from wherever.
    pub fn does_the_same_as(&self, other: &Self) -> bool {
        self.manifest.digest == other.manifest.digest
            && self.manifest.grants.is_like(&other.manifest.grants)
            && self.manifest.limits == other.manifest.limits
            && self.environment.settings == other.environment.settings
    }

    pub fn rivals(&self) -> &[Rival] {
        (self.manifest.rivals.as_ref()).unwrap_or(&self.description.rivals)
    }
}

impl std::ops::Deref for Revision {
    type Target = revision::Revision;

    fn deref(&self) -> &Self::Target {
        &self.runtime
    }
}

impl std::fmt::Display for Revision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.runtime.fmt(f)
    }
}

/// A revision, and the chunks from which a copy of it can be kept.
#[derive(Clone)]
pub struct Loaded {
    pub revision: Arc<Revision>,
    pub chunks: Arc<[Chunk]>,
}

/// Where the chunks of a component are.
pub enum Supply {
    /// In the ConfigMaps with these names.
    Shelved(Vec<String>),
    Held(Arc<[Chunk]>),
}

impl Supply {
    pub fn shelved(count: usize, name: impl Fn(usize) -> String) -> Result<Self, LoadError> {
        chunks::check_count(count)?;
        Ok(Self::Shelved((0..count).map(name).collect()))
    }

    pub async fn read(self, store: &mut PluginStore<'_>) -> Result<Arc<[Chunk]>, LoadError> {
        let names = match self {
            Self::Shelved(names) => names,
            Self::Held(chunks) => return Ok(chunks),
        };
        let mut chunks = Vec::new();
        for name in &names {
            let config_map = store.config_map(name).await?;
            chunks.push(chunks::chunk_in(
                &config_map.ok_or_else(|| waiting_for(&[name]))?,
            )?);
        }
        Ok(chunks.into())
    }
}

/// The last load, which is not repeated while its inputs stay the same.
pub struct Attempt {
    inputs: Inputs,
    result: Result<Loaded, LoadError>,
}

#[derive(PartialEq)]
struct Inputs {
    manifest: Manifest,
    settings: Settings,
    chunk_versions: Vec<u64>,
}

pub struct Loader {
    pub compiler: Compiler,
    pub capacity: Arc<Capacity>,
    /// What the plugins' HTTP requests must pass.
    pub http_fence: Fence,
}

impl Loader {
    /// For a process that is no host, and runs one pass at a time.
    pub fn standalone(compiler: Compiler) -> Self {
        Self {
            compiler,
            capacity: Capacity::of_host(2, Size(8 << 30)),
            http_fence: Fence::open(),
        }
    }

    /// `notice` is shown if the component has to be compiled.
    pub async fn load(
        &self,
        store: &mut PluginStore<'_>,
        manifest: Manifest,
        supply: Supply,
        ceiling: &Arc<Ceiling>,
        last: &mut Option<Attempt>,
        notice: Option<Notice>,
    ) -> Result<Loaded, LoadError> {
        let chunk_versions = match &supply {
            Supply::Shelved(names) => chunk_versions(store, &manifest, names).await?,
            Supply::Held(_) => Vec::new(),
        };
        let (settings, redactor) = resolve_settings(store, &manifest).await?;
        let inputs = Inputs {
            manifest,
            settings,
            chunk_versions,
        };
        if let Some(attempt) = last.as_ref().filter(|attempt| attempt.inputs == inputs) {
            return attempt.result.clone();
        }

        let authority = Authority {
            grants: inputs.manifest.grants.clone(),
            ceiling: Arc::clone(ceiling),
            plugin_namespace: Arc::clone(&store.plugin.namespace),
            plugin_name: Arc::clone(&store.plugin.name),
        };
        let limits = inputs.manifest.limits.resolve();
        let (settings, fence) = (inputs.settings.clone(), self.http_fence.clone());
        let environment = Environment::new(settings, redactor.clone(), authority, limits, fence);
        let result = self
            .build(store, inputs.manifest.clone(), supply, environment, notice)
            .await;
        let result = result.map_err(|refusal| LoadError {
            message: redactor.clean(refusal.message),
            ..refusal
        });
        let is_final = !result.as_ref().is_err_and(LoadError::is_transient);
        *last = is_final.then(|| Attempt {
            inputs,
            result: result.clone(),
        });
        result
    }

    async fn build(
        &self,
        store: &mut PluginStore<'_>,
        manifest: Manifest,
        supply: Supply,
        environment: Environment,
        notice: Option<Notice>,
    ) -> Result<Loaded, LoadError> {
        let chunks = supply.read(store).await?;
        let (pieces, digest) = (Arc::clone(&chunks), manifest.digest.clone());
        let component =
            tokio::task::spawn_blocking(move || chunks::assemble(&pieces, &digest)).await;
        let component =
            component.map_err(|error| Reason::Unavailable.because(error.to_string()))??;
        let notice = notice.filter(|_| !self.compiler.has(&manifest.digest));
        let showing = OptionFuture::from(notice.map(|notice| notice.show(store, &manifest.digest)));
        let (program, _) = tokio::join!(self.compiler.load(&component, &manifest.digest), showing);
        let program = program?;
        let description = self
            .compiler
            .describe(&program, &environment.settings.json)
            .await?;

        let missing = manifest.grants.missing(&description.required_grants());
        if !missing.is_empty() {
            let message = format!(
                "the plugin wants more; add {} in site.yaml or plugin.yaml",
                missing.join(", ")
            );
            return Err(Reason::MissingGrants.because(message));
        }
        let name = Arc::clone(&store.plugin.name);
        let runtime = revision::Revision::new(
            name,
            manifest.digest.clone(),
            manifest.rollback.strikes(),
            (program, description),
            environment,
            &self.capacity,
        );
        let revision = Arc::new(Revision { manifest, runtime });
        Ok(Loaded { revision, chunks })
    }
}

async fn chunk_versions(
    store: &mut PluginStore<'_>,
    manifest: &Manifest,
    names: &[String],
) -> Result<Vec<u64>, LoadError> {
    let (mut versions, mut missing) = (Vec::new(), Vec::new());
    for (index, name) in names.iter().enumerate() {
        match store.config_map_metadata(name).await? {
            // The chunk beside plugin.yaml always came with it.
            Some(found) if index == 0 => versions.push(found.version),
            Some(found) if !chunks::is_of_another_digest(&found.value(), &manifest.digest) => {
                versions.push(found.version);
            }
            _ => missing.push(name),
        }
    }
    if missing.is_empty() {
        Ok(versions)
    } else {
        Err(waiting_for(&missing))
    }
}

fn waiting_for(names: &[&String]) -> LoadError {
    let others = match names.len() - 1 {
        0 => String::new(),
        count => format!(", and {count} more"),
    };
    let message = format!(
        "ConfigMap {} is missing or of another digest{others}",
        names[0]
    );
    Reason::WaitingForChunks.because(message)
}

pub async fn resolve_settings(
    store: &mut PluginStore<'_>,
    manifest: &Manifest,
) -> Result<(Settings, Redactor), LoadError> {
    let (mut settings, mut redactor) = (Map::new(), Redactor::default());
    let mut confined = BTreeMap::new();
    for (setting, value) in &manifest.settings {
        let value = match value {
            Setting::Value(value) => value.clone(),
            Setting::Secret {
                secret_ref: SecretRef { name, key },
            } => {
                let unusable = |problem: &str| {
                    Reason::MissingSecret
                        .because(format!("setting {setting}: Secret {name} {problem}"))
                };
                let secret = store.get(&Resource::secrets(), name).await?;
                let secret =
                    secret.ok_or_else(|| unusable("does not exist in the plugin namespace"))?;
                confined.extend(AllowedNamespaces::of(&secret).map(|it| (setting.clone(), it)));
                let bytes = decode(&secret["data"][key])
                    .ok_or_else(|| unusable(&format!("has no key {key}")))?;
                let text = str::from_utf8(&bytes)
                    .map_err(|_| unusable(&format!("holds no text under {key}")))?;
                // `echo` and editors add what no password or token means to have.
                let text = text.trim_start_matches('\u{feff}').trim();
                redactor.learn(text.as_bytes());
                text.into()
            }
        };
        settings.insert(setting.clone(), value);
    }
    let json = Value::from(settings).to_string();
    Ok((Settings { json, confined }, redactor))
}
