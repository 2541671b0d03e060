//! `clusterctl move`.

use capwasm_testbed::standin::metal::SERVER;

use super::*;

for_each_provider!(a_move_makes_and_destroys_nothing);

async fn a_move_makes_and_destroys_nothing(backend: Backend) {
    let source = Management::with_capwasm(Bed::bare().await, backend).await;
    let mut site = Site::start(&source).await;
    let _source_host = source.start_host(&site).await;
    let at_first = site.inventory();
    source.add_cluster().await;
    let before = source.wait_running(2, &[]).await;
    let target =
        Management::with_capwasm(source.bed.second_management_cluster().await, backend).await;
    let host = target.start_host(&site).await;
    let footprint = site.footprint().await;
    let audits = [source.bed.audit(), target.bed.audit()];

    // Both metal managers run throughout, and no Server is accepted while it travels.
    let mut source_manager = None;
    if let Some(manager) = &site.metal_manager {
        let beside = manager.start_beside(&target.bed).await;
        beside.start_controllers();
        source_manager = site.metal_manager.replace(beside);
        set_accepted(&source, false).await;
    }
    let [from, to] = [&source, &target].map(|side| side.bed.admin_kubeconfig());
    let [from, to] = [&from, &to].map(|file| file.to_str().unwrap());
    let arguments = ["move", "--kubeconfig", from, "--to-kubeconfig", to];
    source.clusterctl.run(&arguments, &[]).await.unwrap();
    if source_manager.is_some() {
        site.pool = target.bed.api.clone();
        set_accepted(&target, true).await;
    }

    let after = target.wait_running(2, &[]).await;
    target.run_passes(&host).await;
    for (before, after) in before.iter().zip(&after) {
        assert_ne!(before.uid(), after.uid());
        assert_eq!(before["spec"], after["spec"]);
    }
    assert_eq!(source.list(backend.machine()).await, []);
    assert_eq!(site.footprint().await, footprint);
    audits.iter().for_each(assert_no_binding_came_or_went);

    // ByoHosts stay behind, with their agents.
    if backend != Backend::Byo {
        target.scale(2).await;
    }
    target.delete_cluster().await;
    let kept = if backend == Backend::Byo { 2 } else { 0 };
    assert_eq!(site.holdings().await.len(), kept);
    assert_eq!(site.inventory(), at_first);
}

async fn set_accepted(api: &Api, accepted: bool) {
    for server in api.names(SERVER).await {
        let spec = json!({"spec": {"accepted": accepted}});
        api.patch(SERVER, &server, spec).await;
    }
}
