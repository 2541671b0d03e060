//! The kinds that the probe has CRDs for. Its controllers read them untyped.

use capwasm_sdk::capi::FailureDomain;
use capwasm_sdk::kube::{Condition, Kind, Resource};
use capwasm_sdk::plugin::{Crd, Role};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::script::Spec;

pub const GROUP: &str = "probe.capwasm.test";

#[derive(Serialize, JsonSchema)]
struct Status {
    /// What each step returned, as JSON text.
    report: Option<String>,
    note: Option<String>,
    items: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct PlainStatus {
    #[serde(flatten)]
    common: Status,
    conditions: Option<Vec<Condition>>,
    #[serde(rename = "observedGeneration")]
    observed_generation: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
struct ClusterStatus {
    #[serde(flatten)]
    common: Status,
    #[serde(rename = "failureDomains")]
    failure_domains: Option<Vec<FailureDomain>>,
}

macro_rules! kind {
    ($name:ident, $plural:literal, $spec:ty, $status:ty) => {
        #[derive(Serialize, JsonSchema)]
        struct $name {
            spec: Option<$spec>,
            status: Option<$status>,
        }

        impl Resource for $name {
            const KIND: Kind = Kind::new(GROUP, "v1", stringify!($name), $plural);
        }
    };
}

kind!(Probe, "probes", Spec, PlainStatus);
kind!(SecondProbe, "secondprobes", Spec, PlainStatus);
kind!(ProbeMachine, "probemachines", Spec, Status);
kind!(ProbeCluster, "probeclusters", Spec, ClusterStatus);
kind!(Widget, "widgets", Value, Status);

pub fn crds() -> [Crd; 5] {
    [
        Crd::of::<Probe>(),
        Crd::of::<SecondProbe>(),
        Crd::of::<ProbeMachine>().role(Role::InfraMachine),
        Crd::of::<ProbeCluster>().role(Role::InfraCluster),
        Crd::of::<Widget>(),
    ]
}
