//! Checks every part of each SDK through the drills, the conformance plugins in
//! `tests/plugins/drill`.

use base64::prelude::*;
use futures::future::join_all;
use jiff::Timestamp;

use super::support::*;
use crate::host::web::Web;

in_every_language!(
    every_kind_of_host_call_works,
    a_pass_handles_a_ten_megabyte_list_and_frees_its_garbage,
    invalid_settings_are_refused_with_their_cause,
);

const VERSION: &str = "drill.capwasm.test/v1";
pub const DRILL: Kind = Kind::namespaced(VERSION, "Drill", "drills");
const CRATE: Kind = Kind::namespaced(VERSION, "Crate", "crates");

/// Text with characters that are easy to corrupt on the way through a plugin.
const TRICKY_TEXT: &str = "naïve \"🦀\" <a&b> \\n 100%s";

/// Returns the drill of a language, with the grants and the setting that the tests expect.
pub fn drill(language: &str) -> Plugin {
    let plugin = Plugin::built(&format!("drill-{language}")).named("drill");
    plugin
        .allow_http("http://127.0.0.1:*")
        .allow_http("https://127.0.0.1:*")
        .allow_http("https://drill.test:*")
        .set("factor", "21")
}

/// A cluster with a host that runs one language's drill.
pub struct DrillBed {
    pub host: Host,
    pub bed: Bed,
}

impl DrillBed {
    pub async fn start(language: &str) -> Self {
        Self::with(drill(language)).await
    }

    async fn with(plugin: Plugin) -> Self {
        plugin.pack().await.unwrap();
        let bed = lease().await;
        let digest = bed.install(&plugin).await;
        let host = bed.host().start().await;
        bed.wait_running("drill", &digest).await;
        Self { host, bed }
    }

    /// Starts a server that demands a client certificate, and writes the Secret that the action
    /// `tls` reads. Returns the server, and a line of the client's key.
    pub async fn serve_mutual_tls(&self) -> (Web, String) {
        let client = rcgen::generate_simple_self_signed([]).unwrap();
        let (web, pin) = Web::start_mutual_tls(&client.cert).await;
        let key = client.signing_key.serialize_pem();
        let data = json!({
            "chain": BASE64_STANDARD.encode(client.cert.pem()),
            "key": BASE64_STANDARD.encode(&key),
            "pin": BASE64_STANDARD.encode(pin),
        });
        self.bed
            .api
            .create(kinds::SECRET, "tls", json!({"data": data}))
            .await;
        (web, key.lines().nth(2).unwrap().into())
    }

    /// Creates a Drill, and waits until its `Ready` condition has this reason.
    pub async fn run_until(&self, name: &str, action: &str, text: &str, reason: &str) -> Object {
        let spec = json!({"spec": {"action": action, "text": text}});
        self.bed.api.create(DRILL, name, spec).await;
        self.bed.api.wait_reason(DRILL, name, reason).await
    }

    /// Creates a Drill with this action, and returns its results once it is ready.
    pub async fn results(&self, action: &str, text: &str) -> Value {
        self.run_until(action, action, text, "Ready").await["status"]["results"].clone()
    }

    /// Runs another pass over a Drill, and returns how the host requeued it.
    async fn requeue(&self, name: &str) -> String {
        self.host.run_pass(DRILL, name).await;
        let pass = self.host.passes_of(DRILL, name).pop().unwrap();
        pass.field("requeue").unwrap().into()
    }
}

/// These checks share one installation, because installing a large plugin costs more than all of
/// them together. Each uses its own Drills.
async fn every_kind_of_host_call_works(language: &str) {
    let drills = DrillBed::start(language).await;
    objects_are_selected_and_written(&drills).await;
    sharing_limits_reads_and_a_reader_gets_access(&drills).await;
    outcomes_show_on_the_subject(&drills).await;
    http_runtime_and_ownership_calls_work(&drills).await;
    tls_options_reach_the_server_and_the_key_stays_out_of_the_log(&drills).await;
    an_uncaught_error_shows_with_its_message(&drills, language).await;
    super::provider_layer::check_all(&drills).await;
}

async fn a_pass_handles_a_ten_megabyte_list_and_frees_its_garbage(language: &str) {
    let drills = DrillBed::start(language).await;
    let line = |number: usize| format!("{number:0100} {TRICKY_TEXT}");
    let fill = async |number: usize| {
        let lines = Vec::from_iter((0..800).map(|index| line(800 * number + index)));
        let body = json!({"spec": {"lines": lines}});
        let stored = drills
            .bed
            .api
            .create(CRATE, &format!("c{number:03}"), body)
            .await;
        stored.to_string().len()
    };
    let size: usize = join_all((0..100).map(fill)).await.into_iter().sum();
    assert!(size > 10 << 20, "{size}");

    drills.results("list", "").await;
    let expected = json!(["80000", line(79_999)]);
    let is_whole = |drill: &Object| drill["status"]["results"] == expected;
    drills.bed.api.wait(DRILL, "list", is_whole).await;
    assert_eq!(drills.results("churn", "").await, json!(["600"]));
    let mut failed = drills.host.passes();
    failed.retain(|pass| pass.field("outcome") == Some("failure"));
    assert!(failed.is_empty(), "{failed:?}");
}

