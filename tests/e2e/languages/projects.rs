//! Tests `capwasm new` and `capwasm build`. `tutorial.rs` builds a project in every language.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use capwasm_testbed::scenarios;

use super::support::*;

in_every_language!(
    a_new_project_has_its_own_name_throughout,
    a_missing_tool_is_named_with_how_to_get_it,
);
scenarios!(v1beta2: the_sample_fits_the_crds);

/// Runs `capwasm` in `folder`, with only that folder's `bin` on the `PATH`. The error contains
/// stderr.
async fn capwasm(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut command = tools::capwasm().unwrap();
    command
        .args(arguments)
        .current_dir(folder)
        .env("PATH", folder.join("bin"));
    process::output(command, "")
        .await
        .map_err(|error| error.to_string())
}

async fn a_new_project_has_its_own_name_throughout(language: &str) {
    let folder = process::scratch("new");
    capwasm(folder.path(), &["new", "my-cloud", "--lang", language])
        .await
        .unwrap();
    let project = folder.path().join("my-cloud");

    let mut grep = process::command("grep");
    grep.args([
        "-rhio",
        "--exclude-dir=.capwasm",
        "-E",
        "example|my-?cloud(machine)?|[{](test|source)[}]",
    ]);
    grep.arg(&project);
    let found = process::output(grep, "").await.unwrap();
    let mut found = Vec::from_iter(found.lines());
    found.sort();
    found.dedup();
    assert_eq!(
        found,
        [
            "MyCloud",
            "MyCloudMachine",
            "my-cloud",
            "mycloud",
            "mycloudmachine"
        ]
    );

    let crds = fs::read_to_string(project.join("crds.yaml")).unwrap();
    let described = example(language).crds().await.unwrap();
    let described = described
        .replace("Example", "MyCloud")
        .replace("example", "mycloud");
    assert_eq!(
        without_descriptions(&crds),
        without_descriptions(&described)
    );
}

async fn the_sample_fits_the_crds(flavour: Flavour) {
    let bed = Bed::lease(flavour.on_real_server(), &[]).await;
    let folder = process::scratch("new");
    capwasm(folder.path(), &["new", "acme", "--lang", "go"])
        .await
        .unwrap();
    let read = |name| fs::read_to_string(folder.path().join("acme").join(name)).unwrap();
    bed.add_crds(&read("crds.yaml")).await;
    let apply = ["apply", "--validate=strict", "-f", "-"];
    let applied = bed.kubectl(&apply, &read("sample.yaml")).await;
    assert_eq!(applied.matches(" created\n").count(), 5, "{applied}");
}

