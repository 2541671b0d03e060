//! Gives the LXD plugin the site's real LXD.

use std::fs;

use capwasm_testbed::{Api, Plugin, kinds};
use serde_json::json;

use crate::{
    Workload,
    site::{self, IMAGE, lxc},
};

/// The site's name server has this name. LXD's certificate does not, so the Secret pins it.
pub const ORIGIN: &str = "https://lxd.site.test:8443";

pub fn plugin() -> Plugin {
    Plugin::built("lxd").allow_http(ORIGIN)
}

/// Has LXD trust a new client certificate, and stores that as the Secret `lxd`.
pub async fn add_credentials(api: &Api) {
    let client = rcgen::generate_simple_self_signed([]).expect("making a certificate");
    let file = site::path(&format!("{}.crt", api.namespace()));
    fs::write(&file, client.cert.pem()).expect("writing to the site's folder");
    lxc(&["config", "trust", "add", &file.to_string_lossy()]).await;
    let server = fs::read_to_string(site::path("lxd/server.crt")).expect("LXD has a certificate");
    let keys = json!({
        "server": ORIGIN,
        "server-crt": server,
        "client-crt": client.cert.pem(),
        "client-key": client.signing_key.serialize_pem(),
    });
    api.create(kinds::SECRET, "lxd", json!({"stringData": keys}))
        .await;
}

/// Applies the plugin's cluster template. The endpoint is a free address on the site's bridge.
pub async fn create_cluster(api: &Api, name: &str, endpoint: &str) -> Workload {
    let variables = [("CONTROL_PLANE_HOST", endpoint), ("LXD_IMAGE", IMAGE)];
    Workload::create(api, "plugins/lxd/cluster-template.yaml", name, &variables).await
}
