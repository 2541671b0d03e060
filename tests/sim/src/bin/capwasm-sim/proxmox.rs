//! `capwasm-sim proxmox`.

use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use capwasm_sim::proxmox::{Effect, Options, Proxmox, Release, commands, has_command, world};
use humantime::parse_duration;

use crate::{fault::FaultFlag, follow};

#[derive(clap::Args)]
pub struct Args {
    /// A loopback address; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value_t = Options::default().listen)]
    listen: SocketAddr,
    /// Which side to take where Proxmox VE's releases differ
    #[arg(long, value_enum, default_value_t = Options::default().release)]
    release: Release,
    /// Add the storage `shared`, and keep the template's disk there
    #[arg(long)]
    shared_storage: bool,
    /// Lose the text of each status line, as a reverse proxy may
    #[arg(long)]
    lose_phrases: bool,
    /// The memory of each node
    #[arg(long, value_name = "MIB", default_value_t = world::NODE_MEMORY_MIB)]
    node_memory: u64,
    /// Make a node unreachable
    #[arg(long, value_name = "NODE", value_parser = world::NODES)]
    down: Vec<String>,
    /// How long each task takes
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
    task_duration: Duration,
    /// How long /cluster/resources shows a guest's old figures
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_duration)]
    resources_lag: Duration,
    /// How long the HA manager takes to start or stop a VM
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_duration)]
    ha_delay: Duration,
    /// Make calls go wrong, such as clone=lose-reply,times=1
    #[arg(long, value_name = "CALLS=EFFECT,...", long_help = fault_help())]
    fault: Vec<FaultFlag<Effect>>,
    /// Do not print a line for each call
    #[arg(long, short)]
    quiet: bool,
}

fn fault_help() -> String {
    let lines = Vec::from_iter(commands().chunks(6).map(|line| line.join(" ")));
    format!(
        "Make calls go wrong, such as clone=lose-reply,times=1\n\n\
        CALLS is `changing`, `all` or one of:\n  {}\n{EFFECT_HELP}",
        lines.join("\n  ")
    )
}

const EFFECT_HELP: &str = "\
EFFECT is one of:
  delay:TIME         act late
  hold-request       act when the fault ends
  hold-reply         act, and reply when the fault ends
  fail:STATUS        answer with an error
  fail-after:STATUS  act, and answer with an error
  lose-request       close the connection
  lose-reply         act, and close the connection
  take-id:NODE       give a clone's ID to another VM first
  hold-task          keep the task running until the fault ends
  fail-task          fail the task
  warn-task          end the task with warnings
  expire-task        run the task, but keep no record of it
Any of these may follow:
  after=N            spare the first N calls
  times=N            affect only N calls
  for=TIME           end this long after the first affected call
  with.NAME=VALUE    affect only calls with this parameter; `vm` is the VM's name";

pub async fn run(args: Args) -> Result<()> {
    for flag in &args.fault {
        flag.check(has_command)?;
    }
    let sim = Proxmox::start(Options {
        listen: args.listen,
        release: args.release,
        shared_storage: args.shared_storage,
        proxy_loses_phrases: args.lose_phrases,
        task_duration: args.task_duration,
        resources_lag: args.resources_lag,
        unauthorized_delay: Duration::from_secs(3),
        lock_timeout: Duration::from_secs(10),
        agent_timeout: Duration::from_secs(3),
        idle_timeout: Duration::from_secs(5),
        ha_delay: args.ha_delay,
    })
    .await?;
    sim.edit(|dc| {
        for (name, node) in &mut dc.nodes {
            node.memory_mib = args.node_memory;
            node.online = !args.down.contains(name);
        }
    });
    for flag in args.fault {
        flag.start(|calls, effect| sim.inject(calls, effect));
    }

    follow::until_interrupted(&sim.secret(), sim.follow(), args.quiet).await
}
