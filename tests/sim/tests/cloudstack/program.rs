//! The program `capwasm-sim cloudstack`.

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

/// Fails without `cs`, which `scripts/with-tools clients` provides.
#[tokio::test]
async fn the_public_python_client_can_drive_it() {
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/cloudstack/public_client.py"
    );
    let mut python = Command::new("python3");
    let (passed, report) = run(python.args([script, "--verbose"]).env("SIMULATOR", PROGRAM)).await;
    assert!(passed && report.contains("... ok"), "{report}");
}

#[tokio::test]
async fn a_bad_flag_is_refused_by_name() {
    for (flag, value, words) in [
        ("--fault", "listZones", "NAME=VALUE"),
        ("--fault", "listZone=throttle", r#"no command "listZone""#),
        ("--fault", "all=explode", r#"no effect "explode""#),
        ("--fault", "all=fail:200", "400 to 599"),
        ("--fault", "all=throttle,tims=1", r#""tims" is not"#),
        ("--tenant", "a//b", "empty"),
        ("--project", "nobody/shop", r#"no account "nobody""#),
        ("--quota", "nobody:vms=1", "no account, project or domain"),
        ("--quota", "admin:disks=1", r#""disks" is not"#),
        ("--page-size", "0", "zero"),
        ("--api-key", "key", "--secret-key"),
    ] {
        let (passed, report) = run(Command::new(PROGRAM).args(["cloudstack", flag, value])).await;
        assert!(
            !passed && report.contains(words),
            "{flag} {value}: {report}"
        );
    }
}
