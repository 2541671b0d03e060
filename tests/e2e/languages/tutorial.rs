//! The commands of `docs/writing-plugins/tutorial.md`, as they stand there, outside the checkout.

use std::{fs, net::TcpListener};

use super::world::*;
use crate::demo::Demo;

in_every_language!(its_commands_lead_from_nothing_to_a_running_provider);

/// The lines of the `sh` blocks, but for those whose comment names another language.
fn commands(language: &str) -> String {
    let page = fs::read_to_string(tools::source("docs/writing-plugins/tutorial.md")).unwrap();
    let blocks = page.split("```sh\n").skip(1);
    let lines = blocks.flat_map(|block| block.split("```").next().unwrap().lines());
    let is_foreign = |line: &str| {
        let ends_in = |other: &str| line.to_lowercase().ends_with(&format!(" # {other}"));
        LANGUAGES
            .iter()
            .any(|&other| other != language && ends_in(other))
    };
    Vec::from_iter(lines.filter(|line| !is_foreign(line))).join("\n")
}

async fn its_commands_lead_from_nothing_to_a_running_provider(language: &str) {
    let mut playground = Demo::start(&["--empty"]);
    let mut script = String::new();
    for export in ["export KUBECONFIG=", "export PATH="] {
        script += &format!("{export}{}\n", playground.wait_for(&[export]).await);
    }
    let free = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    script += &commands(language).replace("127.0.0.1:8700", &free.to_string());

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
