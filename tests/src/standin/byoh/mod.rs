//! A stand-in for the agents of the Bring Your Own Host provider and of Platform9's fork.
//!
//! Each agent has its own certificate, connection and watch, and so only the rights
//! that the `byoh` plugin and its manifests give it. Install that plugin first.

mod cleanup;
mod commands;
mod computer;
mod enrolment;
mod real_computer;
mod reconcile;

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::{
    commands::Commands, computer::SimulatedComputer, real_computer::RealComputer, reconcile::Task,
};
pub use self::{computer::Computer, real_computer::RootShell};
use super::{
    Hold, Pace,
    driver::{Driver, Running},
    reflector::Reflector,
};
use crate::{Api, Bed, Cluster, Kind, Provider};

pub const BYOH: Provider = Provider {
    plugin: "byoh",
    upstream: "byoh",
    upstream_labels: &[(
        ".infrastructure.cluster.x-k8s.io",
        "cluster.x-k8s.io/v1beta1",
        "v1beta1",
    )],
};

const fn kind(kind: &'static str, plural: &'static str) -> Kind {
    Kind::namespaced("infrastructure.cluster.x-k8s.io/v1beta1", kind, plural)
}

pub const BYO_CLUSTER: Kind = kind("ByoCluster", "byoclusters");
pub const BYO_CLUSTER_TEMPLATE: Kind = kind("ByoClusterTemplate", "byoclustertemplates");
pub const BYO_MACHINE: Kind = kind("ByoMachine", "byomachines");
pub const BYO_MACHINE_TEMPLATE: Kind = kind("ByoMachineTemplate", "byomachinetemplates");
pub const BYO_HOST: Kind = kind("ByoHost", "byohosts");
pub const INSTALLER_CONFIG: Kind = kind("K8sInstallerConfig", "k8sinstallerconfigs");
pub const INSTALLER_TEMPLATE: Kind =
    kind("K8sInstallerConfigTemplate", "k8sinstallerconfigtemplates");
pub const BOOTSTRAP_KUBECONFIG: Kind = kind("BootstrapKubeconfig", "bootstrapkubeconfigs");

/// The group of every agent.
pub const HOSTS: &str = "byoh:hosts";

/// The label of a ByoHost that names its ByoMachine.
pub const MACHINE_NAME: &str = "byoh.infrastructure.cluster.x-k8s.io/byomachine-name";
/// The annotation of a ByoHost that asks its agent to clean up.
pub const UNREGISTERING: &str = "byoh.infrastructure.cluster.x-k8s.io/unregistering";

/// The plugin's annotation of a used ByoHost. Its value says why a free host is given to no machine.
pub const NEEDS_RESET: &str = "byoh.capwasm.cluster.x-k8s.io/needs-reset";

/// The agent's conditions on its ByoHost.
pub const INSTALLED: &str = "K8sComponentsInstallationSucceeded";
pub const BOOTSTRAPPED: &str = "K8sNodeBootstrapSucceeded";

/// The real agent that a stand-in behaves like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edition {
    /// VMware's v0.5.0.
    Vmware,
    /// Platform9's branch `pcd-v2025.8`. It frees an installed host only once it has read the
    /// uninstall script from `spec.uninstallationSecret`.
    Platform9Of2025,
    /// Platform9's main branch of August 2026. It also labels its host, sends heartbeats, and reports
    /// an installation before it joins. Without that Secret, it leaves the computer installed.
    Platform9,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Looking at its ByoHost at all.
    Notice,
    /// Reporting `hostinfo`, after it has created its ByoHost.
    Report,
    /// Finishing the install script.
    Install,
    /// Running the bootstrap data, which registers the Node.
    Join,
    /// Reporting the join. The older agents report their installation only then.
    ReportJoin,
    /// A cleanup's reset, if there is one, and its first write: conditions turn false.
    Reset,
    /// A cleanup's second write: the provider's labels, annotations and spec go.
    Unlabel,
    /// A cleanup's third write: `machineRef` goes, whatever it names by then.
    Detach,
}

/// Returns the user name of the agent of this host.
pub fn user_of(host: &str) -> String {
    format!("byoh:host:{host}")
}

