//! `push` and `pack --oci`, against a real registry and beside `oras`.

use std::{fs, os::unix::fs::PermissionsExt};

use bytes::Bytes;
use capwasm_sim::{Listener, Service};
use capwasm_testbed::registry::{IDENTITY_TOKEN, PASSWORD, Registry, Setup, USER};
use capwasm_testbed::tools;

use super::{guest, world::*};

#[tokio::test]
async fn oras_pulls_what_is_pushed_and_finds_the_wasm_layout() {
    let registry = Registry::start(Setup::Password).await;
    let module = Plugin::built("probe");
    let component = module.component().await.unwrap();
    let pinned = registry.push(&module, "team/probe:1.0").await;
    let tagged = registry.reference("team/probe:1.0");
    let resolved = registry
        .oras(&["resolve", "--full-reference", &tagged])
        .await;
    assert_eq!(pinned, resolved.trim());

    registry.oras(&["pull", &pinned, "--output=pulled"]).await;
    let pulled = fs::read(registry.file("pulled/capwasm_probe.wasm")).unwrap();
    assert!(pulled == component);

    let fetch = async |arguments: &[&str]| -> Value {
        serde_json::from_str(&registry.oras(arguments).await).unwrap()
    };
    let manifest = fetch(&["manifest", "fetch", &pinned]).await;
    let blob = format!(
        "team/probe@{}",
        manifest["config"]["digest"].as_str().unwrap()
    );
    let config = fetch(&["blob", "fetch", "--output=-", &registry.reference(&blob)]).await;
    let types = [&manifest, &manifest["config"], &manifest["layers"][0]];
    assert_eq!(
        types.map(|part| &part["mediaType"]),
        [
            "application/vnd.oci.image.manifest.v1+json",
            "application/vnd.wasm.config.v0+json",
            "application/wasm"
        ]
    );
    assert_eq!([&config["architecture"], &config["os"]], ["wasm", "wasip2"]);
    assert_eq!(config["layerDigests"], json!([digest_of(&component)]));
    let names = &config["component"];
    assert_eq!(names["exports"], json!(["describe", "reconcile"]));
    let imports = names["imports"].as_array().unwrap();
    assert!(
        imports.contains(&json!("capwasm:plugin/kube@1.0.0")),
        "{names}"
    );

    // The same file makes the same artifact, with or without a tag.
    assert_eq!(registry.push(&module, "team/probe").await, pinned);
}

#[tokio::test]
async fn push_logs_in_as_docker_and_oras_would() {
    let push = async |registry: &Registry| {
        let plugin = tiny("1");
        let mut command = registry.push_command(&plugin, "tiny:1");
        command.arg(registry.flag()).env("PATH", registry.file(""));
        process::output(command, "")
            .await
            .map_err(|error| error.to_string())
    };
    let registry = Registry::start(Setup::Password).await;
    assert_mentions(
        &push(&registry).await.unwrap_err(),
        &["401", "no credentials"],
    );
    registry
        .oras(&["login", &registry.address().to_string()])
        .await;
    push(&registry).await.unwrap();

    let registry = Registry::start(Setup::Hosted).await;
    let address = registry.address().to_string();
    let helper = registry.file("docker-credential-vault");
    let login = json!({"Username": USER, "Secret": PASSWORD});
    let script =
        format!("#!/bin/sh\nread -r at\n[ \"$1 $at\" = 'get {address}' ] && echo '{login}'\n");
    // A file that this process had open could be busy in another test's child.
    let mut write = process::command("tee");
    write.arg(&helper);
    process::output(write, &script).await.unwrap();
    fs::set_permissions(&helper, fs::Permissions::from_mode(0o700)).unwrap();
    for (config, complaint) in [
        (json!({"credsStore": "vault"}), None),
        (
            json!({"credsStore": "gone", "credHelpers": {&address: "vault"}}),
            None,
        ),
        (
            json!({"auths": {&address: {"identitytoken": IDENTITY_TOKEN}}}),
            None,
        ),
        (
            json!({"auths": {&address: {"identitytoken": "stale"}}}),
            Some("a token got 401"),
        ),
        (
            json!({"credsStore": "gone"}),
            Some("docker-credential-gone"),
        ),
        (json!({"auths": 7}), Some("config.json is not")),
    ] {
        fs::write(registry.file("config.json"), config.to_string()).unwrap();
        match (push(&registry).await, complaint) {
            (Ok(printed), None) => assert_mentions(&printed, &["/tiny@sha256:"]),
            (Err(said), Some(complaint)) => assert_mentions(&said, &[complaint]),
            (result, _) => panic!("{config}: {result:?}"),
        }
    }
    let redirected = registry.redirected();
    assert!(!redirected.is_empty() && !redirected.contains(&true));
}

