//! Tests `capwasm new`, and the errors of `capwasm build`. Successful builds are in `tutorial.rs`.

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
