//! Builds a subject's IPAddressClaims, and reads the addresses that IPAM gives them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Stop;

pub const GROUP: &str = "ipam.cluster.x-k8s.io";
pub const CLAIM: &str = "IPAddressClaim";
pub const ADDRESS: &str = "IPAddress";

const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
const WATCH_FILTER: &str = "cluster.x-k8s.io/watch-filter";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AddressRequest {
    name: Option<String>,
    pool: Option<Pool>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Pool {
    name: String,
    kind: Option<String>,
    api_group: Option<String>,
}

impl Pool {
    fn reference(&self) -> Value {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        json!({
            "name": self.name,
            "kind": given(&self.kind).unwrap_or("InClusterIPPool".into()),
            "apiGroup": given(&self.api_group).unwrap_or(GROUP.into()),
        })
    }
}

impl AddressRequest {
    pub fn claim_name<'a>(&'a self, subject: &'a Value) -> &'a str {
        self.name.as_deref().unwrap_or(name(subject))
    }

    /// Returns the claim to create, or `None` if the request has no pool. `has_booted` says that the
    /// machine already uses an address.
    pub fn new_claim(&self, subject: &Value, has_booted: bool) -> Result<Option<Value>, Stop> {
        let Some(pool) = &self.pool else {
            return Ok(None);
        };
        let name = self.claim_name(subject);
        if has_booted || !subject["metadata"]["deletionTimestamp"].is_null() {
            let problem = "is gone, and a new one would get another address; restore it, or \
                           delete the Machine, since its address is no longer reserved";
            return Err(pending(name, problem));
        }
        let mut claim = json!({
            "metadata": {"name": name, "labels": self.labels, "annotations": self.annotations},
            "spec": {"poolRef": pool.reference()},
        });
        json_patch::merge(&mut claim, &ownership(subject));
        let cluster = &subject["metadata"]["labels"][CLUSTER_NAME];
        json_patch::merge(&mut claim, &json!({"spec": {"clusterName": cluster}}));
        Ok(Some(claim))
    }

    /// Returns the name of the IPAddress that IPAM has made for the subject's claim.
    pub fn address_name<'a>(&self, claim: &'a Value, subject: &Value) -> Result<&'a str, Stop> {
        let pool = &claim["spec"]["poolRef"];
        let pool_name = format!("{} {}", text(&pool["kind"]), text(&pool["name"]));
        let is_subject = |owner: &Value| owner["uid"] == subject["metadata"]["uid"];
        let is_other_pool = |wanted: &Pool| !is_same_pool(&wanted.reference(), pool);
        let address = text(&claim["status"]["addressRef"]["name"]);
        let problem = if !owners(claim).iter().any(is_subject) {
            "has another owner".into()
        } else if !claim["metadata"]["deletionTimestamp"].is_null() {
            "is being deleted".into()
        } else if self.pool.as_ref().is_some_and(is_other_pool) {
            format!("is for another pool, {pool_name}")
        } else if address.is_empty() {
            let mut conditions = claim["status"]["conditions"]
                .as_array()
                .into_iter()
                .flatten();
            let ready = conditions.find(|condition| condition["type"] == "Ready");
            match ready.map_or("", |ready| text(&ready["message"])) {
                "" => format!("has no address from {pool_name} yet"),
                cause => format!("has no address from {pool_name} yet: {cause}"),
            }
        } else {
            return Ok(address);
        };
        Err(pending(name(claim), &problem))
    }
}

/// Returns the patch that gives a claim back to the subject, if a restore has left it in the
/// subject's Cluster without an owner.
pub fn adoption(claim: &Value, subject: &Value) -> Option<Value> {
    let [ours, theirs] = [subject, claim].map(|it| &it["metadata"]["labels"][CLUSTER_NAME]);
    (owners(claim).is_empty() && ours.is_string() && ours == theirs).then(|| {
        let mut patch = ownership(subject);
        patch["metadata"]["resourceVersion"] = claim["metadata"]["resourceVersion"].clone();
        patch
    })
}

/// Returns what the plugin is told of the address that a claim names.
pub fn allocation(claim: &Value, address: Option<&Value>) -> Result<Value, Stop> {
    let address_name = text(&claim["status"]["addressRef"]["name"]);
    let unusable = |problem: &str| {
        let problem = format!("names the IPAddress {address_name}, which {problem}");
        pending(name(claim), &problem)
    };
    let spec = &address.ok_or_else(|| unusable("does not exist"))?["spec"];
    if !is_same_pool(&spec["poolRef"], &claim["spec"]["poolRef"]) {
        return Err(unusable("is from another pool"));
    }
    let parse = |field: &str| {
        let parsed = text(&spec[field]).parse::<IpAddr>();
        parsed.map_err(|_| unusable(&format!("has an invalid {field}")))
    };
    let address = parse("address")?;
    let longest_prefix = if address.is_ipv4() { 32 } else { 128 };
    let prefix = spec["prefix"].as_u64().filter(|it| *it <= longest_prefix);
    let has_gateway = !text(&spec["gateway"]).is_empty();
    let mut allocation = Value::Null;
    let members = json!({
        "address": address,
        "prefix": prefix.ok_or_else(|| unusable("has an invalid prefix"))?,
        "gateway": has_gateway.then(|| parse("gateway")).transpose()?,
        "name": address_name,
        "pool": claim["spec"]["poolRef"],
        "annotations": claim["metadata"].get("annotations").unwrap_or(&json!({})),
    });
    json_patch::merge(&mut allocation, &members);
    Ok(allocation)
}

/// Returns the patch that makes the subject a claim's controller, in the same Cluster and shard.
fn ownership(subject: &Value) -> Value {
    let metadata = &subject["metadata"];
    let labels = &metadata["labels"];
    json!({"metadata": {
        "labels": {CLUSTER_NAME: labels[CLUSTER_NAME], WATCH_FILTER: labels[WATCH_FILTER]},
        "ownerReferences": [{
            "apiVersion": subject["apiVersion"],
            "kind": subject["kind"],
            "name": metadata["name"],
            "uid": metadata["uid"],
            "controller": true,
        }],
    }})
}

fn is_same_pool(one: &Value, other: &Value) -> bool {
    one["kind"] == other["kind"] && one["name"] == other["name"]
}

fn pending(claim: &str, problem: &str) -> Stop {
    Stop::until_change("WaitingForAddress", format!("{CLAIM} {claim} {problem}"))
}

fn owners(object: &Value) -> &[Value] {
    let owners = object["metadata"]["ownerReferences"].as_array();
    owners.map_or(&[], Vec::as_slice)
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