#[tokio::test]
async fn a_push_that_cannot_succeed_says_why() {
    let (secure, open) = tokio::join!(
        Registry::start(Setup::Password),
        Registry::start(Setup::Open)
    );
    let refuses = async |mut command: std::process::Command, flags: &[&str], word: &str| {
        command.args(flags);
        let said = process::output(command, "wrong-password")
            .await
            .unwrap_err()
            .to_string();
        let (_, stderr) = said.split_once('\n').unwrap();
        assert!(
            stderr.contains(word) && !stderr.contains("wrong-password"),
            "{said}"
        );
    };
    let tiny = tiny("1");
    let ca = secure.flag();
    for (flags, word) in [
        (&[][..], "custom CA"),
        (
            &[&ca, "-u", USER, "--password-stdin"],
            "check the credentials",
        ),
        (&[&ca, "-u", USER], "--password-stdin"),
        (
            &[&ca, "-u", USER, "--password=wrong-password"],
            "--password-stdin",
        ),
    ] {
        refuses(secure.push_command(&tiny, "tiny:1"), flags, word).await;
    }
    refuses(open.push_command(&tiny, "tiny:1"), &[], "plain HTTP").await;

    let whole = guest::tiny("1", "");
    let pinned = format!("tiny@{}", digest_of(b""));
    for (bytes, name, word) in [
        (&whole[..], "Tiny:1", "lower-case"),
        (&whole, &pinned, "leave the digest out"),
        (&whole[..whole.len() / 2], "tiny:1", "damaged"),
        (&guest::empty_component(), "tiny:1", "no plugin"),
        (b"kind: ConfigMap", "tiny:1", "not WebAssembly"),
    ] {
        let plugin = Plugin::from_bytes("bad", bytes);
        refuses(open.push_command(&plugin, name), &["--plain-http"], word).await;
    }
    assert!(!open.file("docker").exists(), "nothing was uploaded");
}

/// Gives every request this status and header.
struct FixedReply(u16, &'static str, String);

impl Service for FixedReply {
    async fn answer(&self, _: http::Request<Bytes>) -> Option<http::Response<Bytes>> {
        let response = http::Response::builder()
            .status(self.0)
            .header(self.1, &self.2);
        response.body(Bytes::new()).ok()
    }
}

#[tokio::test]
async fn only_the_registry_may_name_a_token_service_and_redirects_are_limited() {
    let serve = async |reply: FixedReply| {
        let any_port = ([127, 0, 0, 1], 0).into();
        Listener::start(any_port, false, reply.into())
            .await
            .unwrap()
    };
    let push = async |registry: &Listener<FixedReply>| {
        let mut push = tools::capwasm().unwrap();
        let plugin = tiny("1");
        push.arg("push")
            .arg(plugin.file())
            .arg(format!("{}/tiny", registry.address()));
        push.args(["--plain-http", "-u", USER, "--password-stdin"]);
        process::output(push, PASSWORD)
            .await
            .unwrap_err()
            .to_string()
    };
    let tokens = Web::start().await;
    let challenge = format!("Bearer realm=\"{}\"", tokens.url("/token"));
    let asking = serve(FixedReply(401, "www-authenticate", challenge)).await;
    let redirecting = serve(FixedReply(307, "location", asking.origin())).await;
    assert_mentions(&push(&redirecting).await, &["307"]);
    assert!(tokens.visits("/").is_empty());
    assert_mentions(&push(&asking).await, &["sent no token"]);
    assert_eq!(tokens.visits("/token").len(), 1);

    let looping = serve(FixedReply(307, "location", "/again".into())).await;
    assert_mentions(&push(&looping).await, &["redirects more than 5 times"]);
}

#[tokio::test]
async fn pack_prints_a_reference_by_digest_in_place_of_chunks() {
    let component = guest::padded(guest::tiny("1", ""), 400 << 10, 1);
    let reference = format!("registry.example/team/big:1@{}", digest_of(b"manifest"));
    let pack = async |options: &[&str]| {
        let plugin = Plugin::from_bytes("big", &component);
        let plugin = options
            .iter()
            .fold(plugin, |plugin, option| plugin.pack_option(option));
        plugin.pack().await.map_err(|error| error.to_string())
    };
    let (folder, (_, ca)) = (process::scratch("ca"), Web::start_tls().await);
    let ca_file = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        format!("--ca-file={}", folder.path().join(name).display())
    };
    let oci = format!("--oci={reference}");

    let edited = ca_file("edited", &format!("\u{feff}{}", ca.replace('\n', " \r\n")));
    let yaml = pack(&[&oci, "--pull-secret=login", &edited]).await.unwrap();
    let [role, map]: [Value; 2] = serde_saphyr::from_multiple(&yaml)
        .unwrap()
        .try_into()
        .unwrap();
    assert_eq!([&role["kind"], &map["kind"]], ["ClusterRole", "ConfigMap"]);
    assert_eq!(map.get("binaryData"), None);
    let manifest: Value =
        serde_saphyr::from_str(map["data"]["plugin.yaml"].as_str().unwrap()).unwrap();
    assert_eq!(manifest["digest"], digest_of(&component));
    assert_eq!(
        manifest["source"],
        json!({"oci": {"reference": reference, "pullSecret": "login", "ca": ca}})
    );

    let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    for (options, word) in [
        (&["--oci=registry.example/team/big:1"][..], "lacks a digest"),
        (&["--pull-secret=login"], "--oci"),
        (&[&oci, "--pull-secret=ops/login"], "without its namespace"),
        (&[&oci, &ca_file("text", "hello")], "PEM"),
        (&[&oci, &ca_file("both", &(ca + &key))], "private key"),
    ] {
        assert_mentions(&pack(options).await.unwrap_err(), &[word]);
    }
}
