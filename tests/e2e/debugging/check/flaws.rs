//! Plugins that are broken on purpose fail `check`.

use super::*;

/// Returns the manifests of a machine with this script, and the option that makes the probe its
/// provider.
fn probe_machine(spec: Value, credentials: Option<Value>) -> (String, String) {
    let core = |kind, spec| json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let reference = Shape::V1Beta2.reference(PROBE_MACHINE, "a");
    let mut manifests = vec![
        core("Cluster", json!({})),
        core(
            "Machine",
            json!({"clusterName": "a", "infrastructureRef": reference}),
        ),
        merged(
            core(PROBE_MACHINE.kind, spec),
            json!({"apiVersion": VERSION}),
        ),
    ];
    manifests.extend(credentials);
    let controller =
        json!({"kind": "ProbeMachine", "role": "infra-machine", "finalizer": FINALIZER});
    let rules = [
        rule(GROUP, &["widgets"], &["create"]),
        rule("", &["secrets"], &["get", "list", "create", "delete"]),
    ];
    let description = json!({"controllers": [controller], "optional": {"management": rules}});
    (
        Vec::from_iter(manifests.iter().map(Value::to_string)).join("\n---\n"),
        format!("--set=description={description}"),
    )
}

/// Checks a machine with the script that `spec` makes of the steps to create and destroy a VM.
async fn failure_of(spec: impl Fn(Value, Value) -> Value, options: &[&str]) -> String {
    let web = Web::start().await;
    let [create, destroy] = ["/create", "/destroy"]
        .map(|path| json!({"http": {"method": "POST", "url": web.url(path)}}));
    let inventory = || {
        let visits = web.visits("/");
        let since_destroyed = visits
            .iter()
            .rev()
            .take_while(|visit| visit.path == "/create");
        since_destroyed.map(|_| "a VM".into()).collect()
    };
    let (manifests, setting) = probe_machine(spec(create, destroy), None);
    let options = [&[&*setting], options].concat();
    let ended = check("probe", &manifests, &options, inventory).await;
    assert_eq!(ended.code, Some(3), "{ended:#?}");
    ended.stdout
}

/// A backend in which somebody has a VM already, `vm-1`, whose line is like those of the probe's.
struct Backend(Vms);

impl Backend {
    async fn start() -> Self {
        let vms = Vms::start(([127, 0, 0, 1], 0).into(), Duration::ZERO);
        let vms = vms.await.unwrap();
        vms.add("vms", "bystander");
        Self(vms)
    }

    /// Lists the oldest VM last, where a comparison that ignores IDs would take it for the new one.
    fn inventory(&self) -> Vec<String> {
        let held = self.0.holdings("vms");
        held.iter()
            .rev()
            .map(|vm| format!("VM {}", vm.id))
            .collect()
    }

    /// Returns a [`probe_machine`] whose provider has this flaw.
    fn machine(&self, flaw: &str) -> (String, String) {
        let spec = json!({
            "steps": [{"must": {"provisionVm": flaw}}],
            "onDelete": [{"must": {"destroyVm": flaw}}],
        });
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "credentials"}, "stringData": self.0.secret()});
        probe_machine(spec, Some(secret))
    }

    async fn failure(&self, flaw: &str, options: &[&str]) -> Ended {
        let (manifests, setting) = self.machine(flaw);
        let options = [&[&*setting], options].concat();
        let ended = check("probe", &manifests, &options, || self.inventory()).await;
        assert_eq!(ended.code, Some(3), "{ended:#?}");
        ended
    }

    /// Returns the line of the one VM that is there besides the bystander.
    fn leak(&self) -> String {
        let [leak, bystander] = self.inventory().try_into().unwrap();
        assert_eq!(bystander, "VM vm-1");
        leak
    }
}

