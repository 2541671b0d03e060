//! What a host keeps up that an earlier one began.

use super::*;

#[tokio::test]
async fn a_standing_event_from_before_a_restart_is_kept_alive() {
    let mut w = World::start(widget_probe()).await;
    w.add_probe("p", json!([{"failWithoutRetry": ["Full", "no room"]}]))
        .await;
    let name = eventually("the event", async || {
        let events = w.list(EVENT).await;
        let found = events.iter().find(|event| event["reason"] == "Full");
        found
            .map(|event| event.name().to_owned())
            .ok_or(format!("{events:?}"))
    })
    .await;
    w.host.kill();
    let long_ago = "2020-01-01T00:00:00Z";
    w.patch(EVENT, &name, json!({"count": 7, "lastTimestamp": long_ago}))
        .await;
    w.host.restart();
    let event = w
        .wait(EVENT, &name, |event| event["lastTimestamp"] != long_ago)
        .await;
    assert_eq!(event["count"], 7);
}
