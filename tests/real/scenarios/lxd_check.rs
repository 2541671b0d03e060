//! The LXD plugin against the real LXD, with guests that only run busybox. These need no
//! management cluster.

use std::{env, fs, os::unix::fs::symlink};

use capwasm_real::site::{self, lxc};
use capwasm_testbed::{
    Bed, Flavour, Host, Kind, Plugin, Provider, assert_mentions, kinds::SECRET, process, seed,
    standin::capi::Capi, tools,
};
use serde_json::{Value, json};

const VERSION: &str = "infrastructure.cluster.x-k8s.io/v1alpha1";
const CLUSTER: Kind = Kind::namespaced(VERSION, "LXDCluster", "lxdclusters");
const MACHINE: Kind = Kind::namespaced(VERSION, "LXDMachine", "lxdmachines");

/// LXD by its address, because only guests use the site's name server.
const ORIGIN: &str = "https://192.0.2.1:8443";
/// Each guest is alone on its link, so all can have this address.
const GUEST_ADDRESS: &str = "198.51.100.2";

/// A restricted project with the image `tiny`, and a client certificate for it.
struct Project {
    name: &'static str,
    /// The keys of the plugin's Secret.
    credentials: Value,
}

impl Project {
    async fn create(name: &'static str) -> Self {
        let client = rcgen::generate_simple_self_signed([]).unwrap();
        let project = Self {
            name,
            credentials: json!({
                "server": ORIGIN,
                "server-crt": fs::read_to_string(site::path("lxd/server.crt")).unwrap(),
                "client-crt": client.cert.pem(),
                "client-key": client.signing_key.serialize_pem(),
                "project": name,
            }),
        };
        for command in [
            &format!(
                "project create {name} -c restricted=true -c restricted.containers.nesting=allow \
                 -c restricted.devices.nic=allow"
            ),
            "profile device add default root disk path=/ pool=default",
            "profile device add default eth0 nic nictype=p2p name=eth0",
        ] {
            project.lxc(command).await;
        }
        project.import_image().await;
        project
    }

    /// Runs LXD's client in this project. Spaces separate the arguments.
    async fn lxc(&self, arguments: &str) -> String {
        let mut all = vec!["--project", self.name];
        all.extend(arguments.split(' '));
        lxc(&all).await
    }

    async fn import_image(&self) {
        let image = process::scratch("image");
        let root = image.path().join("rootfs");
        for folder in ["bin", "dev", "etc", "proc", "sbin", "sys"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        fs::copy(site::built("debian/bin/busybox"), root.join("bin/busybox")).unwrap();
        symlink("/bin/busybox", root.join("sbin/init")).unwrap();
        let inittab = format!("::sysinit:/bin/busybox ifconfig eth0 {GUEST_ADDRESS}\n");
        fs::write(root.join("etc/inittab"), inittab).unwrap();
        let metadata = format!("architecture: {}\ncreation_date: 1\n", env::consts::ARCH);
        fs::write(image.path().join("metadata.yaml"), metadata).unwrap();

        let file = site::path(&format!("{}.tar", self.name));
        let mut tar = process::command("tar");
        tar.arg("--create").arg("--file").arg(&file);
        tar.args(["metadata.yaml", "rootfs"]).current_dir(&image);
        process::output(tar, "").await.unwrap();
        self.lxc(&format!("image import {} --alias tiny", file.display()))
            .await;
    }

    async fn trust_client(&self) {
        let file = site::path(&format!("{}.crt", self.name));
        fs::write(&file, self.credentials["client-crt"].as_str().unwrap()).unwrap();
        let options = format!("--restricted --projects {}", self.name);
        self.lxc(&format!("config trust add {} {options}", file.display()))
            .await;
    }

    async fn fingerprint(&self) -> String {
        let line = self.lxc("image list --format=csv --columns=f").await;
        line.trim().into()
    }

    /// Deletes the project, which LXD refuses while an instance is left.
    async fn delete(self) {
        let image = self.fingerprint().await;
        self.lxc(&format!("image delete {image}")).await;
        self.lxc(&format!("project delete {}", self.name)).await;
    }
}

/// The plugin in a host on this machine, with the Cluster `main`.
struct World {
    host: Host,
    capi: Capi,
    bed: Bed,
}

impl World {
    async fn start(credentials: &Value) -> Self {
        let provider = Provider {
            plugin: "lxd",
            upstream: "",
            upstream_labels: &[],
        };
        let bed = Bed::lease(Flavour::DEFAULT, &[provider]).await;
        let digest = bed.install(&Plugin::built("lxd").allow_http(ORIGIN)).await;
        let host = bed.host().start().await;
        bed.wait_running("lxd", &digest).await;
        let capi = Capi::start(&bed).await;
        let secret = json!({"stringData": credentials});
        bed.api.create(SECRET, "lxd", secret).await;
        let endpoint = json!({"host": GUEST_ADDRESS, "port": 6443});
        let cluster = json!({"spec": {"controlPlaneEndpoint": endpoint}});
        bed.api.create(CLUSTER, "main", cluster).await;
        capi.add_cluster(&bed.api, "main", CLUSTER).await;
        Self { host, capi, bed }
    }

