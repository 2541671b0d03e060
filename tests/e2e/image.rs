//! The host's container image, and the scripts that write and publish images.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
    time::SystemTime,
};

use capwasm_testbed::{
    assert_mentions, process,
    registry::{PASSWORD, Registry, Setup},
    release, template, tools,
};
use serde_json::{Value, json};

/// A small program that needs the C library.
const PROGRAM: &str = "/bin/sh";

/// The command that writes an image whose entry point is a copy of `program`.
fn write_image(output: &Path, name: &str, program: &Path) -> Command {
    let mut script = process::command(tools::source("scripts/image"));
    script.arg(output).args([name, "1"]);
    script.arg(format!("/program={}", program.display()));
    script
}

/// Runs a shell script with these arguments, and returns what it prints.
async fn sh(script: &str, arguments: &[&Path]) -> String {
    let mut shell = process::command("sh");
    shell.args(["-ec", script, "-"]).args(arguments);
    process::output(shell, "").await.unwrap()
}

async fn json_in(archive: &Path, file: &str) -> Value {
    let text = sh(r#"tar -xOf "$1" "$2""#, &[archive, file.as_ref()]).await;
    serde_json::from_str(&text).unwrap()
}

/// Returns the container's image in manifests that may have clusterctl's variables.
fn image_in(manifests: &Path) -> Value {
    let objects = template::render(&fs::read_to_string(manifests).unwrap(), &[]).unwrap();
    let deployment = objects.iter().find(|it| it["kind"] == "Deployment");
    deployment.unwrap()["spec"]["template"]["spec"]["containers"][0]["image"].clone()
}

fn write_executable(path: &Path, content: impl AsRef<[u8]>) {
    fs::write(path, content).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

#[tokio::test]
async fn the_hosts_image_has_what_the_host_needs_and_no_more() {
    let archive = release::dist().await.unwrap().join("image.tar");
    let manifest = &json_in(&archive, "manifest.json").await[0];
    let config = &json_in(&archive, manifest["Config"].as_str().unwrap()).await["config"];
    assert_eq!(config["User"], "65532:65532");
    assert_eq!(config["Entrypoint"], json!(["/usr/local/bin/capwasm"]));

    let folder = process::scratch("image");
    let root = folder.path();
    let layer = Path::new(manifest["Layers"][0].as_str().unwrap());
    let unpack = r#"tar -xOf "$1" "$2" | tar -xvv -C "$3""#;
    let listing = sh(unpack, &[&archive, layer, root]).await;
    let mut files = Vec::new();
    for line in listing.lines() {
        let words = Vec::from_iter(line.split_whitespace());
        let [mode, "0/0", .., path] = words[..] else {
            panic!("root does not own {line}");
        };
        assert!(
            ["drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--"].contains(&mode),
            "{line}"
        );
        files.extend(path.strip_prefix("./").filter(|_| mode.starts_with('-')));
    }
    // The loader's name and the libraries' folder depend on the machine.
    let loader = files.extract_if(.., |it| it.contains("/ld-linux")).next();
    let loader = root.join(loader.unwrap());
    let libraries = files.iter().find_map(|it| it.strip_suffix("libc.so.6"));
    let libraries = libraries.unwrap();
    let mut names = Vec::from_iter(files.iter().map(|it| it.trim_start_matches(libraries)));
    names.sort();
    assert_eq!(
        names,
        [
            "etc/nsswitch.conf",
            "etc/ssl/certs/ca-certificates.crt",
            "libc.so.6",
            "libgcc_s.so.1",
            "libm.so.6",
            "libnss_dns.so.2",
            "libnss_files.so.2",
            "usr/local/bin/capwasm",
        ]
    );

    let compare = r#""$1" ca-roots -- sh -c 'cmp "$CAPWASM_CA_ROOTS" "$0"' "$2""#;
    let roots = root.join("etc/ssl/certs/ca-certificates.crt");
    sh(compare, &[&tools::source("scripts/with-tools"), &roots]).await;

    let host = root.join("usr/local/bin/capwasm");
    let paths = [&*loader, &root.join(libraries), &host];
    let loaded = sh(r#""$1" --library-path "$2" --list "$3""#, &paths).await;
    let loaded = Vec::from_iter(loaded.lines().filter_map(|line| line.split_once("=> ")));
    let is_inside = |(_, path): &(&str, &str)| Path::new(path).starts_with(root);
    assert!(
        loaded.len() >= 3 && loaded.iter().all(is_inside),
        "{loaded:?}"
    );
    let version = sh(r#""$1" --library-path "$2" "$3" --version"#, &paths).await;
    assert_eq!(
        version.trim(),
        concat!("capwasm ", env!("CARGO_PKG_VERSION"))
    );
}

#[tokio::test]
async fn the_archive_and_the_manifests_name_the_same_image() {
    const CHOSEN: &str = "registry.example:5000/team/host:1";
    const DEFAULT: &str = concat!("capwasm:", env!("CARGO_PKG_VERSION"));
    let chosen = release::lay_out_for_image(Some(CHOSEN), &[]).await.unwrap();
    let default = release::dist().await.unwrap();
    for (dist, name, whole) in [
        (default, DEFAULT, format!("docker.io/library/{DEFAULT}")),
        (chosen.path(), CHOSEN, CHOSEN.into()),
    ] {
        let archive = dist.join("image.tar");
        assert_eq!(
            json_in(&archive, "manifest.json").await[0]["RepoTags"],
            json!([name])
        );
        let entry = &json_in(&archive, "index.json").await["manifests"][0];
        assert_eq!(entry["annotations"]["io.containerd.image.name"], whole);
        assert_eq!(image_in(&dist.join("host.yaml")), name);
        let repository = release::provider_repository_in(dist).unwrap();
        assert_eq!(
            image_in(&repository.join("infrastructure-components.yaml")),
            name
        );
    }
}

#[tokio::test]
async fn the_same_files_give_the_same_image_in_any_surroundings() {
    let folder = process::scratch("image");
    let [first, second] = ["first.tar", "second:.tar"].map(|name| folder.path().join(name));
    let usual = write_image(&first, "a:1", PROGRAM.as_ref());
    process::output(usual, "").await.unwrap();

    // New folders inherit this one's set-group-ID bit.
    let elsewhere = folder.path().join("another place");
    fs::create_dir(&elsewhere).unwrap();
    fs::set_permissions(&elsewhere, Permissions::from_mode(0o2700)).unwrap();
    let copy = elsewhere.join("copy");
    fs::copy(PROGRAM, &copy).unwrap();
    fs::set_permissions(&copy, Permissions::from_mode(0o700)).unwrap();
    File::open(&copy)
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH)
        .unwrap();
    let script = write_image(&second, "a:1", &copy);
    let mut unusual = process::command("sh");
    unusual.args(["-c", r#"umask 077 && exec "$@""#, "-"]);
    unusual.arg(script.get_program()).args(script.get_args());
    unusual.current_dir(&elsewhere).env("TMPDIR", &elsewhere);
    unusual.envs([
        ("TZ", "XXX-9"),
        ("LC_ALL", "C.UTF-8"),
        ("TAR_OPTIONS", "--blocking-factor=1"),
        ("LD_PRELOAD", "libm.so.6"),
    ]);
    process::output(unusual, "").await.unwrap();

    sh(r#"cmp "$1" "$2" >&2"#, &[&first, &second]).await;
}

#[tokio::test]
async fn no_image_is_written_that_could_not_be_named_or_run() {
    let folder = process::scratch("image");
    let [output, broken, plain] = ["out.tar", "broken", "plain"].map(|it| folder.path().join(it));
    let mut program = fs::read(PROGRAM).unwrap();
    let name_at = program
        .windows(9)
        .position(|it| it == b"libc.so.6")
        .unwrap();
    program[name_at..][..4].copy_from_slice(b"libq");
    write_executable(&broken, program);
    fs::write(&plain, "").unwrap();

    for (name, program, words) in [
        ("a:1", &*broken, "libq.so.6 => not found"),
        ("a:1", &*plain, "is not executable"),
        ("a:1", &*output, "there is no file"),
        ("registry.example/Team/a:1", PROGRAM.as_ref(), "lower case"),
        (
            "registry.example:5000/a",
            PROGRAM.as_ref(),
            "REPOSITORY:TAG",
        ),
        ("a:1\n\"", PROGRAM.as_ref(), "REPOSITORY:TAG"),
    ] {
        let result = process::output(write_image(&output, name, program), "").await;
        assert_mentions(&result.unwrap_err().to_string(), &[words]);
        assert!(!output.exists());
    }
}

#[tokio::test]
async fn the_archives_of_two_architectures_are_published_as_one_image() {
    let registry = Registry::start(Setup::Password).await;
    let name = registry.reference("team/capwasm:1");
    let login = &registry.pull_secret(PASSWORD)["stringData"][".dockerconfigjson"];
    fs::write(registry.file("config.json"), login.as_str().unwrap()).unwrap();

    // A stand-in for uname makes each archive seem to come from another machine.
    let folder = process::scratch("image");
    let path = format!(
        "{}:{}",
        folder.path().display(),
        std::env::var("PATH").unwrap()
    );
    for machine in ["x86_64", "aarch64"] {
        write_executable(
            &folder.path().join("uname"),
            format!("#!/bin/sh\necho {machine}"),
        );
        let mut script = write_image(&folder.path().join(machine), &name, PROGRAM.as_ref());
        script.env("PATH", &path);
        process::output(script, "").await.unwrap();
    }
    let publish = async |archives: [&str; 2]| {
        let mut script = process::command(tools::source("scripts/publish-image"));
        script.current_dir(&folder).arg(&name).args(archives);
        script.env("DOCKER_CONFIG", registry.file(""));
        script.env("SSL_CERT_FILE", registry.file("bundle.crt"));
        process::output(script, "").await
    };

    let refusal = publish(["x86_64", "x86_64"]).await.unwrap_err();
    assert_mentions(&refusal.to_string(), &["the second archive for amd64"]);
    assert!(!registry.file("docker").exists(), "nothing was uploaded");

    let printed = publish(["x86_64", "aarch64"]).await.unwrap();
    let repository = registry.reference("team/capwasm");
    let digest = registry.oras(&["resolve", &name]).await;
    assert_eq!(printed.trim(), format!("{repository}@{}", digest.trim()));
    assert_eq!(
        registry.oras(&["repo", "tags", &repository]).await.trim(),
        "1"
    );
    for (machine, platform) in [("x86_64", "linux/amd64"), ("aarch64", "linux/arm64")] {
        let fetch = ["manifest", "fetch", "--platform", platform, &name];
        let manifest: Value = serde_json::from_str(&registry.oras(&fetch).await).unwrap();
        let local = json_in(&folder.path().join(machine), "manifest.json").await;
        let config = local[0]["Config"].as_str().unwrap();
        assert_eq!(
            manifest["config"]["digest"],
            config.replace("blobs/sha256/", "sha256:")
        );
        assert_mentions(
            manifest["layers"][0]["mediaType"].as_str().unwrap(),
            &["gzip"],
        );
    }
}
