//! The site itself: what it cannot reach, and what it leaves behind.

use std::{fs, path::Path};

use capwasm_real::{site, wait_for};
use capwasm_testbed::{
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
async fn ctrl_c_leaves_no_process_file_cgroup_or_loop_device() {
    let log = site::path("inner-site.log");
    let script = r#"lxc launch --quiet node guest && echo "up in $CAPWASM_SITE" && sleep infinity"#;
    // What runs in a site ignores Ctrl-C, and its children would inherit that.
    let mut run = process::command("env");
    run.arg("--default-signal=INT")
        .arg(tools::source("tests/real/site/run"));
    let mut inner = Process::spawn(run.args(["sh", "-c", script]), &log).unwrap();
    let folder = wait_for("a site with a guest", async || {
        let log = fs::read_to_string(&log).unwrap();
        assert!(inner.status().is_none(), "{log}");
        let folder = log.lines().find_map(|line| line.strip_prefix("up in "));
        folder.map(str::to_owned).ok_or(log)
    })
    .await;
    let name = Path::new(&folder).file_name().unwrap().display();
    let traces = [
        format!("grep -ls {name} /proc/[0-9]*/cgroup || true"),
        format!("find {folder} -maxdepth 0 || true"),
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
