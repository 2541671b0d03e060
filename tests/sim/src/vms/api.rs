//! What the service holds, and what each request does to it.

use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::jobs::Job;

pub const IMAGES: [&str; 2] = ["debian-13", "ubuntu-24.04"];
const MAX_CPUS: u32 = 64;

/// A status, and a sentence for the body.
pub type Refusal = (u16, String);

/// A VM or a balancer. Names need not be unique, so a careless client creates duplicates.
#[derive(Clone, Debug)]
pub struct Server {
    pub id: String,
    pub name: String,
    /// Any text that the creating call gave.
    pub label: Option<String>,
    pub ip: Ipv4Addr,
    /// The image. A balancer has no image, CPUs or user data.
    pub image: String,
    pub cpus: u32,
    pub user_data: Vec<u8>,
    /// The static address with its prefix, and the gateway, if a job has created the VM.
    pub network: Option<(Ipv4Net, Option<Ipv4Addr>)>,
    collection: String,
    /// A VM that a job creates is not listed until the job has ended.
    pub(super) listed_at: Instant,
    boots_at: Instant,
    ends_at: Option<Instant>,
}

impl Server {
    fn show(&self) -> Value {
        let mut shown = json!({"id": self.id, "name": self.name, "state": "booting"});
        if let Some(label) = &self.label {
            shown["label"] = label.as_str().into();
        }
        if self.ends_at.is_some() {
            shown["state"] = "destroying".into();
        } else if self.boots_at <= Instant::now() {
            shown["state"] = "running".into();
            shown["ip"] = self.ip.to_string().into();
        }
        shown
    }
}

pub struct Cloud {
    pub(super) delay: Duration,
    servers: Vec<Server>,
    pub(super) jobs: Vec<Job>,
}

impl Cloud {
    pub fn new(delay: Duration) -> Self {
        Self {
            delay,
            servers: Vec::new(),
            jobs: Vec::new(),
        }
    }

    pub fn made(&self, collection: &str) -> impl Iterator<Item = &Server> {
        self.servers
            .iter()
            .filter(move |server| server.collection == collection)
    }

    pub fn present(&self, collection: &str) -> impl Iterator<Item = &Server> {
        let now = Instant::now();
        self.made(collection)
            .filter(move |server| server.ends_at.is_none_or(|end| end > now))
    }

    pub fn lose(&mut self, id: &str) {
        self.end(id, Instant::now());
    }

    pub fn handle(
        &mut self,
        method: &str,
        collection: &str,
        params: &BTreeMap<String, String>,
        body: &[u8],
    ) -> Result<(u16, Value), Refusal> {
        let known: &[&str] = match (method, collection) {
            ("POST", "vms") => &["name", "label", "image", "cpus"],
            ("POST", "balancers") => &["name", "label"],
            ("GET", "vms" | "balancers") => &["name"],
            ("DELETE", "vms" | "balancers") => &["name", "id"],
            ("POST", "jobs") => &[
                "action", "id", "name", "label", "image", "address", "gateway",
            ],
            ("GET", "jobs") => &["id"],
            (_, "vms" | "balancers" | "jobs") => {
                return Err((405, format!("{method} is not allowed")));
            }
            _ => return Err((404, format!("there is no /{collection}"))),
        };
        if let Some(unknown) = params.keys().find(|name| !known.contains(&name.as_str())) {
            return Err((400, format!("there is no parameter {unknown:?}")));
        }
        if collection == "jobs" {
            return match method {
                "GET" => self.show_job(required(params, "id")?),
                _ => self.start_job(params, body),
            };
        }
        let required = |name| required(params, name);
        let is_named = |server: &&Server| params.get("name").is_none_or(|n| *n == server.name);
        let label = params.get("label").filter(|text| !text.is_empty()).cloned();
        match (method, collection) {
            ("GET", _) => {
                let is_listed = |server: &&Server| server.listed_at <= Instant::now();
                let found = self.present(collection).filter(is_listed).filter(is_named);
                Ok((200, found.map(Server::show).collect()))
            }
            ("DELETE", _) => {
                let id = required("id")?;
                let found = self
                    .present(collection)
                    .filter(is_named)
                    .any(|s| s.id == *id);
                if !found {
                    return Err((404, format!("there is no {id}")));
                }
                Ok((202, self.end(id, Instant::now() + self.delay).show()))
            }
            (_, "balancers") => Ok((201, self.add(collection, required("name")?, label).show())),
            _ => {
                let name = required("name")?;
                let image = required("image")?;
                check_image(image).map_err(|problem| (422, problem))?;
                let Ok(cpus @ 1..=MAX_CPUS) = required("cpus")?.parse() else {
                    return Err((422, format!("a VM has 1 to {MAX_CPUS} processors")));
                };
                let vm = self.add(collection, name, label);
                vm.image = image.clone();
                vm.cpus = cpus;
                vm.user_data = body.into();
                Ok((201, vm.show()))
            }
        }
    }

    pub fn add(&mut self, collection: &str, name: &str, label: Option<String>) -> &mut Server {
        let number = self.servers.len() as u32 + 1;
        let prefix = if collection == "vms" { "vm" } else { "lb" };
        self.servers.push_mut(Server {
            id: format!("{prefix}-{number}"),
            name: name.into(),
            label,
            ip: Ipv4Addr::from_bits(Ipv4Addr::new(10, 0, 0, 0).to_bits() + number),
            image: String::new(),
            cpus: 0,
            user_data: Vec::new(),
            network: None,
            collection: collection.into(),
            listed_at: Instant::now(),
            boots_at: Instant::now() + self.delay,
            ends_at: None,
        })
    }

    pub(super) fn end(&mut self, id: &str, at: Instant) -> &Server {
        let found = self.servers.iter_mut().find(|server| server.id == id);
        let server = found.unwrap_or_else(|| panic!("there is no {id}"));
        server.ends_at = Some(server.ends_at.map_or(at, |end| end.min(at)));
        server
    }
}

pub fn required<'a>(
    params: &'a BTreeMap<String, String>,
    name: &str,
) -> Result<&'a String, Refusal> {
    let value = params.get(name).filter(|value| !value.is_empty());
    value.ok_or_else(|| (400, format!("the parameter {name:?} is missing")))
}

pub fn check_image(image: &str) -> Result<(), String> {
    if IMAGES.contains(&image) {
        return Ok(());
    }
    Err(format!(
        "there is no image {image}; use {}",
        IMAGES.join(" or ")
    ))
}
