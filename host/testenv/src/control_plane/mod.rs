//! etcd and kube-apiserver as child processes.

mod pki;
mod port;
mod process_group;

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, PathBuf};
use std::process::Child;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use parking_lot::Mutex;
pub use pki::{Pki, generate_key};
pub use port::Port;
pub use process_group::ProcessGroup;
use tempfile::TempDir;

/// A start takes a few seconds, so this is only reached on a starved machine.
const START_TIMEOUT: Duration = Duration::from_secs(180);
const READINESS_POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot prepare the control plane's files and ports")]
    Io(#[from] io::Error),
    #[error("cannot generate the control plane's certificates")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot build a request to the API server")]
    Request(#[from] http::Error),
    #[error("cannot make a client of the API server")]
    Client(#[source] Box<kube::Error>),
    #[error("cannot start {program}, which must be in KUBEBUILDER_ASSETS or else on the PATH")]
    Spawn {
        program: &'static str,
        source: io::Error,
    },
    #[error("the control plane did not start ({cause}); {program} said: {last_log_line}")]
    NotReady {
        cause: Box<kube::Error>,
        program: &'static str,
        last_log_line: String,
    },
}

/// Where etcd listens. It lets in anyone who can connect.
pub enum EtcdAccess {
    /// On a Unix socket in the control plane's private folder.
    Private,
    /// On a loopback port, for a test that compacts or restores it.
    Loopback(SocketAddr),
}

/// A disposable control plane on loopback, with RBAC and without controllers.
///
/// Its processes and files are removed when it is dropped, or when this process ends in any way.
pub struct ControlPlane {
    // The processes come first, so that they end before their port and files are released.
    process_by_program: Mutex<BTreeMap<&'static str, Process>>,
    pub group: ProcessGroup,
    port: Port,
    folder: TempDir,
    etcd_url: String,
    pub pki: Arc<Pki>,
    /// The bearer token of a member of `system:masters`.
    pub admin_token: String,
}

/// A child process that is killed on drop.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl ControlPlane {
    /// The name of etcd's program, and of its data folder.
    pub const ETCD: &str = "etcd";
    pub const API_SERVER: &str = "kube-apiserver";

    /// Makes the empty `folder` private, and writes the credentials there. Nothing runs until
    /// [`Self::start_etcd`] and [`Self::start_api_server`] are called.
    pub fn new(folder: TempDir, etcd: EtcdAccess) -> Result<Self, Error> {
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        let mut plane = Self {
            process_by_program: Mutex::default(),
            group: ProcessGroup::new(folder.path())?,
            port: Port::reserve()?,
            etcd_url: match etcd {
                // etcd demands a port even in the name of a socket.
                EtcdAccess::Private => "unix://etcd:0".into(),
                EtcdAccess::Loopback(address) => format!("http://{address}"),
            },
            pki: Pki::generate(folder.path())?.into(),
            admin_token: String::new(),
            folder,
        };
        plane.admin_token = plane.add_administrator("admin")?;
        Ok(plane)
    }

    /// Adds a member of `system:masters`, and returns its token. The API server learns of it when
    /// it starts.
    pub fn add_administrator(&self, user: &str) -> Result<String, Error> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let token = format!("t{}", BASE64_URL_SAFE_NO_PAD.encode(random));
        let mut file = self.append_to("tokens.csv")?;
        writeln!(file, "{token},{user},{user},system:masters")?;
        Ok(token)
    }

    pub fn start_etcd(&self) -> Result<(), Error> {
        self.spawn(
            Self::ETCD,
            &[
                &format!("--data-dir={}", Self::ETCD),
                &format!("--listen-client-urls={}", self.etcd_url),
                &format!("--advertise-client-urls={}", self.etcd_url),
                "--listen-peer-urls=unix://peer:0",
                "--unsafe-no-fsync",
            ],
        )
    }

    /// Starts the API server with these additional flags, and waits until it is ready.
    pub async fn start_api_server(&self, extra_flags: &[&str]) -> Result<(), Error> {
        let flags = [
            &format!("--etcd-servers={}", self.etcd_url),
            &format!("--secure-port={}", self.address().port()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--enable-bootstrap-token-auth",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
        ];
        self.spawn(Self::API_SERVER, &[&flags, extra_flags].concat())?;
        self.wait_until_ready().await
    }

    /// Starts a program in the control plane's folder, and appends its output to `PROGRAM.log` there.
    pub fn spawn(&self, program: &'static str, arguments: &[&str]) -> Result<(), Error> {
        let log = self.append_to(&format!("{program}.log"))?;
        let mut command = self.group.command(find_program(program));
        command.args(arguments).current_dir(&self.folder);
        command.stdout(log.try_clone()?).stderr(log);
        // Collecting garbage less often trades some memory for a quicker start.
        command.env("GOGC", "200");
        let child = command
            .spawn()
            .map_err(|source| Error::Spawn { program, source })?;
        let mut processes = self.process_by_program.lock();
        processes.insert(program, Process(child));
        Ok(())
    }

    /// Kills a program, and says whether it had been started.
    pub fn kill(&self, program: &str) -> bool {
        self.process_by_program.lock().remove(program).is_some()
    }

    /// Returns the API server's address, which stays the same across restarts.
    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// Returns the path of a file in the control plane's folder.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Returns the text of an administrator's kubeconfig.
    pub fn admin_kubeconfig(&self, namespace: &str) -> String {
        let user = serde_json::json!({"token": self.admin_token});
        self.pki.kubeconfig(self.address(), &user, namespace)
    }

    fn append_to(&self, name: &str) -> io::Result<File> {
        let path = self.file(name);
        File::options().create(true).append(true).open(path)
    }

    async fn wait_until_ready(&self) -> Result<(), Error> {
        let client = self.pki.client(self.address(), Some(&self.admin_token))?;
        let started = Instant::now();
        loop {
            // `send` does not log the refusals that are normal here, as `request` would.
            let request = http::Request::get("/readyz").body(kube::client::Body::empty())?;
            let cause = match client.send(request).await {
                Ok(response) if response.status().is_success() => return Ok(()),
                Ok(response) => kube::Error::Service(response.status().to_string().into()),
                Err(error) => error,
            };
            let is_late = started.elapsed() > START_TIMEOUT;
            if let Some(program) = self.exited().or(is_late.then_some(Self::API_SERVER)) {
                let log = fs::read_to_string(self.file(&format!("{program}.log")))?;
                return Err(Error::NotReady {
                    cause: Box::new(cause),
                    program,
                    last_log_line: log.lines().next_back().unwrap_or_default().into(),
                });
            }
            tokio::time::sleep(READINESS_POLL_INTERVAL).await;
        }
    }

    /// Returns a program that has exited by itself, if any has.
    fn exited(&self) -> Option<&'static str> {
        let mut processes = self.process_by_program.lock();
        processes.iter_mut().find_map(|(&program, process)| {
            (!matches!(process.0.try_wait(), Ok(None))).then_some(program)
        })
    }
}

/// Returns the program's file in `KUBEBUILDER_ASSETS`, or else its name for a search of the `PATH`.
fn find_program(name: &str) -> PathBuf {
    let assets = std::env::var_os("KUBEBUILDER_ASSETS").filter(|assets| !assets.is_empty());
    let file = assets.and_then(|assets| path::absolute(PathBuf::from(assets).join(name)).ok());
    file.filter(|file| file.is_file()).unwrap_or(name.into())
}
