//! Loads a plugin's file as the host would, so that it fails in a command rather than there.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;

use super::StandalonePlugin;
use crate::plugin::compile::compiler::Compiler;
use crate::plugin::compile::component;
use crate::plugin::manifest::{Manifest, Setting};
use crate::sandbox::{Description, Grants, OriginPattern};
use crate::util::Digest;

pub struct OpenedPlugin {
    pub component: Vec<u8>,
    pub digest: Digest,
    pub settings: BTreeMap<String, String>,
    pub description: Description,
}

impl OpenedPlugin {
    /// `file` holds a component or a core module.
    pub async fn open(
        file: &Path,
        settings: BTreeMap<String, String>,
        compiler: &Compiler,
    ) -> anyhow::Result<Self> {
        let component = component::read(file)?;
        let digest = Digest::of(&component);
        let json = serde_json::to_string(&settings)?;
        let describe = async {
            let program = compiler.load(&component, &digest).await?;
            compiler.describe(&program, &json).await
        };
        let description = describe.await.with_context(|| file.display().to_string())?;
        Ok(Self {
            component,
            digest,
            settings,
            description,
        })
    }

    /// Returns a manifest without a source, which grants what the plugin wants and `origins`.
    pub fn manifest(&self, origins: Vec<OriginPattern>) -> Manifest {
        let mut grants = self.description.wanted_grants();
        grants.add(Grants {
            http: origins,
            ..Grants::default()
        });
        Manifest {
            settings: Setting::texts(self.settings.clone()),
            grants,
            ..Manifest::new(self.digest.clone())
        }
    }

    pub fn into_standalone(self, origins: Vec<OriginPattern>) -> StandalonePlugin {
        StandalonePlugin {
            component: Some(self.component),
            ..StandalonePlugin::new(self.description.name, self.settings, origins)
        }
    }
}
