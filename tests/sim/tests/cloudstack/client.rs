//! A bare client, which can also send what a proper one never would.

use std::{collections::BTreeMap, net::SocketAddr, ops::Deref, time::Duration};

use aws_lc_rs::hmac;
use base64::prelude::*;
pub use capwasm_sim::{
    Calls, Outcome,
    cloudstack::{world::*, *},
};
pub use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// The content of a reply, or an error's code and text.
pub type Reply = Result<Value, (u16, String)>;
pub type Params = BTreeMap<String, String>;

/// A simulator with the plain accounts `alice` and `bob`. It derefs to the simulator.
pub struct Sim(CloudStack);

impl Sim {
    pub async fn start() -> Self {
        let options = Options {
            job_duration: Duration::ZERO,
            ..Options::default()
        };
        let sim = CloudStack::start(options).await.unwrap();
        sim.edit(|cloud| ["alice", "bob"].map(|name| cloud.add_tenant("ROOT", name)));
        Self(sim)
    }

    pub fn client(&self, user: &str) -> Client {
        Client {
            address: self.address(),
            keys: self.keys(user),
        }
    }

    pub fn make_old(&self) {
        self.configure(|options| options.release = Release::Old);
    }

    pub fn zone(&self) -> Id {
        self.cloud().zones[0].id.clone()
    }

    /// An isolated network in the first zone.
    pub fn add_network(&self, owner: &str, name: &str) -> Id {
        self.edit(|cloud| cloud.add_isolated_network(owner, ZONES[0], name, ISOLATED_OFFERING))
    }

    pub fn add_vm(&self, owner: &str, name: &str) -> Id {
        self.edit(|cloud| cloud.add_vm(owner, SHARED_NETWORKS[0], name))
    }

    /// The parameters that deploy a small VM on the first shared network, with changes.
    pub fn small_vm(&self, changes: Value) -> Value {
        let cloud = self.cloud();
        let usual = json!({
            "name": "web",
            "zoneid": self.zone(),
            "serviceofferingid": cloud.service_offering(SMALL).unwrap().id,
            "templateid": cloud.template(TEMPLATE).unwrap().id,
            "networkids": cloud.network(SHARED_NETWORKS[0]).unwrap().id,
        });
        changed(usual, changes)
    }

    pub fn state_of(&self, vm: &str) -> Option<VmState> {
        self.cloud().vm(vm).map(|vm| vm.state)
    }
}

impl Deref for Sim {
    type Target = CloudStack;

    fn deref(&self) -> &CloudStack {
        &self.0
    }
}

#[derive(Clone)]
pub struct Client {
    pub address: SocketAddr,
    pub keys: Keys,
}

impl Client {
    /// By POST. A lost reply has the code 0.
    pub async fn call(&self, command: &str, params: Value) -> Reply {
        self.send("POST", &self.signed(command, params)).await
    }

    pub async fn get(&self, command: &str, params: Value) -> Reply {
        self.send("GET", &self.signed(command, params)).await
    }

    /// The result of a command's job. Panics if there is no job.
    pub async fn job(&self, command: &str, params: Value) -> Reply {
        self.finish(&self.call(command, params).await.unwrap())
            .await
    }

    pub async fn finish(&self, accepted: &Value) -> Reply {
        let poll = async {
            loop {
                let job = self.poll(accepted).await.unwrap();
                match job["jobstatus"].as_u64().unwrap() {
                    0 => tokio::task::yield_now().await,
                    1 => return Ok(job["jobresult"].clone()),
                    _ => return Err(error(&job["jobresult"])),
                }
            }
        };
        let result = tokio::time::timeout(Duration::from_secs(60), poll).await;
        result.expect("the job to end")
    }

    pub async fn poll(&self, accepted: &Value) -> Reply {
        self.get("queryAsyncJobResult", json!({"jobid": accepted["jobid"]}))
            .await
    }

    pub async fn list(&self, command: &str, params: Value) -> Vec<Value> {
        let reply = self.get(command, params).await.unwrap();
        let items = reply
            .as_object()
            .unwrap()
            .values()
            .find_map(Value::as_array);
        items.cloned().unwrap_or_default()
    }

    pub async fn names(&self, command: &str, params: Value) -> Vec<String> {
        let items = self.list(command, params).await;
        items.iter().map(|item| text(&item["name"])).collect()
    }

    pub fn signed(&self, command: &str, params: Value) -> Params {
        let usual = json!({"command": command, "apiKey": self.keys.api, "response": "json"});
        let all = changed(usual, params);
        let pairs = all
            .as_object()
            .unwrap()
            .iter()
            .filter(|(_, value)| !value.is_null());
        let mut params: Params = pairs
            .map(|(name, value)| (name.clone(), text(value)))
            .collect();
        let pairs = params
            .iter()
            .map(|(name, value)| format!("{name}={}", escaped(value)));
        let signature = self.mac(&Vec::from_iter(pairs).join("&").to_lowercase());
        params.insert("signature".into(), signature);
        params
    }

    pub fn mac(&self, text: &str) -> String {
        let key = hmac::Key::new(
            hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            self.keys.secret.as_bytes(),
        );
        BASE64_STANDARD.encode(hmac::sign(&key, text.as_bytes()))
    }

    pub async fn send(&self, method: &str, params: &Params) -> Reply {
        let lost = (0, "no reply".into());
        let (status, body) = self
            .exchange(method, "/client/api", params)
            .await
            .ok_or(lost)?;
        let body: BTreeMap<String, Value> = serde_json::from_str(&body).unwrap();
        let [content] = Vec::from_iter(body.into_values()).try_into().unwrap();
        if status == 200 {
            return Ok(content);
        }
        assert_eq!(content["errorcode"], status);
        Err(error(&content))
    }

    /// The status and the body.
    pub async fn exchange(
        &self,
        method: &str,
        path: &str,
        params: &Params,
    ) -> Option<(u16, String)> {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(params)
            .finish();
        let (query, body) = if method == "POST" {
            ("", &*form)
        } else {
            (&*form, "")
        };
        let request = format!(
            "{method} {path}?{query} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\
             Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut stream = TcpStream::connect(self.address).await.ok()?;
        stream.write_all(request.as_bytes()).await.ok()?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.ok()?;
        let (head, body) = reply.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.into()))
    }
}

fn escaped(value: &str) -> String {
    let escaped: String = form_urlencoded::byte_serialize(value.as_bytes()).collect();
    escaped.replace('+', "%20")
}

fn error(content: &Value) -> (u16, String) {
    let code = content["errorcode"].as_u64().unwrap().try_into().unwrap();
    (code, text(&content["errortext"]))
}

pub fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}

/// A null takes a parameter away.
pub fn changed(mut params: Value, changes: Value) -> Value {
    for (name, value) in changes.as_object().unwrap() {
        params[name] = value.clone();
    }
    params
}

#[track_caller]
pub fn assert_refused(reply: Reply, code: u16, words: &str) {
    let refusal = reply.expect_err(words);
    assert!(
        refusal.0 == code && refusal.1.contains(words),
        "wanted {code} {words:?}: {refusal:?}"
    );
}
