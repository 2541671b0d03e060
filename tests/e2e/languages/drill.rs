//! What every SDK must do, through the plugins in `tests/plugins/drill`.

use futures::future::join_all;
use jiff::Timestamp;

use super::world::*;
use crate::host::web::Web;

in_every_language!(
    a_list_of_ten_megabytes_and_heaps_of_garbage_do_no_harm,
    an_uncaught_error_shows_with_its_message,
    objects_are_selected_written_and_shared,
    outcomes_show_on_the_subject,
    http_the_runtime_and_the_mark_are_within_reach,
);

const VERSION: &str = "drill.capwasm.test/v1";
pub const DRILL: Kind = Kind::namespaced(VERSION, "Drill", "drills");
const CRATE: Kind = Kind::namespaced(VERSION, "Crate", "crates");

/// Text that is easy to mangle on its way through a guest.
const AWKWARD: &str = "naïve \"🦀\" <a&b> \\n 100%s";

pub fn drill(language: &str) -> Plugin {
    let plugin = Plugin::built(&format!("drill-{language}")).named("drill");
    plugin.allow_http("http://127.0.0.1:*").set("factor", "21")
}

pub struct Yard {
    host: Host,
    pub bed: Bed,
}

impl Yard {
    pub async fn start(language: &str) -> Self {
        let plugin = drill(language);
        plugin.pack().await.unwrap();
        let bed = lease().await;
        let digest = bed.install(&plugin).await;
        let host = bed.host().start().await;
        bed.wait_running("drill", &digest).await;
        Self { host, bed }
    }

    /// Makes a Drill, and waits until `Ready` has this reason.
    async fn ends(&self, name: &str, action: &str, text: &str, reason: &str) -> Object {
        let spec = json!({"spec": {"action": action, "text": text}});
        self.bed.api.create(DRILL, name, spec).await;
        self.bed.api.wait_reason(DRILL, name, reason).await
    }

    async fn results(&self, action: &str, text: &str) -> Value {
        self.ends(action, action, text, "Ready").await["status"]["results"].clone()
    }

    async fn requeue(&self, name: &str) -> String {
        self.host.run_pass(DRILL, name).await;
        let pass = self.host.passes_of(DRILL, name).pop().unwrap();
        pass.field("requeue").unwrap().into()
    }
}

async fn a_list_of_ten_megabytes_and_heaps_of_garbage_do_no_harm(language: &str) {
    let yard = Yard::start(language).await;
    let line = |number: usize| format!("{number:0100} {AWKWARD}");
    let fill = async |number: usize| {
        let lines = Vec::from_iter((0..800).map(|index| line(800 * number + index)));
        let body = json!({"spec": {"lines": lines}});
        let stored = yard
            .bed
            .api
            .create(CRATE, &format!("c{number:03}"), body)
            .await;
        stored.to_string().len()
    };
    let size: usize = join_all((0..100).map(fill)).await.into_iter().sum();
    assert!(size > 10 << 20, "{size}");

    yard.results("list", "").await;
    let expected = json!(["80000", line(79_999)]);
    let is_whole = |drill: &Object| drill["status"]["results"] == expected;
    yard.bed.api.wait(DRILL, "list", is_whole).await;
    assert_eq!(yard.results("churn", "").await, json!(["600"]));
    let mut failed = yard.host.passes();
    failed.retain(|pass| pass.field("outcome") == Some("failure"));
    assert!(failed.is_empty(), "{failed:?}");
}

async fn an_uncaught_error_shows_with_its_message(language: &str) {
    let yard = Yard::start(language).await;
    let api = &yard.bed.api;
    let spec = json!({"spec": {"action": "throw", "text": AWKWARD}});
    api.create(DRILL, "d", spec).await;
    let thrown = api
        .wait(DRILL, "d", |d| d.message("Ready").contains(AWKWARD))
        .await;
    assert_eq!(thrown.condition("Ready")["status"], "False");
    assert_eq!(thrown["status"]["results"], json!(["saved"]));
    let event = api.wait_event(DRILL, "d", thrown.reason("Ready")).await;
    assert_mentions(event.text("/message"), &[AWKWARD]);
    assert_eq!(yard.requeue("d").await, "backoff");

    api.patch(DRILL, "d", json!({"spec": {"action": "rest"}}))
        .await;
    api.wait_reason(DRILL, "d", "Ready").await;

    for (key, value, word) in [
        (
            "sabotage",
            "a spanner in the works",
            "a spanner in the works",
        ),
        ("factor", "many", "factor"),
        ("fcator", "2", "fcator"),
    ] {
        let refusal = drill(language).set(key, value).pack().await.unwrap_err();
        let refusal = refusal.to_string();
        assert_mentions(refusal.split_once('\n').unwrap().1, &[word]);
    }
}

