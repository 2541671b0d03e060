//! `make playground`: a cluster for a plugin of one's own.

use anyhow::{Context, Result};
use capwasm_testbed::{Bed, Flavour, Host, screen::Screen, standin::capi::Capi, tools};

/// Starts a management cluster and a host, which run until the result is dropped.
pub async fn start(screen: &Screen) -> Result<(Host, Capi, Bed)> {
    let step = screen.step("Starting etcd, kube-apiserver and kube-controller-manager");
    let bed = Bed::try_lease(Flavour::DEFAULT.on_real_server(), &[]).await?;
    let capi = Capi::start(&bed).await;
    step.done("The management cluster is up, with a stand-in for Cluster API's controllers");

    let host = bed.host().try_start().await?;
    let kubectl = tools::kubernetes("kubectl")?;
    let kubectl = std::path::Path::new(kubectl.get_program()).parent();
    let folders = [
        &tools::profile_folder()?,
        kubectl.context("kubectl is in no folder")?,
    ];
    let [ours, kubernetes] = folders.map(|folder| quoted(&folder.display().to_string()));
    println!(
        "\nA host without plugins logs to {}.",
        host.log_file().display()
    );
    println!("It stays up until Ctrl-C. In another terminal:\n");
    let kubeconfig = quoted(&bed.admin_kubeconfig().display().to_string());
    println!("  export KUBECONFIG={kubeconfig}");
    println!("  export PATH={ours}:{kubernetes}:\"$PATH\"\n");
    Ok((host, capi, bed))
}

/// Quotes text as one word for a shell.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
