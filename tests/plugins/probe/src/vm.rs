//! The steps that manage a VM in `capwasm-sim vms` as a provider does, optionally with one flaw.

use std::time::Duration;

use capwasm_sdk::http::{Request, Response};
use capwasm_sdk::kube::{Api, Secret};
use capwasm_sdk::{Done, Error, Progress, Result, SecretRef, Subject, pass, poll};
use serde::Deserialize;
use serde_json::Value;

use crate::script::Scripted;

/// The Secret with the keys `url` and `token`.
const CREDENTIALS: &str = "credentials";
const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Flaw {
    None,
    /// It names a VM after its object, and takes any VM of that name for its own.
    TrustsName,
    /// It takes the VM with the object's provider ID for its own, whatever its mark is.
    TrustsProviderId,
    /// It creates a VM whenever the object has no provider ID.
    NeverSearches,
    /// It does not retry after a 401.
    GivesUp,
    /// It waits after a 503, which makes a machine unready.
    WaitsWhenRefused,
    /// A delete pass takes a 503 for an empty list.
    TakesRefusalForAbsence,
    /// It reads its Secret from a list, so that the host does not hold it.
    ListsCredentials,
}

#[derive(Deserialize)]
struct Vm {
    id: String,
    /// The mark, unless the flaw is to trust names.
    name: String,
}

pub struct Provider {
    flaw: Flaw,
    url: String,
    token: String,
    vm_name: String,
    provider_id: Option<String>,
}

impl Provider {
    pub fn new(subject: &Subject<Scripted>, flaw: Flaw) -> Result<Self> {
        let secret = if flaw == Flaw::ListsCredentials {
            let mut all = Api::<Secret>::new().list()?.into_iter();
            all.find(|secret| secret.metadata.name == CREDENTIALS)
                .ok_or_else(|| Error::new("SecretNotFound", CREDENTIALS))?
        } else {
            SecretRef::new(CREDENTIALS).read()?
        };
        let provider_id = subject.field("spec.providerID").and_then(Value::as_str);
        Ok(Self {
            flaw,
            url: format!("{}/vms", secret.trimmed("url")?),
            token: format!("Bearer {}", secret.trimmed("token")?),
            vm_name: match flaw {
                Flaw::TrustsName => subject.metadata.name.clone(),
                _ => pass::mark()?.text,
            },
            provider_id: provider_id.map(String::from),
        })
    }

    pub fn provision(&self) -> Result<Progress<Value>> {
        let listed = self.request("GET").send()?;
        match (self.flaw, listed.status) {
            (Flaw::GivesUp, 401) => return Err(Error::no_retry("WrongToken", listed.text())),
            (Flaw::WaitsWhenRefused, 503) => return Ok(poll("Busy", POLL_INTERVAL)),
            _ => {}
        }
        let vm = match (self.find(listed)?, &self.provider_id) {
            (Some(vm), _) => vm,
            (None, Some(id)) => return Err(Error::new("NoSuchVM", format!("{id} is not ours"))),
            (None, None) => {
                let create = self.request("POST").query("name", &self.vm_name);
                let create = create.query("image", "debian-13").query("cpus", 1);
                create.send()?.error_for_status()?.json()?
            }
        };
        pass::set_provider_id(provider_id_of(&vm))?;
        Ok(Done(pass::set_provisioned()?.into()))
    }

    pub fn destroy(&self) -> Result<Progress<Value>> {
        let listed = self.request("GET").send()?;
        if self.flaw == Flaw::TakesRefusalForAbsence && listed.status == 503 {
            return Ok(Done(Value::Null));
        }
        let Some(vm) = self.find(listed)? else {
            return Ok(Done(Value::Null));
        };
        let destroy = self.request("DELETE").query("id", vm.id);
        destroy.send()?.error_for_status()?;
        Ok(poll("Destroying", POLL_INTERVAL))
    }

    fn request(&self, method: &str) -> Request {
        Request::new(method, &self.url).header("authorization", &self.token)
    }

    fn find(&self, listed: Response) -> Result<Option<Vm>> {
        let all: Vec<Vm> = listed.error_for_status()?.json()?;
        Ok(all.into_iter().find(|vm| {
            let has_name = vm.name == self.vm_name;
            let has_id = self.provider_id == Some(provider_id_of(vm));
            match self.flaw {
                Flaw::TrustsProviderId => has_name || has_id,
                Flaw::NeverSearches => has_name && has_id,
                _ => has_name,
            }
        }))
    }
}

fn provider_id_of(vm: &Vm) -> String {
    format!("probe://{}", vm.id)
}
