//! A workload cluster that is made from one of the shipped templates.

use std::{collections::HashSet, fs, path::PathBuf};

use anyhow::{Context, Result};
use capwasm_testbed::{Api, Kind, Object, Shape, kinds, template, tools};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use crate::{
    management::{client, save_kubeconfig},
    site::{KUBERNETES_VERSION, or_panic},
    wait_for,
};

const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";

pub struct Workload {
    /// The management cluster's client, in this cluster's namespace.
    pub api: Api,
    pub name: String,
    /// The objects of the template.
    applied: Vec<Object>,
    /// The UIDs of what the namespace held before this cluster.
    earlier: HashSet<String>,
}

/// A Machine, and its Node once it has one.
#[derive(Clone, Debug)]
pub struct Member {
    pub machine: Object,
    pub node: Option<Object>,
}

impl Member {
    pub fn is_control_plane(&self) -> bool {
        self.machine.label(CONTROL_PLANE).is_some()
    }

    pub fn provider_id(&self) -> &str {
        self.machine.text("/spec/providerID")
    }

    /// The name of its Node, or an empty text.
    pub fn node_name(&self) -> &str {
        self.node.as_ref().map_or("", Object::name)
    }

    /// The InternalIP addresses that its Machine and its Node report.
    pub fn internal_addresses(&self) -> [Vec<&str>; 2] {
        [Some(&self.machine), self.node.as_ref()].map(|object| {
            let all = object.map_or(&[][..], |object| object.items("/status/addresses"));
            let internal = all.iter().filter(|address| address["type"] == "InternalIP");
            internal.filter_map(|it| it["address"].as_str()).collect()
        })
    }

    /// Whether its Node is Ready with the Machine's provider ID, and Cluster API has no complaint.
    pub fn is_ready(&self) -> bool {
        let is_its_node = |node: &Object| node.text("/spec/providerID") == self.provider_id();
        !self.machine.is_terminating()
            && self.machine.holds("Ready")
            && self.machine.holds("UpToDate")
            && self
                .node
                .as_ref()
                .is_some_and(|node| node.holds("Ready") && is_its_node(node))
    }
}

impl Workload {
    /// Applies a template of the checkout, such as `plugins/lxd/cluster-template.yaml`, in the
    /// client's namespace. Unless `variables` say otherwise, it has one control plane and one worker.
    pub async fn create(api: &Api, path: &str, name: &str, variables: &[(&str, &str)]) -> Self {
        let defaults = [
            ("CLUSTER_NAME", name),
            ("NAMESPACE", api.namespace()),
            ("KUBERNETES_VERSION", KUBERNETES_VERSION),
            ("CONTROL_PLANE_MACHINE_COUNT", "1"),
            ("WORKER_MACHINE_COUNT", "1"),
        ];
        let text = fs::read_to_string(tools::source(path)).expect("reading a template");
        let earlier = contents(api)
            .await
            .iter()
            .map(|it| it.uid().to_owned())
            .collect();
        let mut applied = Vec::new();
        for object in or_panic(template::render(&text, &[variables, &defaults].concat())) {
            applied.push(api.apply(object).await);
        }
        Self {
            api: api.clone(),
            name: name.into(),
            applied,
            earlier,
        }
    }

    /// The template's object of this kind, as it was applied.
    pub fn object(&self, kind: &str) -> &Object {
        let found = self.applied.iter().find(|object| object.kind.kind == kind);
        found.unwrap_or_else(|| panic!("the template has no {kind}"))
    }

    async fn kubeconfig(&self) -> Result<String> {
        let name = format!("{}-kubeconfig", self.name);
        let secret = self.api.try_get(kinds::SECRET, &name).await?;
        Ok(secret.context("it has no kubeconfig yet")?.decoded("value"))
    }

    /// Writes the cluster's kubeconfig into the site's folder.
    pub async fn save_kubeconfig(&self) -> PathBuf {
        or_panic(save_kubeconfig(
            &self.name,
            &or_panic(self.kubeconfig().await),
        ))
    }

    /// An administrator's client of the workload cluster, through its control-plane endpoint.
    pub async fn client(&self) -> Api {
        or_panic(client(&or_panic(self.kubeconfig().await)).await)
    }

    /// The cluster's Nodes. There are none while its endpoint does not answer.
    async fn nodes(&self) -> Vec<Object> {
        let list = async {
            let api = client(&self.kubeconfig().await.ok()?).await.ok()?;
            api.try_list(kinds::NODE).await.ok()
        };
        // An endpoint that nobody serves yet may also not refuse.
        let nodes = tokio::time::timeout(std::time::Duration::from_secs(5), list).await;
        nodes.ok().flatten().unwrap_or_default()
    }

