//! A conformance plugin that calls every part of the SDK. The `action` of a Drill object picks the
//! calls, and their results go to its status. Each language has the same plugin, and
//! `tests/e2e/languages/drill.rs` expects the same results from all of them.

mod provider_layer;

use capwasm_sdk::http::Request;
use capwasm_sdk::kube::{
    Api, Condition, Kind, Metadata, Object, Operator, Resource, Secret, SecretRef,
};
use capwasm_sdk::plugin::{ControllerSpec, Crd, Permissions, Rule, Verb};
use capwasm_sdk::runtime::{self, EventType, Level};
use capwasm_sdk::{
    Controller, Done, Error, Gone, Plugin, Progress, Reader, Result, Subject, pass, poll, secs,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const GROUP: &str = "drill.capwasm.test";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    factor: i64,
    /// Makes `describe` end in an uncaught error with this message.
    crash: String,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct Drill {
    spec: DrillSpec,
    status: DrillStatus,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct DrillSpec {
    action: String,
    text: String,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct DrillStatus {
    results: Vec<String>,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct Crate {
    spec: CrateSpec,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct CrateSpec {
    lines: Vec<String>,
    owner: String,
}

impl Resource for Drill {
    const KIND: Kind = Kind::new(GROUP, "v1", "Drill", "drills");
}

impl Resource for Crate {
    const KIND: Kind = Kind::new(GROUP, "v1", "Crate", "crates");
}

impl Controller for Drill {
    fn reconcile(drill: &mut Subject<Self>) -> Result<Progress> {
        let text = drill.spec.text.clone();
        let crates = Api::<Crate>::new();
        drill.status.results = match drill.spec.action.as_str() {
            "list" => {
                let all = crates.list()?;
                let lines = all.iter().flat_map(|found| &found.spec.lines);
                let last = lines.clone().next_back().cloned().unwrap_or_default();
                vec![lines.count().to_string(), last]
            }
            "select" => {
                let chosen = crates
                    .label("colour", "red")
                    .where_field("spec.owner", Operator::NotIn, &[text.into()])
                    .fields(["spec.owner"])
                    .limit(2);
                let first = chosen.page(None)?;
                let second = chosen.page(first.cursor)?;
                let show = |found: &Object<Crate>| {
                    let CrateSpec { lines, owner } = &found.spec;
                    format!("{} {owner} {}", found.metadata.name, lines.len())
                };
                first.items.iter().chain(&second.items).map(show).collect()
            }
            "write" => {
                let spec = CrateSpec {
                    lines: vec![text.clone()],
                    ..CrateSpec::default()
                };
                let taken = crates.create(&Object::new("old", Crate::default()));
                if crates.get("new")?.is_none() {
                    crates.create(&Object::new("new", Crate { spec }))?;
                }
                if let Some(mut old) = crates.get("old")? {
                    old.spec.owner = text;
                    crates.update(&mut old)?;
                }
                let gone = crates.delete(&Metadata::named("obsolete"))?;
                let taken = taken.is_err_and(|error| error.is_already_exists());
                vec![format!("taken {taken}"), format!("gone {gone}")]
            }
            "http" => {
                let request = Request::new("POST", text).header("x-drill", "sent");
                let response = request.body([0, 159, 146, 150, 255]).send()?;
                let echo = response.header("X-Echo").unwrap_or_default();
                let body = response.body.iter().map(|byte| format!("{byte:02x}"));
                vec![response.status.to_string(), echo.into(), body.collect()]
            }
            // It logs the key in quotes, as a careless plugin might.
            "tls" => {
                let secret = SecretRef::new("tls").read()?;
                runtime::log(Level::Warn, &format!("key {:?}", secret.text("key")?));
                let request = Request::new("GET", text)
                    .client_certificate(secret.text("chain")?, secret.text("key")?)
                    .server_name("drill.test")
                    .pin_certificate(secret.text("pin")?);
                vec![request.send()?.status.to_string()]
            }
            // Other languages give one of their own random numbers, and their own clock's
            // seconds, in place of the host's. They print `text` as well as log it.
            "runtime" => {
                runtime::log(Level::Warn, &format!("logged {text}"));
                runtime::event(EventType::Normal, "Drilled", &text);
                runtime::memo_add("first", text.as_bytes(), secs(3600));
                let first = runtime::memo_get("first").unwrap_or_default();
                vec![
                    String::from_utf8(first)?,
                    (pass::settings::<Settings>()?.factor * 2).to_string(),
                    format!("{:?}", runtime::random(8)),
                    runtime::now().as_secs().to_string(),
                ]
            }
            "own" => {
                let mark = pass::mark()?;
                let answers = [
                    pass::owns("it", Some(&mark.name), None)?,
                    pass::owns("it", Some(&text), None)?,
                    pass::owns("it", None, None)?,
                    pass::check_backend(&text)?,
                ];
                let answers = answers.map(|answer| answer.to_string()).join(" ");
                vec![mark.text, mark.name, answers]
            }
            "share" => {
                let reader = Reader::new(&text).subject().secret("one").secret("two");
                pass::set_reader((!text.is_empty()).then_some(reader))?;
                let shared = crates.only_shared();
                let mut found = shared.clone().all_namespaces().list()?;
                found.extend(shared.namespace("sharer").get("closed")?);
                found.into_iter().map(|it| it.metadata.name).collect()
            }
            // Allocates more memory in total than the memory limit, and makes more queries than a
            // pass may keep open at once. Both succeed only if the SDK frees what it has used.
            "churn" => {
                let bytes = (0..600).map(|_| std::hint::black_box(vec![1u8; 1 << 20]).len());
                for _ in 0..5000 {
                    crates.get("absent")?;
                }
                vec![(bytes.sum::<usize>() >> 20).to_string()]
            }
            "refused" => {
                let pods = Api::untyped(Kind::in_group("", "Pod"));
                vec![pods.list()?.len().to_string()]
            }
            "wait" => return Ok(poll("Polling", secs(3600)).because(text)),
            "fail" => {
                pass::set_condition(
                    Condition::new("Drilled", false).because("RequestedFailure", &text),
                )?;
                drill.status.results = vec!["kept".into()];
                return Err(Error::no_retry("PermanentFailure", text));
            }
            "throw" => {
                drill.status.results = vec!["saved".into()];
                drill.save()?;
                drill.status.results = vec!["unsaved".into()];
                panic!("{text}");
            }
            _ => return provider_layer::run(drill),
        };
        Ok(Done(()))
    }

    fn delete(drill: &mut Subject<Self>) -> Result<Progress<Gone>> {
        match drill.spec.action.as_str() {
            "wait" => Ok(capwasm_sdk::wait("DeletionBlocked")),
            _ => Ok(Done(Gone)),
        }
    }
}

fn plugin(settings: Settings) -> Result<Plugin> {
    assert!(settings.crash.is_empty(), "{}", settings.crash);
    let verbs = [
        Verb::Get,
        Verb::List,
        Verb::Create,
        Verb::Patch,
        Verb::Delete,
    ];
    let drills = ControllerSpec::of::<Drill>().customary_finalizer();
    let permissions = Permissions::new()
        .management(Rule::of::<Crate>(&verbs))
        .management(Rule::of::<Secret>(&[Verb::Get]))
        .readers("agent:*")
        .nodes();
    Ok(Plugin::new("drill", "1.0.0")
        .controller(drills.reports_ready(true))
        .crd(Crd::of::<Drill>())
        .crd(Crd::of::<Crate>())
        .permissions(permissions))
}

capwasm_sdk::plugin!(plugin);
