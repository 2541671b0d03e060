//! Splits a component into compressed chunks that each fit a ConfigMap, and joins them again.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::Value;

use super::config_maps::text;
use crate::kube::metadata::annotation;
use crate::kube::names::DIGEST_ANNOTATION;
use crate::plugin::compile::component;
use crate::plugin::error::{LoadResult, Reason};
use crate::util::Digest;

/// Client-side `kubectl apply` copies an object into an annotation of at most
/// 256 KiB. In base64 this leaves 16 KiB of that for `plugin.yaml`.
pub const CHUNK_SIZE: usize = 180 * 1024;
pub const MAX_CHUNKS: usize = 128;

const COMPRESSED_KEY: &str = "plugin.wasm.zst";
const PLAIN_KEY: &str = "plugin.wasm";
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
/// Higher levels take many times as long to save a few percent.
const ZSTD_LEVEL: i32 = 15;
/// This is about forty times as fast, and leaves an eighth more.
const QUICK_ZSTD_LEVEL: i32 = 3;

pub type Chunk = Vec<u8>;

pub fn split(component: &[u8]) -> LoadResult<Vec<Chunk>> {
    split_at_level(component, ZSTD_LEVEL)
}

/// Splits a component whose chunks are not kept for long.
pub fn split_quickly(component: &[u8]) -> LoadResult<Vec<Chunk>> {
    split_at_level(component, QUICK_ZSTD_LEVEL)
}

fn split_at_level(component: &[u8], level: i32) -> LoadResult<Vec<Chunk>> {
    let compressed = zstd::bulk::compress(component, level)
        .map_err(|error| Reason::Unavailable.because(format!("compressing: {error}")))?;
    let chunks: Vec<_> = compressed.chunks(CHUNK_SIZE).map(Vec::from).collect();
    check_count(chunks.len())?;
    Ok(chunks)
}

pub fn check_count(count: usize) -> LoadResult<()> {
    if count > MAX_CHUNKS {
        let message = format!("the component takes {count} chunks, and {MAX_CHUNKS} are allowed");
        return Err(Reason::TooLarge.because(message));
    }
    Ok(())
}

/// Returns the component, once it is known to be the one that `digest` names.
pub fn assemble(chunks: &[Chunk], digest: &Digest) -> LoadResult<Vec<u8>> {
    let mut bytes = chunks.concat();
    if bytes.starts_with(ZSTD_MAGIC) {
        bytes = decompress(&bytes).map_err(|error| {
            Reason::Corrupt.because(format!("the component is truncated or damaged: {error}"))
        })?;
    }
    if bytes.len() > component::MAX_SIZE.0 {
        return Err(component::too_large());
    }
    let actual = Digest::of(&bytes);
    if actual != *digest {
        let message = format!("the component's digest is {actual}, but plugin.yaml says {digest}");
        return Err(Reason::Corrupt.because(message));
    }
    component::check(&bytes)?;
    Ok(bytes)
}

/// Identifies these exact chunks, which another compression of the same component would not match.
pub fn digest(chunks: &[Chunk]) -> Digest {
    let digests = String::from_iter(chunks.iter().map(|it| Digest::of(it).to_string()));
    Digest::of(digests.as_bytes())
}

/// Stops one byte past the limit, however much the input would expand to.
fn decompress(compressed: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut decoder = zstd::Decoder::with_buffer(compressed)?;
    decoder.window_log_max(27)?;
    component::MAX_SIZE.read_past(decoder)
}

/// The first chunk is in the plugin's own ConfigMap.
pub fn config_map_name(plugin: &str, index: usize) -> String {
    match index {
        0 => plugin.into(),
        _ => format!("{plugin}-chunk-{index}"),
    }
}

/// A ConfigMap whose `label` has the plugin's name as its value.
pub fn empty_config_map(name: &str, (label, plugin): (&str, &str)) -> ConfigMap {
    let mut config_map = ConfigMap::default();
    config_map.metadata.name = Some(name.into());
    config_map.labels_mut().insert(label.into(), plugin.into());
    config_map
}

/// A ConfigMap with one chunk of the component `digest`.
pub fn config_map(name: &str, label: (&str, &str), digest: &Digest, chunk: &[u8]) -> ConfigMap {
    let mut config_map = empty_config_map(name, label);
    config_map.metadata.annotations = Some([(DIGEST_ANNOTATION.into(), digest.to_string())].into());
    config_map.binary_data = Some([(COMPRESSED_KEY.into(), ByteString(chunk.into()))].into());
    config_map
}

pub fn chunk_in(config_map: &ConfigMap) -> LoadResult<Chunk> {
    let binary = |key| Some(config_map.binary_data.as_ref()?.get(key)?.0.clone());
    // kubectl puts a chunk that happens to be valid UTF-8 under `data`.
    let under = |key| binary(key).or_else(|| text(config_map, key).map(Vec::from));
    let chunk = under(COMPRESSED_KEY).or_else(|| under(PLAIN_KEY));
    let name = config_map.name_any();
    chunk.ok_or_else(|| {
        Reason::Corrupt.because(format!("ConfigMap {name} has no key {COMPRESSED_KEY}"))
    })
}

/// Whether a chunk is left over from another revision, or has arrived early for the next.
pub fn is_of_another_digest(config_map: &Value, digest: &Digest) -> bool {
    annotation(config_map, DIGEST_ANNOTATION).is_some_and(|marked| marked != digest.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &[u8] = b"\0asm\x0d\0\x01\0";

    fn incompressible_component() -> Vec<u8> {
        let mut noise = vec![0; 2 * CHUNK_SIZE];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        [HEADER, &noise].concat()
    }

    fn reason(chunks: &[Chunk], of: &[u8]) -> Reason {
        assemble(chunks, &Digest::of(of)).unwrap_err().reason
    }

    #[test]
    fn a_component_comes_back_from_its_chunks_or_from_plain_bytes() {
        let component = incompressible_component();
        let digest = Digest::of(&component);
        let chunks = split(&component).unwrap();
        assert_eq!(chunks.len(), 3);
        for chunks in [chunks, vec![component.clone()]] {
            assert_eq!(assemble(&chunks, &digest).as_ref(), Ok(&component));
        }
    }

    #[test]
    fn damage_of_any_kind_is_found() {
        let component = incompressible_component();
        let chunks = split(&component).unwrap();
        let mut flipped = chunks.clone();
        flipped[1][100] ^= 1;
        let reordered = [0, 2, 1].map(|index| chunks[index].clone());
        for damaged in [&chunks[..2], &chunks[1..], &flipped, &reordered, &[]] {
            assert_eq!(reason(damaged, &component), Reason::Corrupt);
        }
    }

    #[test]
    fn a_file_that_is_no_component_is_refused_as_such() {
        for file in [&b"\x7fELF"[..], b"\0asm\x01\0\0\0"] {
            assert_eq!(reason(&split(file).unwrap(), file), Reason::NotAComponent);
        }
    }
}
