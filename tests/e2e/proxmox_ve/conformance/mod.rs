//! Sends the same requests to the Proxmox simulator and to Proxmox VE's own server, and requires the
//! same answers. The requests are in the YAML files of `tables`.

mod client;
mod normalizer;
mod servers;

use std::{
    fs,
    time::{Duration, Instant},
};

use capwasm_testbed::{eventually, process, tools};
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::{
    client::{Client, Request, Secret},
    normalizer::Normalizer,
    servers::Servers,
};
use super::for_each_version;
use crate::differences::differences_between;

/// Each table starts from what the earlier ones have left.
const TABLES: [&str; 9] = [
    "site",
    "cluster",
    "cloning",
    "configuration",
    "isos",
    "running",
    "privileges",
    "ha",
    "outages",
];

/// A node reports its guests every ten seconds, and the cluster keeps a report for two.
const REPORT_TIMEOUT: Duration = Duration::from_secs(60);

for_each_version!(the_simulator_answers_as_proxmox_does);
async fn the_simulator_answers_as_proxmox_does(version: u8) {
    let mut servers = Servers::start(version).await;
    let mut real = Side {
        client: Client::new(seed_iso().await),
        normalizer: Normalizer::new(read("fields")),
    };
    let mut simulated = Side {
        client: real.client.clone(),
        normalizer: real.normalizer.clone().for_simulator(),
    };
    let mut differences = 0;
    for table in TABLES {
        for step in steps_of(table, version) {
            if step.get("send").is_none() {
                servers.arrange(parse(&step)).await;
                continue;
            }
            let request: Request = parse(&step);
            let [for_simulator, for_real] = servers.secrets_for(&request).await;
            let of_simulator = simulated.ask(&for_simulator, &request).await;
            let of_real = if request.eventually {
                real.ask_until(&for_real, &request, &of_simulator).await
            } else {
                real.ask(&for_real, &request).await
            };
            let mut found = differences_between(&of_simulator, &of_real, "");
            if !request.expects(&of_real) {
                found.push(format!("the table does not expect {of_real}"));
            }
            if !found.is_empty() {
                eprintln!("{table}: {step}\n  {}", found.join("\n  "));
                differences += 1;
            }
        }
    }
    assert_eq!(differences, 0, "steps differ");
    assert_eq!(servers.uncalled_commands(), [""; 0], "no table calls these");
}

/// What talks to one of the two servers.
#[derive(Clone)]
struct Side {
    client: Client,
    normalizer: Normalizer,
}

impl Side {
    async fn ask(&mut self, secret: &Secret, request: &Request) -> Value {
        let answer = self.client.send(secret, request).await;
        self.normalizer.normalize(&request.send, answer)
    }

    /// Repeats a request until it gets this answer or the time is up, and remembers only the last.
    async fn ask_until(&mut self, secret: &Secret, request: &Request, wanted: &Value) -> Value {
        let started = Instant::now();
        let (side, answer) = eventually(&request.send, async || {
            let mut side = self.clone();
            let answer = side.ask(secret, request).await;
            if answer == *wanted || started.elapsed() > REPORT_TIMEOUT {
                Ok((side, answer))
            } else {
                Err(answer.to_string())
            }
        })
        .await;
        *self = side;
        answer
    }
}

/// A step with the key `version` is only for that major version.
fn steps_of(table: &str, version: u8) -> Vec<Value> {
    let mut steps: Vec<Value> = read(&format!("tables/{table}"));
    steps.retain_mut(|step| {
        let only = step.as_object_mut().and_then(|step| step.remove("version"));
        only.is_none_or(|only| only == version)
    });
    steps
}

fn read<T: DeserializeOwned>(name: &str) -> T {
    let file = format!("tests/e2e/proxmox_ve/conformance/{name}.yaml");
    let text = fs::read_to_string(tools::source(&file)).unwrap();
    serde_saphyr::from_str(&text).unwrap_or_else(|error| panic!("{file}: {error}"))
}

fn parse<T: DeserializeOwned>(step: &Value) -> T {
    T::deserialize(step).unwrap_or_else(|error| panic!("{step}: {error}"))
}

/// A NoCloud seed for the instance `seeded`.
async fn seed_iso() -> Vec<u8> {
    let folder = process::scratch("seed");
    let meta_data = r#"{"instance-id": "seeded", "local-hostname": "seeded"}"#;
    fs::write(folder.path().join("meta-data"), meta_data).unwrap();
    fs::write(folder.path().join("user-data"), "#cloud-config\n").unwrap();
    let mut xorriso = process::command("xorriso");
    xorriso.args(["-as", "mkisofs", "-V", "cidata", "-J", "-r", "-no-pad"]);
    xorriso.args(["-o", "seed.iso", "meta-data", "user-data"]);
    xorriso.current_dir(&folder);
    process::output(xorriso, "").await.unwrap();
    fs::read(folder.path().join("seed.iso")).unwrap()
}
