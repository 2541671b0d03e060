//! Tokens, parameters and the shape of errors.

use crate::client::*;

#[tokio::test]
async fn a_bad_token_gets_401_and_no_body() {
    let sim = Sim::start().await;
    let wrong = format!("Authorization: PVEAPIToken={TOKEN}=wrong\r\n");
    let bearer = sim.authorization().replace("PVEAPIToken=", "Bearer ");
    for (headers, line) in [
        ("", "401 No ticket"),
        (&bearer, "401 No ticket"),
        (&wrong, "401 invalid token value!"),
    ] {
        let reply = sim.raw("GET /version", headers, "").await;
        assert_eq!((&*reply.line, reply.body), (line, Value::Null));
    }
    assert_eq!(sim.get("/version").await.data()["release"], "9.1");
}

#[tokio::test]
async fn an_empty_error_has_no_length_and_before_8_4_no_close_notify() {
    let sim = Sim::start().await;
    sim.edit(|dc| dc.node_mut("pve2").online = false);
    for (release, is_in_order) in [(Release::Early8, false), (Release::Late8, true)] {
        sim.configure(|options| options.release = release);
        for (reply, status) in [
            (sim.raw("GET /version", "", "").await, "401"),
            (sim.get("/nodes/pve2/status").await, "595"),
        ] {
            assert!(reply.line.starts_with(status), "{reply:?}");
            assert_eq!(reply.headers, "connection: close");
            assert_eq!(reply.is_closed_in_order, is_in_order, "{release:?}");
        }
    }
}

#[tokio::test]
async fn an_errors_text_depends_on_the_release_and_the_proxy() {
    let sim = Sim::start().await;
    let text = "Configuration file 'nodes/pve1/qemu-server/101.conf' does not exist";
    let with = json!({"data": null, "message": format!("{text}\n")});
    let without = json!({"data": null});
    for (release, proxy, phrase, body) in [
        (Release::New, false, text, &with),
        (Release::Old, false, text, &without),
        (Release::New, true, "Internal Server Error", &with),
        (Release::Old, true, "Internal Server Error", &without),
    ] {
        sim.configure(|options| (options.release, options.proxy_loses_phrases) = (release, proxy));
        let reply = sim.get("/nodes/pve1/qemu/101/config").await;
        assert_eq!((reply.line, &reply.body), (format!("500 {phrase}"), body));
    }
}

#[tokio::test]
async fn an_error_closes_the_connection() {
    let sim = Sim::start().await;
    let request = format!(
        "GET /api2/json/nothing HTTP/1.1\r\nHost: pve\r\n{}\r\n",
        sim.authorization()
    );
    let (reply, _) = sim.exchange(&request).await;
    assert!(
        reply.starts_with("HTTP/1.1 501 Method 'GET /nothing' not implemented"),
        "{reply}"
    );
}

#[tokio::test]
async fn chunks_and_misplaced_bodies_get_501() {
    let sim = Sim::with_vm().await;
    let chunked = sim.authorization() + "Transfer-Encoding: chunked\r\n";
    for reply in [
        sim.raw(CLONE, &chunked, "9\r\nnewid=300\r\n0\r\n\r\n")
            .await,
        sim.call(&format!("DELETE {VM}"), "purge=1").await,
        sim.call("GET /cluster/nextid", "vmid=300").await,
    ] {
        assert!(reply.line.starts_with("501 "), "{reply:?}");
        assert_eq!(reply.body, reply.line[4..]);
    }
    assert!(sim.tasks().is_empty());
}

#[tokio::test]
async fn a_bad_parameter_is_refused_by_name() {
    let sim = Sim::with_vm().await;
    let before = sim.datacenter().holdings();
    let config = &format!("PUT {VM}/config");
    for (route, form, culprit) in [
        (CLONE, "name=a", "newid"),
        (CLONE, "newid=99", "newid"),
        (CLONE, "newid=300&full=true", "full"),
        (CLONE, "newid=300&name=a_b", "name"),
        (CLONE, "newid=300&format=zip", "format"),
        (CLONE, "newid=300&snapName=a", "snapName"),
        (CLONE, "newid=300&vmid=300", "vmid"),
        (config, "tags=a;b", "b"),
        (config, "tags=ip_fd00::1", "tags"),
        (config, "cores=0", "cores"),
        (config, "memory=2G", "memory"),
        (config, "net0=bridge=vmbr0", "net0"),
        (config, "net0=virtio,bridge=vmbr0,vlan=7", "net0"),
        (config, "net0=virtio,bridge=vmbr0,tag=4095", "net0"),
        (config, "net32=virtio", "net32"),
        (config, "ide0=local:iso/a.iso", "ide0"),
        (config, "cores=1&delete=cores", "delete"),
        (&format!("PUT {VM}/resize"), "disk=scsi0&size=20GB", "size"),
    ] {
        assert_eq!(sim.call(route, form).await.blames(), culprit, "{form}");
    }
    assert_eq!(sim.datacenter().holdings(), before);
}

