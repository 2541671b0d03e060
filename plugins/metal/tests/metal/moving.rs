//! Which Servers may travel in a move.

use super::*;

fn blocks(site: &mut Site) -> bool {
    let server = site.get("Server", "s1");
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
            let mut site = Site {
                host: FakeHost::new(capwasm_metal::plugin, settings).unwrap(),
            };
            let changes = json!({"metadata": metadata, "spec": {"cordoned": true}});
            site.add_server("s1", changes);
            site.bind("s1", "default/web");
            site.pass("Server", "s1");
            assert!(blocks(&mut site), "{bookkeeping} {metadata}");
            assert_eq!(site.pass("Server", "s1").writes.len(), 0);

            site.patch("Server", "s1", json!({"spec": {"accepted": false}}));
            site.pass("Server", "s1");
            assert!(!blocks(&mut site), "{bookkeeping} {metadata}");
        }
    }
}

#[test]
fn an_adopted_binding_gains_the_move_label() {
    let mut site = Site::with_servers(&["s1"]);
    site.bind("s1", "default/web");
    site.pass("ServerBinding", "s1");
    assert_eq!(
        site.get("ServerBinding", "s1")["metadata"]["labels"],
        json!({MOVE: ""})
    );
}