    /// The cluster's Machines by name, and how many Nodes it has.
    async fn observe(&self) -> (Vec<Member>, usize) {
        let nodes = self.nodes().await;
        let machines = self.api.list(Shape::V1Beta2.machine()).await.into_iter();
        let members = machines.filter(|it| self.is_labelled(it)).map(|machine| {
            let name = machine.text("/status/nodeRef/name");
            let node = nodes.iter().find(|node| node.name() == name).cloned();
            Member { machine, node }
        });
        (members.collect(), nodes.len())
    }

    fn is_labelled(&self, object: &Object) -> bool {
        object.namespace() == self.api.namespace() && object.label(CLUSTER_NAME) == Some(&self.name)
    }

    /// Waits until the cluster has exactly these Machines, each with a Ready Node that carries its
    /// provider ID, and no other Node. The control planes come first in the result.
    pub async fn wait_ready(&self, control_planes: usize, workers: usize) -> Vec<Member> {
        self.follow(control_planes, workers, |_| true).await
    }

    /// Like [`Self::wait_ready`], but it shows each state to `accept`, which must accept the last.
    pub async fn follow(
        &self,
        control_planes: usize,
        workers: usize,
        mut accept: impl FnMut(&[Member]) -> bool,
    ) -> Vec<Member> {
        wait_for(&format!("the Nodes of {}", self.name), async || {
            let (mut members, nodes) = self.observe().await;
            members.sort_by_key(|member| !member.is_control_plane());
            let controlling = members.iter().filter(|it| it.is_control_plane()).count();
            if accept(&members)
                && members.iter().all(Member::is_ready)
                && controlling == control_planes
                && members.len() == control_planes + workers
                && nodes == members.len()
            {
                return Ok(members);
            }
            let lines = members.iter().map(|Member { machine, .. }| {
                format!("{}: {}\n", machine.name(), machine.condition("Ready"))
            });
            Err(format!("{nodes} Nodes\n{}", String::from_iter(lines)))
        })
        .await
    }

    /// Runs a shell script in a new Pod, and returns the Pod's Node and what the script printed.
    pub async fn run_pod(&self, name: &str, script: &str) -> (String, String) {
        let api = self.client().await;
        let container =
            json!({"name": "main", "image": "busybox:1", "command": ["sh", "-ec", script]});
        let pod = json!({"spec": {"restartPolicy": "OnFailure", "containers": [container]}});
        api.wait(kinds::SERVICE_ACCOUNT, "default", |_| true).await;
        api.create(kinds::POD, name, pod).await;
        let pod = api
            .wait(kinds::POD, name, |pod| {
                pod["status"]["phase"] == "Succeeded"
            })
            .await;
        let pods = kube::Api::<Pod>::namespaced(api.client(), api.namespace());
        let output = pods.logs(name, &Default::default()).await;
        (
            pod.text("/spec/nodeName").into(),
            output.expect("reading the Pod's log"),
        )
    }

    /// Deletes the Cluster, and waits until none of the cluster's objects and Secrets is left.
    pub async fn delete(self) {
        self.api.delete(Shape::V1Beta2.cluster(), &self.name).await;
        wait_for(&format!("the Cluster {} to go", self.name), async || {
            let cluster = self.api.find(Shape::V1Beta2.cluster(), &self.name).await;
            cluster.map_or(Ok(()), |it| Err(it.condition("Deleting").to_string()))
        })
        .await;
        wait_for(&format!("the objects of {} to go", self.name), async || {
            let mut left = contents(&self.api).await;
            left.retain(|it| self.is_labelled(it) || it.name().starts_with(&self.name));
            left.retain(|it| !self.earlier.contains(it.uid()));
            if left.is_empty() {
                Ok(())
            } else {
                Err(format!("{left:#?}"))
            }
        })
        .await;
    }
}

/// The custom resources, Secrets and ConfigMaps in the client's namespace.
async fn contents(api: &Api) -> Vec<Object> {
    let crds = api.list(kinds::CRD).await;
    let mut objects = Vec::new();
    for kind in crds
        .iter()
        .map(Kind::defined_by)
        .chain([kinds::SECRET, kinds::CONFIG_MAP])
    {
        objects.extend(api.list(kind).await);
    }
    objects.retain(|object| object.namespace() == api.namespace());
    objects
}
