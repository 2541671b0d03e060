//! Which Servers and bindings `clusterctl move` may copy.

use super::*;

fn blocks_move(fixture: &mut Fixture) -> bool {
    let server = fixture.get("Server", "s1");
    assert_eq!(server["metadata"]["labels"][MOVE], "");
    !server["metadata"]["annotations"]["clusterctl.cluster.x-k8s.io/block-move"].is_null()
}

#[test]
fn a_server_blocks_every_move_while_it_is_accepted() {
    let paused = json!({"annotations": {"cluster.x-k8s.io/paused": ""}});
    let deleted =
        json!({"finalizers": [SERVER_FINALIZER], "deletionTimestamp": "2026-01-01T00:00:00Z"});
    for bookkeeping in [true, false] {
        for metadata in [json!({}), paused.clone(), deleted.clone()] {
            let settings = json!({"bookkeeping": bookkeeping});
            let mut fixture = Fixture {
                host: FakeHost::new(capwasm_metal::plugin, settings).unwrap(),
            };
            let changes = json!({"metadata": metadata, "spec": {"cordoned": true}});
            fixture.add_server("s1", changes);
            fixture.bind("s1", "default/web");
            fixture.pass("Server", "s1");
            assert!(blocks_move(&mut fixture), "{bookkeeping} {metadata}");
            assert_eq!(fixture.pass("Server", "s1").writes.len(), 0);

            fixture.patch("Server", "s1", json!({"spec": {"accepted": false}}));
            fixture.pass("Server", "s1");
            assert!(!blocks_move(&mut fixture), "{bookkeeping} {metadata}");
        }
    }
}

#[test]
fn an_adopted_binding_gains_the_move_label() {
    let mut fixture = Fixture::with_servers(&["s1"]);
    fixture.bind("s1", "default/web");
    fixture.pass("ServerBinding", "s1");
    assert_eq!(
        fixture.get("ServerBinding", "s1")["metadata"]["labels"],
        json!({MOVE: ""})
    );
}