#[tokio::test]
async fn json_may_have_numbers_and_booleans() {
    let sim = Sim::start().await;
    let body = r#"{"newid": 300, "full": true, "storage": "local-lvm"}"#;
    assert_eq!(
        sim.finish(&sim.send(CLONE, "application/json", body).await)
            .await,
        "OK"
    );
    assert_eq!(
        sim.guest(300).get("scsi0"),
        Some("local-lvm:vm-300-disk-0,size=10G")
    );
}

#[tokio::test]
async fn a_node_that_is_down_gives_595() {
    let sim = Sim::start().await;
    sim.edit(|dc| dc.node_mut("pve2").online = false);
    assert_eq!(
        sim.get("/nodes/pve2/status").await.line,
        "595 No route to host"
    );
    assert!(sim.get("/nodes/pve9/status").await.line.starts_with("500 "));
    let status = sim.get("/nodes/pve3/status").await.data();
    assert_eq!(status["memory"]["total"], 64_u64 << 30);
}

#[tokio::test]
async fn only_nextid_knows_of_a_hidden_guest() {
    let sim = Sim::start().await;
    assert_eq!(
        sim.get("/nodes/pve2/qemu").await.data()[0]["vmid"],
        FOREIGN_VM
    );
    sim.edit(|dc| _ = dc.grant("/vms/101", TOKEN, "NoAccess"));
    assert_eq!(sim.get("/nodes/pve2/qemu").await.data(), json!([]));
    let resources = sim.get("/cluster/resources?type=vm").await.data();
    assert_eq!(resources.as_array().unwrap().len(), 1);
    let config = sim.get("/nodes/pve2/qemu/101/config").await;
    assert_eq!(
        config.line,
        "403 Permission check failed (/vms/101, VM.Audit)"
    );
    let taken = sim.get("/cluster/nextid?vmid=101").await;
    assert_eq!(taken.body["errors"]["vmid"], "VM 101 already exists");
    for _ in 0..2 {
        assert_eq!(sim.get("/cluster/nextid").await.data(), "100");
    }
}

#[tokio::test]
async fn localhost_is_the_node_that_receives_the_call() {
    let sim = Sim::start().await;
    sim.edit(|dc| dc.receiver = Some("pve2".into()));
    let listed = sim.get("/nodes/localhost/qemu").await.data();
    assert_eq!(listed[0]["vmid"], FOREIGN_VM);
    let members = sim.get("/cluster/status").await.data();
    assert_eq!([&members[1]["local"], &members[2]["local"]], [0, 1]);
}

#[tokio::test]
async fn the_cluster_has_a_quorum_while_most_nodes_are_online() {
    let sim = Sim::start().await;
    for (node, quorate) in [("pve3", 1), ("pve2", 0)] {
        sim.edit(|dc| dc.node_mut(node).online = false);
        assert_eq!(
            sim.get("/cluster/status").await.data()[0]["quorate"],
            quorate
        );
    }
}

#[tokio::test]
async fn the_root_certificate_is_shared_by_the_nodes_and_by_no_other_installation() {
    let sim = Sim::start().await;
    let other = Sim::start().await;
    sim.edit(|dc| dc.token_mut(TOKEN).lacks.insert("Sys.Audit"));
    let fingerprint = async |sim: &Sim, node: &str| {
        let listed = sim.get(&format!("/nodes/{node}/certificates/info")).await;
        assert_eq!(listed.data()[0]["filename"], "pve-root-ca.pem");
        listed.data()[0]["fingerprint"].as_str().unwrap().to_owned()
    };
    let own = fingerprint(&sim, "localhost").await;
    assert_eq!(own.split(':').count(), 32);
    assert_eq!(fingerprint(&sim, "pve3").await, own);
    assert_ne!(fingerprint(&other, "localhost").await, own);
}
