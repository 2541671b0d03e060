//! The two servers, and the changes that a table makes to both past their API.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use capwasm_sim::proxmox::{
    Agent, Guest, Options, Power, Proxmox, Release, Ssh, Storage, TagAccess, world::NODES,
};
use capwasm_testbed::originals::ProxmoxVe;
use serde::Deserialize;

use super::client::{Request, Secret};
use crate::proxmox_ve::{create_template, manuals_commands, manuals_preparation};

const ADMINISTRATOR: &str = "admin@pve!test";

/// A step of a table that is not a request.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Arrangement {
    Storage(Directory),
    Template {
        id: u32,
        node: String,
        storage: String,
    },
    /// Commands, one on each line.
    Pveum(String),
    ManualsPreparation,
    ManualsSection(String),
    /// Gives a VM Proxmox's own cloud-init drive, as `ide2`.
    CloudInitDrive {
        id: u32,
        storage: String,
    },
    Lock(u32),
    Unlock(u32),
    Pause(u32),
    Hibernate(u32),
    SilenceAgent(u32),
    ForbidExec(u32),
    ForbidTags,
    /// Keeps the nodes from reporting their guests to the cluster.
    HoldStatistics,
    ReleaseStatistics,
    SlowDownSsh,
    Unplug(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Directory {
    name: String,
    content: String,
    is_shared: bool,
    only_on: Option<String>,
    state: State,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    #[default]
    Working,
    Disabled,
    Unmounted,
    /// It has no room for an ISO. Only the first node may have it.
    Full,
}

pub struct Servers {
    sim: Proxmox,
    real: ProxmoxVe,
    real_secrets: BTreeMap<String, Secret>,
}

impl Servers {
    /// Starts both as new installations.
    pub async fn start(version: u8) -> Self {
        let options = Options {
            release: match version {
                8 => Release::Early8,
                _ => Release::New,
            },
            task_duration: Duration::ZERO,
            resources_lag: Duration::ZERO,
            ..Options::default()
        };
        let sim = Proxmox::start(options).await.unwrap();
        sim.edit(|dc| {
            dc.guests.clear();
            dc.pools.clear();
            dc.users.clear();
            dc.tokens.clear();
            dc.acl.clear();
            // The real server has no HA manager.
            dc.ha.is_paused = true;
        });
        Self {
            sim,
            real: ProxmoxVe::start(version, NODES.len()).await.unwrap(),
            real_secrets: BTreeMap::new(),
        }
    }

    /// The credentials with which a request goes to the simulator, and to the real server.
    pub async fn secrets_for(&mut self, request: &Request) -> [Secret; 2] {
        let token = request.by.as_deref().unwrap_or(ADMINISTRATOR);
        if !self.real_secrets.contains_key(token) {
            let secret = self.real.secret_of(token).await;
            self.real_secrets.insert(token.into(), secret);
        }
        let secrets = [self.sim.secret_of(token), self.real_secrets[token].clone()];
        secrets.map(|mut secret| {
            secret.extend(request.secret.clone().map(|it| ("secret".into(), it)));
            secret
        })
    }

    /// The simulator's endpoints of this version that no request has reached.
    pub fn uncalled_commands(&self) -> Vec<&'static str> {
        let mut commands = capwasm_sim::proxmox::commands();
        commands.retain(|command| self.real.version > 8 || !command.contains("rule"));
        commands.retain(|command| self.sim.calls_to(command).is_empty());
        commands
    }

    pub async fn arrange(&self, arrangement: Arrangement) {
        let Self { sim, real, .. } = self;
        match arrangement {
            Arrangement::Storage(directory) => self.add_storage(directory).await,
            Arrangement::Template { id, node, storage } => {
                let disk = format!("{storage}:{id}/base-{id}-disk-0.raw,size=10G");
                sim.edit(|dc| {
                    let template = dc.add_template(id, &node, "template", &[]);
                    template.set("scsi0", &disk);
                });
                let command = create_template(id, &format!("{storage}:10"));
                real.run(&node, &command).await;
            }
            Arrangement::Pveum(commands) => self.pveum(&commands).await,
            Arrangement::ManualsPreparation => self.pveum(&manuals_preparation(real.version)).await,
            Arrangement::ManualsSection(title) => self.pveum(&manuals_commands(&[&title])).await,
            Arrangement::CloudInitDrive { id, storage } => {
                let drive = format!("{storage}:{id}/vm-{id}-cloudinit.qcow2,media=cdrom");
                let command = format!("qm set {id} --ide2 {storage}:cloudinit --boot order=scsi0");
                self.change_vm(id, &command, |vm| _ = vm.set("ide2", &drive))
                    .await;
            }
            Arrangement::Lock(id) => {
                let command = format!("qm set {id} --lock backup");
                self.change_vm(id, &command, |vm| _ = vm.set("lock", "backup"))
                    .await;
            }
            Arrangement::Unlock(id) => {
                self.change_vm(id, &format!("qm unlock {id}"), |vm| _ = vm.unset("lock"))
                    .await;
            }
            Arrangement::Pause(id) => {
                let command = format!("qm suspend {id}");
                self.change_vm(id, &command, |vm| vm.power = Power::Paused)
                    .await;
            }
            Arrangement::Hibernate(id) => {
                let command = format!("qm suspend {id} --todisk 1");
                self.change_vm(id, &command, Guest::hibernate).await;
            }
            Arrangement::SilenceAgent(id) => {
                let command = format!("echo no-agent >/run/guests/{id}");
                self.change_vm(id, &command, |vm| vm.agent = Agent::NotRunning)
                    .await;
            }
            Arrangement::ForbidExec(id) => {
                let command = format!("echo no-exec >/run/guests/{id}");
                self.change_vm(id, &command, |vm| vm.agent = Agent::ExecForbidden)
                    .await;
            }
            Arrangement::ForbidTags => {
                sim.edit(|dc| dc.tag_policy.allow = TagAccess::None);
                let command = "echo 'user-tag-access: user-allow=none' >/etc/pve/datacenter.cfg";
                real.run("pve1", command).await;
            }
            Arrangement::HoldStatistics => self.set_statistics(Duration::MAX, "STOP").await,
            Arrangement::ReleaseStatistics => self.set_statistics(Duration::ZERO, "CONT").await,
            Arrangement::SlowDownSsh => {
                sim.edit(|dc| dc.nodes.values_mut().for_each(|node| node.ssh = Ssh::Slow));
                real.run("pve1", "echo 3 >/run/cluster/ssh-delay").await;
            }
            Arrangement::Unplug(node) => {
                sim.edit(|dc| dc.node_mut(&node).online = false);
                real.unplug(&node).await;
            }
        }
    }

    /// Runs the lines that begin with `pveum`. The tables add the storages themselves.
    async fn pveum(&self, commands: &str) {
        let lines = Vec::from_iter(commands.lines().filter(|line| line.starts_with("pveum ")));
        for line in &lines {
            self.sim.pveum(line).unwrap();
        }
        self.real.run("pve1", &lines.join("\n")).await;
    }

    /// Changes the simulated VM, and runs a command on the real one's node.
    async fn change_vm(&self, id: u32, command: &str, change: impl FnOnce(&mut Guest)) {
        let node = self.sim.edit(|dc| {
            change(dc.guest_mut(id));
            dc.guest_mut(id).node.clone()
        });
        self.real.run(&node, command).await;
    }

    async fn set_statistics(&self, lag: Duration, signal: &str) {
        self.sim.configure(|options| options.resources_lag = lag);
        for node in NODES {
            let command = format!("kill -{signal} $(cat /run/pvestatd.pid)");
            self.real.run(node, &command).await;
        }
    }

    async fn add_storage(&self, directory: Directory) {
        let Directory { name, content, .. } = &directory;
        let mut storage = Storage::local(content);
        storage.shared = directory.is_shared;
        let parent = if storage.shared {
            "/mnt/shared"
        } else {
            "/mnt/pve"
        };
        let path = format!("{parent}/{name}");
        let mut command = format!("pvesm add dir {name} --path {path} --content {content}");
        command += &format!(" --shared {}", u8::from(storage.shared));
        if let Some(node) = directory.only_on.clone() {
            command += &format!(" --nodes {node}");
            storage.nodes = Some(BTreeSet::from([node]));
        }
        match directory.state {
            State::Working => {}
            State::Disabled => {
                storage.enabled = false;
                command += " --disable 1";
            }
            State::Unmounted => {
                storage.active = false;
                // Proxmox refuses to add an enabled storage that it cannot reach.
                command += &format!(" --is_mountpoint 1 --disable 1\npvesm set {name} --disable 0");
            }
            State::Full => {
                storage.total = 4096;
                command += &format!("\nmount -t tmpfs -o size=4096 tmpfs {path}");
            }
        }
        self.sim
            .edit(|dc| dc.storages.insert(name.clone(), storage));
        self.real.run("pve1", &command).await;
    }
}
