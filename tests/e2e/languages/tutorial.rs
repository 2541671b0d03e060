//! Runs the commands of `docs/writing-plugins/tutorial.md` in a folder outside the checkout.

use std::{env, fs, net::TcpListener};

use super::support::*;

in_every_language!(its_commands_lead_from_nothing_to_a_checked_provider);

const SERVICE: &str = "127.0.0.1:8700";

/// Returns a script of the page's `sh` blocks, without the lines whose comment names another
/// language. A job in the background plays the second terminal, which the `console` blocks show.
fn script(language: &str) -> String {
    let page = fs::read_to_string(tools::source("docs/writing-plugins/tutorial.md")).unwrap();
    let is_ours = |line: &&str| {
        let ends_in = |other: &str| line.to_lowercase().ends_with(&format!(" # {other}"));
        !LANGUAGES.iter().any(|&it| it != language && ends_in(it))
    };
    let mut script = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        let lines = Vec::from_iter(block.lines().filter(is_ours));
        match lines[..] {
            ["sh", ..] => script.push(lines[1..].join("\n").replace(SERVICE, "$ADDRESS")),
            ["console", command, .., last] if command.starts_with("$ capwasm dev") => {
                let (expected, _digest) = last.split_once(" (").unwrap();
                script.push(format!(
                    "sed -i \"s/{SERVICE}/$ADDRESS/\" sim-credentials.yaml inventory.sh
                     {} > >(tee ../dev.log >&2) 2>&1 &
                     dev=$!
                     until grep -sqF '{expected}' ../dev.log; do
                       kill -0 $dev; if grep -sq 'Waiting for a save' ../dev.log; then exit 1; fi; sleep 0.2
                     done",
                    command[2..].replace(SERVICE, "$ADDRESS")
                ));
            }
            ["console", "^C", ..] => {
                script.push("kill -INT $dev; wait $dev; cp ../service.log ../session.log".into());
            }
            _ => assert!(block.contains("with-tools"), "nothing runs this:{block}"),
        }
    }
    script.join("\n")
}

async fn its_commands_lead_from_nothing_to_a_checked_provider(language: &str) {
    let free_address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let kubectl = tools::kubernetes("kubectl").unwrap();
    let kubernetes = std::path::Path::new(kubectl.get_program())
        .parent()
        .unwrap();
    let path = env::var_os("PATH").unwrap();
    let path = [tools::profile_folder().unwrap(), kubernetes.into()]
        .into_iter()
        .chain(env::split_paths(&path));

    let folder = process::scratch("a tutorial");
    let mut bash = process::command("bash");
    // The jobs hold the pipes open, so a failure must end them.
    let script = format!(
        "trap 'kill $(jobs -p) 2>&- || true' EXIT\n{}",
        script(language)
    );
    bash.args(["-euo", "pipefail", "-c", &script])
        .current_dir(&folder);
    bash.env("ADDRESS", free_address.to_string());
    bash.env("PATH", env::join_paths(path).unwrap());
    bash.env("KUBECACHEDIR", folder.path().join("kubectl"));
    bash.env("CAPWASM_CACHE_DIR", folder.path().join("cache"));
    bash.env("CARGO_TARGET_DIR", tools::in_target("tutorial").unwrap());
    let output = process::output(bash, "").await.unwrap();
    let expected = [
        "AcmeMachine and AcmeCluster",
        "acme://vm-2",
        "0.2.0",
        "Passed: ",
    ];
    assert_mentions(&output, &expected);
    let optimized = tools::count_compiled(&folder.path().join("cache"));
    assert!(
        optimized == 0 || !cfg!(target_arch = "x86_64"),
        "the baseline compiler's code was not used"
    );

    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    let log = read("dev.log");
    assert_mentions(
        &log,
        &[
            "AcmeMachine default/sample-1: has the provider ID acme://vm-2",
            "Applied acme 0.2.0",
            ") is acting, ",
            "The plugin has nothing left to delete",
        ],
    );
    assert!(!log.contains("WaitingForChunks"), "{log}");
    // Only the edit causes a build. sed makes it through a temporary file.
    for cause in log
        .lines()
        .filter_map(|it| it.strip_prefix("Building, because "))
    {
        let edited = ["main.go", "src/", "plugin.", "sed"];
        assert!(edited.iter().any(|it| cause.starts_with(it)), "{log}");
    }
    let calls = read("session.log");
    let count = |call: &str| calls.matches(call).count();
    assert_eq!(
        [count("POST /vms"), count("POST /balancers")],
        [1, 1],
        "{calls}"
    );
    assert!(
        count("DELETE /vms") > 0 && count("DELETE /balancers") > 0,
        "{calls}"
    );
}
