//! Trades an agent's bootstrap token for a client certificate of its own.

use anyhow::{Result, ensure};
use base64::prelude::*;
use kube::api::{DynamicObject, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;

use super::{HOSTS, user_of};
use crate::{Api, Object, cluster::Identity, eventually, kinds::SIGNING_REQUEST};

const YEAR: u32 = 365 * 24 * 3600;

/// Returns a client for `namespace`. The kubeconfig must name the API server at `url`.
pub(super) async fn enrol(url: &str, namespace: &str, host: &str, kubeconfig: &str) -> Result<Api> {
    let kubeconfig = Kubeconfig::from_yaml(kubeconfig)?;
    let config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    let server = config.cluster_url.to_string();
    ensure!(
        server.trim_end_matches('/') == url,
        "the bootstrap kubeconfig names {server}, which is not the test's API server"
    );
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

    // The original lists its request by name, and tries again while that is refused.
    let requests =
        kube::Api::<DynamicObject>::all_with(bootstrapper.client(), &SIGNING_REQUEST.resource());
    let own = ListParams::default().fields(&format!("metadata.name={name}"));
    let decided = eventually(&format!("a decision on {name}"), async || {
        let mut found = requests
            .list(&own)
            .await
            .map_err(|error| error.to_string())?;
        let request = Object::new(
            SIGNING_REQUEST,
            json!(found.items.pop().ok_or("it is gone")?),
        );
        let is_signed = !request.text("/status/certificate").is_empty();
        if is_signed || request.holds("Denied") || request.holds("Failed") {
            Ok(request)
        } else {
            Err(format!("its status is {}", request["status"]))
        }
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
