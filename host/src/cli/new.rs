//! `capwasm new`.

use std::path::PathBuf;

use clap::Args;

use super::print;
use crate::author::language::Language;
use crate::author::provider_name::ProviderName;
use crate::author::scaffold;

#[derive(Args)]
pub struct New {
    /// The provider and its folder: acme has the kinds AcmeMachine and AcmeCluster
    name: ProviderName,

    /// The language to write it in
    #[arg(long = "lang", value_name = "LANGUAGE", ignore_case = true)]
    language: Language,
}

impl New {
    pub fn execute(self) -> anyhow::Result<()> {
        let Self { name, language } = self;
        scaffold::create(&PathBuf::from(name.to_string()), &name, language)?;
        let kind = name.camel_case();
        let source = language.source();
        print(&format!(
            "{name}/{source} provides {kind}Machine and {kind}Cluster. Next:\n\n  \
             cd {name}\n  capwasm dev --allow-http http://127.0.0.1:8700\n\n\
             {name}/README.md shows how to give it a machine, and how to test it.\n"
        ))
    }
}
