//! A bare client, which can also send what a proper one never would.

use std::{ops::Deref, sync::Arc, time::Duration};

pub use capwasm_sim::{
    Calls, Outcome,
    proxmox::{world::*, *},
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
pub use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

pub const CLONE: &str = "POST /nodes/pve1/qemu/9000/clone";
/// The path of the stopped VM that [`Sim::with_vm`] adds.
pub const VM: &str = "/nodes/pve1/qemu/200";

/// Empty if the connection was closed without one.
#[derive(Debug, Default)]
pub struct Reply {
    /// The status and its phrase.
    pub line: String,
    pub headers: String,
    /// Null if it is empty, and a string if it is not JSON.
    pub body: Value,
    /// Whether the connection ended with TLS's close_notify.
    pub is_closed_in_order: bool,
}

impl Reply {
    #[track_caller]
    pub fn data(&self) -> Value {
        assert_eq!(self.line, "200 OK", "{}", self.body);
        self.body["data"].clone()
    }

    /// The one parameter that it finds fault with.
    #[track_caller]
    pub fn blames(&self) -> &str {
        assert_eq!(self.line, "400 Parameter verification failed.");
        let errors = self.body["errors"].as_object().unwrap();
        assert_eq!(errors.len(), 1, "{errors:?}");
        errors.keys().next().unwrap()
    }
}

/// Derefs to the simulator.
pub struct Sim(Proxmox);

impl Sim {
    pub async fn start() -> Self {
        let options = Options {
            task_duration: Duration::ZERO,
            resources_lag: Duration::ZERO,
            ..Options::default()
        };
        Self(Proxmox::start(options).await.unwrap())
    }

    pub async fn with_vm() -> Self {
        let sim = Self::start().await;
        sim.edit(|dc| dc.add_vm(200, "pve1", "web").power = Power::Stopped);
        sim
    }

    pub fn guest(&self, id: u32) -> Guest {
        self.edit(|dc| dc.guest_mut(id).clone())
    }

    pub fn edit_vm(&self, change: impl FnOnce(&mut Guest)) {
        self.edit(|dc| change(dc.vm_mut("web")));
    }

    /// Leaves the token only these privileges, on every path.
    pub fn allow(&self, privileges: &[&str]) {
        self.edit(|dc| {
            dc.add_role("Only", privileges);
            dc.revoke("/", TOKEN);
            dc.grant("/", TOKEN, "Only");
        });
    }

    /// Changes the options of the VM that [`Self::with_vm`] adds, and returns the status line.
    pub async fn put(&self, form: &str) -> String {
        self.call(&format!("PUT {VM}/config"), form).await.line
    }

    /// Starts or stops that VM, and returns the task's exit status.
    pub async fn power(&self, change: &str) -> String {
        self.run(&format!("POST {VM}/status/{change}"), "").await
    }

    /// Runs a command in that VM, and returns its exit code and output.
    pub async fn exec(&self, command: &str) -> (i64, String) {
        let form = format!("command={}", command.replace(' ', "&command="));
        let pid = self.call(&format!("POST {VM}/agent/exec"), &form).await;
        let path = format!("{VM}/agent/exec-status?pid={}", pid.data()["pid"]);
        let exit = self.get(&path).await.data();
        let output = exit["out-data"].as_str().unwrap_or_default();
        (exit["exitcode"].as_i64().unwrap(), output.trim_end().into())
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.call(&format!("GET {path}"), "").await
    }

    /// `route` is a method and a path.
    pub async fn call(&self, route: &str, form: &str) -> Reply {
        self.send(route, "application/x-www-form-urlencoded", form)
            .await
    }

    pub async fn send(&self, route: &str, content_type: &str, body: &str) -> Reply {
        let authorization = self.authorization();
        let length = body.len();
        let headers =
            format!("{authorization}Content-Type: {content_type}\r\nContent-Length: {length}\r\n");
        self.raw(route, &headers, body).await
    }

    pub fn authorization(&self) -> String {
        format!(
            "Authorization: PVEAPIToken={TOKEN}={}\r\n",
            self.secret()["secret"]
        )
    }

    pub async fn raw(&self, route: &str, headers: &str, body: &str) -> Reply {
        let route = route.replacen(' ', " /api2/json", 1);
        let request =
            format!("{route} HTTP/1.1\r\nHost: pve\r\nConnection: close\r\n{headers}\r\n{body}");
        let (text, is_closed_in_order) = self.exchange(&request).await;
        let Some((head, body)) = text.split_once("\r\n\r\n") else {
            return Reply::default();
        };
        let (line, headers) = head.split_once("\r\n").unwrap();
        Reply {
            line: line.strip_prefix("HTTP/1.1 ").unwrap().into(),
            headers: headers.into(),
            body: if body.is_empty() {
                Value::Null
            } else {
                body.parse().unwrap_or_else(|_| body.into())
            },
            is_closed_in_order,
        }
    }

    /// Everything that the server sends until it closes the connection, and whether it does so in
    /// order.
    pub async fn exchange(&self, request: &str) -> (String, bool) {
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_slice(self.ca_pem().as_bytes()).unwrap())
            .unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let stream = TcpStream::connect(self.address()).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let connector = TlsConnector::from(Arc::new(config));
        let mut stream = connector
            .connect(self.address().ip().into(), stream)
            .await
            .unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.flush().await.unwrap();
        let mut reply = Vec::new();
        let read = tokio::time::timeout(Duration::from_secs(60), stream.read_to_end(&mut reply));
        let end = read.await.expect("the server to close the connection");
        (String::from_utf8(reply).unwrap(), end.is_ok())
    }

    pub async fn task_status(&self, started: &Reply) -> Reply {
        let upid = started.data();
        let upid = upid.as_str().unwrap();
        let node = upid.split(':').nth(1).unwrap();
        self.get(&format!("/nodes/{node}/tasks/{upid}/status"))
            .await
    }

    /// The exit status of the task that a reply names.
    pub async fn finish(&self, started: &Reply) -> String {
        let poll = async {
            loop {
                if let Value::String(exit) = &self.task_status(started).await.data()["exitstatus"] {
                    return exit.clone();
                }
            }
        };
        tokio::time::timeout(Duration::from_secs(60), poll)
            .await
            .expect("the task to end")
    }

    pub async fn run(&self, route: &str, form: &str) -> String {
        self.finish(&self.call(route, form).await).await
    }
}

impl Deref for Sim {
    type Target = Proxmox;

    fn deref(&self) -> &Proxmox {
        &self.0
    }
}
