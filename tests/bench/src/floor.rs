//! The writes that a machine's life requires, made blindly: no read, no watch and no event.

use anyhow::Result;
use capwasm_testbed::{
    Api, Backend, Bed, Kind, Object, kinds,
    standin::{
        byoh::{BYO_HOST, INSTALLER_CONFIG, MACHINE_NAME, UNREGISTERING},
        capi::{CLUSTER_NAME, controlled_by},
        metal::BINDING,
    },
};
use serde_json::{Value, json};

use crate::stage::PlannedMachine;

/// This equals the number of passes that a controller runs at once.
pub const CONCURRENCY: usize = 10;

pub struct Floor {
    api: Api,
    workload: Api,
}

impl Floor {
    pub async fn on(bed: &Bed) -> Self {
        Self {
            api: bed.guest_api(),
            workload: bed.workload().await.guest_api(),
        }
    }

    pub async fn provision(&self, planned: &PlannedMachine, machine: &Object) -> Result<()> {
        let kind = planned.kind;
        let name = &*planned.name;
        let finalizer = format!("{}.{}", kind.kind.to_lowercase(), kind.group());
        let held = json!({"metadata": {"finalizers": [finalizer]}});
        self.api.try_patch(kind, name, held).await?;
        let (spec, condition) = match planned.backend {
            Backend::Metal => (self.bind(planned, machine).await?, "ProviderSet"),
            _ => (self.attach(planned, machine).await?, "BYOHostReady"),
        };
        let paired = json!({"spec": {"providerID": spec["providerID"]}});
        self.workload
            .try_patch(kinds::NODE, &planned.host, paired)
            .await?;
        self.api
            .try_patch(kind, name, json!({"spec": spec}))
            .await?;
        let time = &machine["metadata"]["creationTimestamp"];
        let conditions = ["Ready", condition]
            .map(|type_| json!({"type": type_, "status": "True", "lastTransitionTime": time}));
        let status = json!({"ready": true, "conditions": conditions});
        self.set_status(kind, name, status).await
    }

    pub async fn release(&self, planned: &PlannedMachine) -> Result<()> {
        let kind = planned.kind;
        let name = &*planned.name;
        let host = &*planned.host;
        if planned.backend == Backend::Metal {
            let bindings = kube::Api::<kube::api::DynamicObject>::all_with(
                self.api.client(),
                &BINDING.resource(),
            );
            bindings.delete(host, &Default::default()).await?;
        } else {
            let released = json!({"metadata": {"annotations": {UNREGISTERING: ""}}});
            self.api.try_patch(BYO_HOST, host, released).await?;
        }
        let free = json!({"metadata": {"finalizers": null}});
        Ok(self.api.try_patch(kind, name, free).await.map(drop)?)
    }

    async fn bind(&self, planned: &PlannedMachine, machine: &Object) -> Result<Value> {
        let binding = json!({
            "metadata": {"labels": machine["metadata"]["labels"]},
            "spec": {
                "metalMachineRef": reference(machine),
                "serverClassRef": machine["spec"]["serverClassRef"],
            },
        });
        let server = &planned.host;
        self.api.try_create(BINDING, server, binding).await?;
        self.set_status(BINDING, server, json!({"ready": true}))
            .await?;
        Ok(json!({
            "serverRef": {"kind": "Server", "name": server},
            "providerID": format!("sidero://{server}"),
        }))
    }

    async fn attach(&self, planned: &PlannedMachine, machine: &Object) -> Result<Value> {
        let name = &*planned.name;
        let host = &*planned.host;
        let mut config = controlled_by(machine);
        config["spec"] = json!({"bundleRepo": "registry.example/bundles", "bundleType": "k8s"});
        let config = self.api.try_create(INSTALLER_CONFIG, name, config).await?;
        let mut scripts = controlled_by(&config);
        let script = "#".repeat(2000);
        scripts["stringData"] = json!({"install": script, "uninstall": script});
        let scripts = reference(&self.api.try_create(kinds::SECRET, name, scripts).await?);
        let rendered = json!({"ready": true, "installationSecret": scripts});
        self.set_status(INSTALLER_CONFIG, name, rendered).await?;

        let claim = json!({
            "metadata": {"labels": {CLUSTER_NAME: machine.label(CLUSTER_NAME), MACHINE_NAME: name}},
            "spec": {"bootstrapSecret": {"name": name}, "installationSecret": scripts},
        });
        self.api.try_patch(BYO_HOST, host, claim).await?;
        self.set_status(BYO_HOST, host, json!({"machineRef": reference(machine)}))
            .await?;
        Ok(json!({"providerID": format!("byoh://{host}/abcdef")}))
    }

    async fn set_status(&self, kind: Kind, name: &str, status: Value) -> Result<()> {
        let name = format!("{name}/status");
        let patch = json!({"status": status});
        Ok(self.api.try_patch(kind, &name, patch).await.map(drop)?)
    }
}

fn reference(object: &Object) -> Value {
    json!({"kind": object.kind.kind, "namespace": object.namespace(), "name": object.name(), "uid": object.uid()})
}
