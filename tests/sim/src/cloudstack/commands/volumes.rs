//! Commands for volumes.

use super::*;

pub fn list(cx: &Context) -> Result<Value> {
    let scope = cx.scope()?;
    let vm = cx.id::<Vm>("virtualmachineid")?;
    let kind = |volume: &Volume| match volume.kind {
        VolumeKind::Root => "ROOT",
        VolumeKind::Data => "DATADISK",
    };
    let found = cx.select::<Volume>(Names::Exact)?.filter(|volume| {
        scope.has(&volume.owner)
            && matches_filter(vm, volume.vm.as_ref())
            && cx.params.allows("type", kind(volume))
    });
    cx.page("volume", found, |volume| {
        let vm = volume.vm.as_ref().and_then(|id| cx.cloud.get::<Vm>(id));
        let fields = json!({
            "id": volume.id,
            "name": volume.name,
            "type": kind(volume),
            "state": if volume.destroyed { "Destroy" } else { "Ready" },
            "size": volume.size_gb << 30,
            "diskofferingid": volume.offering,
            "virtualmachineid": volume.vm,
            "vmname": vm.map(|vm| &vm.name),
            "vmstate": vm.map(|vm| vms::state(vm, cx.options.release)),
        });
        merged(fields, cx.cloud.owner_fields(&volume.owner))
    })
}

pub fn delete(cx: &mut Context) -> Result<Value> {
    let volume: Volume = cx.required("id")?;
    cx.check(&volume.owner)?;
    require!(
        volume.vm.is_none(),
        "Please specify a volume that is not attached to any VM"
    );
    cx.cloud.remove::<Volume>(&volume.id);
    Ok(json!({"success": true}))
}
