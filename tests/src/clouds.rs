//! The CloudStack and Proxmox simulators together, with a Node for each running VM.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use capwasm_sim::{
    cloudstack::{self, CloudStack, VmState},
    proxmox::{self, Power, Proxmox, world::FOREIGN_VM},
};
use serde_json::json;

use crate::{Backend, Bed, standin::kubelets::Kubelets};

pub struct Clouds {
    pub cloud: Arc<CloudStack>,
    pub pve: Arc<Proxmox>,
    _kubelets: Kubelets,
}

impl Clouds {
    /// A VM takes `boot_time` to boot, and a simulator's job takes half of that.
    pub async fn start(bed: &Bed, boot_time: Duration) -> Result<Self> {
        let cloud = CloudStack::start(cloudstack::Options {
            job_duration: boot_time / 2,
            ..Default::default()
        });
        let pve = Proxmox::start(proxmox::Options {
            task_duration: boot_time / 2,
            shared_storage: true,
            ..Default::default()
        });
        let cloud = Arc::new(cloud.await?);
        let pve = Arc::new(pve.await?);
        let workload = bed.workload().await;
        let sims = (cloud.clone(), pve.clone());
        let running = move || running_vms(&sims.0, &sims.1);
        Ok(Self {
            cloud,
            pve,
            _kubelets: Kubelets::start(workload.api.clone(), boot_time, running),
        })
    }

    /// The HTTP origin that the backend's plugin must be granted, if it needs one.
    pub fn origin(&self, backend: Backend) -> Option<String> {
        match backend {
            Backend::Metal | Backend::Byo => None,
            Backend::CloudStack => Some(format!("http://{}", self.cloud.address())),
            Backend::Proxmox => Some(self.pve.url()),
        }
    }

    /// Lets a plugin reach its simulator, also after `dist` has been applied over it.
    pub async fn grant(&self, bed: &Bed, backend: Backend) {
        let Some(origin) = self.origin(backend) else {
            return;
        };
        let site = json!({"grants": {"http": [origin]}, "settings": {"pollPeriod": "1s"}});
        bed.write_site(backend.plugin(), &site.to_string()).await;
    }

    /// The provider IDs of the running VMs, by name.
    pub fn running_vms(&self) -> BTreeMap<String, String> {
        running_vms(&self.cloud, &self.pve)
    }
}

fn running_vms(cloud: &CloudStack, pve: &Proxmox) -> BTreeMap<String, String> {
    let vms = cloud.cloud().vms.into_iter();
    let vms = vms
        .filter(|vm| vm.state == VmState::Running)
        .map(|vm| (vm.name, format!("cloudstack:///{}", vm.id)));
    let guests = pve.datacenter().guests.into_values();
    let guests = guests
        .filter(|guest| guest.power == Power::Running && guest.id != FOREIGN_VM)
        .filter_map(|guest| Some((guest.name()?.into(), format!("proxmox://{}", guest.uuid()?))));
    vms.chain(guests).collect()
}
