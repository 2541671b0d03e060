//! From a bootstrap token to a certificate of the agent's own.

use anyhow::{Result, ensure};
use base64::prelude::*;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;

use super::{HOSTS, user_of};
use crate::{Api, Cluster, cluster::Identity, eventually, kinds::SIGNING_REQUEST};

const YEAR: u32 = 365 * 24 * 3600;

pub(super) async fn enrol(cluster: &Cluster, host: &str, kubeconfig: &str) -> Result<Api> {
    let kubeconfig = Kubeconfig::from_yaml(kubeconfig)?;
    let config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    let server = config.cluster_url.to_string();
    ensure!(
        server.trim_end_matches('/') == cluster.url(),
        "the bootstrap kubeconfig names {server}, which is not the test's API server"
    );
    let namespace = cluster.api.namespace();
    let bootstrapper = Api::new(config.clone().try_into()?, namespace);

    let identity = Identity::new(&user_of(host), HOSTS)?;
    let name = format!("byoh-csr-{host}");
    let request = json!({"spec": {
        "request": BASE64_STANDARD.encode(identity.signing_request()?),
        "signerName": "kubernetes.io/kube-apiserver-client",
        "usages": ["client auth"],
        "expirationSeconds": YEAR,
    }});
    // The API server learns of a new token through a watch.
    eventually(
        "the bootstrap token to be accepted",
        async || match bootstrapper
            .try_create(SIGNING_REQUEST, &name, request.clone())
            .await
        {
            Err(error) if error.code == 401 => Err(error.message),
            answer => Ok(answer),
        },
    )
    .await?;

    let decided = bootstrapper
        .wait(SIGNING_REQUEST, &name, |request| {
            !request.text("/status/certificate").is_empty()
                || request.holds("Denied")
                || request.holds("Failed")
        })
        .await;
    let certificate = BASE64_STANDARD.decode(decided.text("/status/certificate"))?;
    ensure!(
        !certificate.is_empty(),
        "{name} was not signed: {}",
        decided["status"]
    );
    let client = identity.client(config, &String::from_utf8(certificate)?)?;
    Ok(Api::new(client, namespace))
}