async fn an_uncaught_error_shows_with_its_message(drills: &DrillBed, language: &str) {
    let api = &drills.bed.api;
    let spec = json!({"spec": {"action": "throw", "text": TRICKY_TEXT}});
    api.create(DRILL, "d", spec).await;
    let thrown = api
        .wait(DRILL, "d", |d| d.message("Ready").contains(TRICKY_TEXT))
        .await;
    assert_eq!(thrown.condition("Ready")["status"], "False");
    assert_eq!(thrown["status"]["results"], json!(["saved"]));
    let (file, statement) = match language {
        "rust" => ("src/lib.rs", "panic!("),
        "go" => ("drill.go", "panic("),
        "python" => ("plugin.py", "raise RuntimeError("),
        _ => ("plugin.ts", "throw new Error("),
    };
    let source = tools::source(format!("tests/plugins/drill/{language}/{file}"));
    let source = std::fs::read_to_string(source).unwrap();
    let from_action = source
        .lines()
        .zip(1..)
        .skip_while(|it| !it.0.contains("\"unsaved\""));
    let mut throwing = from_action.filter(|(line, _)| line.contains(statement));
    let place = format!("{file}:{}", throwing.next().unwrap().1);
    assert_mentions(thrown.message("Ready"), &[&place]);
    let event = api.wait_event(DRILL, "d", thrown.reason("Ready")).await;
    assert_mentions(event.text("/message"), &[TRICKY_TEXT]);
    assert_eq!(drills.requeue("d").await, "backoff");

    api.patch(DRILL, "d", json!({"spec": {"action": "none"}}))
        .await;
    api.wait_reason(DRILL, "d", "Ready").await;
}

async fn invalid_settings_are_refused_with_their_cause(language: &str) {
    for (key, value, word) in [
        ("crash", "crashed on purpose", "crashed on purpose"),
        ("factor", "many", "factor"),
        ("fcator", "2", "fcator"),
    ] {
        let refusal = drill(language).set(key, value).pack().await.unwrap_err();
        let refusal = refusal.to_string();
        assert_mentions(refusal.split_once('\n').unwrap().1, &[word]);
    }
}

async fn objects_are_selected_and_written(drills: &DrillBed) {
    let api = &drills.bed.api;
    for (name, colour, owner) in [
        ("a", "red", "ann"),
        ("b", "blue", "ann"),
        ("c", "red", TRICKY_TEXT),
        ("obsolete", "blue", "bob"),
        ("e", "red", "eve"),
        ("old", "red", "olga"),
    ] {
        let labels = json!({"colour": colour});
        let spec = json!({"owner": owner, "lines": ["x"]});
        api.create(
            CRATE,
            name,
            json!({"metadata": {"labels": labels}, "spec": spec}),
        )
        .await;
    }
    let selected = json!(["a ann 0", "e eve 0", "old olga 0"]);
    assert_eq!(drills.results("select", TRICKY_TEXT).await, selected);

    assert_eq!(
        drills.results("write", TRICKY_TEXT).await,
        json!(["taken true", "gone true"])
    );
    assert_eq!(
        api.get(CRATE, "new").await["spec"]["lines"],
        json!([TRICKY_TEXT])
    );
    let old = api.get(CRATE, "old").await;
    assert_eq!(old["spec"], json!({"owner": TRICKY_TEXT, "lines": ["x"]}));
    assert_eq!(old.label("colour"), Some("red"));
    assert_eq!(api.find(CRATE, "obsolete").await, None);

    let is_updated = |drill: &Object| drill["status"]["results"] == json!(["a ann 0", "e eve 0"]);
    api.wait(DRILL, "select", is_updated).await;
    let audit = drills.bed.audit();
    drills.host.run_pass(DRILL, "write").await;
    let patches = [DRILL, CRATE].map(|kind| audit.count("patch", kind));
    assert_eq!(patches, [0, 0], "what is unchanged is not written");
}

/// Expects the Crates that [`objects_are_selected_and_written`] leaves.
async fn sharing_limits_reads_and_a_reader_gets_access(drills: &DrillBed) {
    let api = &drills.bed.api;
    let sharer = api.add_namespace("sharer").await;
    let annotations = json!({"capwasm.cluster.x-k8s.io/allowed-namespaces": api.namespace()});
    sharer.create(CRATE, "closed", json!({})).await;
    let shared = json!({"metadata": {"annotations": annotations}});
    sharer.create(CRATE, "shared", shared).await;
    drills.results("share", "agent:1").await;
    let open = json!(["shared", "a", "b", "c", "e", "new", "old"]);
    api.wait(DRILL, "share", |drill| drill["status"]["results"] == open)
        .await;

    api.create(kinds::SECRET, "two", json!({})).await;
    let agent = drills.bed.api_as("agent:1", "agents");
    let wait_readable = async |expected: bool| {
        eventually("the reader's rights to change", async || {
            let drill = agent.try_get(DRILL, "share").await;
            let secret = agent.try_get(kinds::SECRET, "two").await;
            if [drill.is_ok(), secret.is_ok()] == [expected; 2] {
                Ok(())
            } else {
                Err(format!("{drill:?} and {secret:?}"))
            }
        })
        .await;
    };
    wait_readable(true).await;
    api.patch(DRILL, "share", json!({"spec": {"text": ""}}))
        .await;
    wait_readable(false).await;
}

