//! Tells components from other files, and makes them out of core modules.

use anyhow::Context;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::ComponentEncoder;

use super::{Reason, Refusal};
use crate::model::limits::Size;

/// Over three times a Python interpreter with its standard library.
pub const MAX_SIZE: Size = Size(64 * 1024 * 1024);

const CORE_MODULE: &[u8] = b"\0asm\x01\0\0\0";

pub fn too_large() -> Refusal {
    Reason::TooLarge.because(format!("the component is larger than {MAX_SIZE}"))
}

pub fn check(bytes: &[u8]) -> Result<(), Refusal> {
    let problem = match bytes {
        _ if bytes.len() > MAX_SIZE.0 => return Err(too_large()),
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => return Ok(()),
        _ if bytes.starts_with(CORE_MODULE) => {
            "this is a core module; `capwasm pack` makes a component of one built with wit-bindgen"
        }
        _ => "this is not WebAssembly",
    };
    Err(Reason::NotAComponent.because(problem))
}

/// Passes a component through, and wraps a core module that wit-bindgen has left its
/// types in. A `wasm32-wasip1` module gets the adapter to WASI 0.2.
pub fn from_file(bytes: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    let wrap = || {
        ComponentEncoder::default()
            .validate(true)
            .module(&bytes)?
            .adapter(
                WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME,
                WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
            )?
            .encode()
    };
    let component = match bytes.starts_with(CORE_MODULE) && bytes.len() <= MAX_SIZE.0 {
        true => wrap().context(
            "this core module cannot be made a component; is it whole, and built with wit-bindgen?",
        )?,
        false => bytes,
    };
    check(&component)?;
    Ok(component)
}
