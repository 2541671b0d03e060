//! Runs the program `capwasm-sim`, by itself or under a Python client.

use std::{process::Output, time::Duration};

use tokio::process::Command;

const PROGRAM: &str = env!("CARGO_BIN_EXE_capwasm-sim");

async fn run(command: &mut Command) -> (bool, String) {
    let output = tokio::time::timeout(
        Duration::from_secs(300),
        command.kill_on_drop(true).output(),
    );
    let Output { status, stderr, .. } = output.await.expect("it to end").expect("it to start");
    (status.success(), String::from_utf8_lossy(&stderr).into())
}

/// Fails without the client, which `scripts/with-tools clients` provides.
pub async fn assert_public_client_passes(service: &str) {
    let script = format!(
        "{}/tests/{service}/public_client.py",
        env!("CARGO_MANIFEST_DIR")
    );
    let mut python = Command::new("python3");
    let (passed, report) = run(python
        .args([&script, "--verbose"])
        .env("SIMULATOR", PROGRAM))
    .await;
    assert!(passed && report.contains("... ok"), "{report}");
}

pub async fn assert_refused(args: [&str; 3], words: &str) {
    let (passed, report) = run(Command::new(PROGRAM).args(args)).await;
    assert!(!passed && report.contains(words), "{args:?}: {report}");
}