async fn outcomes_show_on_the_subject(drills: &DrillBed) {
    let api = &drills.bed.api;
    let failed = drills
        .run_until("fail", "fail", TRICKY_TEXT, "PermanentFailure")
        .await;
    assert_eq!(failed.message("Ready"), TRICKY_TEXT);
    assert_eq!(
        (failed.reason("Drilled"), failed.message("Drilled")),
        ("RequestedFailure", TRICKY_TEXT)
    );
    assert_eq!(failed["status"]["results"], json!(["kept"]));
    assert_eq!(drills.requeue("fail").await, "none");

    let refused = drills
        .run_until("refused", "refused", "", "NotGranted")
        .await;
    assert_mentions(refused.message("Ready"), &["pods", "list"]);

    let waiting = drills
        .run_until("wait", "wait", TRICKY_TEXT, "Polling")
        .await;
    assert_eq!(waiting.message("Ready"), TRICKY_TEXT);
    assert_eq!(waiting.finalizers(), ["drill.drill.capwasm.test"]);
    assert_eq!(drills.requeue("wait").await, "3600s");
    api.delete(DRILL, "wait").await;
    api.wait_reason(DRILL, "wait", "DeletionBlocked").await;
    drills.host.assert_waits_without_timer(DRILL, "wait").await;
    api.patch(DRILL, "wait", json!({"spec": {"action": "none"}}))
        .await;
    api.wait_gone(DRILL, "wait").await;
}

async fn tls_options_reach_the_server_and_the_key_stays_out_of_the_log(drills: &DrillBed) {
    let (web, key_line) = drills.serve_mutual_tls().await;
    assert_eq!(drills.results("tls", &web.url("/")).await, json!(["200"]));
    assert_eq!(
        web.visits("/")[0].server_name.as_deref(),
        Some("drill.test")
    );
    let log = drills.host.log();
    assert_mentions(&log, &["PRIVATE KEY-----[secret]-----END"]);
    assert!(!log.contains(&key_line));
}

#[tokio::test]
async fn a_server_name_needs_a_grant_for_the_port_of_the_url() {
    let plugin = Plugin::built("drill-rust")
        .named("drill")
        .allow_http("https://127.0.0.1:*")
        .allow_http("https://drill.test:443")
        .set("factor", "21");
    let drills = DrillBed::with(plugin).await;
    let (web, _) = drills.serve_mutual_tls().await;
    let refused = drills
        .run_until("tls", "tls", &web.url("/"), "NotGranted")
        .await;
    let origin = web.origin().replace("127.0.0.1", "drill.test");
    let line = format!("`- {origin}` to grants.http");
    assert_mentions(refused.message("Ready"), &["server name drill.test", &line]);
    assert!(web.visits("/").is_empty());
}

async fn http_runtime_and_ownership_calls_work(drills: &DrillBed) {
    let web = Web::start().await;
    let echoed = drills.results("http", &web.url("/echo?a=%20b")).await;
    assert_eq!(echoed, json!(["201", "heard", "009f9296ff"]));
    let visit = web.visits("/").remove(0);
    assert_eq!((&*visit.method, &*visit.path), ("POST", "/echo?a=%20b"));
    assert!(visit.headers.contains(&"x-drill: sent".into()), "{visit:?}");

    let began = Timestamp::now().as_second();
    let first = drills.results("runtime", "one").await;
    let second = drills.run_until("again", "runtime", "two", "Ready").await;
    let second = &second["status"]["results"];
    for results in [&first, second] {
        assert_eq!(
            [&results[0], &results[1]],
            ["one", "42"],
            "the memo and a setting"
        );
        let now: i64 = results[3].as_str().unwrap().parse().unwrap();
        assert!(
            (began..=Timestamp::now().as_second()).contains(&now),
            "{now}"
        );
    }
    assert_ne!(
        first[2], second[2],
        "each instance has its own random numbers"
    );
    let event = drills.bed.api.wait_event(DRILL, "again", "Drilled").await;
    assert_eq!(event["message"], "two");
    assert_mentions(&drills.host.log(), &["logged two"]);

    let api = &drills.bed.api;
    let owner = drills.run_until("own", "own", TRICKY_TEXT, "Ready").await;
    let mark = owner.annotation(MARK).unwrap();
    assert!(mark.starts_with("tenant/own/"), "{mark}");
    let [text, name, answers] = [0, 1, 2].map(|at| owner.text(&format!("/status/results/{at}")));
    assert_eq!((text, answers), (mark, "true false false false"));
    assert!(name.starts_with("own-"), "{name}");
    api.annotate(DRILL, "own", BACKEND, Some(TRICKY_TEXT)).await;
    let is_recorded = |drill: &Object| drill["status"]["results"][2] == "true false false true";
    api.wait(DRILL, "own", is_recorded).await;
}
