//! What `site/run` has set up around this process.

use std::{env, net::Ipv4Addr, path::PathBuf};

use anyhow::Result;
use capwasm_testbed::process;

/// This process's address on the bridge. It is also the guests' gateway and name server.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
pub const BRIDGE: &str = "site0";
/// The version of Kubernetes in the image [`IMAGE`].
pub const KUBERNETES_VERSION: &str = "v1.34.3";
pub const IMAGE: &str = "node";

/// A path in the site's folder, which LXD sees too, and which goes with the site.
pub fn path(name: &str) -> PathBuf {
    folder("CAPWASM_SITE").join(name)
}

/// A path among what `site/build` has built.
pub fn built(name: &str) -> PathBuf {
    folder("CAPWASM_BUILT").join(name)
}

fn folder(variable: &str) -> PathBuf {
    let folder = env::var_os(variable);
    folder
        .expect("this runs only in a site; use `make test-real` or `make demo-real`")
        .into()
}

/// Runs LXD's client, and returns what it prints.
pub async fn try_lxc(arguments: &[&str], input: &str) -> Result<String> {
    let mut command = process::command(path("bin/lxc"));
    command.arg("--quiet").args(arguments);
    process::output(command, input).await
}

pub async fn lxc(arguments: &[&str]) -> String {
    or_panic(try_lxc(arguments, "").await)
}

pub(crate) fn or_panic<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| panic!("{error:#}"))
}
