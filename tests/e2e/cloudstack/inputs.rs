//! Tests of how a machine's spec and bootstrap data reach its VM.

use std::io::Read;

use base64::prelude::*;

use super::world::*;

scenarios!(
    bootstrap_data_is_filled_in_and_compressed,
    every_field_of_the_spec_reaches_the_vm,
);

async fn write_data(w: &World, name: &str, key: &str, data: &str) {
    write_secret(w, name, [(key.into(), data.into())].into()).await;
}

fn booting_from(secret: &str) -> Value {
    json!({"spec": {"bootstrap": {"dataSecretName": secret}}})
}

fn user_data(vm: &Vm) -> Vec<u8> {
    let encoded = vm.user_data.as_ref().expect("user data");
    BASE64_STANDARD.decode(encoded).expect("base64")
}

fn unzipped(bytes: &[u8]) -> String {
    let mut text = String::new();
    let mut reader = flate2::read::GzDecoder::new(bytes);
    reader.read_to_string(&mut text).expect("gzip");
    text
}

async fn bootstrap_data_is_filled_in_and_compressed(flavour: Flavour) {
    let w = World::start(flavour).await;
    let spec = json!({"spec": machine_spec(json!({}))});
    w.create(CS_MACHINE, "infra", spec).await;
    let reference = json!({"spec": {"infrastructureRef": {"name": "infra"}}});
    let owner = merged(booting_from("data"), reference);
    w.capi
        .add_machine_with(&w, MAIN, "owner", CS_MACHINE, owner)
        .await;
    w.wait_shown(CS_MACHINE, "infra", &["Secret", "data"]).await;
    write_data(&w, "data", "other", "#cloud-config").await;
    w.wait_shown(CS_MACHINE, "infra", &["Secret", "value"])
        .await;
    assert_eq!(w.sim.changes(), []);

    // The data is too long for a GET, and ends in whitespace that must be kept.
    let rest = "# é ~*+&=%\n".repeat(1000) + "id: {{ ds.meta_data.instance_id }}\n\n";
    let data = format!(
        "a: {{{{ ds.meta_data.hostname }}}}\nb: {{{{ds.meta_data.hostname\t}}}}\n\
         c: ds.meta_data.hostname\nd: ds.meta_data.failuredomain\n{rest}"
    );
    let filled = |name| format!("a: {name}\nb: {name}\nc: ds.meta_data.hostname\nd: fd1\n{rest}");
    write_data(&w, "data", "value", &data).await;
    let plain = json!({"uncompressedUserData": true});
    w.add_machine_to(MAIN, "plain", plain.clone(), booting_from("data"))
        .await;
    w.wait_ready("infra").await;
    w.wait_ready("plain").await;
    assert_eq!(w.vm("infra").display_name, "owner");
    assert_eq!(unzipped(&user_data(&w.vm("infra"))), filled("owner"));
    assert_eq!(user_data(&w.vm("plain")), filled("plain").as_bytes());
    assert_eq!(w.get(SECRET, "data").await.label(CLUSTER_NAME), Some(MAIN));

    write_data(&w, "long", "value", &"# filler\n".repeat(5000)).await;
    let label = json!({"metadata": {"labels": {CLUSTER_NAME: "another"}}});
    w.patch(SECRET, "long", label).await;
    w.add_machine_to(MAIN, "packed", json!({}), booting_from("long"))
        .await;
    w.add_machine_to(MAIN, "bulky", plain, booting_from("long"))
        .await;
    w.wait_ready("packed").await;
    w.wait_shown(CS_MACHINE, "bulky", &["user", "data"]).await;
    w.sim.configure(|options| options.max_user_data = 1 << 20);
    w.wait_ready("bulky").await;
    let long = w.get(SECRET, "long").await;
    assert_eq!(long.label(CLUSTER_NAME), Some("another"));
}