/// An agent that has not started yet.
pub struct NewAgent {
    management: Cluster,
    workload: Api,
    namespace: String,
    name: String,
    labels: Value,
    hostinfo: Value,
    edition: Edition,
    installs: bool,
    failing_step: Option<Step>,
    is_reset_automatically: bool,
    pace: Pace<Step>,
    driver: Arc<Driver>,
}

impl NewAgent {
    /// Prepares VMware's agent for Ubuntu 20.04 on amd64, in the test's namespace.
    pub async fn on(bed: &Bed, name: &str) -> Self {
        let driver = Arc::<Driver>::default();
        Self {
            management: Cluster::clone(bed),
            workload: bed.workload().await.api.clone(),
            namespace: bed.api.namespace().into(),
            name: name.into(),
            labels: json!({}),
            hostinfo: Value::Null,
            edition: Edition::Vmware,
            installs: true,
            failing_step: None,
            is_reset_automatically: false,
            pace: Pace::new(&driver),
            driver,
        }
        .system("Ubuntu 20.04.6 LTS", "amd64")
    }

    pub fn within(mut self, namespace: &str) -> Self {
        self.namespace = namespace.into();
        self
    }

    pub fn edition(mut self, edition: Edition) -> Self {
        self.edition = edition;
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels[key] = value.into();
        self
    }

    pub fn system(mut self, image: &str, architecture: &str) -> Self {
        self.hostinfo = json!({"osname": "linux", "osimage": image, "architecture": architecture});
        self
    }

    /// As with `--skip-installation`: the computer has kubeadm, and the agent neither
    /// waits for an installation Secret nor reports an installation.
    pub fn skip_installation(mut self) -> Self {
        self.installs = false;
        self
    }

    /// It never gets past [`Step::Install`] or [`Step::Join`], and no Node appears.
    pub fn failing(mut self, step: Step) -> Self {
        self.failing_step = Some(step);
        self
    }

    /// Its owner does [`Agent::put_back`] whenever the host needs a reset.
    pub fn reset_automatically(mut self) -> Self {
        self.is_reset_automatically = true;
        self
    }

    pub fn pace(&self) -> &Pace<Step> {
        &self.pace
    }

