//! The disposable cluster of `capwasm check` and `capwasm dev`.

pub mod objects;
mod stand_ins;

use capwasm_testenv::{ControlPlane, EtcdAccess};

pub use self::stand_ins::{CLUSTER_API_KINDS, IPAM_KINDS, StandIns};

/// Starts a control plane in a temporary folder whose name begins with `prefix`.
pub async fn start_control_plane(prefix: &str) -> anyhow::Result<ControlPlane> {
    let folder = tempfile::TempDir::with_prefix(prefix)?;
    let control_plane = ControlPlane::new(folder, EtcdAccess::Private)?;
    control_plane.start_etcd()?;
    // The watch cache would refuse the first watches of each new kind.
    let flags = ["--watch-cache=false"];
    control_plane.start_api_server(&flags).await?;
    Ok(control_plane)
}
