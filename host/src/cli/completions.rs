//! `capwasm completions`.

use clap::{Args, Command};
use clap_complete::Shell;

use super::{concurrency, print};

#[derive(Args)]
#[command(after_help = "For bash, add this to ~/.bashrc: source <(capwasm completions bash)")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn execute(self, cli: &Command) -> anyhow::Result<()> {
        // The generators would offer hidden commands too.
        let commands = cli.get_subcommands().filter(|it| !it.is_hide_set());
        let mut shown = Command::new("capwasm")
            .version(env!("CARGO_PKG_VERSION"))
            .subcommands(commands.cloned().map(concurrency::for_shells));
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut shown, "capwasm", &mut script);
        print(str::from_utf8(&script)?)
    }
}
