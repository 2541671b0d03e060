//! `capwasm component`.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

use crate::plugin::compile::component;

#[derive(Args)]
pub struct Component {
    #[arg(value_name = "FILE.wasm")]
    file: PathBuf,

    /// Where to write the component
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Component {
    pub fn execute(self) -> anyhow::Result<()> {
        std::fs::write(&self.output, component::read(&self.file)?)
            .with_context(|| format!("cannot write {}", self.output.display()))
    }
}
