//! What the backend holds, according to the user's command.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::process::Command;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs `command` in a shell, and returns the lines of its output that are not empty.
pub async fn inventory(command: &str) -> anyhow::Result<Vec<String>> {
    let mut shell = Command::new("sh");
    shell.args(["-c", command]);
    shell.stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(COMMAND_TIMEOUT, shell.output()).await;
    let output = output
        .with_context(|| format!("the inventory command took more than {COMMAND_TIMEOUT:?}"))??;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "the inventory command failed ({}): {}",
        output.status,
        stderr.trim()
    );
    let text = String::from_utf8_lossy(&output.stdout);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    Ok(lines.map(String::from).collect())
}
