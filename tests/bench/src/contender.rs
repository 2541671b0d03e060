//! The controllers that the benchmark compares.

use std::fs;

use anyhow::{Context, Result, ensure};
use capwasm_testbed::{
    Backend, Bed, Fleet, Host, HostCommand, Plugin,
    process::{self, Process},
};
use tempfile::TempDir;

use crate::usage::Usage;

pub const OURS: &str = "capwasm";
pub const OURS_AT_DEFAULTS: &str = "capwasm-defaults";
pub const FLOOR: &str = "floor";

pub enum Contender {
    /// capwasm, with no limit on its rate of requests.
    Ours,
    OursAtDefaults,
    Floor,
    Peers {
        label: String,
        commands: Vec<(Backend, String)>,
    },
}

impl Contender {
    /// `peers` has a label, a provider and a command for each.
    pub fn all(peers: &[String], only: &[String]) -> Result<Vec<Self>> {
        let mut all = vec![Self::Ours, Self::Floor, Self::OursAtDefaults];
        for [label, provider, command] in peers.as_chunks().0 {
            let backend = Backend::ALL.into_iter().find(|it| it.plugin() == provider);
            let backend = backend.with_context(|| format!("there is no provider {provider}"))?;
            let command = (backend, command.clone());
            match all.iter_mut().find(|it| it.name() == label) {
                Some(Self::Peers { commands, .. }) => commands.push(command),
                Some(_) => anyhow::bail!("a peer cannot have the label {label}"),
                None => all.push(Self::Peers {
                    label: label.clone(),
                    commands: vec![command],
                }),
            }
        }
        for name in only {
            let is_known = all.iter().any(|it| it.name() == name);
            ensure!(is_known, "there is no contender {name}");
        }
        all.retain(|it| only.is_empty() || only.iter().any(|name| name == it.name()));
        Ok(all)
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Ours => OURS,
            Self::OursAtDefaults => OURS_AT_DEFAULTS,
            Self::Floor => FLOOR,
            Self::Peers { label, .. } => label,
        }
    }

    pub fn serves(&self, backend: Backend) -> bool {
        match self {
            Self::Ours | Self::OursAtDefaults => true,
            Self::Floor => matches!(backend, Backend::Metal | Backend::Byo),
            Self::Peers { commands, .. } => commands.iter().any(|(its, _)| *its == backend),
        }
    }

    pub async fn start(&self, fleet: &Fleet, backends: &[Backend]) -> Result<Running> {
        let bed = &fleet.bed;
        let command = match self {
            Self::Floor => return Ok(Running::Floor),
            Self::Peers { commands, .. } => {
                let needed = commands.iter().filter(|(its, _)| backends.contains(its));
                return start_peers(fleet, needed.map(|(_, command)| &**command));
            }
            Self::Ours => host(bed),
            // The test bed lifts this limit.
            Self::OursAtDefaults => host(bed).arg("--kube-api-qps=100"),
        };
        let mut plugins =
            Result::<Vec<_>>::from_iter(backends.iter().map(|&it| plugin(fleet, it)))?;
        if backends == Backend::ALL {
            plugins.extend(["byoh-enrolment", "noderef"].map(Plugin::built));
        }
        // Packing a plugin compiles it, so the host starts with a warm cache.
        let mut digests = Vec::new();
        for plugin in &plugins {
            digests.push(bed.try_install(plugin).await?);
        }
        let host = command.try_start().await?;
        for (plugin, digest) in plugins.iter().zip(digests) {
            bed.wait_running(plugin.name(), &digest).await;
        }
        Ok(Running::Host(host.into()))
    }
}

/// It logs as in a Pod, and serves its metrics.
pub fn host(bed: &Bed) -> HostCommand {
    bed.host()
        .env("RUST_LOG", "info")
        .arg("--diagnostics-address=127.0.0.1:0")
        .arg("--insecure-diagnostics")
}

pub fn plugin(fleet: &Fleet, backend: Backend) -> Result<Plugin> {
    let plugin = fleet.plugin_at_defaults(backend)?;
    Ok(match backend {
        // That is the metal manager's job, which runs beside every contender.
        Backend::Metal => plugin.set("bookkeeping", "false"),
        _ => plugin,
    })
}

fn start_peers<'a>(fleet: &Fleet, commands: impl Iterator<Item = &'a str>) -> Result<Running> {
    let folder = process::scratch("peers");
    let kubeconfig = folder.path().join("kubeconfig");
    let certificates = folder.path().join("k8s-webhook-server/serving-certs");
    let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(&kubeconfig, fleet.bed.kubeconfig())?;
    fs::create_dir_all(&certificates)?;
    fs::write(certificates.join("tls.crt"), serving.cert.pem())?;
    fs::write(
        certificates.join("tls.key"),
        serving.signing_key.serialize_pem(),
    )?;
    let start = |(index, line)| {
        let mut command = process::command("sh");
        command.args(["-c", &format!("exec {line}")]);
        command
            .env("KUBECONFIG", &kubeconfig)
            .env("TMPDIR", folder.path());
        // With these, Proxmox's original shares one client, and else makes one for each pass.
        for (key, value) in fleet.clouds.pve.secret() {
            command.env(format!("PROXMOX_{}", key.to_uppercase()), value);
        }
        Process::spawn(&mut command, &folder.path().join(format!("{index}.log")))
    };
    Ok(Running::Peers {
        processes: commands.enumerate().map(start).collect::<Result<_>>()?,
        _folder: folder,
    })
}

pub enum Running {
    Host(Box<Host>),
    /// The benchmark itself makes the writes.
    Floor,
    Peers {
        processes: Vec<Process>,
        _folder: TempDir,
    },
}

impl Running {
    /// The floor has no process.
    pub fn usage(&self) -> Result<Option<Usage>> {
        match self {
            Self::Host(host) => Usage::of([host.id()]).map(Some),
            Self::Floor => Ok(None),
            Self::Peers { processes, .. } => Usage::of(processes.iter().map(Process::id)).map(Some),
        }
    }

    pub fn print_logs(&self) {
        match self {
            Self::Host(host) => eprintln!("{}", host.log_tail()),
            Self::Floor => {}
            Self::Peers { processes, .. } => {
                processes
                    .iter()
                    .for_each(|peer| eprintln!("{}", peer.log_tail()));
            }
        }
    }
}

/// Returns the number of passes in which a plugin has run.
pub async fn passes(host: &Host) -> f64 {
    let metrics = host.endpoint("diagnostics").await.metrics().await;
    metrics
        .sum("capwasm_plugin_passes_total", &[])
        .unwrap_or_default()
}
