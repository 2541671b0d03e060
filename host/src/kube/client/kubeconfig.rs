//! Turns a kubeconfig into a client's configuration.

use kube::config::{Cluster, KubeConfigOptions, Kubeconfig, KubeconfigError};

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
    let proxies = clusters(&kubeconfig).filter_map(|cluster| cluster.proxy_url.as_ref());
    let stated: Vec<http::Uri> = proxies.filter_map(|url| url.parse().ok()).collect();
    let options = KubeConfigOptions::default();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    config.proxy_url.take_if(|proxy| !stated.contains(proxy));
    Ok(config)
}

/// Loads a workload cluster's kubeconfig, which comes from a tenant's Secret and is not trusted.
pub async fn load(bytes: &[u8]) -> Result<kube::Config, UnusableKubeconfig> {
    let parsed = str::from_utf8(bytes).ok().map(Kubeconfig::from_yaml);
    let Some(Ok(kubeconfig)) = parsed else {
        return Err(UnusableKubeconfig::Malformed);
    };
    if let Some(field) = unsafe_field(&kubeconfig) {
        return Err(UnusableKubeconfig::UnsafeField(field));
    }
    let config = config(kubeconfig).await;
    config.map_err(|_| UnusableKubeconfig::Incomplete)
}

/// Returns a field that would run a program in the host, or read one of its files.
fn unsafe_field(kubeconfig: &Kubeconfig) -> Option<&'static str> {
    let users = kubeconfig.auth_infos.iter();
    let users = users.filter_map(|user| user.auth_info.as_ref());
    let of_users = users.flat_map(|user| {
        [
            ("exec", user.exec.is_some()),
            ("auth-provider", user.auth_provider.is_some()),
            ("tokenFile", user.token_file.is_some()),
            ("client-certificate", user.client_certificate.is_some()),
            ("client-key", user.client_key.is_some()),
        ]
    });
    let reads_ca_file = clusters(kubeconfig).any(|it| it.certificate_authority.is_some());
    let mut fields = of_users.chain([("certificate-authority", reads_ca_file)]);
    fields.find_map(|(field, is_used)| is_used.then_some(field))
}

fn clusters(kubeconfig: &Kubeconfig) -> impl Iterator<Item = &Cluster> {
    let named = kubeconfig.clusters.iter();
    named.filter_map(|named| named.cluster.as_ref())
}

#[cfg(test)]
pub mod tests {
    use super::*;

    const SERVER: &str = "server: 'https://127.0.0.1:1'";

    /// Loads a kubeconfig whose one cluster and one user have these fields.
    pub async fn load_with(cluster: &str, user: &str) -> Result<kube::Config, UnusableKubeconfig> {
        let text = format!(
            "current-context: c\n\
             contexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
             clusters: [{{name: c, cluster: {{{cluster}}}}}]\n\
             users: [{{name: u, user: {{{user}}}}}]"
        );
        load(text.as_bytes()).await
    }

    #[tokio::test]
    async fn programs_and_files_are_refused_and_inline_credentials_accepted() {
        assert!(load_with(SERVER, "token: hunter2").await.is_ok());
        for (cluster, user, field) in [
            ("", "exec: {command: x}", "exec"),
            ("", "auth-provider: {name: x}", "auth-provider"),
            ("", "tokenFile: x", "tokenFile"),
            ("", "client-certificate: x", "client-certificate"),
            ("", "client-key: x", "client-key"),
            ("certificate-authority: x", "", "certificate-authority"),
        ] {
            let cluster = format!("{SERVER}, {cluster}");
            let error = load_with(&cluster, user).await.unwrap_err();
            assert_eq!(error, UnusableKubeconfig::UnsafeField(field));
        }
    }

    #[tokio::test]
    async fn a_broken_kubeconfig_is_not_quoted() {
        let error = load_with(SERVER, "token: [hunter2").await.unwrap_err();
        assert_eq!(error.to_string(), "is not a kubeconfig");
    }
}
