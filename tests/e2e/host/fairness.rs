//! Namespaces share the host fairly, and an unresponsive origin does not hold them up.

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
};

use super::world::*;

async fn ask_in(api: &Api, steps: Value) -> Vec<Value> {
    ask(api, PROBE, json!({}), steps).await
}

#[tokio::test]
async fn a_namespace_gets_its_share_of_requests_while_another_uses_up_the_rate_limit() {
    let flags = ["--kube-api-qps=40", "--kube-api-burst=1"];
    let w = World::on(lease(Shape::V1Beta2).await, widget_probe(), &flags).await;
    let other = w.add_namespace("other").await;
    let deletes =
        |count: usize, name| json!({"repeat": [count, call("delete", WIDGET, name, json!({}))]});
    let audit = w.bed.audit();
    for number in 0..10 {
        let steps = json!([w.web.post_results("/began"), deletes(5000, "busy")]);
        w.add_probe(&format!("p{number}"), steps).await;
    }
    w.web.wait_visits("/began", 10).await;
    ask_in(&other, json!([deletes(20, "calm")])).await;

    let requests = audit.requests();
    let names = requests.iter().filter(|it| it.verb == "delete");
    let names: Vec<_> = names.map(|it| it.name.as_str()).collect();
    let first = names.iter().position(|&it| it == "calm").unwrap();
    let last = names.iter().rposition(|&it| it == "calm").unwrap();
    // They alternate, unless the machine is slow. In order of arrival, this would be over 200.
    assert!(last - first < 120, "{names:?}");
}

#[tokio::test]
async fn a_pass_ends_while_those_of_another_namespace_still_spin_in_every_worker() {
    let w = World::start(widget_probe()).await;
    let other = w.add_namespace("other").await;
    w.configure(json!({"limits": {"cpuTime": "2m"}})).await;
    for number in 0..10 {
        let steps = json!([w.web.post_results("/spins"), "spin"]);
        w.add_probe(&format!("p{number}"), steps).await;
    }
    w.web.wait_visits("/spins", 10).await;
    let results = ask_in(
        &other,
        json!(["lane", {"repeat": [100, w.web.post_results("/calm")]}]),
    )
    .await;
    assert_eq!(results[0]["ok"], 10);
    assert_eq!(w.web.visits("/calm").len(), 100);
    assert_eq!(w.web.visits("/spins").len(), 10);
}

#[tokio::test]
async fn requests_to_an_unresponsive_origin_fail_fast_and_passes_run_again_when_it_recovers() {
    let w = World::start(widget_probe()).await;
    let other = w.add_namespace("other").await;
    // The kernel takes its connections, as it does for a process that has stopped.
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", silent.local_addr().unwrap());
    let steps = json!([{"http": {"url": format!("{origin}/first"), "timeoutMs": 500}}]);
    w.add_probe("first", steps).await;
    let ends_in = |code: &'static str| move |report: &Value| report[0]["error"] == code;
    w.wait_report("first", ends_in("UnknownOutcome")).await;
    eventually("the host to find the origin unresponsive", async || {
        let log = w.host.log();
        log.contains("origin does not answer")
            .then_some(())
            .ok_or(log)
    })
    .await;

    // Its pass succeeds, so no retry is due, and only the origin's return can wake it.
    let spec = json!({"steps": [{"http": {"url": format!("{origin}/second")}}]});
    other.create(PROBE, "second", json!({"spec": spec})).await;
    let second = other
        .wait(PROBE, "second", |it| !report(it).is_null())
        .await;
    assert_eq!(report(&second)[0]["error"], "NotSent");
    assert_mentions(message(&report(&second)[0]), &["does not answer"]);

    let port = w.web.port;
    tokio::spawn(async move {
        while let Ok((mut client, _)) = silent.accept().await {
            let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
        }
    });
    let is_answered = |it: &Object| report(it)[0]["ok"]["status"] == 200;
    other.wait(PROBE, "second", is_answered).await;
    assert_eq!(w.web.visits("/second").len(), 1);
}
