//! `capwasm explain`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use clap::Args;
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::cluster_access::ClusterAccess;
use super::dns_label;
use super::findings::{Finding, Output, counted};
use crate::debug::explain::explanation::{Account, Answer, Explanation, Question, State, Upcoming};
use crate::kube::cache::Watched;
use crate::kube::client::api::{Api, Request};
use crate::kube::client::resource::Resource;
use crate::kube::error::CallError;
use crate::kube::fence::Fence;
use crate::kube::selection::Key;
use crate::util::units::{Period, Positive};

const POLL: Duration = Duration::from_millis(50);
/// How long after one shard's "not mine" another may still answer.
const OTHER_SHARDS: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(after_help = "It exits with 0 if the last pass was done, and with 3 if not.")]
pub struct Explain {
    /// The object, such as machine/web-1 or acmemachines/web-1
    #[arg(value_name = "KIND/NAME", value_parser = kind_and_name)]
    object: (String, String),

    /// The object's namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NAME", value_parser = dns_label)]
    namespace: Option<String>,

    #[command(flatten)]
    cluster: ClusterAccess,

    /// How long to wait for a host's answer
    #[arg(long, value_name = "DURATION", default_value = "15s")]
    timeout: Positive<Period>,

    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

fn kind_and_name(text: &str) -> Result<(String, String), &'static str> {
    match text.trim().split('/').collect::<Vec<_>>()[..] {
        [kind, name] if !kind.is_empty() && !name.is_empty() => Ok((kind.into(), name.into())),
        _ => Err("expected a kind and a name, such as machine/web-1"),
    }
}

impl Explain {
    pub async fn execute(self) -> anyhow::Result<Finding> {
        let config = self.cluster.config().await?;
        let namespace = self.namespace.unwrap_or(config.default_namespace.clone());
        let (api, patience) = (Api::management(config, Fence::open())?, self.timeout.0.0);
        let (kind, name) = self.object;
        let question = Question {
            kind,
            name,
            namespace: Some(namespace.clone()),
        };
        let mut answer = ask(&api, &namespace, &question, patience).await?;
        if let Some(home) = &answer.ask_in {
            match ask(&api, home, &question, patience).await {
                Ok(whole) => answer = whole,
                // A tenant may not ask there, and keeps the part that it was told.
                Err(error) if answer.problem.is_none() && is_forbidden(&error) => {}
                Err(error) => return Err(error),
            }
        }
        if let Some(problem) = &answer.problem {
            bail!("{}", problem.replace(char::is_control, "?"));
        }
        self.output.print(&answer, text)?;
        let is_done = |it: &Explanation| {
            it.passes
                .first()
                .is_some_and(|last| last.result.state == State::Done)
        };
        Ok(match answer.explanations.iter().all(is_done) {
            true => Finding::Nothing,
            false => Finding::Something,
        })
    }
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    error
        .downcast_ref()
        .is_some_and(|error: &CallError| error.status == Some(403))
}

async fn ask(
    api: &Api,
    namespace: &str,
    question: &Question,
    patience: Duration,
) -> anyhow::Result<Answer> {
    let resource = Resource::inquiries();
    let inquiry = json!({
        "apiVersion": resource.api_version(),
        "kind": resource.kind,
        "metadata": {"generateName": "explain-"},
        "spec": question,
    });
    let request = Request::write(
        Method::POST,
        resource.collection_path(Some(namespace)),
        &inquiry,
    );
    let created: Value = api.json(request).await.with_context(|| {
        format!("cannot create an Inquiry in {namespace}, which takes the host's CRDs and the ClusterRole capwasm-explain")
    })?;
    let name = created["metadata"]["name"].as_str().unwrap_or_default();
    let path = resource.object_path(&Key::new(namespace, name), None);
    let answer = best_answer(api, &path, patience).await;
    // A host does this too, in the end.
    _ = api
        .send(Request::write(Method::DELETE, path, &json!({})))
        .await;
    answer
}

