//! Runs the same scenarios with plugins in Rust, Go, Python and TypeScript.

/// Turns each `async fn(&str)` into one test for each language with an SDK.
macro_rules! in_every_language {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            in_every_language!(@tests $scenario: rust go python typescript);
        }
    )+};
    (@tests $scenario:ident: $($language:ident)+) => {$(
        #[tokio::test]
        async fn $language() {
            super::$scenario(stringify!($language)).await;
        }
    )+};
}

mod bare_module;
mod dev;
pub mod drill;
mod examples;
mod jobs;
mod language_swap;
mod large_plugin;
mod libraries_go;
mod libraries_python;
mod libraries_typescript;
mod projects;
mod provider_layer;
mod support;
mod tutorial;
