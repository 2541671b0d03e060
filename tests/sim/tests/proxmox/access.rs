//! Privileges by path, and what each endpoint asks for.

use crate::client::*;

/// The token's privileges on a path, each with whether it propagates.
async fn held(sim: &Sim, path: &str) -> Value {
    let reply = sim.get(&format!("/access/permissions?path={path}")).await;
    reply.data()[path].clone()
}

fn refusal(path: &str, privilege: &str) -> String {
    format!("403 Permission check failed ({path}, {privilege})")
}

/// Takes every role from the token and its user, and runs these lines of `pveum`.
fn prepare(sim: &Sim, lines: &[&str]) {
    sim.edit(|dc| dc.acl.clear());
    for line in lines {
        sim.pveum(line).unwrap();
    }
}

#[tokio::test]
async fn a_separated_token_has_what_both_it_and_its_user_are_granted() {
    let sim = Sim::start().await;
    prepare(
        &sim,
        &["pveum acl modify /vms --users capi@pve --roles PVETemplateUser"],
    );
    assert_eq!(held(&sim, "/vms/101").await, json!({}));
    sim.pveum("acl modify / --tokens 'capi@pve!capwasm' --roles PVEAuditor")
        .unwrap();
    assert_eq!(held(&sim, "/vms/101").await, json!({"VM.Audit": 1}));
    sim.edit(|dc| dc.token_mut(TOKEN).separated = false);
    let users = json!({"VM.Audit": 1, "VM.Clone": 1});
    assert_eq!(
        sim.get("/access/permissions").await.data(),
        json!({"/vms": users})
    );
}

#[tokio::test]
async fn a_deeper_grant_replaces_one_above_and_reaches_below_only_if_it_propagates() {
    let sim = Sim::start().await;
    sim.edit(|dc| dc.token_mut(TOKEN).separated = false);
    prepare(
        &sim,
        &[
            r#"role add Cloner --privs "VM.Clone VM.Allocate""#,
            "acl modify / --users capi@pve --roles PVEPoolUser",
            "acl modify /vms --users capi@pve --roles Cloner --propagate 0",
            "acl modify /vms/101 --users capi@pve --roles PVEVMAdmin,NoAccess",
        ],
    );
    assert_eq!(
        held(&sim, "/vms").await,
        json!({"VM.Allocate": 0, "VM.Clone": 0})
    );
    assert_eq!(held(&sim, "/vms/1010").await, json!({"Pool.Audit": 1}));
    assert_eq!(held(&sim, "/vms/101").await, json!({}));
    sim.pveum("acl delete /vms/101 --users capi@pve --roles NoAccess")
        .unwrap();
    assert_eq!(held(&sim, "/vms/101").await["VM.PowerMgmt"], 1);
}

