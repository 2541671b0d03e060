//! Builds the project after each save, and applies what has built.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use capwasm_testenv::ProcessGroup;
use serde_json::Value;
use tempfile::TempDir;

use super::sources::Sources;
use super::{Applied, Cluster, Options, seconds};
use crate::author::toolchain::{self, Purpose};
use crate::author::{crds, progress};
use crate::capi::crd;
use crate::kube::names::check_plugin_name;
use crate::plugin::load::OpenedPlugin;
use crate::plugin::manifest::{Rollback, Source};
use crate::plugin::source::bundle::{self, Bundle};
use crate::plugin::source::chunks;
use crate::util::{Positive, yaml};

pub struct Builder<'a> {
    options: &'a Options,
    sources: Sources,
    /// Dropping this ends a build that is under way.
    tools: ProcessGroup,
    temporary_folder: TempDir,
}

/// A revision that is ready to be applied.
pub struct Built {
    plugin: OpenedPlugin,
    crds: Vec<Value>,
    objects: Vec<Value>,
    steps: Steps,
    saved_at: Option<Instant>,
}

/// The steps from a save to an applied revision, each with its duration.
#[derive(Default)]
struct Steps(Vec<String>);

impl Steps {
    async fn time<T>(&mut self, name: &str, step: impl Future<Output = T>) -> T {
        let started = Instant::now();
        let result = step.await;
        self.0
            .push(format!("{name} {}", seconds(started.elapsed())));
        result
    }
}

impl<'a> Builder<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let temporary_folder = TempDir::with_prefix("capwasm-build-")?;
        Ok(Self {
            options,
            sources: Sources::new(&options.project.folder),
            tools: ProcessGroup::new(temporary_folder.path())?,
            temporary_folder,
        })
    }

    /// Applies the first build, and then one for each save.
    pub async fn run(&mut self, cluster: &Cluster, mut built: Result<Built>) -> Infallible {
        loop {
            if let Err(error) = async { apply(cluster, built?).await }.await {
                format!("error: {error:#}").lines().for_each(progress::show);
                progress::show(match cluster.applied() {
                    Some(_) => "The last good revision goes on. Waiting for a save.",
                    None => "Nothing is applied yet. Waiting for a save.",
                });
            }
            let save = self.sources.next_save().await;
            progress::show(&format!(
                "Building, because {} has changed",
                save.file.display()
            ));
            built = self.build(Some(save.seen_at)).await;
        }
    }

    pub async fn build(&mut self, saved_at: Option<Instant>) -> Result<Built> {
        let options = self.options;
        let mut steps = Steps::default();
        let purpose = Purpose::Development {
            process_group: self.tools.id(),
            temporary_folder: self.temporary_folder.path().into(),
        };
        let project = options.project.clone();
        let build = tokio::task::spawn_blocking(move || toolchain::build(&project, purpose));
        let file = steps.time("build", build).await?;
        self.sources.accept_lock_files();

        let file = file?;
        let load = OpenedPlugin::open(&file, options.settings.clone(), &options.compiler);
        let plugin = steps.time("load", load).await?;
        let pack = async {
            options.project.write_component(&plugin, None)?;
            options.project.write_crds(&plugin)?;
            self.pack(&plugin)
        };
        Ok(Built {
            objects: steps.time("pack", pack).await?,
            crds: self.crds(&plugin)?,
            plugin,
            steps,
            saved_at,
        })
    }

    fn pack(&self, plugin: &OpenedPlugin) -> Result<Vec<Value>> {
        let name = &plugin.description.name;
        check_plugin_name(name)
            .map_err(|rule| anyhow!("the plugin cannot be called {name}: {rule}"))?;
        let chunks = chunks::split_quickly(&plugin.component)?;
        let mut manifest = plugin.manifest(self.options.origins.clone());
        manifest.source = Source::Chunks(Positive(chunks.len()));
        // A rollback would hide a panic behind the results of older code.
        if self.options.cluster.is_none() {
            manifest.rollback = Rollback::OFF;
        }
        Ok(bundle::objects(&Bundle {
            plugin: name,
            namespace: &self.options.plugin_namespace,
            manifest: &manifest,
            chunks: &chunks,
            description: &plugin.description,
            canary: None,
        }))
    }

    fn crds(&self, plugin: &OpenedPlugin) -> Result<Vec<Value>> {
        let Some(text) = crds::handwritten(&self.options.project.folder) else {
            let kinds = plugin.description.kinds.iter();
            return Ok(kinds.flat_map(crd::definitions).collect());
        };
        let file = crds::FILE;
        let mut crds: Vec<Value> = yaml::read_all(&text).map_err(|it| anyhow!("{file}: {it}"))?;
        crds.retain(|document| !document.is_null());
        let is_crd = |it: &Value| {
            it["kind"] == "CustomResourceDefinition" && it["metadata"]["name"].is_string()
        };
        ensure!(
            crds.iter().all(is_crd),
            "{file} must hold only CRDs, each with a name"
        );
        Ok(crds)
    }
}

async fn apply(cluster: &Cluster, mut built: Built) -> Result<()> {
    let description = built.plugin.description;
    let name = description.name;
    let mut controllers = description.controllers;
    if let Some(earlier) = cluster.applied() {
        // The plugin of the earlier name would keep its kinds from this one.
        ensure!(
            earlier.name == name,
            "the plugin's name has changed from {} to {name}; change it back, or start `capwasm dev` again",
            earlier.name
        );
        for old in &earlier.controllers {
            if !controllers
                .iter()
                .any(|new| new.name() == old.name() && new.finalizer == old.finalizer)
            {
                controllers.push(old.clone());
            }
        }
    }
    let apply = async {
        cluster.apply_crds(&built.crds).await?;
        cluster.apply_plugin(&name, &built.objects).await
    };
    built.steps.time("apply", apply).await?;

    let digest = built.plugin.digest;
    let label = format!("{name} {} ({})", description.version, digest.short());
    progress::show(&format!("Applied {label}: {}", built.steps.0.join(", ")));
    *cluster.applied.lock() = Some(Arc::new(Applied {
        name,
        digest,
        label,
        controllers,
        saved_at: built.saved_at,
    }));
    Ok(())
}
