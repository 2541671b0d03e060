//! Uploads, and ISOs in drives.

use crate::client::*;

const CONTENT: &str = "Content-Disposition: form-data; name=\"content\"\r\n\r\niso";
const FILE: &str = "Content-Disposition: form-data; name=\"filename\"; filename=\"a.iso\"\r\n\
    Content-Type: application/octet-stream\r\n\r\nbytes";

async fn upload(sim: &Sim, node: &str, parts: &[&str]) -> Reply {
    let body = format!("--edge\r\n{}\r\n--edge--\r\n", parts.join("\r\n--edge\r\n"));
    let route = format!("POST /nodes/{node}/storage/local/upload");
    sim.send(&route, "multipart/form-data; boundary=edge", &body)
        .await
}

fn field(name: &str, value: &str) -> String {
    format!("Content-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}")
}

#[tokio::test]
async fn an_upload_has_one_layout() {
    let sim = Sim::start().await;
    let algorithm = field("checksum-algorithm", "sha256");
    let checksum = field("checksum", "00");
    for parts in [
        &[CONTENT, &FILE.replace("name=\"filename\"", "name=\"file\"")][..],
        &[CONTENT, &FILE.replace("\"a.iso\"", "a.iso")],
        &[CONTENT, &format!("Content-Type: text/plain\r\n{FILE}")],
        &[CONTENT, &checksum, &algorithm, FILE],
    ] {
        assert!(
            upload(&sim, "pve1", parts).await.line.starts_with("500 "),
            "{parts:?}"
        );
    }
    assert_eq!(
        upload(&sim, "pve1", &[FILE, CONTENT]).await.blames(),
        "content"
    );
    let misnamed = upload(&sim, "pve1", &[CONTENT, &FILE.replace(".iso", ".txt")]).await;
    assert_eq!(misnamed.blames(), "filename");
    let corrupt = upload(&sim, "pve1", &[CONTENT, &algorithm, &checksum, FILE]).await;
    assert!(sim.finish(&corrupt).await.starts_with("checksum mismatch"));
    assert_eq!(sim.datacenter().isos, []);

    let untyped = FILE.replace("Content-Type: application/octet-stream\r\n", "");
    assert_eq!(
        upload(&sim, "pve1", &[CONTENT, &untyped]).await.line,
        "200 OK"
    );
    sim.configure(|options| options.release = Release::Old);
    assert!(
        upload(&sim, "pve1", &[CONTENT, &untyped])
            .await
            .line
            .starts_with("501 ")
    );
}

#[tokio::test]
async fn a_forbidden_upload_has_no_body() {
    let sim = Sim::start().await;
    sim.edit(|dc| {
        dc.token_mut(TOKEN)
            .lacks
            .insert("Datastore.AllocateTemplate")
    });
    let reply = upload(&sim, "pve1", &[CONTENT, FILE]).await;
    assert!(reply.line.starts_with("403 Permission check failed") && reply.body.is_null());
}

#[tokio::test]
async fn an_upload_overwrites_and_its_task_is_on_the_node_that_received_it() {
    let sim = Sim::start().await;
    sim.edit(|dc| _ = dc.add_iso("pve2", "local", "a.iso", b"older"));
    let started = upload(&sim, "pve2", &[CONTENT, FILE]).await;
    assert_eq!(sim.finish(&started).await, "OK");
    let task = &sim.tasks()[0];
    assert_eq!((&*task.node, task.kind), ("pve1", "imgcopy"));
    let elsewhere = sim
        .get(&format!("/nodes/pve2/tasks/{}/status", task.upid))
        .await;
    assert_eq!(elsewhere.body["errors"]["upid"], "no such task");
    let dc = sim.datacenter();
    assert_eq!(dc.iso("pve2", "local:iso/a.iso").unwrap().bytes, "bytes");
    assert_eq!(dc.isos.len(), 1);
}

