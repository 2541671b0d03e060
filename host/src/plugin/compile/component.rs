//! Recognises components, and makes them out of core modules.

use std::fs::File;
use std::path::Path;

use anyhow::Context;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use crate::plugin::error::{LoadError, LoadResult, Reason};
use crate::util::Size;

/// This is over three times the size of a Python interpreter with its standard library.
pub const MAX_SIZE: Size = Size(64 * 1024 * 1024);

/// The package's declaration, in `world.wit`, must come first.
const WIT: &str = concat!(
    include_str!("../../../wit/world.wit"),
    include_str!("../../../wit/types.wit"),
    include_str!("../../../wit/pass.wit"),
    include_str!("../../../wit/kube.wit"),
    include_str!("../../../wit/http.wit"),
    include_str!("../../../wit/runtime.wit"),
    include_str!("../../../wit/operation.wit"),
    include_str!("../../../wit/shared.wit"),
);

const CORE_MODULE: &[u8] = b"\0asm\x01\0\0\0";

pub fn too_large() -> LoadError {
    Reason::TooLarge.because(format!("the component is larger than {MAX_SIZE}"))
}

pub fn check(bytes: &[u8]) -> LoadResult<()> {
    let problem = match bytes {
        _ if bytes.len() > MAX_SIZE.0 => return Err(too_large()),
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => return Ok(()),
        _ if bytes.starts_with(CORE_MODULE) => {
            "this is a core module; `capwasm pack` makes a component of it"
        }
        _ => "this is not WebAssembly",
    };
    Err(Reason::NotAComponent.because(problem))
}

/// Reads a component, or a core module as a component. An error names the file.
pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let read = || from_bytes(MAX_SIZE.read_past(File::open(path)?)?);
    read().with_context(|| path.display().to_string())
}

/// Passes a component through, and wraps a core module. A `wasm32-wasip1` module gets the
/// adapter to WASI 0.2.
fn from_bytes(mut bytes: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    if bytes.starts_with(CORE_MODULE) && bytes.len() <= MAX_SIZE.0 {
        bytes = wrap(bytes).context(
            "this core module cannot be made a component; is it whole, and built for capwasm:plugin?",
        )?;
    }
    check(&bytes)?;
    Ok(bytes)
}

fn wrap(mut module: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    // wit-bindgen leaves the world in a custom section, which Go's linker cannot write.
    let (without_world, _) = wit_component::metadata::decode(&module)?;
    if without_world.is_none() {
        let mut resolve = Resolve::new();
        let package = resolve.push_str("plugin.wit", WIT)?;
        let world = resolve.select_world(&[package], Some("plugin"))?;
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    }
    let mut encoder = ComponentEncoder::default();
    encoder.validate(true).module(&module)?;
    let name = WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME;
    let adapter = WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER;
    encoder.adapter(name, adapter)?.encode()
}