async fn objects_are_selected_written_and_shared(language: &str) {
    let yard = Yard::start(language).await;
    let api = &yard.bed.api;
    for (name, colour, owner) in [
        ("a", "red", "ann"),
        ("b", "blue", "ann"),
        ("c", "red", AWKWARD),
        ("doomed", "blue", "bob"),
        ("e", "red", "eve"),
        ("old", "red", "olga"),
    ] {
        let (labels, spec) = (
            json!({"colour": colour}),
            json!({"owner": owner, "lines": ["x"]}),
        );
        api.create(
            CRATE,
            name,
            json!({"metadata": {"labels": labels}, "spec": spec}),
        )
        .await;
    }
    let selected = json!(["a ann 0", "e eve 0", "old olga 0"]);
    assert_eq!(yard.results("select", AWKWARD).await, selected);

    assert_eq!(
        yard.results("write", AWKWARD).await,
        json!(["taken true", "gone true"])
    );
    assert_eq!(
        api.get(CRATE, "new").await["spec"]["lines"],
        json!([AWKWARD])
    );
    let old = api.get(CRATE, "old").await;
    assert_eq!(old["spec"], json!({"owner": AWKWARD, "lines": ["x"]}));
    assert_eq!(old.label("colour"), Some("red"));
    assert_eq!(api.find(CRATE, "doomed").await, None);

    let follows = |drill: &Object| drill["status"]["results"] == json!(["a ann 0", "e eve 0"]);
    api.wait(DRILL, "select", follows).await;
    let audit = yard.bed.audit();
    yard.host.run_pass(DRILL, "write").await;
    let patches = [DRILL, CRATE].map(|kind| audit.count("patch", kind));
    assert_eq!(patches, [0, 0], "what is unchanged is not written");

    check_sharing(&yard).await;
}

/// Reads only what another namespace shares, and lets a user read the Drill and two Secrets.
async fn check_sharing(yard: &Yard) {
    let api = &yard.bed.api;
    let lender = api.add_namespace("lender").await;
    let shared = json!({"capwasm.cluster.x-k8s.io/allowed-namespaces": api.namespace()});
    lender.create(CRATE, "closed", json!({})).await;
    let lent = json!({"metadata": {"annotations": shared}});
    lender.create(CRATE, "lent", lent).await;
    yard.results("share", "agent:1").await;
    let open = json!(["lent", "a", "b", "c", "e", "new", "old"]);
    api.wait(DRILL, "share", |drill| drill["status"]["results"] == open)
        .await;

    api.create(kinds::SECRET, "two", json!({})).await;
    let agent = yard.bed.api_as("agent:1", "agents");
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

async fn outcomes_show_on_the_subject(language: &str) {
    let yard = Yard::start(language).await;
    let api = &yard.bed.api;
    let failed = yard.ends("fail", "fail", AWKWARD, "Blunt").await;
    assert_eq!(failed.message("Ready"), AWKWARD);
    assert_eq!(
        (failed.reason("Drilled"), failed.message("Drilled")),
        ("Tired", AWKWARD)
    );
    assert_eq!(failed["status"]["results"], json!(["kept"]));
    assert_eq!(yard.requeue("fail").await, "none");

    let refused = yard.ends("refused", "refused", "", "NotGranted").await;
    assert_mentions(refused.message("Ready"), &["pods", "list"]);

    let waiting = yard.ends("wait", "wait", AWKWARD, "Resting").await;
    assert_eq!(waiting.message("Ready"), AWKWARD);
    assert_eq!(waiting.finalizers(), ["drill.drill.capwasm.test"]);
    assert_eq!(yard.requeue("wait").await, "3600s");
    api.delete(DRILL, "wait").await;
    api.wait_reason(DRILL, "wait", "Clinging").await;
    yard.host.assert_waits_without_timer(DRILL, "wait").await;
    api.patch(DRILL, "wait", json!({"spec": {"action": "rest"}}))
        .await;
    api.wait_gone(DRILL, "wait").await;
}

async fn http_the_runtime_and_the_mark_are_within_reach(language: &str) {
    let (yard, web) = (Yard::start(language).await, Web::start().await);
    let echoed = yard.results("http", &web.url("/echo?a=%20b")).await;
    assert_eq!(echoed, json!(["201", "heard", "009f9296ff"]));
    let visit = web.visits("/").remove(0);
    assert_eq!((&*visit.method, &*visit.path), ("POST", "/echo?a=%20b"));
    assert!(visit.headers.contains(&"x-drill: sent".into()), "{visit:?}");

    let began = Timestamp::now().as_second();
    let first = yard.results("runtime", "one").await;
    let second = yard.ends("again", "runtime", "two", "Ready").await;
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
    let event = yard.bed.api.wait_event(DRILL, "again", "Drilled").await;
    assert_eq!(event["message"], "two");
    assert_mentions(&yard.host.log(), &["logged two"]);

    let api = &yard.bed.api;
    let owner = yard.ends("own", "own", AWKWARD, "Ready").await;
    let mark = owner.annotation(MARK).unwrap();
    assert!(mark.starts_with("tenant/own/"), "{mark}");
    let [text, name, answers] = [0, 1, 2].map(|at| owner.text(&format!("/status/results/{at}")));
    assert_eq!((text, answers), (mark, "true false false false"));
    assert!(name.starts_with("own-"), "{name}");
    api.annotate(DRILL, "own", BACKEND, Some(AWKWARD)).await;
    let is_recorded = |drill: &Object| drill["status"]["results"][2] == "true false false true";
    api.wait(DRILL, "own", is_recorded).await;
}
