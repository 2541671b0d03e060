//! Turns a kubeconfig into a client's configuration.

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

/// Why a workload cluster's kubeconfig cannot be used. No message quotes the kubeconfig, so the
/// library's errors are not kept.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum UnusableKubeconfig {
    #[error("is not a kubeconfig")]
    Malformed,
    #[error("uses {0}, which is refused because it would reach into the host")]
    UnsafeField(&'static str),
    #[error("has no current context with a valid server and credentials")]
    Incomplete,
}

/// Returns the configuration of the current context. It ignores `HTTPS_PROXY`, as all of the host's
/// requests do.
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

/// Loads a workload cluster's kubeconfig, which comes from a tenant's Secret and is not trusted.
pub async fn load(bytes: &[u8]) -> Result<kube::Config, UnusableKubeconfig> {
    let parsed = str::from_utf8(bytes).ok().map(Kubeconfig::from_yaml);
    let kubeconfig = parsed
        .and_then(Result::ok)
        .ok_or(UnusableKubeconfig::Malformed)?;
    if let Some(field) = unsafe_field(&kubeconfig) {
        return Err(UnusableKubeconfig::UnsafeField(field));
    }
    config(kubeconfig)
        .await
        .map_err(|_| UnusableKubeconfig::Incomplete)
}

/// Returns a field that would run a program in the host, or read one of its files.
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

    async fn load_with(cluster: &str, user: &str) -> Result<kube::Config, UnusableKubeconfig> {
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
            assert_eq!(error, UnusableKubeconfig::UnsafeField(field));
        }
    }

    #[tokio::test]
    async fn a_broken_kubeconfig_is_not_quoted() {
        let error = load_with("", "token: [hunter2").await.unwrap_err();
        assert_eq!(error.to_string(), "is not a kubeconfig");
    }
}