#[tokio::test]
async fn a_pools_roles_reach_its_members_and_a_clone_only_once_it_is_done() {
    let sim = Sim::start().await;
    sim.edit(|dc| dc.token_mut(TOKEN).separated = false);
    prepare(
        &sim,
        &[
            "pool modify capi --vms 9000 --storage local-lvm",
            "acl modify /pool/capi --users capi@pve --roles PVEVMAdmin,PVEDatastoreUser",
            "acl modify /sdn/zones/localnetwork/vmbr0 --users capi@pve --roles PVESDNUser",
        ],
    );
    assert_eq!(
        sim.call(CLONE, "newid=200").await.line,
        "403 Permission check failed"
    );
    let hold = sim.inject(Calls::to("clone"), Effect::HoldTask);
    let started = sim.call(CLONE, "newid=200&pool=capi").await;
    let config = format!("{VM}/config");
    assert_eq!(sim.get(&config).await.line, refusal("/vms/200", "VM.Audit"));
    hold.lift();
    assert_eq!(sim.finish(&started).await, "OK");
    assert_eq!(sim.get(&config).await.line, "200 OK");

    let listed = sim.get("/cluster/resources?type=vm").await.data();
    let listed = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["vmid"], it["pool"]]));
    assert_eq!(Value::from_iter(listed), json!([[200, null], [9000, null]]));
    let storages = sim.get("/nodes/pve1/storage").await.data();
    assert_eq!(storages.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn pveum_refuses_what_the_release_or_the_cluster_lacks() {
    let sim = Sim::start().await;
    for (line, words) in [
        ("role add Old --privs VM.Monitor", "invalid privilege"),
        ("role add PVEOurs --privs VM.Audit", "reserved"),
        ("user token add nobody@pve t", "no user"),
        ("acl modify / --users capi@pve --roles Missing", "no role"),
        (
            "acl modify / --tokens capi@pve --roles PVEAuditor",
            "no token",
        ),
        ("pool add ours --colour red", "unknown options"),
    ] {
        let error = format!("{:#}", sim.pveum(line).unwrap_err());
        assert!(error.contains(words), "{error}");
    }
    sim.pveum("user add new@pve").unwrap();
    sim.pveum("user token add new@pve t").unwrap();
    assert!(sim.datacenter().tokens["new@pve!t"].separated);
}

#[tokio::test]
async fn a_clone_needs_the_templates_storage_mapped_devices_and_bridges() {
    let sim = Sim::start().await;
    sim.edit(|dc| _ = dc.guest_mut(TEMPLATE).set("hostpci0", "mapping=gpu"));
    let mut privileges = vec!["VM.Allocate"];
    for (path, privilege) in [
        ("/vms/9000", "VM.Clone"),
        ("/storage/local-lvm", "Datastore.AllocateSpace"),
        ("/mapping/pci/gpu", "Mapping.Use"),
        ("/sdn/zones/localnetwork/vmbr0", "SDN.Use"),
    ] {
        sim.allow(&privileges);
        assert_eq!(
            sim.call(CLONE, "newid=200").await.line,
            refusal(path, privilege)
        );
        privileges.push(privilege);
    }
    sim.allow(&privileges);
    assert_eq!(sim.run(CLONE, "newid=200").await, "OK");
    sim.edit(|dc| _ = dc.guest_mut(TEMPLATE).set("hostpci0", "0000:01:00"));
    assert!(
        sim.call(CLONE, "newid=201")
            .await
            .line
            .starts_with("500 only root")
    );
}

#[tokio::test]
async fn each_option_needs_its_own_privilege() {
    let sim = Sim::with_vm().await;
    sim.edit_vm(|vm| _ = vm.add_cloud_init_drive("ide2"));
    sim.allow(&["VM.Config.CDROM", "VM.Config.Network"]);
    for (form, path, privilege) in [
        ("balloon=0", "/vms/200", "VM.Config.Memory"),
        ("protection=0", "/vms/200", "VM.Config.Options"),
        ("scsihw=pvscsi", "/vms/200", "VM.Config.HWType"),
        ("delete=ide2", "/vms/200", "VM.Config.Cloudinit"),
        ("scsi0=none,media=cdrom", "/vms/200", "VM.Config.Disk"),
        (
            "scsi1=local-lvm:1",
            "/storage/local-lvm",
            "Datastore.AllocateSpace",
        ),
        (
            "ide0=local:iso/a.iso,media=cdrom",
            "/storage/local",
            "Datastore.AllocateSpace|Datastore.Audit",
        ),
        (
            "net1=virtio,bridge=lan,tag=7",
            "/sdn/zones/localnetwork/lan/7",
            "SDN.Use",
        ),
    ] {
        assert_eq!(sim.put(form).await, refusal(path, privilege));
    }
}

#[tokio::test]
async fn resizing_and_deleting_an_iso_need_privileges_on_the_storage() {
    let sim = Sim::with_vm().await;
    sim.allow(&["VM.Config.Disk", "Datastore.AllocateTemplate"]);
    assert_eq!(
        sim.run(&format!("PUT {VM}/resize"), "disk=scsi0&size=20G")
            .await,
        refusal("/storage/local-lvm", "Datastore.AllocateSpace")
    );
    let delete = "DELETE /nodes/pve1/storage/local/content/iso/a.iso";
    assert_eq!(
        sim.call(delete, "").await.line,
        refusal("/storage/local", "Datastore.Allocate")
    );
}

#[tokio::test]
async fn a_missing_privilege_comes_before_a_dead_node_and_a_bad_parameter() {
    let sim = Sim::start().await;
    sim.allow(&[]);
    sim.edit(|dc| dc.node_mut("pve2").online = false);
    let reply = sim.get("/nodes/pve2/status?colour=red").await;
    assert_eq!(reply.line, refusal("/nodes/pve2", "Sys.Audit"));
}

#[tokio::test]
async fn the_agent_has_one_privilege_in_8_and_several_in_9() {
    let sim = Sim::with_vm().await;
    sim.edit_vm(|vm| vm.power = Power::Running);
    sim.allow(&["VM.GuestAgent.Audit"]);
    let ask = async || sim.get(&format!("{VM}/agent/get-osinfo")).await.line;
    assert_eq!(ask().await, "200 OK");
    let exec = sim
        .call(&format!("POST {VM}/agent/exec"), "command=cat")
        .await;
    assert_eq!(exec.line, refusal("/vms/200", "VM.GuestAgent.Unrestricted"));
    sim.configure(|options| options.release = Release::Late8);
    assert_eq!(ask().await, refusal("/vms/200", "VM.Monitor"));
}

#[tokio::test]
async fn the_tag_policy_binds_only_the_tags_that_change() {
    for (allow, form, is_allowed) in [
        (TagAccess::Free, "tags=own,new", true),
        (TagAccess::Free, "tags=own,registered", false),
        (TagAccess::Existing, "tags=own,capi,listed", true),
        (TagAccess::Existing, "tags=own,new", false),
        (TagAccess::List, "tags=own,listed", true),
        (TagAccess::List, "tags=own,capi", false),
        (TagAccess::None, "tags=own", true),
        (TagAccess::None, "delete=tags", false),
    ] {
        let sim = Sim::with_vm().await;
        sim.allow(&["VM.Audit", "VM.Config.Options"]);
        sim.edit_vm(|vm| _ = vm.set("tags", "own"));
        let [list, registered] = ["listed", "registered"].map(|tag| [tag.into()].into());
        sim.edit(|dc| {
            dc.tag_policy = TagPolicy {
                allow,
                list,
                registered,
            }
        });
        assert_eq!(
            sim.put(form).await == "200 OK",
            is_allowed,
            "{allow:?} {form}"
        );
    }
}