    /// Starts with a certificate straight from the cluster's authority, and returns
    /// once its ByoHost exists.
    pub async fn start(self) -> Agent {
        let api = self.management.api_as(&user_of(&self.name), HOSTS);
        self.run(api)
            .await
            .unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// Asks for its certificate with a bootstrap kubeconfig, waits until that is
    /// approved and signed, and then starts.
    pub async fn enrol(self, kubeconfig: &str) -> Agent {
        self.try_enrol(kubeconfig)
            .await
            .unwrap_or_else(|error| panic!("{error:#}"))
    }

    pub async fn try_enrol(self, kubeconfig: &str) -> Result<Agent> {
        let url = self.management.url();
        let api = enrolment::enrol(&url, &self.namespace, &self.name, kubeconfig).await?;
        self.run(api).await
    }

    /// Starts with a bearer token in place of a certificate, as after Platform9's `byohctl onboard`.
    pub async fn try_start_with_token(self, token: &str) -> Result<Agent> {
        let api = self.management.api_with_token(token);
        self.run(api).await
    }

    async fn run(self, api: Api) -> Result<Agent> {
        let api = api.within(&self.namespace);
        register(&api, &self.name, &self.labels).await?;
        let computer = Arc::new(SimulatedComputer {
            state: Mutex::new(Computer {
                has_kubeadm: !self.installs,
                ..Computer::default()
            }),
            hostinfo: self.hostinfo,
            failing_step: self.failing_step,
        });
        let owner = self.management.api.within(&self.namespace);
        let state = Arc::new(State {
            workload: Some(self.workload),
            edition: self.edition,
            installs: self.installs,
            retries_join: self.failing_step != Some(Step::Join),
            automatic_owner: self.is_reset_automatically.then(|| owner.clone()),
            pace: self.pace,
            ..State::new(api, &self.name, computer.clone(), self.driver)
        });
        Ok(Agent {
            _running: state.run(),
            state,
            computer,
            owner,
        })
    }
}

/// An agent that really runs the scripts, the bootstrap data and the reset. Dropping it stops it,
/// and fails the test if one of those has failed.
pub struct AgentOnRealComputer {
    _running: Running,
}

impl AgentOnRealComputer {
    /// Enrols at the API server at `url`, and registers the computer under its host name.
    pub async fn enrol(
        shell: impl RootShell + 'static,
        url: &str,
        namespace: &str,
        kubeconfig: &str,
    ) -> Result<Self> {
        let name = shell.run(&["uname", "--nodename"], "").await?;
        let name = name.trim_end();
        let api = enrolment::enrol(url, namespace, name, kubeconfig).await?;
        register(&api, name, &json!({})).await?;
        let driver = Arc::<Driver>::default();
        let computer = Arc::new(RealComputer {
            shell: Box::new(shell),
            driver: driver.clone(),
        });
        let state = Arc::new(State::new(api, name, computer, driver));
        Ok(Self {
            _running: state.run(),
        })
    }
}

async fn register(api: &Api, name: &str, labels: &Value) -> Result<()> {
    if api.try_get(BYO_HOST, name).await?.is_none() {
        let host = json!({"metadata": {"labels": labels}, "spec": {}});
        api.try_create(BYO_HOST, name, host).await?;
    }
    Ok(())
}

/// A running agent. Dropping it simulates the loss of its computer, and leaves the ByoHost as it
/// is. It reports a violation for a refused write, and for a Secret that lacks what it needs.
pub struct Agent {
    state: Arc<State>,
    computer: Arc<SimulatedComputer>,
    /// The client of the person who looks after the computer.
    owner: Api,
    _running: Running,
}

struct State {
    api: Api,
    name: String,
    reflector: Reflector,
    computer: Arc<dyn Commands>,
    /// The cluster in which the agent creates the Node of a computer that has no kubelet.
    workload: Option<Api>,
    edition: Edition,
    installs: bool,
    retries_join: bool,
    /// The client of an owner who puts the host back whenever it needs a reset.
    automatic_owner: Option<Api>,
    has_reported: AtomicBool,
    /// The rest of the reconcile that has begun.
    tasks: Mutex<VecDeque<Task>>,
    pace: Pace<Step>,
    driver: Arc<Driver>,
}

impl State {
    fn new(api: Api, name: &str, computer: Arc<dyn Commands>, driver: Arc<Driver>) -> Self {
        Self {
            reflector: Reflector::watch_one(&api, BYO_HOST, name, &driver),
            api,
            name: name.into(),
            computer,
            workload: None,
            edition: Edition::Vmware,
            installs: true,
            retries_join: true,
            automatic_owner: None,
            has_reported: AtomicBool::new(false),
            tasks: Mutex::default(),
            pace: Pace::new(&driver),
            driver,
        }
    }

    fn run(self: &Arc<Self>) -> Running {
        let state = self.clone();
        self.driver.run(move || state.clone().pass())
    }
}

impl Agent {
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// A client with the agent's own credentials.
    pub fn api(&self) -> &Api {
        &self.state.api
    }

    pub fn pace(&self) -> &Pace<Step> {
        &self.state.pace
    }

    pub fn computer(&self) -> Computer {
        self.computer.state.lock().clone()
    }

    /// Kills the agent and starts it again. What it had yet to report is lost, and it
    /// reports its system anew.
    pub async fn restart(&self) {
        let _guard = self.state.driver.pass_lock.lock().await;
        self.state.tasks.lock().clear();
        self.state.has_reported.store(false, Ordering::Relaxed);
        self.state.driver.wake();
    }

    /// Does what the manual asks of the owner of a host that needs a reset.
    pub async fn put_back(&self) {
        let _guard = self.state.driver.pass_lock.lock().await;
        let host = self.state.api.get(BYO_HOST, self.name()).await;
        self.state
            .put_back(&self.owner, &host)
            .await
            .expect("putting the host back");
    }

    /// It writes nothing from when this returns until the hold is dropped.
    pub async fn go_offline(&self) -> Hold {
        let _guard = self.state.driver.pass_lock.lock().await;
        self.pace().hold(Step::Notice)
    }
}
