//! `make demo`: one cluster of each provider, side by side, on a local control plane.

mod byo;
mod cloudstack;
mod machines;
mod metal;
mod playground;
mod proxmox;
mod steps;

use std::process::ExitCode;

use anyhow::Result;
use capwasm_testbed::screen::Screen;
use clap::Parser;
use steps::Demo;
use tokio::signal::unix::{SignalKind, signal};

/// Provisions a metal, a BYO, a CloudStack and a Proxmox cluster in one host, on its own control plane.
#[derive(Parser)]
struct Options {
    /// Leave the clusters up until Ctrl-C, and print a kubeconfig to explore them with.
    #[arg(long)]
    keep: bool,
    /// Start only the control plane and a host without plugins, and leave them up until Ctrl-C.
    #[arg(long, conflicts_with = "keep")]
    empty: bool,
}

/// What shells report for a program ended by Ctrl-C.
const INTERRUPTED: u8 = 130;

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let screen = Screen::on_stdout();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut is_kept = false;
    let run = async {
        if options.empty {
            let _running = playground::start(&screen).await?;
            is_kept = true;
            std::future::pending::<()>().await;
        }
        let mut demo = Demo::start(&screen).await?;
        demo.enrol().await?;
        demo.explain().await?;
        demo.provision().await;
        demo.swap().await?;
        if options.keep {
            demo.explain_how_to_explore()?;
            is_kept = true;
            std::future::pending::<()>().await;
        }
        demo.delete().await;
        anyhow::Ok(())
    };
    let ending = tokio::select! {
        result = run => Some(result),
        _ = interrupt.recv() => None,
        _ = terminate.recv() => None,
    };

    let step = screen.step("Cleaning up");
    capwasm_testbed::shut_down();
    step.done("Stopped every process and removed every file");
    match ending {
        Some(result) => result.map(|()| ExitCode::SUCCESS),
        None if is_kept => Ok(ExitCode::SUCCESS),
        None => Ok(INTERRUPTED.into()),
    }
}
