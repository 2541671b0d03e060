//! Asks the running hosts about an object, by creating an `Inquiry` and waiting for its answer.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use http::Method;
use serde_json::{Value, json};

use super::explanation::{Answer, Explanation, Question};
use crate::kube::client::api::Request;
use crate::kube::{Api, CallError, Key, Resource};
use crate::reconcile::PassState;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long to wait for other shards, once one has answered that the object is not its own.
const OTHER_SHARDS_TIMEOUT: Duration = Duration::from_secs(1);

/// Asks in `namespace`, and again in the plugin namespace if the user may. `timeout` applies to
/// each of the two.
pub async fn ask(
    api: &Api,
    namespace: &str,
    question: &Question,
    timeout: Duration,
) -> anyhow::Result<Answer> {
    let answer = ask_in(api, namespace, question, timeout).await?;
    let Some(plugin_namespace) = &answer.ask_in else {
        return Ok(answer);
    };
    let status = |error: &anyhow::Error| error.downcast_ref::<CallError>()?.status;
    match ask_in(api, plugin_namespace, question, timeout).await {
        // A tenant may not ask there, and keeps the part that it was told.
        Err(error) if answer.problem.is_none() && status(&error) == Some(403) => Ok(answer),
        result => result,
    }
}

async fn ask_in(
    api: &Api,
    namespace: &str,
    question: &Question,
    timeout: Duration,
) -> anyhow::Result<Answer> {
    let resource = Resource::inquiries();
    let inquiry = json!({
        "apiVersion": resource.api_version(),
        "kind": resource.kind,
        "metadata": {"generateName": "explain-"},
        "spec": question,
    });
    let collection = resource.collection_path(Some(namespace));
    let request = Request::write(Method::POST, collection, &inquiry);
    let created: Value = api.json(request).await.with_context(|| {
        format!("cannot create an Inquiry in {namespace}, which takes the host's CRDs and the ClusterRole capwasm-explain")
    })?;
    let name = created["metadata"]["name"].as_str().unwrap_or_default();
    let path = resource.object_path(&Key::new(namespace, name), None);
    let answer = best_answer(api, &path, timeout).await;
    // If this fails, a host deletes the Inquiry later.
    let delete = Request::write(Method::DELETE, path, &json!({}));
    _ = api.send(delete).await;
    answer
}

/// Waits for the answer of the shard that is responsible for the object, or else of any shard.
async fn best_answer(api: &Api, path: &str, timeout: Duration) -> anyhow::Result<Answer> {
    let is_responsible = |answer: &Answer| {
        let is_ignored = |it: &Explanation| it.last_state() == Some(PassState::Ignored);
        !answer.explanations.iter().all(is_ignored)
    };
    let mut deadline = Instant::now() + timeout;
    loop {
        let mut inquiry: Value = api.json(Request::get(path)).await?;
        let answers: Option<BTreeMap<String, Answer>> =
            serde_json::from_value(inquiry["status"]["answers"].take())
                .context("cannot read the host's answer; use a capwasm of its version")?;
        let answers = answers.unwrap_or_default().into_values();
        let best = answers.max_by_key(|it| (is_responsible(it), it.problem.is_none()));
        if best.is_some() {
            deadline = deadline.min(Instant::now() + OTHER_SHARDS_TIMEOUT);
        }
        match best {
            Some(best) if is_responsible(&best) || Instant::now() >= deadline => return Ok(best),
            None if Instant::now() >= deadline => {
                bail!(
                    "no host answered within {timeout:?}; check that one runs, leads, and serves this namespace"
                )
            }
            _ => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}