    async fn add_machine(&self, name: &str, spec: Value) {
        let api = &self.bed.api;
        api.create(MACHINE, name, json!({"spec": spec})).await;
        self.capi
            .add_machine(api, "main", name, MACHINE, json!({}))
            .await;
    }

    /// Waits until `Ready` has this reason, and returns its message.
    async fn wait_message(&self, kind: Kind, name: &str, reason: &str) -> String {
        let object = self.bed.api.wait_reason(kind, name, reason).await;
        object.message("Ready").into()
    }

    async fn delete_machine(&self, name: &str) {
        let api = &self.bed.api;
        api.delete(self.bed.flavour.shape.machine(), name).await;
        api.wait_gone(MACHINE, name).await;
    }
}

/// Tries a few crash points that the seed chooses, or with `CAPWASM_ALL_POINTS` all of them.
#[tokio::test]
async fn the_plugin_passes_capwasm_check() {
    let project = Project::create("check").await;
    project.trust_client().await;
    let manifests = fs::read_to_string(tools::source("tests/real/scenarios/lxd_check.yaml"));
    let manifests = manifests.unwrap();
    let file = site::path("check.yaml");
    let credentials = project.credentials.to_string();
    fs::write(&file, manifests.replace("CREDENTIALS", &credentials)).unwrap();

    let mut check = tools::capwasm().unwrap();
    check.arg("check").arg(Plugin::built("lxd").file());
    check.arg("--manifests").arg(file);
    check.args(["--allow-http", ORIGIN, "--output=json"]);
    check.arg("--inventory=lxc list --project=check --format=csv --columns=ns");
    if env::var_os("CAPWASM_ALL_POINTS").is_none() {
        check.args(["--sample=3", &format!("--seed={}", seed())]);
    }
    let ended = process::run(check, "").await.unwrap();
    println!("{}{}", ended.stderr, ended.stdout);
    assert_eq!(ended.code, Some(0));
    let report: Value = serde_json::from_str(&ended.stdout).unwrap();
    assert!(report["survived"].as_u64() > Some(0));
    project.delete().await;
}

#[tokio::test]
async fn a_cluster_says_what_is_wrong_with_its_credentials_until_they_work() {
    let project = Project::create("credentials").await;
    let mut wrong = project.credentials.clone();
    wrong["server-crt"] = wrong["client-crt"].clone();
    wrong["project"] = "default".into();
    let w = World::start(&wrong).await;
    let fix = async |key: &str| {
        let patch = json!({"stringData": {key: project.credentials[key]}});
        w.bed.api.patch(SECRET, "lxd", patch).await;
    };

    let message = w.wait_message(CLUSTER, "main", "Unreachable").await;
    assert_mentions(&message, &["pin"]);
    fix("server-crt").await;
    let message = w
        .wait_message(CLUSTER, "main", "CertificateNotTrusted")
        .await;
    assert_mentions(&message, &["lxc config trust add"]);
    project.trust_client().await;
    let message = w.wait_message(CLUSTER, "main", "Refused").await;
    assert_mentions(&message, &["the key project"]);
    fix("project").await;
    let api = &w.bed.api;
    api.wait(CLUSTER, "main", |it| it.holds("Ready")).await;
    project.delete().await;
}

#[tokio::test]
async fn machines_show_lxds_errors_and_touch_only_what_they_have_made() {
    let project = Project::create("machines").await;
    project.trust_client().await;
    let w = World::start(&project.credentials).await;

    // LXD refuses the first at once, and fails the operation of the second.
    w.add_machine("late", json!({"image": {"alias": "late"}}))
        .await;
    let fingerprint = project.fingerprint().await;
    let typo = json!({"image": {"fingerprint": fingerprint}, "config": {"cpu": "1"}});
    w.add_machine("typo", typo).await;
    let message = w.wait_message(MACHINE, "late", "OperationFailed").await;
    assert_mentions(&message, &["Image", "from the image late"]);
    let message = w.wait_message(MACHINE, "typo", "OperationFailed").await;
    assert_mentions(&message, &["Unknown configuration key: cpu"]);

    let mut words = message.split([' ', ':']);
    let namesake = words.find(|word| word.starts_with("typo-")).unwrap();
    project.lxc(&format!("init tiny {namesake}")).await;
    project.lxc("image alias rename tiny late").await;
    w.wait_message(MACHINE, "typo", "NotOwner").await;
    w.delete_machine("typo").await;

    let api = &w.bed.api;
    let ready = api.wait(MACHINE, "late", |it| it.holds("Ready")).await;
    assert_eq!(ready.text("/status/addresses/0/address"), GUEST_ADDRESS);
    let instance = ready.text("/spec/providerID").trim_start_matches("lxd://");
    project.lxc(&format!("stop --force {instance}")).await;
    w.host.run_pass(MACHINE, "late").await;
    w.wait_message(MACHINE, "late", "InstanceNotRunning").await;
    project.lxc(&format!("delete {instance}")).await;
    w.wait_message(MACHINE, "late", "InstanceGone").await;
    w.delete_machine("late").await;
    let left = project.lxc("list --format=csv --columns=ns").await;
    assert_eq!(left, format!("{namesake},STOPPED\n"));
    project.lxc(&format!("delete {namesake}")).await;
    project.delete().await;
}
