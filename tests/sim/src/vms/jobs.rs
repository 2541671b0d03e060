//! The jobs that create and destroy VMs with static addresses.

use std::{collections::BTreeMap, net::Ipv4Addr, time::Instant};

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::api::{Cloud, Refusal, check_image, required};

pub struct Job {
    ends_at: Instant,
    result: Result<(), String>,
}

impl Cloud {
    pub(super) fn show_job(&self, id: &str) -> Result<(u16, Value), Refusal> {
        let mut jobs = self.jobs.iter().zip(1..);
        let found = jobs.find(|(_, number)| id == format!("job-{number}"));
        let (job, _) = found.ok_or_else(|| (404, format!("there is no {id}")))?;
        let shown = match &job.result {
            _ if Instant::now() < job.ends_at => json!({"id": id, "state": "running"}),
            Ok(()) => json!({"id": id, "state": "succeeded"}),
            Err(error) => json!({"id": id, "state": "failed", "error": error}),
        };
        Ok((200, shown))
    }

    pub(super) fn start_job(
        &mut self,
        params: &BTreeMap<String, String>,
        body: &[u8],
    ) -> Result<(u16, Value), Refusal> {
        let ends_at = Instant::now() + self.delay;
        let result = match required(params, "action")?.as_str() {
            "create" => self.create(params, body, ends_at)?,
            "destroy" => {
                let id = required(params, "id")?;
                if !self.present("vms").any(|vm| vm.id == *id) {
                    return Err((404, format!("there is no {id}")));
                }
                self.end(id, ends_at);
                Ok(())
            }
            other => return Err((400, format!("there is no action {other:?}"))),
        };
        self.jobs.push(Job { ends_at, result });
        Ok((202, json!({"id": format!("job-{}", self.jobs.len())})))
    }

    /// Refuses a malformed request, and otherwise returns the result of its job.
    fn create(
        &mut self,
        params: &BTreeMap<String, String>,
        user_data: &[u8],
        ends_at: Instant,
    ) -> Result<Result<(), String>, Refusal> {
        let optional = |name: &str| params.get(name).filter(|text| !text.is_empty());
        let name = required(params, "name")?;
        let image = required(params, "image")?;
        let address = required(params, "address")?.parse::<Ipv4Net>();
        let address = address.map_err(|_| (422, "an address is like 10.0.0.5/24".into()))?;
        let gateway = optional("gateway").map(|text| text.parse::<Ipv4Addr>());
        let gateway = gateway
            .transpose()
            .map_err(|_| (422, "a gateway is like 10.0.0.1".into()))?;
        if let Err(problem) = check_image(image) {
            return Ok(Err(problem));
        }
        if self.present("vms").any(|vm| vm.ip == address.addr()) {
            return Ok(Err(format!("the address {} is in use", address.addr())));
        }
        let vm = self.add("vms", name, optional("label").cloned());
        vm.image = image.clone();
        vm.ip = address.addr();
        vm.network = Some((address, gateway));
        vm.user_data = user_data.into();
        vm.listed_at = ends_at;
        Ok(Ok(()))
    }
}
