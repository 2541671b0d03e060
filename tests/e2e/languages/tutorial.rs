//! Runs the commands of `docs/writing-plugins/tutorial.md` in a folder outside the checkout.

use std::{fs, net::TcpListener};

use super::support::*;
use crate::demo::Demo;

in_every_language!(its_commands_lead_from_nothing_to_a_running_provider);

/// The language that builds and loads a second version. Replacing a running version is the host's
/// work and does not depend on the language, and Go's tools cache both builds between runs.
const LANGUAGE_WITH_UPGRADE: &str = "go";

const BUILD: &str = "capwasm build";

/// Returns the lines of the `sh` blocks, except those whose comment names another language.
fn commands(language: &str) -> Vec<String> {
    let page = fs::read_to_string(tools::source("docs/writing-plugins/tutorial.md")).unwrap();
    let blocks = page.split("```sh\n").skip(1);
    let lines = blocks.flat_map(|block| block.split("```").next().unwrap().lines());
    let is_for_another_language = |line: &str| {
        let ends_in = |other: &str| line.to_lowercase().ends_with(&format!(" # {other}"));
        LANGUAGES
            .iter()
            .any(|&other| other != language && ends_in(other))
    };
    lines
        .filter(|line| !is_for_another_language(line))
        .map(String::from)
        .collect()
}

/// Moves the edit of the version before the first build, and drops the commands that build and
/// load the second version. The tutorial's later check of the version then tests the edit.
fn build_only_once(commands: &mut Vec<String>) {
    let position = |start: &str| commands.iter().position(|line| line.starts_with(start));
    let first_build = position(BUILD).unwrap();
    let edit_at = position("sed ").unwrap();
    let upgrade = Vec::from_iter(commands.drain(edit_at..edit_at + 3));
    let [edit, build, load] = upgrade.try_into().unwrap();
    assert!(
        commands.contains(&build) && commands.contains(&load),
        "only repeated commands may be dropped, but these are new:\n{build}\n{load}"
    );
    commands.insert(first_build, edit);
}

async fn its_commands_lead_from_nothing_to_a_running_provider(language: &str) {
    let mut commands = commands(language);
    if language != LANGUAGE_WITH_UPGRADE {
        build_only_once(&mut commands);
    }
    let mut playground = Demo::start(&["--empty"]);
    let mut script = String::new();
    for export in ["export KUBECONFIG=", "export PATH="] {
        script += &format!("{export}{}\n", playground.wait_for(&[export]).await);
    }
    let free_address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    script += &commands
        .join("\n")
        .replace("127.0.0.1:8700", &free_address.to_string());

    let folder = process::scratch("a tutorial");
    let mut bash = process::command("bash");
    bash.args(["-euxo", "pipefail", "-c", &script])
        .current_dir(&folder);
    bash.env("KUBECACHEDIR", folder.path().join("kubectl"));
    bash.env("CAPWASM_CACHE_DIR", tools::compile_cache().unwrap());
    bash.env("CARGO_TARGET_DIR", tools::in_target("tutorial").unwrap());
    let output = process::output(bash, "").await.unwrap();

    assert_mentions(
        &output,
        &[
            "acme/",
            "AcmeMachine and AcmeCluster",
            "acme://vm-2",
            "0.2.0",
        ],
    );
    let calls = fs::read_to_string(folder.path().join("service.log")).unwrap();
    let count = |call: &str| calls.lines().filter(|line| line.contains(call)).count();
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
