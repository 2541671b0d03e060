//! Tests the SDK's public API against its fake host.

mod addresses;
mod description;
mod http_crate;
mod operations;
mod ownership;
mod pass;
mod permissions;
mod reads;
mod schema;
mod settings;
mod tls;
mod writes;

use std::cell::RefCell;

use capwasm_sdk::kube::{Api, Kind, Resource};
use capwasm_sdk::plugin::{ControllerSpec, Permissions, Rule, Verb};
use capwasm_sdk::testing::{FakeHost, Outcome, Report};
use capwasm_sdk::{Controller, Done, Plugin, Progress, Result, Subject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SUBJECT: &str = "default/subject";

/// A kind whose type knows only some of its fields.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Widget {
    spec: Spec,
    status: Status,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Spec {
    size: u32,
    colour: Option<String>,
    parts: Vec<Part>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Part {
    name: String,
    count: u32,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Status {
    ready: bool,
    notes: Vec<String>,
}

impl Resource for Widget {
    const KIND: Kind = Kind::new("example.com", "v1", "Widget", "widgets");
}

type Script = Box<dyn FnOnce(&mut Subject<Widget>) -> Result<()>>;

thread_local! {
    static SCRIPT: RefCell<Option<Script>> = const { RefCell::new(None) };
}

impl Controller for Widget {
    fn reconcile(subject: &mut Subject<Self>) -> Result<Progress> {
        SCRIPT.take().expect("a script")(subject).map(Done)
    }

    fn paused(_: &mut Subject<Self>) -> Result<Progress> {
        Ok(capwasm_sdk::wait("Paused"))
    }
}

fn plugin(_: Value) -> Result<Plugin> {
    Ok(Plugin::new("widgets", "1")
        .controller(ControllerSpec::of::<Widget>().while_paused())
        .permissions(
            Permissions::new().management(Rule::of::<Widget>(&[Verb::Create, Verb::Delete])),
        ))
}

/// Returns a host with two Widgets, `subject` and `other`, that both have this content.
fn host_with(content: Value) -> FakeHost {
    let mut host = FakeHost::new(plugin, json!({"region": "north"})).unwrap();
    for name in ["subject", "other"] {
        host.management()
            .insert(widget("default", name, content.clone()));
    }
    host
}

fn widget(namespace: &str, name: &str, content: Value) -> Value {
    let mut widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"namespace": namespace, "name": name}});
    json_patch::merge(&mut widget, &content);
    widget
}

fn widgets() -> Api<Widget> {
    Api::new()
}

/// Runs `script` as a pass over the subject.
fn try_run(
    host: &mut FakeHost,
    script: impl FnOnce(&mut Subject<Widget>) -> Result<()> + 'static,
) -> Report {
    SCRIPT.set(Some(Box::new(script)));
    host.reconcile("Widget", SUBJECT)
}

/// Runs `script` as a pass over the subject, and asserts that the pass is done.
#[track_caller]
fn run(
    host: &mut FakeHost,
    script: impl FnOnce(&mut Subject<Widget>) -> Result<()> + 'static,
) -> Report {
    let report = try_run(host, script);
    assert_eq!(report.outcome, Outcome::Done);
    report
}

fn bodies(report: &Report) -> Vec<Value> {
    report
        .writes
        .iter()
        .map(|write| write.body.clone())
        .collect()
}