async fn a_missing_tool_is_named_with_how_to_get_it(language: &str) {
    let folder = process::scratch("tools");
    let folder = folder.path();
    let bin = folder.join("bin");
    capwasm(folder, &["new", "acme", "--lang", language])
        .await
        .unwrap();
    fs::create_dir(&bin).unwrap();
    /// The words that the error must contain, and the fake tools to install before the next step.
    type Step<'a> = (&'a [&'a str], &'a [(&'a str, &'a str)]);
    let steps: &[Step] = match language {
        "rust" => &[
            (
                &["cargo is not", "rustup.rs"],
                &[("cargo", "exit 7"), ("rustc", "echo /nowhere")],
            ),
            (
                &["rustup target add wasm32-unknown-unknown"],
                &[("rustc", "echo /")],
            ),
        ],
        "go" => &[(&["go is not", "go.dev"], &[("go", "exit 7")])],
        "python" => &[
            (&["python3 is not", "python.org"], &[("python3", "exit 1")]),
            (&["python3-venv"], &[("python3", "[ $1 = -c ] || exit 7")]),
        ],
        _ => &[
            (&["node is not", "nodejs.org"], &[("node", "")]),
            (&["npm is not", "nodejs.org"], &[("npm", "exit 7")]),
        ],
    };
    for (words, scripts) in steps {
        assert_mentions(
            &capwasm(folder, &["build", "acme"]).await.unwrap_err(),
            words,
        );
        for (name, script) in *scripts {
            fs::write(bin.join(name), format!("#!/bin/sh\n{script}\n")).unwrap();
            fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    // A fresh clone of the project has no `.capwasm` folder.
    fs::remove_dir_all(folder.join("acme/.capwasm")).unwrap();
    let failure = capwasm(folder, &["build", "acme"]).await.unwrap_err();
    assert_mentions(&failure, &["failed (exit status: 7)"]);
    assert!(folder.join("acme/.capwasm/sdk").is_dir());
    assert!(!folder.join("acme/acme.wasm").exists());
}

#[tokio::test]
async fn wrong_arguments_are_explained_and_overwrite_nothing() {
    let folder = process::scratch("mistakes");
    let folder = folder.path();
    fs::create_dir(folder.join("taken")).unwrap();
    for manifest in ["go.mod", "package.json"] {
        fs::write(folder.join("taken").join(manifest), "mine").unwrap();
    }
    for (arguments, words) in [
        ("new taken --lang go", &["taken exists already"][..]),
        ("new My_Cloud --lang go", &["lower-case letters"]),
        ("new acme --lang cobol", &["rust, go, python, typescript"]),
        ("new acme", &["--lang"]),
        ("build", &["none of Cargo.toml", "`capwasm new`"]),
        ("build taken", &["go.mod, package.json; choose with --lang"]),
        ("build taken --lang rust", &["taken/Cargo.toml"]),
    ] {
        let arguments = Vec::from_iter(arguments.split(' '));
        let failure = capwasm(folder, &arguments).await.unwrap_err();
        assert_mentions(failure.split_once('\n').unwrap().1, words);
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
    assert_eq!(fs::read_dir(folder.join("taken")).unwrap().count(), 2);
    assert_eq!(fs::read(folder.join("taken/go.mod")).unwrap(), b"mine");
}

fn write(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

/// Runs `capwasm build` with the real tools.
async fn build(project: &Path) -> Result<String, String> {
    let mut command = tools::capwasm().unwrap();
    command.arg("build").arg(project);
    command.env_remove("CARGO_TARGET_DIR").env_remove("GOWORK");
    process::output(command, "")
        .await
        .map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_go_project_of_the_first_release_builds_in_a_workspace_that_lists_it_or_not() {
    let folder = process::scratch("a workspace");
    let root = folder.path();
    for name in ["go.mod", "main.go"] {
        let file = tools::source("tests/fixtures/go-project-0.1.0").join(name);
        write(
            &root.join("acme"),
            &[(name, &fs::read_to_string(file).unwrap())],
        );
    }
    write(
        root,
        &[
            ("go.work", "go 1.26\nuse ./client\n"),
            ("client/go.mod", "module client\ngo 1.26\n"),
            ("client/client.go", "package client\n"),
        ],
    );
    let output = build(&root.join("acme")).await.unwrap();
    assert_mentions(&output, &["acme/acme.wasm", "acme/crds.yaml"]);

    // Only the workspace can supply this import.
    write(
        root,
        &[
            ("go.work", "go 1.26\nuse ./client\nuse ./acme\n"),
            ("acme/imports.go", "package main\nimport _ \"client\"\n"),
        ],
    );
    build(&root.join("acme")).await.unwrap();
}

/// Crates of a few lines stand in for those that have these names.
#[tokio::test]
async fn a_crate_that_cannot_be_in_a_plugin_is_named_with_what_to_use_instead() {
    let folder = process::scratch("crates");
    let root = folder.path();
    let add = |name: &str, dependency: Option<&str>, source: &str| {
        let mut manifest =
            format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2024'\n");
        if name == "acme" {
            manifest += "[lib]\ncrate-type = ['cdylib']\n";
        }
        manifest.extend(dependency.map(|it| format!("[dependencies]\n{it}.path = '../{it}'\n")));
        write(
            &root.join(name),
            &[("Cargo.toml", &manifest), ("src/lib.rs", source)],
        );
    };
    add("mio", None, "compile_error!(\"no sockets\");");
    add("tokio", Some("mio"), "");
    let import = "#[link(wasm_import_module = \"__wbindgen_placeholder__\")] unsafe extern \"C\" { pub safe fn get(); }";
    add("wasm-bindgen", None, import);
    add(
        "reqwest",
        Some("wasm-bindgen"),
        "pub use wasm_bindgen::get;",
    );
    let uses_reqwest = "#[unsafe(no_mangle)] fn run() { reqwest::get() }";
    for (dependency, source, expected) in [
        (
            "tokio",
            "",
            &[
                "no sockets",
                "tokio pulls in mio",
                "cannot be built",
                "http::send",
            ][..],
        ),
        (
            "reqwest",
            uses_reqwest,
            &[
                "reqwest pulls in wasm-bindgen",
                "JavaScript",
                "http::Request",
            ],
        ),
        (
            "reqwest",
            "a typo",
            &["src/lib.rs:1", "failed (exit status: 101)\n"],
        ),
    ] {
        add("acme", Some(dependency), source);
        let failure = build(&root.join("acme")).await.unwrap_err();
        assert_mentions(&failure, expected);
        assert_eq!(
            failure.contains("the dependency"),
            source != "a typo",
            "{failure}"
        );
    }
}
