//! Clones, and races for their IDs.

use crate::client::*;

#[tokio::test]
async fn a_clone_waits_locked_and_nameless_beside_its_template() {
    let sim = Sim::start().await;
    sim.edit(Datacenter::add_shared_storage);
    let hold = sim.inject(Calls::to("clone").with("vm", "web"), Effect::HoldTask);
    let started = sim.call(CLONE, "newid=200&name=web&target=pve3").await;
    assert!(
        started
            .data()
            .as_str()
            .unwrap()
            .ends_with(":qmclone:9000:capi@pve!capwasm:")
    );
    let status = sim.get(&format!("{VM}/status/current")).await.data();
    assert_eq!([&status["name"], &status["lock"]], ["VM 200", "clone"]);
    let change = sim.call(&format!("PUT {VM}/config"), "cores=4").await;
    assert_eq!(change.line, "500 VM is locked (clone)");
    assert_eq!(
        sim.run(&format!("DELETE {VM}"), "").await,
        "VM is locked (clone)"
    );
    assert_eq!(sim.task_status(&started).await.data()["status"], "running");

    hold.lift();
    assert_eq!(sim.finish(&started).await, "OK");
    let clone = sim.guest(200);
    let template = sim.guest(TEMPLATE);
    assert_eq!(
        (&*clone.node, clone.name(), clone.get("lock")),
        ("pve3", Some("web"), None)
    );
    assert_eq!(clone.tags(), TEMPLATE_TAGS);
    assert_ne!(clone.uuid(), template.uuid());
    assert_ne!(clone.mac("net0"), template.mac("net0"));
    assert!(!clone.is_template());
}

#[tokio::test]
async fn a_clone_inherits_the_description_unless_it_is_given_one() {
    let sim = Sim::start().await;
    sim.edit(|dc| _ = dc.guest_mut(TEMPLATE).set("description", "inherited"));
    for (id, option, expected) in [
        (200, "", "inherited"),
        (201, "&description=", "inherited"),
        (202, "&description=own", "own"),
    ] {
        assert_eq!(sim.run(CLONE, &format!("newid={id}{option}")).await, "OK");
        assert_eq!(sim.guest(id).get("description"), Some(expected));
    }
}

#[tokio::test]
async fn a_running_vm_is_cloned_like_a_template_but_only_in_full() {
    let sim = Sim::start().await;
    let node = sim.guest(FOREIGN_VM).node;
    let route = &format!("POST /nodes/{node}/qemu/{FOREIGN_VM}/clone");
    assert_eq!(sim.guest(FOREIGN_VM).power, Power::Running);
    let linked = sim.call(route, "newid=200&full=0").await;
    assert!(linked.line.starts_with("500 Linked clone"), "{linked:?}");
    assert_eq!(sim.run(route, "newid=200").await, "OK");
    assert_eq!(sim.guest(200).power, Power::Stopped);
}

#[tokio::test]
async fn an_impossible_clone_is_refused_at_once() {
    let sim = Sim::start().await;
    sim.edit(|dc| {
        dc.add_shared_storage();
        dc.add_template(9001, "pve1", "near", &[])
            .set("scsi0", "local-lvm:base-9001-disk-0,size=4G");
    });
    let local = &CLONE.replace("9000", "9001");
    for (route, options, words) in [
        (CLONE, "storage=shared", "not allowed for linked clones"),
        (CLONE, "full=0&format=raw", "not allowed for linked clones"),
        (
            CLONE,
            "full=1&storage=local-lvm&target=pve2",
            "non-shared storage",
        ),
        (CLONE, "target=pve9", "no such cluster node"),
        (CLONE, "snapname=none", "snapshot 'none' does not exist"),
        (local, "target=pve2", "VM uses local storage"),
    ] {
        let line = sim.call(route, &format!("newid=200&{options}")).await.line;
        assert!(
            line.starts_with("500 ") && line.contains(words),
            "{options}: {line}"
        );
    }
    let for_isos = sim.call(CLONE, "newid=200&full=1&storage=local").await;
    assert_eq!(for_isos.blames(), "storage");
    assert_eq!(
        sim.call(CLONE, "newid=200&pool=none").await.line,
        "403 Permission check failed (pool 'none' does not exist)"
    );
    assert_eq!(
        sim.run(local, "newid=200&target=pve1&pool=capi").await,
        "OK"
    );
}

