//! Commands of the Kubernetes service, for clusters that something else manages.

use super::*;

const EXTERNAL: &str = "ExternalManaged";

pub fn list(cx: &Context) -> Result<Value> {
    let scope = cx.scope()?;
    let found = cx.select::<KubernetesCluster>(Names::Exact)?;
    let found =
        found.filter(|it| scope.has(&it.owner) && cx.params.allows("clustertype", EXTERNAL));
    cx.page("kubernetescluster", found, |it| render(cx.cloud, it))
}

/// Records a cluster. Several may have the same name.
pub fn create(cx: &mut Context) -> Result<Work> {
    require!(
        cx.params.text("clustertype") == Some(EXTERNAL),
        "The simulator has only clusters of the type {EXTERNAL}"
    );
    let endpoint = cx.short_text("externalloadbalanceripaddress")?;
    let cluster = KubernetesCluster {
        id: new_id(),
        name: cx
            .short_text("name")?
            .ok_or_else(|| missing("name"))?
            .into(),
        owner: cx.owner()?,
        zone: cx.required::<Zone>("zoneid")?.id,
        network: cx.optional::<Network>("networkid")?.map(|it| it.id),
        endpoint: endpoint.map(String::from),
        nodes: Default::default(),
    };
    let id = cx.cloud.insert(cluster);
    let created = id.clone();
    let work = Work::new(move |cloud| {
        Ok(json!({"kubernetescluster": render(cloud, cloud.existing(&created)?)}))
    });
    Ok(work.creating(&id, Cloud::remove::<KubernetesCluster>))
}

/// Deletes the record of a cluster, and leaves its VMs alone.
pub fn delete(cx: &mut Context) -> Result<Work> {
    let id = own_cluster(cx)?.id.clone();
    Ok(Work::plain(move |cloud| {
        cloud.existing::<KubernetesCluster>(&id)?;
        cloud.remove::<KubernetesCluster>(&id);
        Ok(())
    }))
}

/// Adds the VMs that the cluster lacks.
pub fn add_vms(cx: &mut Context) -> Result<Value> {
    let vms = vms(cx)?;
    for vm in &vms {
        cx.check(&cx.cloud.existing::<Vm>(vm)?.owner)?;
    }
    let is_control_node = cx.params.flag("iscontrolnode") == Some(true);
    let cluster = own_cluster(cx)?;
    for vm in vms {
        cluster.nodes.entry(vm).or_insert(is_control_node);
    }
    Ok(json!({"success": true}))
}

/// Removes VMs, and says of each whether the cluster had it.
pub fn remove_vms(cx: &mut Context) -> Result<Value> {
    let vms = vms(cx)?;
    let cluster = own_cluster(cx)?;
    let results = vms
        .iter()
        .map(|vm| json!({"id": vm, "success": cluster.nodes.remove(vm).is_some()}));
    Ok(json!({"removevirtualmachinesfromkubernetesclusterresponse": Vec::from_iter(results)}))
}

fn vms(cx: &Context) -> Result<Vec<Id>> {
    cx.params.required("virtualmachineids")?;
    cx.ids::<Vm>("virtualmachineids")
}

fn own_cluster<'a>(cx: &'a mut Context) -> Result<&'a mut KubernetesCluster> {
    let KubernetesCluster { id, owner, .. } = cx.required("id")?;
    cx.check(&owner)?;
    Ok(cx.cloud.get_mut(&id).expect("it was just found"))
}

fn render(cloud: &Cloud, cluster: &KubernetesCluster) -> Value {
    let fields = json!({
        "id": cluster.id,
        "name": cluster.name,
        "clustertype": EXTERNAL,
        "state": "Running",
        "zoneid": cluster.zone,
        "networkid": cluster.network,
        "virtualmachines": Vec::from_iter(cluster.nodes.keys().map(|id| json!({"id": id}))),
    });
    merged(fields, cloud.owner_fields(&cluster.owner))
}
