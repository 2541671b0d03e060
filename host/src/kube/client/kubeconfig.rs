//! From a kubeconfig to a client's configuration.

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

/// Of the current context. `HTTPS_PROXY` counts no more here than for the host's other requests.
pub async fn config(kubeconfig: Kubeconfig) -> Result<kube::Config, KubeconfigError> {
    let clusters = (kubeconfig.clusters.iter()).filter_map(|named| named.cluster.as_ref());
    let stated: Vec<http::Uri> = clusters
        .filter_map(|cluster| cluster.proxy_url.as_ref()?.parse().ok())
        .collect();
    let options = KubeConfigOptions::default();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    config.proxy_url.take_if(|proxy| !stated.contains(proxy));
    Ok(config)
}

/// For a workload cluster's, which comes from a Secret and is not trusted. The error
/// never quotes it.
pub async fn load(bytes: &[u8]) -> Result<kube::Config, String> {
    let parsed = str::from_utf8(bytes).ok().map(Kubeconfig::from_yaml);
    let kubeconfig = parsed.and_then(Result::ok).ok_or("is not a kubeconfig")?;
    if let Some(field) = unsafe_field(&kubeconfig) {
        return Err(format!(
            "uses {field}, which is refused because it would reach into the host"
        ));
    }
    config(kubeconfig)
        .await
        .map_err(|_| "has no current context with a valid server and credentials".into())
}

/// A field that would run a program in the host, or read one of its files.
fn unsafe_field(kubeconfig: &Kubeconfig) -> Option<&'static str> {
    let users = (kubeconfig.auth_infos.iter()).filter_map(|user| user.auth_info.as_ref());
    let of_users = users.flat_map(|user| {
        [
            ("exec", user.exec.is_some()),
            ("auth-provider", user.auth_provider.is_some()),
            ("tokenFile", user.token_file.is_some()),
            ("client-certificate", user.client_certificate.is_some()),
            ("client-key", user.client_key.is_some()),
        ]
    });
    let clusters = (kubeconfig.clusters.iter()).filter_map(|named| named.cluster.as_ref());
    let of_clusters =
        clusters.map(|c| ("certificate-authority", c.certificate_authority.is_some()));
    (of_users.chain(of_clusters)).find_map(|(field, used)| used.then_some(field))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn load_with(cluster: &str, user: &str) -> Result<kube::Config, String> {
        let text = format!(
            "current-context: c\n\
             contexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
             clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1:1', {cluster}}}}}]\n\
             users: [{{name: u, user: {{{user}}}}}]"
        );
        load(text.as_bytes()).await
    }

    #[tokio::test]
    async fn programs_and_files_are_refused_and_inline_credentials_accepted() {
        assert!(load_with("", "token: hunter2").await.is_ok());
        for (cluster, user, field) in [
            ("", "exec: {command: x}", "exec"),
            ("", "auth-provider: {name: x}", "auth-provider"),
            ("", "tokenFile: x", "tokenFile"),
            ("", "client-certificate: x", "client-certificate"),
            ("", "client-key: x", "client-key"),
            ("certificate-authority: x", "", "certificate-authority"),
        ] {
            let error = load_with(cluster, user).await.unwrap_err();
            assert!(error.starts_with(&format!("uses {field},")), "{error}");
        }
    }

    #[tokio::test]
    async fn a_broken_kubeconfig_is_not_quoted() {
        let error = load_with("", "token: [hunter2").await.unwrap_err();
        assert_eq!(error, "is not a kubeconfig");
    }
}
