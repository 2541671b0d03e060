//! `capwasm explain`.

use std::time::Duration;

use anyhow::bail;
use clap::Args;
use jiff::Timestamp;

use super::cluster_access::ClusterAccess;
use super::debug_output::{Finding, Output, counted};
use super::dns_label;
use crate::capi::rules::operation::{Operation, State};
use crate::debug::explain::ask::ask;
use crate::debug::explain::explanation::{Answer, Explanation, Question};
use crate::kube::{Api, Fence, Watched};
use crate::reconcile::{NextPass, PassState};
use crate::util::{Period, Positive};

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
        let api = Api::management(config, Fence::open())?;
        let (kind, name) = self.object;
        let question = Question {
            kind,
            name,
            namespace: Some(namespace.clone()),
        };
        let answer = ask(&api, &namespace, &question, self.timeout.0.0).await?;
        if let Some(problem) = &answer.problem {
            bail!("{}", problem.replace(char::is_control, "?"));
        }
        self.output.print(&answer, text)?;
        let is_done = |it: &Explanation| it.last_state() == Some(PassState::Done);
        Ok(if answer.explanations.iter().all(is_done) {
            Finding::Nothing
        } else {
            Finding::Something
        })
    }
}

fn text(answer: &Answer) -> String {
    let describe = |explanation| explanation_text(explanation, answer.time);
    let mut text = Vec::from_iter(answer.explanations.iter().map(describe)).join("\n");
    if let Some(plugin_namespace) = &answer.ask_in {
        text += &format!(
            "\nThis leaves out HTTP requests, recordings, and all that is outside the namespace.\n\
             A user who may ask in {plugin_namespace} sees those too.\n"
        );
    }
    text
}

fn explanation_text(explanation: &Explanation, now: Timestamp) -> String {
    let Explanation { plugin, passes, .. } = explanation;
    let distance = |time: Timestamp| {
        let seconds = now.duration_since(time).unsigned_abs().as_secs();
        humantime::format_duration(Duration::from_secs(seconds))
    };
    let mut text = format!("{} {}\n", explanation.kind, explanation.object);
    let mut field = |title: &str, value: String| text += &format!("  {title:<10} {value}\n");
    match passes.first() {
        None => field("Plugin", format!("{plugin} ({})", explanation.revision)),
        Some(last) => {
            let version = &last.version;
            let revision = &last.revision;
            let canary = if last.is_canary {
                ", the canary".into()
            } else if *revision == explanation.revision {
                String::new()
            } else {
                format!(", and from the next pass {}", explanation.revision)
            };
            field("Plugin", format!("{plugin} {version} ({revision}){canary}"));
            field("Last pass", last.result.to_string());
        }
    }
    let next = match explanation.next {
        NextPass::Running { since } => format!("under way for {}", distance(since)),
        NextPass::Queued { since } => format!("queued for {}", distance(since)),
        NextPass::Retry { at, failures } => {
            let failures = counted(failures as usize, "failure", "failures");
            format!("a retry in {}, after {failures} in a row", distance(at))
        }
        NextPass::Timer { at } => format!("in {}, or when what it read changes", distance(at)),
        NextPass::Resync { at } => format!("when what it read changes, or in {}", distance(at)),
        NextPass::Unknown => "ask with a newer capwasm".into(),
        NextPass::Idle => "when what it read changes".into(),
    };
    field("Next pass", next);
    if let Some(operation) = &explanation.operation {
        let started = Timestamp::from_millisecond(operation.started_ms.cast_signed());
        let age = distance(started.unwrap_or_default());
        field("Operation", operation_text(operation, &age.to_string()));
    }
    if let Some(secret) = &explanation.recording {
        field("Recording", format!("Secret {secret}"));
    }

    let calls = Vec::from_iter(explanation.calls.iter().map(ToString::to_string));
    let past_passes = passes.iter().map(|past| {
        let repeats = match past.count {
            1 => String::new(),
            count => format!(", {count} times from {} ago", distance(past.since)),
        };
        let age = distance(past.began);
        let took = past.milliseconds;
        format!("{age} ago ({took} ms{repeats}) {}", past.result)
    });
    let mut section = |title: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            text += &format!("\n  {title}\n    {}\n", lines.join("\n    "));
        }
    };
    let reads = explanation.reads.iter().map(read_text);
    section("Its writes, HTTP requests and failed calls", calls);
    section("What it read, and now waits on", reads.collect());
    section("Recent passes", past_passes.collect());
    text
}

fn operation_text(operation: &Operation, age: &str) -> String {
    let job = operation.job.as_deref().unwrap_or_default();
    let state = match operation.state {
        State::Unanswered => "it got no answer, and may yet take effect".into(),
        State::Running => format!("the job {job} is running"),
        State::Succeeded => "it has succeeded".into(),
        State::Failed => {
            let cause = operation.message.as_deref().unwrap_or("no cause was given");
            format!("the job {job} has failed: {cause}")
        }
    };
    // Whoever can edit the object can write the annotation.
    format!("{}, begun {age} ago; {state}", operation.name).replace(char::is_control, "?")
}

fn read_text(read: &Watched) -> String {
    let found = match read.found {
        None => "unreadable".into(),
        Some(0) => "none found".into(),
        Some(count) => format!("{count} found"),
    };
    let mut text = format!("{} {}: {found}", read.kind, read.objects);
    if !read.fields.is_empty() {
        text += &format!(" [{}]", read.fields.join(", "));
    }
    text
}
