//! A whole machine provider, for an imaginary cloud with a REST API.

use capwasm_sdk::http::Request;
use capwasm_sdk::kube::{Object, Secret};
use capwasm_sdk::plugin::{Permissions, Rule, Verb};
use capwasm_sdk::{
    DeletingMachine, Done, Gone, Instance, Machine, MachineProvider, Plugin, Progress, Result,
    SecretRef, poll, secs,
};
use schemars::JsonSchema;
use serde::Deserialize;

/// A virtual machine in the Acme cloud.
#[derive(Deserialize, JsonSchema)]
struct AcmeMachine {
    /// The disk image to boot.
    image: String,
    /// A Secret with the keys `url` and `token`.
    credentials: SecretRef,
}

impl MachineProvider for AcmeMachine {
    fn provision(&self, machine: &Machine) -> Result<Progress<Instance>> {
        let cloud = Acme::new(self.credentials.read()?);
        let vm = match cloud.find(machine.name())? {
            Some(vm) => vm,
            None => cloud.create(machine.name(), &self.image, &machine.bootstrap_data()?)?,
        };
        let Some(ip) = vm.ip else {
            return Ok(poll("Booting", secs(10)));
        };
        Ok(Done(
            Instance::new(format!("acme://{}", vm.id)).internal_ip(ip),
        ))
    }

    fn delete(&self, machine: &DeletingMachine) -> Result<Progress<Gone>> {
        let cloud = Acme::new(self.credentials.read()?);
        if cloud.find(machine.name())?.is_none() {
            return Ok(Done(Gone));
        }
        cloud.destroy(machine.name())?;
        Ok(poll("Destroying", secs(5)))
    }
}

fn plugin((): ()) -> Result<Plugin> {
    let secrets = Permissions::new().management(Rule::of::<Secret>(&[Verb::Get]));
    Ok(Plugin::new("acme", "1.0.0")
        .machine::<AcmeMachine>()
        .permissions(secrets))
}

capwasm_sdk::plugin!(plugin);

/// A client for one Acme project, in which VMs have unique names.
struct Acme {
    credentials: Object<Secret>,
}

#[derive(Deserialize)]
struct Vm {
    id: u64,
    ip: Option<String>,
}

impl Acme {
    fn new(credentials: Object<Secret>) -> Self {
        Self { credentials }
    }

    fn find(&self, name: &str) -> Result<Option<Vm>> {
        let response = self.request("GET", name)?.send()?;
        if response.status == 404 {
            return Ok(None);
        }
        response.error_for_status()?.json()
    }

    fn create(&self, name: &str, image: &str, user_data: &[u8]) -> Result<Vm> {
        let request = self
            .request("PUT", name)?
            .header("acme-image", image)
            .body(user_data);
        request.send()?.error_for_status()?.json()
    }

    fn destroy(&self, name: &str) -> Result<()> {
        self.request("DELETE", name)?.send()?.error_for_status()?;
        Ok(())
    }

