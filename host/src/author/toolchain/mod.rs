//! Builds a project with its language's own tools.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::language::Language;
use super::{WORK_FOLDER, embedded_files};
use crate::util::Digest;
use crate::util::merge_patch::items;

const RUST_TARGET: &str = "wasm32-unknown-unknown";

struct Tool {
    program: &'static str,
    advice: &'static str,
}

const CARGO: Tool = Tool {
    program: "cargo",
    advice: "install Rust 1.95 or later from https://rustup.rs",
};
const GO: Tool = Tool {
    program: "go",
    advice: "install Go 1.26 or later from https://go.dev/dl",
};
const PYTHON: Tool = Tool {
    program: "python3",
    advice: "install Python 3.11 or later from https://www.python.org/downloads",
};
const NODE: Tool = Tool {
    program: "node",
    advice: "install Node.js 20.19 or later, with npm, from https://nodejs.org",
};
const NPM: Tool = Tool {
    program: "npm",
    ..NODE
};

/// Builds a project, and returns the resulting file, which is a component or a core module.
pub fn build(project: &Path, language: Language) -> Result<PathBuf> {
    let manifest = project.join(language.manifest());
    let manifest = fs::read(&manifest).with_context(|| manifest.display().to_string())?;
    let mut dependencies = String::from_utf8_lossy(&manifest).into_owned();
    if embedded_files::uses_embedded_sdk(project, language) {
        dependencies += embedded_files::provide_sdk(project, language)?.hex();
    }
    let project = fs::canonicalize(project)?;
    let work = project.join(WORK_FOLDER);
    fs::create_dir_all(&work).with_context(|| format!("cannot make {}", work.display()))?;
    let build = Build {
        // The path is included because the environments of Python and npm break when they move.
        dependencies: format!("{}\n{dependencies}", project.display()),
        output: work.join("built.wasm"),
        project,
        work,
    };
    match language {
        Language::Rust => build.rust(),
        Language::Go => build.go(),
        Language::Python => build.python(),
        Language::Typescript => build.typescript(),
    }
}

struct Build {
    project: PathBuf,
    work: PathBuf,
    output: PathBuf,
    /// A description of the dependencies. They are installed again when it changes.
    dependencies: String,
}

impl Build {
    fn rust(self) -> Result<PathBuf> {
        let mut cargo = self.tool(&CARGO)?;
        let mut rustc = self.command("rustc");
        rustc.args(["--print", "target-libdir", "--target", RUST_TARGET]);
        // Without rustc on the PATH, cargo has its own ways to find one.
        if let Some(found) = rustc.output().ok().filter(|found| found.status.success()) {
            ensure!(
                Path::new(String::from_utf8_lossy(&found.stdout).trim()).is_dir(),
                "Rust lacks the target {RUST_TARGET}; run `rustup target add {RUST_TARGET}`"
            );
        }
        cargo.args(["build", "--release", "--lib", "--target", RUST_TARGET]);
        cargo.arg("--message-format=json-render-diagnostics");
        let messages = run(cargo.stdout(Stdio::piped()))?;
        let module = messages.lines().rev().find_map(|line| {
            let message: Value = serde_json::from_str(line).ok()?;
            let filenames = items(&message["filenames"]);
            let mut files = filenames.iter().filter_map(Value::as_str);
            let module = files.find(|file| file.ends_with(".wasm"))?;
            Some(PathBuf::from(module))
        });
        module
            .context("cargo made no module; Cargo.toml needs crate-type = [\"cdylib\"] under [lib]")
    }

    fn go(self) -> Result<PathBuf> {
        let mut go = self.tool(&GO)?;
        go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]);
        go.args(["build", "-trimpath", "-buildmode=c-shared"]);
        go.arg("-ldflags=-s -w");
        run(go.arg("-o").arg(&self.output).arg("."))?;
        Ok(self.output)
    }

    fn python(self) -> Result<PathBuf> {
        let venv = self.work.join("venv");
        let python = venv.join("bin/python");
        self.install(&python, || {
            let script = "import sys, ensurepip, venv; sys.exit(sys.version_info < (3, 11))";
            let probe = self.tool(&PYTHON)?.args(["-c", script]).output()?;
            ensure!(
                probe.status.success(),
                "python3 is older than 3.11, or lacks venv; on Debian and Ubuntu, install python3-venv"
            );
            let mut system_python = self.command(PYTHON.program);
            run(system_python.args(["-m", "venv", "--clear"]).arg(&venv))?;
            let mut pip = self.command(&python);
            pip.args(["-m", "pip", "install"]);
            pip.args(["--quiet", "--disable-pip-version-check"]);
            run(pip.args(["-r", Language::Python.manifest()]))
        })?;
        let mut build = self.command(&python);
        run(build.args(["-m", "capwasm.build", "-o"]).arg(&self.output))?;
        Ok(self.output)
    }

    fn typescript(self) -> Result<PathBuf> {
        self.tool(&NODE)?;
        let mut npm = self.tool(&NPM)?;
        self.install(&self.project.join("node_modules"), || {
            let mut npm = self.command(NPM.program);
            run(npm.args(["install", "--no-audit", "--no-fund"]))
        })?;
        npm.args(["exec", "--no", "--", "capwasm-componentize", "-o"]);
        run(npm.arg(&self.output))?;
        Ok(self.output)
    }

    /// Runs `install` unless it has succeeded for these dependencies, and `result` is still there.
    fn install(&self, result: &Path, install: impl FnOnce() -> Result<String>) -> Result<()> {
        let stamp = self.work.join("installed");
        // Installing may write the lock.
        let inputs = || {
            let lock = fs::read(self.project.join("package-lock.json")).unwrap_or_default();
            format!("{}\n{}", self.dependencies, Digest::of(&lock))
        };
        let is_current = fs::read_to_string(&stamp).is_ok_and(|done| done == inputs());
        if !(is_current && result.exists()) {
            embedded_files::write(&stamp, "")?;
            install()?;
            embedded_files::write(&stamp, &inputs())?;
        }
        Ok(())
    }

    /// Returns a command for a tool, or fails with advice on how to install it.
    fn tool(&self, tool: &Tool) -> Result<Command> {
        let Tool { program, advice } = tool;
        let path = std::env::var_os("PATH").unwrap_or_default();
        ensure!(
            std::env::split_paths(&path).any(|folder| folder.join(program).is_file()),
            "{program} is not on the PATH; {advice}"
        );
        Ok(self.command(program))
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.project);
        command
    }
}

/// Prints and runs a command, which must succeed. It returns its stdout, if that is piped.
fn run(command: &mut Command) -> Result<String> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = Vec::from_iter(words.map(|word| word.to_string_lossy())).join(" ");
    eprintln!("+ {line}");
    let output = command.spawn().and_then(|child| child.wait_with_output());
    let output = output.with_context(|| format!("cannot run `{line}`"))?;
    let status = output.status;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
