//! The providers beside the real Cluster API, clusterctl and upstream's managers.

mod backend;
mod life;
mod management;
mod metal_manager;
mod moving;
mod takeover;

use std::ops::Deref;

use capwasm_testbed::{Api, Backend, Bed, Kind, Object, Shape, kinds};
use serde_json::{Value, json};

use self::{
    backend::{Site, assert_no_binding_came_or_went},
    management::Management,
};

const MAIN: &str = "main";
const WORKERS: &str = "main-workers";
const CLUSTER: Kind = Kind::namespaced("cluster.x-k8s.io/v1beta2", "Cluster", "clusters");
const MACHINE: Kind = Kind::namespaced(CLUSTER.api_version, "Machine", "machines");
const DEPLOYMENT: Kind = Kind::namespaced(
    CLUSTER.api_version,
    "MachineDeployment",
    "machinedeployments",
);

/// Turns an `async fn(Backend)` into a test for each.
macro_rules! for_each_provider {
    ($scenario:ident) => {
        mod $scenario {
            $crate::originals::for_each_provider!(
                $scenario: metal Metal, byoh Byo, cloudstack CloudStack, proxmox Proxmox
            );
        }
    };
    ($scenario:ident: $($test:ident $backend:ident),+) => {$(
        #[tokio::test]
        #[ignore = "make test-originals runs it"]
        async fn $test() {
            super::$scenario(capwasm_testbed::Backend::$backend).await;
        }
    )+};
}
use for_each_provider;
