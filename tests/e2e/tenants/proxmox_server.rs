//! Two teams on one Proxmox, with the administrator's token.

use capwasm_sim::{
    Calls,
    proxmox::{Effect, world::*},
};
use capwasm_testbed::{Object, PLUGIN_NAMESPACE, assert_mentions, kinds::SECRET};
use serde_json::json;

use super::world::{ALLOWED_NAMESPACES, Provider, World};

const PROXMOX: Provider = Provider::Proxmox;
const SLOW_TEMPLATE: u32 = 9001;

#[tokio::test]
async fn the_settings_token_serves_its_namespaces_and_gives_none_of_them_anothers_vm_or_turn() {
    let w = World::start(&[]).await;
    let pve = &w.fleet.clouds.pve;
    let system = w.admin.within(PLUGIN_NAMESPACE);
    let confined = json!({"annotations": {ALLOWED_NAMESPACES: "team-a"}});
    let secret = json!({"metadata": confined, "stringData": pve.secret()});
    system.create(SECRET, "pve", secret).await;
    let from = |key| json!({"secretRef": {"name": "pve", "key": key}});
    let settings = json!({
        "url": from("url"), "token": from("token"), "secret": from("secret"),
        "rootCa": from("root_ca"),
    });
    let site = json!({"settings": settings}).to_string();
    w.fleet.bed.write_site("proxmox", &site).await;
    w.install(&w.plugin(PROXMOX)).await;
    for tenant in [&w.a, &w.b] {
        w.add_cluster_with(tenant, PROXMOX, json!({"credentialsRef": null}))
            .await;
    }
    w.add_machine(&w.a, PROXMOX, "ledger").await;
    let ledger = w.wait_ready(&w.a, PROXMOX, "ledger").await;
    let is_refused = |it: &Object| it.reason("ProxmoxAvailable") == "CredentialsNotFound";
    let refused =
        w.b.wait(PROXMOX.cluster(), &PROXMOX.cluster_name(&w.b), is_refused)
            .await;
    assert_mentions(refused.message("Ready"), &["administrator keeps", "token"]);

    system
        .annotate(SECRET, "pve", ALLOWED_NAMESPACES, Some("team-a, team-b"))
        .await;
    let id = &ledger["spec"]["virtualMachineID"];
    let node = &ledger["status"]["proxmoxNode"];
    let changes = pve.changes().len();
    for (name, spec, reason) in [
        (
            "clone",
            json!({"sourceNode": node, "templateID": id}),
            "VMTemplateNotFound",
        ),
        ("adopt", json!({"virtualMachineID": id}), "NotOwner"),
    ] {
        w.add_machine_with(&w.b, PROXMOX, name, json!({"spec": spec}))
            .await;
        let is_refused = |it: &Object| it.reason("VirtualMachineProvisioned") == reason;
        let shown = format!("{:?}", w.b.wait(PROXMOX.machine(), name, is_refused).await);
        assert!(
            !shown.contains("ledger") && !shown.contains("team-a"),
            "{shown}"
        );
    }
    assert_eq!(pve.changes()[changes..], []);

    // Team b's machine hangs in the middle of its turn.
    pve.edit(|dc| _ = dc.add_template(SLOW_TEMPLATE, NODES[0], "slow", &[]));
    let read = Calls::to("get-config").with("vmid", &SLOW_TEMPLATE.to_string());
    let hang = pve.inject(read, Effect::HoldRequest);
    let slow = json!({"spec": {"templateID": SLOW_TEMPLATE}});
    w.add_machine_with(&w.b, PROXMOX, "slow", slow).await;
    hang.wait_hits(1).await;
    w.add_machine(&w.a, PROXMOX, "next").await;
    w.wait_ready(&w.a, PROXMOX, "next").await;
    assert_eq!(hang.hits(), 1);
    hang.lift();

    w.wait_ready(&w.b, PROXMOX, "slow").await;
    w.delete_cluster(&w.b, PROXMOX).await;
    let running = w.fleet.clouds.running_vms();
    assert_eq!(Vec::from_iter(running.keys()), ["ledger", "next"]);
}