async fn every_field_of_the_spec_reaches_the_vm(flavour: Flavour) {
    const OFFERING: &str = "Große ~*+ & 100%";
    let w = World::start(flavour).await;
    let size = Some(Size {
        cpus: 2,
        memory: 1024,
    });
    // Each is surrounded by others with the same or a similar name, which must not be chosen.
    let (offering, disk, template, storage, group) = w.sim.edit(|cloud| {
        let mut offerings = [1, 0, 1].map(|zone| {
            let zone = Some(ZONES[zone]);
            cloud.add_service_offering(&format!("{OFFERING} 2"), zone, size);
            (
                cloud.add_service_offering(OFFERING, zone, size),
                cloud.add_disk_offering("fast", zone, None),
            )
        });
        let (offering, disk) = std::mem::take(&mut offerings[1]);
        cloud.add_template(TEMPLATE, Some(ZONES[1]), Some(ADMIN));
        let template = cloud.add_template(TEMPLATE, Some(ZONES[0]), Some(ADMIN));
        cloud.add_template(TEMPLATE, Some(ZONES[0]), None);
        cloud.add_shared_network(ZONES[1], "storage", "10.30.2.0/24");
        cloud.add_shared_network(ZONES[0], "storage-old", "10.30.3.0/24");
        let storage = cloud.add_shared_network(ZONES[0], "storage", "10.30.1.0/24");
        let group = cloud.add_group(ADMIN, "spread", "host anti-affinity");
        (offering, disk, template, storage, group)
    });

    let by_name = json!({
        "offering": {"name": OFFERING},
        "sshKey": KEY_PAIR,
        "details": {"rootDiskController": "scsi", "note": "a b~c"},
        "affinityGroupIDs": [group],
        "networks": [{"name": SHARED_NETWORKS[0], "ip": "10.10.1.42"}, {"name": "storage"}],
    });
    let data_disk = with_disk(json!({"name": "fast", "customSizeInGB": 7}));
    w.add_machine("by-name", merged(by_name, data_disk)).await;
    let by_id = json!({
        "offering": {"name": null, "id": offering},
        "template": {"name": TEMPLATE, "id": template},
    });
    let data_disk = with_disk(json!({"id": disk, "customSizeInGB": 7}));
    w.add_machine("by-id", merged(by_id, data_disk)).await;
    let custom = json!({
        "offering": {"name": CUSTOM_SIZE},
        "details": {"cpuNumber": "3", "cpuSpeed": "1000", "memory": "3072"},
    });
    w.add_machine("custom", custom).await;

    for name in ["by-name", "by-id"] {
        w.wait_ready(name).await;
        let vm = w.vm(name);
        let cloud = w.sim.cloud();
        assert_eq!((&vm.offering, &vm.template), (&offering, &template));
        let volumes = cloud.volumes_of(name).into_iter();
        let data = volumes.filter(|volume| volume.kind == VolumeKind::Data);
        let data = Vec::from_iter(data.map(|volume| (volume.offering.as_ref(), volume.size_gb)));
        assert_eq!(data, [(Some(&disk), 7)]);
    }
    let vm = w.vm("by-name");
    assert_eq!(vm.key_pair.as_deref(), Some(KEY_PAIR));
    let machine = w.get(CS_MACHINE, "by-name").await;
    let mark = machine.annotation(super::copying::MARK);
    assert_eq!(
        json!(vm.details),
        json!({"rootDiskController": "scsi", "note": "a b~c", "capwasm.mark": mark})
    );
    assert_eq!(vm.groups, [group]);
    assert_eq!(vm.nics[1].network, storage);
    assert_eq!(
        machine["status"]["addresses"],
        json!([
            {"type": "InternalIP", "address": "10.10.1.42"},
            {"type": "InternalIP", "address": vm.nics[1].ip},
        ])
    );
    w.wait_ready("custom").await;
    let Size { cpus, memory } = w.vm("custom").size;
    assert_eq!((cpus, memory), (3, 3072));
}