/// Asserts that a provider with this flaw fails with these words, and that the check cleans up.
async fn assert_caught_and_cleaned_up(flaw: &str, options: &[&str], words: &[&str]) {
    let backend = Backend::start().await;
    let text = backend.failure(flaw, options).await.stdout;
    assert_mentions(&text, words);
    assert_mentions(&text, &["the backend is as it was"]);
    assert_eq!(backend.inventory(), ["VM vm-1"]);
}

#[tokio::test]
async fn a_twin_that_adopts_a_vm_by_its_name_is_caught() {
    let words = [
        "the manifests in another namespace, the twin claimed the first one's machine",
        "ProbeMachine default-twin/a has probe://vm-3, which is the provider ID of default/a",
        "call `check-owner` before adopting",
    ];
    assert_caught_and_cleaned_up("trustsName", &[], &words).await;
}

#[tokio::test]
async fn a_copy_that_destroys_the_vm_of_its_provider_id_is_caught() {
    let words = [
        "live objects in another namespace, deleting the twin harmed the first one's resources",
        "\n  - VM vm-3\n",
        "Pass the mark that the resource carries to `check-owner`",
    ];
    assert_caught_and_cleaned_up("trustsProviderId", &[], &words).await;
}

#[tokio::test]
async fn a_refusal_that_is_never_retried_is_caught() {
    let words = [
        "When creating with the backend down at first, it did not settle",
        "failed: WrongToken",
        "(with no delay or retry)",
        "Fail the pass with an error that is retried",
    ];
    assert_caught_and_cleaned_up("givesUp", &["--timeout=20s"], &words).await;
}

#[tokio::test]
async fn a_machine_that_turns_unready_in_an_outage_is_caught() {
    let words = [
        "objects lost their state while the backend answered 503",
        "→ ProbeMachine default/a provisioned Ready=False",
        "rather than waiting",
    ];
    assert_caught_and_cleaned_up("waitsWhenRefused", &[], &words).await;
}

#[tokio::test]
async fn a_deletion_that_is_stranded_without_its_secret_is_caught() {
    let words = [
        "When deleting the Secrets before the clusters, it did not settle",
        "ProbeMachine default/a failed: SecretNotFound",
        "reads it with `get`",
    ];
    assert_caught_and_cleaned_up("listsCredentials", &["--timeout=20s"], &words).await;
}

#[tokio::test]
async fn a_deletion_that_leaks_in_an_outage_is_caught_and_the_leak_is_listed() {
    let backend = Backend::start().await;
    let report = json_of(
        &backend.failure("takesRefusalForAbsence", &["-ojson"]).await,
        3,
    );
    let leak = format!("+ {}", backend.leak());
    let failure = &report["failure"];
    let released = "ProbeMachine default/a was released while the backend answered 503";
    assert_eq!(failure["stage"], "delete-in-outage");
    assert_eq!(failure["details"], json!([released, leak]));
    assert_mentions(
        failure["advice"].as_str().unwrap(),
        &["fail the delete pass"],
    );
    assert_eq!(report["left"], json!({"objects": [], "backend": [leak]}));
}

#[tokio::test]
async fn a_second_vm_after_a_crash_is_traced_to_its_request_and_the_lost_one_is_named() {
    let backend = Backend::start().await;
    let Ended { stdout, stderr, .. } = backend.failure("neverSearches", &[]).await;
    let leak = backend.leak();
    assert_mentions(
        &stdout.replace(&backend.0.url(), ""),
        &[
            "a crash after `POST /vms?name=",
            "by ProbeMachine default/a while creating",
            &format!("undisturbed run's:\n  + {leak}\nLeft in the backend"),
            &format!("since this run began):\n  + {leak}\n"),
        ],
    );
    let progress = ["An undisturbed run\n  creating\n", "Accidents\n", "\n1/"];
    assert_mentions(&stderr, &progress);
}

