//! `capwasm-sim vms`.

use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use capwasm_sim::vms::Vms;

use crate::follow;

#[derive(clap::Args)]
pub struct Args {
    /// A loopback address; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8700")]
    listen: SocketAddr,
    /// How long booting and destroying take
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = humantime::parse_duration)]
    delay: Duration,
    /// Do not print a line for each call
    #[arg(long, short)]
    quiet: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let sim = Vms::start(args.listen, args.delay).await?;
    follow::until_interrupted(&sim.secret(), sim.follow(), args.quiet).await
}