    fn request(&self, method: &str, name: &str) -> Result<Request> {
        let url = format!("{}/vms/{name}", self.credentials.text("url")?);
        let token = self.credentials.text("token")?;
        Ok(Request::new(method, url).header("authorization", format!("Bearer {token}")))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use capwasm_sdk::http::Response;
    use capwasm_sdk::testing::{FakeHost, Fault, Outcome};
    use serde_json::json;

    use super::*;

    const WEB: &str = "default/web";

    fn host() -> FakeHost {
        let mut host = FakeHost::new(plugin, json!({})).unwrap();
        host.grant(Permissions::new().http("https://acme.test"));
        host.management().insert_yaml(
            "
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: AcmeMachine
metadata: {namespace: default, name: web, ownerReferences: [{kind: Machine, name: web}]}
spec: {image: debian, credentials: {name: acme}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata: {namespace: default, name: web}
spec: {bootstrap: {dataSecretName: web}}
---
apiVersion: v1
kind: Secret
metadata: {namespace: default, name: web}
data: {value: am9pbg==}
---
apiVersion: v1
kind: Secret
metadata: {namespace: default, name: acme}
data: {url: aHR0cHM6Ly9hY21lLnRlc3Q=, token: dDBr}
",
        );
        host
    }

    /// Has the cloud give these answers in turn, and returns the requests that it gets.
    fn script(
        host: &mut FakeHost,
        answers: Vec<Result<(u16, &'static str), Fault>>,
    ) -> Rc<RefCell<Vec<Request>>> {
        let requests = Rc::new(RefCell::new(Vec::new()));
        let (seen, mut answers) = (requests.clone(), answers.into_iter());
        host.serve(move |request| {
            seen.borrow_mut().push(request.clone());
            let (status, body) = answers.next().expect("no further request")?;
            Ok(Response::new(status, body))
        });
        requests
    }

    fn methods(requests: &RefCell<Vec<Request>>) -> Vec<String> {
        requests
            .borrow()
            .iter()
            .map(|request| request.method.clone())
            .collect()
    }

    #[test]
    fn a_machine_is_provisioned_once_its_vm_has_an_address() {
        let mut host = host();
        let booted = r#"{"id": 7, "ip": "10.0.0.7"}"#;
        let requests = script(
            &mut host,
            vec![Ok((404, "")), Ok((201, r#"{"id": 7}"#)), Ok((200, booted))],
        );

        assert_eq!(host.reconcile("AcmeMachine", WEB).reason(), Some("Booting"));
        assert_eq!(requests.borrow()[1].body, b"join");
        assert!(host.management().get("AcmeMachine", WEB)["status"].is_null());

        assert_eq!(host.reconcile("AcmeMachine", WEB).outcome, Outcome::Done);
        let machine = host.management().get("AcmeMachine", WEB);
        assert_eq!(machine["spec"]["providerID"], "acme://7");
        assert_eq!(machine["status"]["initialization"]["provisioned"], true);
        assert_eq!(
            machine["status"]["addresses"],
            json!([{"type": "InternalIP", "address": "10.0.0.7"}])
        );
    }

    #[test]
    fn a_lost_reply_makes_no_second_vm() {
        let mut host = host();
        let requests = script(
            &mut host,
            vec![
                Ok((404, "")),
                Err(Fault::ReplyLost),
                Ok((200, r#"{"id": 7}"#)),
            ],
        );
        assert_eq!(
            host.reconcile("AcmeMachine", WEB).reason(),
            Some("UnknownOutcome")
        );
        assert_eq!(host.reconcile("AcmeMachine", WEB).reason(), Some("Booting"));
        assert_eq!(methods(&requests), ["GET", "PUT", "GET"]);
    }

    #[test]
    fn a_machine_without_owner_goes_once_its_vm_is_known_to_be_gone() {
        let mut host = host();
        let vm = Ok((200, r#"{"id": 7}"#));
        script(
            &mut host,
            vec![vm, vm, Ok((202, "")), Ok((500, "")), Ok((404, ""))],
        );
        host.reconcile("AcmeMachine", WEB);
        host.management().delete("Machine", WEB);
        host.management().delete("AcmeMachine", WEB);

        for reason in [Some("Destroying"), Some("HTTPError"), None] {
            assert_eq!(host.management().keys("AcmeMachine"), [WEB]);
            assert_eq!(host.reconcile("AcmeMachine", WEB).reason(), reason);
        }
        assert!(host.management().keys("AcmeMachine").is_empty());
    }

    #[test]
    fn missing_credentials_are_named_and_awaited() {
        let mut host = host();
        let secret = host.management().get("Secret", "default/acme").clone();
        host.management().delete("Secret", "default/acme");
        let pass = host.reconcile("AcmeMachine", WEB);
        assert_eq!(pass.message(), "Secret acme does not exist");
        assert!(!host.wakes(&pass));
        host.management().insert(secret);
        assert!(host.wakes(&pass));
    }
}
