//! A component in a registry, in the CNCF's Wasm OCI artifact layout.

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use wasmparser::{ComponentExternalKind, ComponentTypeRef, Parser, Payload};

use super::client::Repository;
use crate::plugin::compile::component;
use crate::plugin::error::{LoadResult, Reason};
use crate::util::{Digest, Size};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
/// A registry answers "not found" for a type that is not listed, which would mislead.
const ACCEPTED_TYPES: [&str; 4] = [
    MANIFEST_TYPE,
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    digest: Digest,
    size: usize,
}

impl Descriptor {
    fn of(media_type: &str, blob: &[u8]) -> Self {
        Self {
            media_type: media_type.into(),
            digest: Digest::of(blob),
            size: blob.len(),
        }
    }
}

/// The blobs and the manifest that are pushed. The same file always makes the same artifact.
pub struct Artifact {
    component: Vec<u8>,
    config: Vec<u8>,
    manifest: Vec<u8>,
}

impl Artifact {
    /// `oras pull` saves the component as `file_name`.
    pub fn new(component: Vec<u8>, file_name: &str) -> anyhow::Result<Self> {
        let (imports, exports) = names(&component).context("the component is damaged")?;
        ensure!(
            exports.contains(&"describe") && exports.contains(&"reconcile"),
            "the component is no plugin: it must export describe and reconcile"
        );
        let mut layer = json!(Descriptor::of(LAYER_TYPE, &component));
        let config = serde_json::to_vec(&json!({
            // Other tools require a time, and the present one would change the digest.
            "created": "1970-01-01T00:00:00Z",
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [layer["digest"]],
            "component": {"imports": imports, "exports": exports},
        }))?;
        layer["annotations"] = json!({"org.opencontainers.image.title": file_name});
        let manifest = serde_json::to_vec(&json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": Descriptor::of(CONFIG_TYPE, &config),
            "layers": [layer],
        }))?;
        Ok(Self {
            component,
            config,
            manifest,
        })
    }

    /// Returns the digest of the manifest.
    pub async fn push(&self, to: &mut Repository, tag: Option<&str>) -> LoadResult<Digest> {
        let digest = Digest::of(&self.manifest);
        let name = tag.map_or_else(|| digest.to_string(), Into::into);
        to.put_blob(&self.config).await?;
        to.put_blob(&self.component).await?;
        to.put_manifest(&name, MANIFEST_TYPE, &self.manifest)
            .await?;
        Ok(digest)
    }
}

/// The imports and exports of the outermost component, except types.
fn names(component: &[u8]) -> wasmparser::Result<(Vec<&str>, Vec<&str>)> {
    let mut imports = Vec::new();
    let mut exports = Vec::new();
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(component) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    let import = import?;
                    if !matches!(import.ty, ComponentTypeRef::Type(_)) {
                        imports.push(import.name.name);
                    }
                }
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    let export = export?;
                    if export.kind != ComponentExternalKind::Type {
                        exports.push(export.name.name);
                    }
                }
            }
            _ => {}
        }
    }
    Ok((imports, exports))
}

/// Returns the component that `wanted` names, from the artifact with this `manifest`.
/// An error is permanent if the artifact itself is at fault, since its digest fixes its content.
pub async fn pull(
    from: &mut Repository,
    manifest: &Digest,
    wanted: &Digest,
) -> LoadResult<Vec<u8>> {
    let body = from.manifest(manifest, &ACCEPTED_TYPES).await?;
    verify("manifest", &body, manifest)?;
    let component = from.blob(wanted, layer_size(&body, wanted)?).await?;
    verify("layer", &component, wanted)?;
    component::check(&component)?;
    Ok(component)
}

fn verify(what: &str, bytes: &[u8], digest: &Digest) -> LoadResult<()> {
    if Digest::of(bytes) == *digest {
        return Ok(());
    }
    let message = format!("the {what} that the registry sent differs from its digest");
    Err(Reason::Corrupt.because(message).retry_seldom())
}

/// The digest alone decides what runs, so media types only serve to explain a mistake.
fn layer_size(manifest: &[u8], wanted: &Digest) -> LoadResult<Size> {
    #[derive(Deserialize)]
    struct OneLayer {
        layers: [Descriptor; 1],
    }
    let not_wasm = || {
        Reason::NotAComponent.because(format!(
            "this is no Wasm artifact, whose manifest has one layer, of type {LAYER_TYPE}"
        ))
    };
    let OneLayer { layers: [layer] } = serde_json::from_slice(manifest).map_err(|_| not_wasm())?;
    if layer.digest != *wanted {
        if layer.media_type != LAYER_TYPE {
            return Err(not_wasm());
        }
        return Err(Reason::Corrupt.because(format!(
            "the artifact holds {}, but plugin.yaml says {wanted}; pack the component that was pushed",
            layer.digest
        )));
    }
    if layer.size > component::MAX_SIZE.0 {
        return Err(component::too_large());
    }
    Ok(Size(layer.size))
}

#[cfg(test)]
mod tests {
    use super::Reason::*;
    use super::*;

    #[test]
    fn only_a_manifest_of_the_wanted_component_alone_leads_to_a_download() {
        let wanted = Digest::of(b"wanted");
        let layer = |media_type, content: &[u8], size: usize| json!({"mediaType": media_type, "digest": Digest::of(content), "size": size});
        let tar = "application/x-tar";
        let good = layer(LAYER_TYPE, b"wanted", 6);
        let huge = layer(LAYER_TYPE, b"wanted", component::MAX_SIZE.0 + 1);
        let other = |media_type| layer(media_type, b"other", 5);
        for (manifest, expected) in [
            (json!({"layers": [good]}), Ok(Size(6))),
            (json!({"layers": [layer(tar, b"wanted", 6)]}), Ok(Size(6))),
            (json!({"layers": [huge]}), Err(TooLarge)),
            (json!({"layers": [other(LAYER_TYPE)]}), Err(Corrupt)),
            (json!({"layers": [other(tar)]}), Err(NotAComponent)),
            (json!({"layers": [good, good]}), Err(NotAComponent)),
            (json!({"layers": []}), Err(NotAComponent)),
            (json!({"manifests": [good]}), Err(NotAComponent)),
        ] {
            let size = layer_size(manifest.to_string().as_bytes(), &wanted);
            assert_eq!(size.map_err(|error| error.reason), expected, "{manifest}");
        }
    }
}
