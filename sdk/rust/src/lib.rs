//! Write Cluster API infrastructure providers that run in capwasm.
//!
//! The host does the watching, caching, patching, pausing and finalizer handling. A plugin
//! contains only the logic for its infrastructure, written against one of two interfaces:
//!
//! - [`MachineProvider`] and [`ClusterProvider`] turn a spec into infrastructure.
//! - [`Controller`] reconciles any kind, and may edit it.
//!
//! A function that returns a [`Plugin`] lists them, and [`plugin!`] exports it.
//!
//! A *pass* is one run of a controller for one object, which is called the *subject*.
//! Every pass runs in a fresh instance, so a plugin keeps no state. Whatever a pass
//! reads through [`kube`] or [`capi`] is a subscription: the subject gets another
//! pass when the answer would change. Those functions, and the ones in [`pass`],
//! [`http`] and [`runtime`], work only during a pass. In native tests, the fake
//! host of the module `testing` runs one.

#![warn(missing_docs)]

pub mod capi;
mod controller;
mod error;
mod host;
pub mod http;
pub mod ipam;
mod json;
pub mod kube;
mod mark;
pub mod operation;
pub mod pass;
pub mod plugin;
pub mod prelude;
mod progress;
mod provider;
mod reader;
#[cfg_attr(
    target_family = "wasm",
    allow(dead_code, reason = "the fake host uses most of it")
)]
mod rules;
pub mod runtime;
pub mod shared;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
pub mod time;
#[cfg(target_family = "wasm")]
#[doc(hidden)]
pub mod wasm;

pub use controller::{Controller, Subject};
pub use error::{Code, Error, Result};
pub use kube::SecretRef;
pub use mark::Mark;
pub use plugin::Plugin;
pub use progress::{Gone, Progress, Progress::Done, Wait, poll, secs, wait};
pub use provider::{
    Cluster, ClusterProvider, DeletingCluster, DeletingMachine, Infrastructure, Instance, Machine,
    MachineProvider,
};
pub use reader::Reader;

/// Exports a plugin, given a `fn(Settings) -> Result<Plugin>`.
///
/// `Settings` is any type that implements `Deserialize`, or `()` for none; see
/// [`pass::settings`] for how it is read. The function runs before every pass and
/// must not call the host.
///
/// ```
/// use capwasm_sdk::{Plugin, Result};
///
/// fn plugin((): ()) -> Result<Plugin> {
///     Ok(Plugin::new("acme", "1.0.0"))
/// }
///
/// capwasm_sdk::plugin!(plugin);
/// ```
#[macro_export]
macro_rules! plugin {
    ($build:path) => {
        const _: () = {
            const BUILD: fn(&str) -> $crate::Result<$crate::Plugin> =
                |settings| $crate::Plugin::build($build, settings);

            #[cfg(not(target_family = "wasm"))]
            let _ = BUILD;

            #[cfg(target_family = "wasm")]
            const _: () = {
                struct Exported;

                impl $crate::wasm::Build for Exported {
                    fn build(settings: &str) -> $crate::Result<$crate::Plugin> {
                        BUILD(settings)
                    }
                }

        $crate::wasm::bindings::export!(Exported with_types_in $crate::wasm::bindings);
            };
        };
    };
}