#[tokio::test]
async fn a_lost_race_fails_the_call_or_the_task_and_spares_the_winner() {
    let sim = Sim::start().await;
    let _near = sim.inject(Calls::to("clone").once(), Effect::TakeId("pve1"));
    let _far = sim.inject(Calls::to("clone").once(), Effect::TakeId("pve2"));
    let refused = sim.call(CLONE, "newid=200").await;
    assert_eq!(
        refused.line,
        "500 unable to create VM 200: config file already exists"
    );
    assert!(
        sim.run(CLONE, "newid=201")
            .await
            .ends_with("201.conf' failed: File exists")
    );
    assert_eq!(sim.guest(200).name(), Some("rival-200"));
    assert_eq!(sim.guest(201).name(), Some("rival-201"));
}

#[tokio::test]
async fn a_failed_clone_frees_its_id() {
    let sim = Sim::start().await;
    let before = sim.datacenter().holdings();
    let _fault = sim.inject(Calls::to("clone"), Effect::FailTask);
    assert_eq!(
        sim.run(CLONE, "newid=200").await,
        "clone failed: injected failure"
    );
    assert_eq!(sim.datacenter().holdings(), before);
}

#[tokio::test]
async fn a_new_installation_shares_no_storage_and_so_clones_to_no_other_node() {
    let sim = Sim::start().await;
    let storages = sim.get("/nodes/pve2/storage").await.data();
    let storages = storages.as_array().unwrap().iter();
    let listed = storages.map(|it| json!([it["storage"], it["type"], it["content"], it["shared"]]));
    assert_eq!(
        Value::from_iter(listed),
        json!([
            ["local-lvm", "lvmthin", "images,rootdir", 0],
            ["local", "dir", "backup,iso,vztmpl", 0]
        ])
    );
    assert_eq!(
        sim.call(CLONE, "newid=200&target=pve2").await.line,
        "500 can't clone VM to node 'pve2' (VM uses local storage)"
    );
}

#[tokio::test]
async fn a_local_iso_or_a_restricted_storage_keeps_a_clone_from_another_node() {
    let sim = Sim::start().await;
    sim.edit(|dc| {
        dc.add_shared_storage();
        dc.storage_mut(SHARED_STORAGE).nodes = Some(["pve1".into(), "pve2".into()].into());
        dc.guest_mut(TEMPLATE)
            .set("ide0", "local:iso/installer.iso,media=cdrom");
    });
    let to = async |node| {
        let form = format!("newid=200&full=1&storage=shared&target={node}");
        sim.call(CLONE, &form).await.line
    };
    assert!(to("pve2").await.ends_with("(VM uses local storage)"));
    assert_eq!(
        to("pve3").await,
        "500 storage 'shared' is not available on node 'pve3'"
    );
}

#[tokio::test]
async fn a_clone_gets_its_own_disks_and_cloud_init_drive_and_inherits_protection() {
    let sim = Sim::start().await;
    sim.edit(|dc| {
        dc.add_shared_storage();
        dc.guest_mut(TEMPLATE)
            .add_cloud_init_drive("ide2")
            .set("protection", "1");
    });
    assert_eq!(sim.run(CLONE, "newid=200").await, "OK");
    assert_eq!(
        ["scsi0", "ide2", "protection"].map(|option| sim.guest(200).config[option].clone()),
        [
            "shared:9000/base-9000-disk-0.raw/200/vm-200-disk-0.qcow2,size=10G",
            "shared:200/vm-200-cloudinit.qcow2,media=cdrom,size=4M",
            "1",
        ]
    );
}

#[tokio::test]
async fn a_clone_of_a_snapshot_has_the_snapshots_options() {
    let sim = Sim::start().await;
    sim.edit(|dc| {
        _ = dc
            .guest_mut(TEMPLATE)
            .take_snapshot("old")
            .set("cores", "8")
    });
    let snapshot = sim.get("/nodes/pve1/qemu/9000/config?snapshot=old").await;
    assert_eq!(snapshot.data()["cores"], 2);
    assert_eq!(sim.run(CLONE, "newid=200&snapname=old").await, "OK");
    assert_eq!(sim.guest(200).get("cores"), Some("2"));
}

#[tokio::test]
async fn thick_storage_takes_only_full_clones_that_fit() {
    let sim = Sim::start().await;
    sim.edit(|dc| {
        dc.storage_mut(LOCAL_STORAGE).kind = StorageKind::Lvm;
        dc.leave_free("pve1", LOCAL_STORAGE, 15 << 30);
    });
    assert!(
        sim.call(CLONE, "newid=200")
            .await
            .line
            .starts_with("500 Linked clone")
    );
    assert_eq!(sim.run(CLONE, "newid=200&full=1").await, "OK");
    let exit = sim.run(CLONE, "newid=201&full=1").await;
    assert!(exit.ends_with("No space left on device"), "{exit}");
    assert!(!sim.datacenter().guests.contains_key(&201));
}
