//! Builds a project with its language's own tools.

mod go;
mod rust;
mod rust_dependencies;

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

use super::language::Language;
use super::project::Project;
use super::{embedded_files, progress};
use crate::util::Digest;

/// Where npm puts the SDK's command, in the project or in a workspace around it.
const COMPONENTIZE_JS: &str = "node_modules/.bin/capwasm-componentize";

pub enum Purpose {
    Release,
    /// A quick build for `capwasm dev`, whose tools can be ended without a trace.
    Development {
        process_group: i32,
        temporary_folder: PathBuf,
    },
}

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
pub fn build(project: &Project, purpose: Purpose) -> Result<PathBuf> {
    let language = project.language;
    let manifest = project.folder.join(language.manifest());
    let manifest = fs::read(&manifest).with_context(|| manifest.display().to_string())?;
    let mut dependencies = String::from_utf8_lossy(&manifest).into_owned();
    if embedded_files::uses_embedded_sdk(&project.folder, language) {
        dependencies += embedded_files::provide_sdk(&project.folder, language)?.hex();
    }
    let work = project.work_folder()?;
    let project = fs::canonicalize(&project.folder)?;
    let build = Build {
        // The path is included because the environments of Python and npm break when they move.
        dependencies: format!("{}\n{dependencies}", project.display()),
        output: work.join("built.wasm"),
        project,
        work,
        purpose,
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
    purpose: Purpose,
    /// A description of the dependencies. They are installed again when it changes.
    dependencies: String,
}

impl Build {
    fn python(self) -> Result<PathBuf> {
        let venv = self.work.join("venv");
        let python = venv.join("bin/python");
        self.install(python.exists(), || {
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
        let mut node = self.tool(&NODE)?;
        let mut npm = self.tool(&NPM)?;
        let componentize = || {
            let mut places = self.project.ancestors().map(|it| it.join(COMPONENTIZE_JS));
            places.find(|place| place.exists())
        };
        self.install(componentize().is_some(), || {
            run(npm.args(["install", "--no-audit", "--no-fund"]))
        })?;
        let componentize = componentize().context("package.json must depend on capwasm-sdk")?;
        // The script is not executable once the SDK has been replaced, and npm does not fix that.
        run(node.arg(componentize).arg("-o").arg(&self.output))?;
        Ok(self.output)
    }

    /// Runs `install` unless it has succeeded for these dependencies, and its result is still there.
    fn install(&self, has_result: bool, install: impl FnOnce() -> Result<()>) -> Result<()> {
        let stamp = self.work.join("installed");
        // Installing may write the lock.
        let inputs = || {
            let lock = fs::read(self.project.join("package-lock.json")).unwrap_or_default();
            format!("{}\n{}", self.dependencies, Digest::of(&lock))
        };
        let is_current = fs::read_to_string(&stamp).is_ok_and(|done| done == inputs());
        if !(is_current && has_result) {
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
        if let Purpose::Development {
            process_group,
            temporary_folder,
        } = &self.purpose
        {
            // A process outside the terminal's own group would be stopped if it read from that.
            command.process_group(*process_group).stdin(Stdio::null());
            command.env("TMPDIR", temporary_folder);
        }
        command
    }
}

/// Prints and runs a command, which must succeed.
fn run(command: &mut Command) -> Result<()> {
    let output = try_run(command)?;
    ensure_success(command, &output)
}

/// Prints and runs a command, and collects its stdout if that is piped.
fn try_run(command: &mut Command) -> Result<Output> {
    let line = command_line(command);
    progress::show(&format!("+ {line}"));
    let output = command.spawn().and_then(|child| child.wait_with_output());
    output.with_context(|| format!("cannot run `{line}`"))
}

fn ensure_success(command: &Command, Output { status, .. }: &Output) -> Result<()> {
    ensure!(
        status.success(),
        "`{}` failed ({status})",
        command_line(command)
    );
    Ok(())
}

/// Runs a command silently, and returns its stdout if it succeeds.
fn query(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|it| it.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().into())
}

fn command_line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    Vec::from_iter(words.map(|word| word.to_string_lossy())).join(" ")
}
