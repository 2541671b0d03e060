//! Tests `capwasm dev` on a project in Go, which builds fastest. `tutorial.rs` runs it in every
//! language.

use std::{
    env, fs,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use capwasm_sim::vms::Vms;
use capwasm_testbed::process::Signal;
use tempfile::TempDir;

use super::support::*;
use crate::demo::Demo;

/// While the file `hold` exists, a build writes its process ID to `held`, and waits.
const GO: &str = r#"#!/bin/sh
PATH=${PATH#*:}
go "$@" || exit
while [ "$1" = build ] && [ -e ../hold ]; do echo $$ >../held.new; mv ../held.new ../held; sleep 0.1; done
"#;

const CLAIM: &str = "
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata: {name: pool}
spec: {addresses: [10.0.0.5], prefix: 24}
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddressClaim
metadata: {name: claim}
spec: {poolRef: {apiGroup: ipam.cluster.x-k8s.io, kind: InClusterIPPool, name: pool}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: orphan
  ownerReferences: [{apiVersion: v1, kind: Secret, name: gone, uid: gone}]
";

struct Project {
    folder: TempDir,
    source: String,
    kubeconfig: PathBuf,
    vms: Vms,
}

impl Project {
    async fn new() -> Self {
        let folder = process::scratch("dev");
        let mut new = tools::capwasm().unwrap();
        new.args(["new", "acme", "--lang", "go"])
            .current_dir(&folder);
        process::output(new, "").await.unwrap();
        let go = folder.path().join("go");
        fs::write(&go, GO).unwrap();
        fs::set_permissions(go, fs::Permissions::from_mode(0o755)).unwrap();
        let address = ([127, 0, 0, 1], 0).into();
        Self {
            source: fs::read_to_string(folder.path().join("acme/main.go")).unwrap(),
            kubeconfig: folder.path().join("acme/.capwasm/kubeconfig"),
            vms: Vms::start(address, Duration::from_millis(100))
                .await
                .unwrap(),
            folder,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn dev(&self) -> Command {
        let mut dev = tools::capwasm().unwrap();
        dev.args(["dev", "--allow-http", &self.vms.url()]);
        let path = format!(
            "{}:{}",
            self.folder.path().display(),
            env::var("PATH").unwrap()
        );
        dev.env("PATH", path).current_dir(self.path("acme"));
        dev
    }

    /// Saves the generated source with another version, and these further replacements.
    fn save(&self, version: &str, edits: &[(&str, &str)]) {
        let mut source = self.source.replace("0.1.0", version);
        for (from, to) in edits {
            assert!(source.contains(from), "the example has no {from}");
            source = source.replacen(from, to, 1);
        }
        fs::write(self.path("main.go"), source).unwrap();
        fs::rename(self.path("main.go"), self.path("acme/main.go")).unwrap();
    }

    async fn kubectl(&self, arguments: &str, input: &str) -> String {
        let mut kubectl = tools::kubernetes("kubectl").unwrap();
        kubectl
            .args(arguments.split(' '))
            .current_dir(self.path("acme"));
        kubectl.arg("--kubeconfig").arg(&self.kubeconfig);
        kubectl.env("KUBECACHEDIR", self.path("kubectl"));
        process::output(kubectl, input).await.unwrap()
    }

    async fn add_machine(&self, dev: &mut Demo) {
        dev.wait_for(&["The host runs acme 0.1.0"]).await;
        let secret = fs::read_to_string(self.path("acme/sim-credentials.yaml")).unwrap();
        let secret = secret.replace("http://127.0.0.1:8700", &self.vms.url());
        self.kubectl("apply -f - -f sample.yaml", &secret).await;
        dev.wait_for(&["/sample-1: Ready=True"]).await;
    }

    /// Saves, and returns the ID of the build's process once that is held back.
    async fn hold_build(&self, version: &str) -> String {
        _ = fs::remove_file(self.path("held"));
        fs::write(self.path("hold"), "").unwrap();
        self.save(version, &[]);
        let held = async || fs::read_to_string(self.path("held")).map_err(|it| it.to_string());
        eventually("the build to be held", held).await.trim().into()
    }

    fn vm_count(&self) -> usize {
        self.vms.holdings("vms").len() + self.vms.holdings("balancers").len()
    }
}

/// Waits for the command to end, checks that it leaves nothing here, and returns its exit code.
async fn end(dev: &mut Demo, processes: &[String], kubeconfig: &Path) -> Option<i32> {
    let status = dev.process.exit().await;
    eventually("its processes and files to go", async || {
        let left = dev.leftovers(processes).await;
        left.is_empty().then_some(()).ok_or(format!("{left:?}"))
    })
    .await;
    assert!(kubeconfig.symlink_metadata().is_err());
    status.code()
}

#[tokio::test]
async fn a_session_survives_mistakes_and_ends_by_deleting_its_machines() {
    let project = Project::new().await;
    let ambient = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", ambient.local_addr().unwrap());
    let config = json!({
        "current-context": "a", "clusters": [{"name": "a", "cluster": {"server": server}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
    });
    fs::write(project.path("ambient"), config.to_string()).unwrap();
    let mut command = project.dev();
    command.env("KUBECONFIG", project.path("ambient"));
    let mut dev = Demo::spawn(command);
    project.add_machine(&mut dev).await;
    let second = process::output(project.dev(), "").await.unwrap_err();
    assert_mentions(&second.to_string(), &["another `capwasm dev` is running"]);

    project.kubectl("apply -f -", CLAIM).await;
    project
        .kubectl(
            "wait --timeout=4m --for=create ipaddresses.ipam.cluster.x-k8s.io/claim",
            "",
        )
        .await;
    project
        .kubectl("wait --timeout=4m --for=delete configmap/orphan", "")
        .await;

    project.save("0.2.0", &[("func plugin(", "func plugin(,")]);
    dev.wait_for(&["./main.go:", "The last good revision goes on"])
        .await;

    // The machine's finalizer would have no controller.
    project.save(
        "0.3.0",
        &[("capwasm.MachineController[AcmeMachine](), ", "")],
    );
    let refusal = dev.wait_for(&["The host does not run acme 0.3.0"]).await;
    assert_mentions(&refusal, &["FinalizerInUse", "acme 0.1.0", "goes on"]);

    let provision = "(capwasm.Instance, error) {";
    let before = project.source.split(provision).next().unwrap();
    let place = format!("main.go:{}", before.lines().count());
    project.save(
        "0.4.0",
        &[(provision, &format!("{provision} panic(\"boom\");"))],
    );
    let failure = dev.wait_for(&["sample-1: Ready=False PluginTrapped"]).await;
    assert_mentions(&failure, &["acme 0.4.0", "boom"]);
    dev.wait_for(&[&place]).await;

    project.hold_build("0.5.0").await;
    project.save("0.6.0", &[]);
    project.save("0.7.0", &[]);
    fs::remove_file(project.path("hold")).unwrap();
    dev.wait_for(&["Applied acme 0.5.0", "The host runs acme 0.7.0"])
        .await;
    project
        .kubectl(
            "wait --timeout=4m --for=condition=Ready acmemachine/sample-1",
            "",
        )
        .await;

    let mut processes = vec![project.hold_build("0.8.0").await];
    processes.extend(dev.children().await);
    assert_eq!(project.vm_count(), 2);
    dev.process.signal(Signal::TERM);
    let code = end(&mut dev, &processes, &project.kubeconfig).await;
    let log = dev.process.log();
    assert_eq!((code, project.vm_count()), (Some(0), 0), "{log}");
    assert_eq!(log.matches("Building, because").count(), 6, "{log}");
    assert_eq!(project.vms.history("vms").len(), 1);
    ambient.set_nonblocking(true).unwrap();
    assert!(ambient.accept().is_err(), "the ambient cluster was called");
}

#[tokio::test]
async fn the_machines_of_a_paused_cluster_are_kept_and_listed_at_the_end() {
    let project = Project::new().await;
    let mut dev = Demo::spawn(project.dev());
    project.add_machine(&mut dev).await;
    project
        .kubectl(
            r#"patch cluster sample --type=merge -p {"spec":{"paused":true}}"#,
            "",
        )
        .await;

    let processes = dev.children().await;
    dev.process.signal(Signal::INT);
    let code = end(&mut dev, &processes, &project.kubeconfig).await;
    assert_eq!((code, project.vm_count()), (Some(1), 2));
    let listed = [
        "stays in the backend",
        "AcmeMachine default/sample-1 (acme://vm-2)",
    ];
    assert_mentions(&dev.process.log(), &listed);
}

#[tokio::test]
async fn a_given_cluster_runs_the_plugin_in_its_own_host_and_keeps_it() {
    let mut playground = Demo::start(&["--empty"]);
    let kubeconfig = playground.wait_for(&["export KUBECONFIG="]).await;
    let mut project = Project::new().await;
    project.kubeconfig = kubeconfig.trim_matches('\'').into();
    let mut command = project.dev();
    command.arg("--kubeconfig").arg(&project.kubeconfig);
    let mut dev = Demo::spawn(command);
    project.add_machine(&mut dev).await;
    dev.wait_for(&["The plugin's log is not shown: no Pod"])
        .await;

    let processes = dev.children().await;
    assert_eq!(
        processes.len(),
        1,
        "its only child is the leader of the build's process group"
    );
    dev.process.signal(Signal::INT);
    let link = project.path("acme/.capwasm/kubeconfig");
    assert_eq!(end(&mut dev, &processes, &link).await, Some(0));
    assert_eq!(project.vm_count(), 2);
    let plugins = project.kubectl("get wasmplugins -A", "").await;
    assert_mentions(&plugins, &["acme", "Running"]);
}
