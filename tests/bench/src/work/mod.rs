//! What is measured.

mod clusters;
mod languages;
pub mod life;
pub mod pass;
pub mod swap;
pub mod waiters;

use std::fmt;

use anyhow::Result;
use capwasm_testbed::Backend;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::{
    Setup,
    contender::{self, Contender, Running},
    results::Figures,
    stage::{Hosts, Plan},
};

pub const CPU: &str = "CPU time, s";
pub const MEMORY: &str = "Peak resident memory, MiB";
pub const PASSES: &str = "Passes";

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    /// 1,000 metal machines, from created to Ready and then deleted
    Metal,
    /// 1,000 BYO machines
    Byoh,
    /// 200 CloudStack machines
    Cloudstack,
    /// 200 Proxmox machines
    Proxmox,
    /// 300 metal, 300 BYO, 200 CloudStack and 200 Proxmox machines at once
    Together,
    /// 1,000 metal machines wait for Servers that are freed one by one
    MetalWaiters,
    /// 1,000 BYO machines wait for hosts that are freed one by one
    ByohWaiters,
    /// 10,000 metal machines
    MetalTenfold,
    /// 10,000 BYO machines
    ByohTenfold,
    /// 10,000 metal machines wait
    MetalWaitersTenfold,
    /// 10,000 BYO machines wait
    ByohWaitersTenfold,
    /// The metal plugin is swapped at 1,000 machines
    Swap,
    /// A settled metal machine's pass, in Wasm and natively
    Pass,
    /// The example provider in each language
    Languages,
    /// 200 workload clusters
    Clusters,
}

impl Work {
    /// Those that can be made ten times as large, and the result.
    pub const TENFOLD: [(Self, Self); 4] = [
        (Self::Metal, Self::MetalTenfold),
        (Self::Byoh, Self::ByohTenfold),
        (Self::MetalWaiters, Self::MetalWaitersTenfold),
        (Self::ByohWaiters, Self::ByohWaitersTenfold),
    ];

    pub fn title(self) -> String {
        let value = self.to_possible_value().expect("none is skipped");
        value.get_help().expect("each has a comment").to_string()
    }

    fn machines(self) -> &'static [(Backend, usize)] {
        use Backend::{Byo, CloudStack, Metal, Proxmox};
        match self {
            Self::Metal | Self::MetalWaiters | Self::Swap => &[(Metal, 1000)],
            Self::Byoh | Self::ByohWaiters => &[(Byo, 1000)],
            Self::Cloudstack => &[(CloudStack, 200)],
            Self::Proxmox => &[(Proxmox, 200)],
            Self::Together => &[(Metal, 300), (Byo, 300), (CloudStack, 200), (Proxmox, 200)],
            Self::MetalTenfold | Self::MetalWaitersTenfold => &[(Metal, 10_000)],
            Self::ByohTenfold | Self::ByohWaitersTenfold => &[(Byo, 10_000)],
            Self::Clusters => &[(Metal, 200)],
            Self::Pass => &[(Metal, 1)],
            Self::Languages => &[],
        }
    }

    pub fn suits(self, contender: &Contender) -> bool {
        let is_served = self
            .machines()
            .iter()
            .all(|(backend, _)| contender.serves(*backend));
        match self {
            Self::Metal | Self::Byoh | Self::Cloudstack | Self::Proxmox | Self::Together => {
                is_served
            }
            Self::MetalWaiters | Self::ByohWaiters => {
                is_served && !matches!(contender, Contender::Floor)
            }
            _ => matches!(contender, Contender::Ours),
        }
    }

    pub async fn run(self, setup: &Setup, contender: &Contender) -> Result<Figures> {
        let plan = |hosts| {
            let scaled = |&(backend, count)| (backend, setup.scaled(count));
            Plan::of(self.machines().iter().map(scaled).collect(), hosts)
        };
        match self {
            Self::MetalWaiters
            | Self::ByohWaiters
            | Self::MetalWaitersTenfold
            | Self::ByohWaitersTenfold => waiters::run(setup, contender, &plan(Hosts::Taken)).await,
            Self::Swap => swap::run(setup, &plan(Hosts::Free)).await,
            Self::Pass => pass::run(setup, &plan(Hosts::Free)).await,
            Self::Languages => languages::run(setup).await,
            Self::Clusters => clusters::run(setup, plan(Hosts::WithoutNodes)).await,
            _ => life::run(setup, contender, &plan(Hosts::Free)).await,
        }
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            self.to_possible_value()
                .expect("none is skipped")
                .get_name(),
        )
    }
}

/// Records what the contender has used since it started.
async fn add_usage(figures: &mut Figures, running: &Running) -> Result<()> {
    if let Some(usage) = running.usage()? {
        figures.add(CPU, usage.cpu);
        figures.add(MEMORY, usage.peak);
    }
    if let Running::Host(host) = running {
        figures.add(PASSES, contender::passes(host).await);
    }
    Ok(())
}
