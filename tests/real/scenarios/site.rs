//! The site and the demo: what they cannot reach, and what they leave behind.

use std::path::Path;

use capwasm_real::{site, wait_for};
use capwasm_testbed::{
    assert_mentions,
    process::{self, Process, Signal},
    tools,
};

async fn shell(script: &str) -> String {
    let mut sh = process::command("sh");
    sh.args(["-ec", script]);
    process::output(sh, "").await.unwrap()
}

#[tokio::test]
async fn it_has_no_interface_that_leads_out() {
    // Each link is a bridge, or a guest's port on one.
    let others = "ip -oneline link | grep -v -e ' lo:' -e ' master ' | cut -d: -f1";
    let bridges = "ip -oneline link show type bridge | cut -d: -f1";
    assert_eq!(shell(others).await, shell(bridges).await);
    assert_eq!(
        shell("ip -4 route show default; ip -6 route show default").await,
        ""
    );
}

#[tokio::test]
async fn a_kept_demo_can_be_explored_and_ctrl_c_leaves_nothing_behind() {
    let log = site::path("inner-site.log");
    // What runs in a site ignores Ctrl-C, and its children would inherit that.
    let mut run = process::command("env");
    run.arg("--default-signal=INT")
        .arg(tools::source("tests/real/site/run"));
    run.args([env!("CARGO_BIN_EXE_capwasm-demo-real"), "--keep"]);
    let mut inner = Process::spawn(&mut run, &log).unwrap();
    let output = wait_for("the demo", async || {
        let output = inner.log();
        assert!(inner.status().is_none(), "{output}");
        if output.contains("lxc list") {
            Ok(output)
        } else {
            Err(output)
        }
    })
    .await;
    assert_mentions(
        &output,
        &[
            "RunningKubeadm",
            "Both Nodes are Ready",
            "Hello from the Pod",
        ],
    );

    let after = |start: &str| {
        output
            .lines()
            .find_map(|line| line.strip_prefix(start))
            .unwrap()
    };
    let enter = after("  sudo ").trim_end_matches(" bash");
    let listed = shell(&format!("{enter} kubectl {}", after("  kubectl "))).await;
    assert_eq!(listed.matches(" Ready ").count(), 2, "{listed}");
    assert_mentions(&listed, &["pod/hello"]);

    let folder = Path::new(enter).parent().unwrap();
    let name = folder.file_name().unwrap().display();
    let traces = [
        format!("grep -ls {name} /proc/[0-9]*/cgroup || true"),
        format!("find {} -maxdepth 0 || true", folder.display()),
        format!("find /sys/fs/cgroup -name {name} || true"),
        format!("losetup --list | grep {name} || true"),
    ];
    for trace in &traces {
        assert_ne!(shell(trace).await, "", "{trace}");
    }

    inner.signal(Signal::INT);
    assert_eq!(inner.exit().await.code(), Some(130));
    for trace in &traces {
        assert_eq!(shell(trace).await, "", "{trace}");
    }
}
