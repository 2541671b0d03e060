//! Tiny hand-written components, for behaviour that the SDK cannot produce.

use super::world::*;

/// Waits an hour on a WASI clock.
pub const SLEEP: &str = "(call $block (call $subscribe (i64.const 3600000000000)))";

/// Prints a line in an endless loop.
pub const FLOOD: &str = "(local $out i32) (local.set $out (call $stdout))
    (loop (call $print (local.get $out) (i32.const 512) (i32.const 20) (i32.const 64)) (br 0))";

/// A plugin for SecondProbes whose passes run `body`, and then are done.
pub fn tiny(version: &str, body: &str) -> Vec<u8> {
    let description = json!({
        "format": 1, "name": "tiny", "version": version,
        "controllers": [{
            "group": GROUP, "kind": SECOND_PROBE.kind, "resource": SECOND_PROBE.plural,
            "versions": ["v1"], "role": "plain", "reportsReady": true,
        }],
    });
    describing(&description.to_string(), body)
}

/// A plugin whose description is this text.
pub fn describing(description: &str, body: &str) -> Vec<u8> {
    let text = include_str!("guest.wat")
        .replace("DESCRIPTION", &description.replace('"', "\\\""))
        .replace("LENGTH", &description.len().to_string())
        .replace("BODY", body);
    wat::parse_str(text).unwrap()
}

/// Adds a custom section that does not compress.
pub fn padded(mut wasm: Vec<u8>, length: usize, seed: u64) -> Vec<u8> {
    let size = length + 1;
    assert!(size < 1 << 21, "the size must fit three bytes of LEB128");
    wasm.extend([
        0,
        size as u8 | 0x80,
        (size >> 7) as u8 | 0x80,
        (size >> 14) as u8,
        0,
    ]);
    let mut random = fastrand::Rng::with_seed(seed);
    wasm.extend((0..length).map(|_| random.u8(..)));
    wasm
}

/// A valid component that exports nothing.
pub fn empty_component() -> Vec<u8> {
    wat::parse_str("(component)").unwrap()
}

/// A core module that knows nothing of the plugin interface.
pub fn bare_module() -> Vec<u8> {
    wat::parse_str("(module (func (export \"main\")))").unwrap()
}

/// A component that imports what no host offers.
pub fn demanding_component() -> Vec<u8> {
    let import = r#"(import "acme:cloud/magic@1.0.0" (instance (export "run" (func))))"#;
    wat::parse_str(format!("(component {import})")).unwrap()
}
