//! Runs a simulator until it is interrupted.

mod cloudstack;
mod fault;
mod follow;
mod proxmox;
mod vms;

use std::process::ExitCode;

use clap::Parser;

/// Simulates a service that a capwasm plugin talks to, on loopback and in memory
#[derive(Parser)]
#[command(name = "capwasm-sim", version)]
enum Service {
    /// Apache CloudStack's API. Prints its URL and the root admin's keys
    Cloudstack(cloudstack::Args),
    /// Proxmox VE's API. Prints its URL, a token and its certificate's authority
    Proxmox(proxmox::Args),
    /// The imaginary service of the example providers. Prints its URL and token
    Vms(vms::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Service::parse() {
        Service::Cloudstack(args) => cloudstack::run(args).await,
        Service::Proxmox(args) => proxmox::run(args).await,
        Service::Vms(args) => vms::run(args).await,
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
