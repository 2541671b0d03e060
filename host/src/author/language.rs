//! The languages that have an SDK.

use std::path::Path;

use anyhow::bail;
use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Language {
    Rust,
    Go,
    Python,
    #[value(alias = "ts")]
    Typescript,
}

impl Language {
    /// Returns the language whose manifest is in `project`, and fails unless there is exactly one.
    pub fn of(project: &Path) -> anyhow::Result<Self> {
        let manifests = |languages: &[Self]| {
            Vec::from_iter(languages.iter().map(|language| language.manifest())).join(", ")
        };
        let mut found = Self::value_variants().to_vec();
        found.retain(|language| project.join(language.manifest()).is_file());
        let project = project.display();
        let all = manifests(Self::value_variants());
        match found[..] {
            [language] => Ok(language),
            [] => bail!("{project} has none of {all}; `capwasm new` makes a project"),
            _ => bail!("{project} has {}; choose with --lang", manifests(&found)),
        }
    }

    /// Returns the name of the language's folder in `kits/`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Go => "go",
            Self::Python => "python",
            Self::Typescript => "typescript",
        }
    }

    /// Returns the file that lists a project's dependencies.
    pub fn manifest(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Go => "go.mod",
            Self::Python => "requirements.txt",
            Self::Typescript => "package.json",
        }
    }

    /// Returns the file that holds a new project's provider.
    pub fn source(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Go => "main.go",
            Self::Python => "plugin.py",
            Self::Typescript => "plugin.ts",
        }
    }

    pub fn test_command(self) -> &'static str {
        match self {
            Self::Rust => "cargo test",
            Self::Go => "go test ./...",
            Self::Python => ".capwasm/venv/bin/python -m unittest",
            Self::Typescript => "npm test",
        }
    }
}