/// That of the shard whose object it is, if any.
async fn best_answer(api: &Api, path: &str, patience: Duration) -> anyhow::Result<Answer> {
    let is_responsible = |answer: &Answer| {
        let is_ignored = |it: &Explanation| {
            it.passes
                .first()
                .is_some_and(|last| last.result.state == State::Ignored)
        };
        !answer.explanations.iter().all(is_ignored)
    };
    let mut deadline = Instant::now() + patience;
    loop {
        let mut inquiry: Value = api.json(Request::get(path)).await?;
        let answers: Option<BTreeMap<String, Answer>> =
            serde_json::from_value(inquiry["status"]["answers"].take())
                .context("cannot read the host's answer; use a capwasm of its version")?;
        let answers = answers.unwrap_or_default().into_values();
        let best = answers.max_by_key(|it| (is_responsible(it), it.problem.is_none()));
        if best.is_some() {
            deadline = deadline.min(Instant::now() + OTHER_SHARDS);
        }
        match best {
            Some(best) if is_responsible(&best) || Instant::now() >= deadline => return Ok(best),
            None if Instant::now() >= deadline => {
                bail!(
                    "no host answered within {patience:?}; check that one runs, leads, and serves this namespace"
                )
            }
            _ => tokio::time::sleep(POLL).await,
        }
    }
}

fn text(answer: &Answer) -> String {
    let pages = answer.explanations.iter().map(|it| page(it, answer.time));
    let mut text = Vec::from_iter(pages).join("\n");
    if let Some(home) = &answer.ask_in {
        text += &format!(
            "\nThis leaves out HTTP requests, recordings, and all that is outside the namespace.\n\
             Whoever may ask in {home} sees those too.\n"
        );
    }
    text
}

fn page(explanation: &Explanation, now: Timestamp) -> String {
    let Explanation {
        kind,
        object,
        plugin,
        passes,
        ..
    } = explanation;
    let apart = |time: Timestamp| {
        let seconds = now.duration_since(time).unsigned_abs().as_secs();
        humantime::format_duration(Duration::from_secs(seconds))
    };
    let mut text = format!("{kind} {object}\n");
    let mut field = |title: &str, value: String| text += &format!("  {title:<10} {value}\n");
    match passes.first() {
        None => field("Plugin", format!("{plugin} ({})", explanation.revision)),
        Some(last) => {
            let Account {
                version, revision, ..
            } = last;
            let canary = match last.is_canary {
                true => ", the canary".into(),
                false if *revision == explanation.revision => String::new(),
                false => format!(", and from the next pass {}", explanation.revision),
            };
            field("Plugin", format!("{plugin} {version} ({revision}){canary}"));
            field("Last pass", last.result.to_string());
        }
    }
    let next = match explanation.next {
        Upcoming::Running { since } => format!("under way for {}", apart(since)),
        Upcoming::Queued { since } => format!("queued for {}", apart(since)),
        Upcoming::Retry { at, failures } => {
            let failures = counted(failures as usize, "failure", "failures");
            format!("a retry in {}, after {failures} in a row", apart(at))
        }
        Upcoming::Timer { at } => format!("in {}, or when what it read changes", apart(at)),
        Upcoming::Resync { at } => format!("when what it read changes, or in {}", apart(at)),
        Upcoming::Unknown => "ask with a newer capwasm".into(),
        Upcoming::Idle => "when what it read changes".into(),
    };
    field("Next pass", next);
    if let Some(secret) = &explanation.recording {
        field("Recording", format!("Secret {secret}"));
    }

    let calls = explanation.calls.iter().map(ToString::to_string);
    let accounts = passes.iter().map(|account| {
        let repeats = match account.count {
            1 => String::new(),
            count => format!(", {count} times from {} ago", apart(account.since)),
        };
        let (age, took) = (apart(account.began), account.milliseconds);
        format!("{age} ago ({took} ms{repeats}) {}", account.result)
    });
    for (title, lines) in [
        (
            "Its writes, HTTP requests and failed calls",
            Vec::from_iter(calls),
        ),
        (
            "What it read, and now waits on",
            explanation.reads.iter().map(read).collect(),
        ),
        ("Recent passes", accounts.collect()),
    ] {
        if !lines.is_empty() {
            text += &format!("\n  {title}\n    {}\n", lines.join("\n    "));
        }
    }
    text
}

fn read(
    Watched {
        kind,
        objects,
        fields,
        found,
    }: &Watched,
) -> String {
    let found = match found {
        None => "unreadable".into(),
        Some(0) => "none found".into(),
        Some(count) => format!("{count} found"),
    };
    let fields = match fields.is_empty() {
        true => String::new(),
        false => format!(" [{}]", fields.join(", ")),
    };
    format!("{kind} {objects}: {found}{fields}")
}