#[tokio::test]
async fn ctrl_c_deletes_what_the_run_has_made() {
    let backend = Backend::start().await;
    let (manifests, setting) = backend.machine("none");
    let held = backend.0.inject(Calls::changing(), vms::Effect::HoldReply);
    let folder = process::scratch("log");
    let run = async |mut command: Command| {
        // A terminal sends Ctrl-C to the whole process group.
        command.process_group(0);
        let mut check = Process::spawn(&mut command, &folder.path().join("log")).unwrap();
        held.wait_hits(1).await;
        assert_eq!(backend.inventory(), ["VM vm-2", "VM vm-1"]);
        let group = Pid::from_raw(check.id().try_into().unwrap()).unwrap();
        kill_process_group(group, Signal::INT).unwrap();
        eventually("the check to stop", async || {
            let log = check.log();
            if log.contains("Stopping") {
                Ok(())
            } else {
                Err(log)
            }
        })
        .await;
        drop(held);
        (check.exit().await.code(), check.log())
    };
    let inventory = || backend.inventory();
    let (code, log) = check_with("probe", &manifests, &[&setting], inventory, run).await;
    assert_eq!(code, Some(1), "{log}");
    assert_mentions(&log, &["the backend is as it was", "error: interrupted"]);
    assert_eq!(backend.inventory(), ["VM vm-1"]);
}

#[tokio::test]
async fn a_secret_that_the_host_has_labelled_as_credentials_goes_along_with_a_move() {
    let backend = Backend::start().await;
    // The plugin makes the Secret once, so that nothing but the label can take it along.
    let secret = |verb, options| call(verb, SECRET, "credentials", options);
    let provision = json!({"must": {"provisionVm": "none"}});
    let steps = json!([
        secret("create", json!({"body": {"stringData": backend.0.secret()}})),
        {"edit": {"spec": {"steps": [provision]}}},
        provision,
    ]);
    // It then fails the check by leaving the Secret, which shows that the Secret is still there.
    let spec = json!({"steps": steps, "onDelete": [{"must": {"destroyVm": "none"}}]});
    let (manifests, setting) = probe_machine(spec, None);
    let ended = check("probe", &manifests, &[&setting, "-ojson"], || {
        backend.inventory()
    })
    .await;
    let failure = &json_of(&ended, 3)["failure"];
    assert_eq!(failure["stage"], "delete");
    assert_eq!(failure["details"], json!(["Secret default/credentials"]));
}

/// Returns steps that create a VM, and then note in the spec that this has been done.
fn create_once(create: Value) -> Value {
    let done = json!([{"providerId": "probe://a"}, "provisioned"]);
    json!([create, {"edit": {"spec": {"steps": done}}}, done[0], done[1]])
}

#[tokio::test]
async fn a_leak_on_delete_is_caught() {
    let text = failure_of(|create, _| json!({"steps": create_once(create)}), &[]).await;
    assert_mentions(
        &text,
        &[
            "without any crash",
            "When deleting, the backend is not as",
            "+ a VM",
        ],
    );
}

#[tokio::test]
async fn a_plugin_that_never_settles_is_caught() {
    let spec = |_, _| json!({"steps": [{"poll": ["Dithering", 10]}]});
    let text = failure_of(spec, &["--timeout=10s"]).await;
    assert_mentions(
        &text,
        &["When creating, it did not settle", "waits: Dithering"],
    );
}

#[tokio::test]
async fn an_object_that_outlives_its_cluster_is_caught() {
    let litter = call("create", WIDGET, "litter", json!({"body": {}}));
    let spec =
        |_, _| json!({"steps": [{"providerId": "probe://a"}, "provisioned"], "onDelete": [litter]});
    assert_mentions(
        &failure_of(spec, &[]).await,
        &["objects are left", "Widget default/litter"],
    );
}

#[tokio::test]
async fn a_vm_that_is_forgotten_after_a_move_is_caught() {
    // `once` remembers the run in the status, which a move drops.
    let spec = |create, destroy| {
        let steps = json!([create, {"providerId": "probe://a"}, "provisioned"]);
        json!({"steps": steps, "once": true, "onDelete": [destroy]})
    };
    assert_mentions(
        &failure_of(spec, &[]).await,
        &["When moving, the backend changed", "+ a VM"],
    );
}