#[tokio::test]
async fn a_vm_needs_its_iso_on_its_own_node() {
    let sim = Sim::with_vm().await;
    let config = format!("PUT {VM}/config");
    let form = "ide0=local:iso/a.iso,media=cdrom";
    let missing = "volume 'local:iso/a.iso' does not exist";
    sim.edit(|dc| _ = dc.add_iso("pve2", "local", "a.iso", b"far"));
    assert_eq!(sim.call(&config, form).await.line, format!("500 {missing}"));
    sim.edit(|dc| _ = dc.add_iso("pve1", "local", "a.iso", b"near"));
    assert_eq!(sim.call(&config, form).await.line, "200 OK");
    assert_eq!(sim.run(&format!("POST {VM}/status/start"), "").await, "OK");
    assert_eq!(sim.guest(200).boots[0].iso.as_ref().unwrap().bytes, "near");

    let delete = "DELETE /nodes/pve1/storage/local/content/local%3Aiso%2Fa.iso";
    assert_eq!(sim.run(delete, "").await, "OK");
    sim.edit_vm(|vm| vm.power = Power::Stopped);
    assert_eq!(
        sim.run(&format!("POST {VM}/status/start"), "").await,
        missing
    );
}

#[tokio::test]
async fn an_iso_has_a_size_on_the_node_that_got_it_alone() {
    let sim = Sim::start().await;
    let uploaded = upload(&sim, "pve1", &[CONTENT, FILE]).await;
    assert_eq!(sim.finish(&uploaded).await, "OK");
    let path = |node| format!("/nodes/{node}/storage/local/content/local:iso/a.iso");
    assert_eq!(sim.get(&path("pve1")).await.data()["size"], 5);
    assert!(sim.get(&path("pve2")).await.line.starts_with("500 "));
}

#[tokio::test]
async fn slow_ssh_cuts_off_an_upload_for_another_node_and_loses_the_file() {
    let sim = Sim::start().await;
    sim.edit(|dc| dc.nodes.values_mut().for_each(|node| node.ssh = Ssh::Slow));
    assert_eq!(upload(&sim, "pve2", &[CONTENT, FILE]).await.line, "");
    let direct = upload(&sim, "localhost", &[CONTENT, FILE]).await;
    assert_eq!(sim.finish(&direct).await, "OK");
    let exit = sim.tasks().remove(0).exit.unwrap();
    assert!(exit.starts_with("import failed"), "{exit}");
    let nodes = sim.datacenter().isos.into_iter().map(|iso| iso.node);
    assert_eq!(Vec::from_iter(nodes), [Some("pve1".into())]);
}

#[tokio::test]
async fn an_upload_for_a_node_out_of_reach_is_refused_and_not_forwarded() {
    let sim = Sim::start().await;
    sim.edit(|dc| {
        dc.node_mut("pve2").ssh = Ssh::Refused;
        dc.node_mut("pve3").online = false;
    });
    for node in ["pve2", "pve3"] {
        let line = upload(&sim, node, &[CONTENT, FILE]).await.line;
        assert!(
            line.starts_with("500 can't activate storage 'local' on node"),
            "{line}"
        );
    }
}

#[tokio::test]
async fn a_full_storage_shows_it_and_fails_the_task_of_an_upload() {
    let sim = Sim::start().await;
    sim.edit(|dc| dc.leave_free("pve1", ISO_STORAGE, 4));
    for (node, free, is_stored) in [("pve1", 4, false), ("pve2", 100_u64 << 30, true)] {
        let listed = sim.get(&format!("/nodes/{node}/storage?content=iso")).await;
        assert_eq!(listed.data()[0]["avail"], free);
        let exit = sim
            .finish(&upload(&sim, node, &[CONTENT, FILE]).await)
            .await;
        assert_eq!(
            exit.ends_with("No space left on device"),
            !is_stored,
            "{exit}"
        );
        assert_eq!(
            sim.datacenter().iso(node, "local:iso/a.iso").is_some(),
            is_stored
        );
    }
}
