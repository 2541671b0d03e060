//! Follows the plugin's log in the Pods of a given cluster's host.

use std::collections::HashSet;
use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use super::Cluster;
use super::host_log::HostLog;
use crate::author::progress;
use crate::kube::client::api::Request;
use crate::kube::{CallResult, Key, Resource};
use crate::util::merge_patch::items;

const HOST_LABEL: &str = "app.kubernetes.io/name=capwasm";
const CONTAINER: &str = "manager";
const POD_POLL_INTERVAL: Duration = Duration::from_secs(5);

/// Follows all the host's Pods, since any of them may lead.
pub async fn follow(cluster: &Cluster) -> Infallible {
    let mut followed = HashSet::new();
    let mut logs = FuturesUnordered::new();
    let mut polls = tokio::time::interval(POD_POLL_INTERVAL);
    let show_problem =
        |problem: String| cluster.show_once(format!("The plugin's log is not shown: {problem}"));
    loop {
        tokio::select! {
            _ = polls.tick() => match running_pods(cluster).await {
                Err(error) => show_problem(error.to_string()),
                Ok(pods) if pods.is_empty() => {
                    let namespace = &cluster.plugin_namespace;
                    show_problem(format!("no Pod with {HOST_LABEL} runs in {namespace}"));
                }
                Ok(pods) => {
                    for pod in pods.into_iter().filter(|pod| followed.insert(pod.clone())) {
                        logs.push(async move { (read_log(cluster, &pod, progress::show).await, pod) });
                    }
                }
            },
            Some((result, pod)) = logs.next() => {
                followed.remove(&pod);
                result.unwrap_or_else(|error| show_problem(error.to_string()));
            }
        }
    }
}

async fn running_pods(cluster: &Cluster) -> CallResult<Vec<String>> {
    let path = Resource::of::<Pod>().collection_path(Some(&cluster.plugin_namespace));
    let request = Request::get(path).with("labelSelector", HOST_LABEL);
    let request = request.with("fieldSelector", "status.phase=Running");
    let list: Value = cluster.cache.api.json(request).await?;
    let names = items(&list["items"])
        .iter()
        .filter_map(|pod| pod["metadata"]["name"].as_str());
    Ok(names.map(String::from).collect())
}

/// Shows a Pod's new lines until its log ends.
async fn read_log(cluster: &Cluster, pod: &str, mut show: impl FnMut(&str)) -> CallResult<()> {
    let key = Key::new(&cluster.plugin_namespace, pod);
    let request = Request::get(Resource::of::<Pod>().object_path(&key, Some("log")));
    let request = request
        .with("container", CONTAINER)
        .with("follow", true)
        .with("tailLines", 0);
    let mut lines = pin!(cluster.cache.api.lines(request.accepting("*/*")).await?);
    let mut log = HostLog::default();
    while let Some(line) = lines.try_next().await? {
        let line = String::from_utf8_lossy(&line);
        for line in log.lines_for(&line, cluster.applied().as_deref()) {
            show(&line);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;
    use crate::author::dev::Applied;
    use crate::util::Digest;

    const LOG: &str = r#"2027-01-01T00:00:00Z  INFO capwasm::operator: stopping
2027-01-01T00:00:00Z  INFO pass{plugin=acme controller=M object=a/b revision=1}: plugin: as: text
2027-01-01T00:00:00Z  INFO pass{plugin=acme-2 controller=M object=a/b revision=1}: plugin: other
{"level":"WARN","message":"as JSON","target":"plugin","span":{"plugin":"acme","controller":"M","object":"a/c"}}
"#;

    #[tokio::test]
    async fn only_the_plugins_own_lines_are_shown_in_either_format() {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", server.local_addr().unwrap());
        let cluster =
            Cluster::new(kube::Config::new(url.parse().unwrap()), &"hosts".into()).unwrap();
        *cluster.applied.lock() = Some(Arc::new(Applied {
            name: "acme".into(),
            digest: Digest::of(b""),
            label: String::new(),
            controllers: Vec::new(),
            saved_at: None,
        }));
        let serve = async {
            let mut stream = BufReader::new(server.accept().await.unwrap().0);
            let mut request = String::new();
            while !request.ends_with("\r\n\r\n") {
                stream.read_line(&mut request).await.unwrap();
            }
            let reply = format!(
                "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{LOG}",
                LOG.len()
            );
            stream.write_all(reply.as_bytes()).await.unwrap();
            request
        };
        let mut shown = Vec::new();
        let read = read_log(&cluster, "host-1", |line| shown.push(line.to_owned()));
        let (request, result) = tokio::join!(serve, read);
        result.unwrap();
        assert!(
            request.starts_with("GET /api/v1/namespaces/hosts/pods/host-1/log?"),
            "{request}"
        );
        assert_eq!(shown, ["M a/b: info: as: text", "M a/c: warn: as JSON"]);
    }
}
