//! Marks, proof of ownership, and the record of the backend.

use capwasm_sdk::{Code, pass};
use serde_json::json;

use crate::{SUBJECT, host_with, run, try_run};

#[test]
fn the_mark_is_stored_once_and_names_the_subject() {
    let mut host = host_with(json!({}));
    let ask = |_: &mut _| {
        let mark = pass::mark()?;
        assert!(mark.text.starts_with("default/subject/"), "{mark:?}");
        assert!(mark.name.starts_with("subject-"), "{mark:?}");
        Ok(())
    };
    assert_eq!(run(&mut host, ask).writes.len(), 1);
    assert_eq!(run(&mut host, ask).writes, []);
}

#[test]
fn only_the_mark_or_a_known_provider_id_is_proof() {
    let mut host = host_with(json!({"spec": {"providerID": "acme://1"}}));
    run(&mut host, |_| {
        let mark = pass::mark()?;
        for (found, id, is_ours) in [
            (Some(&*mark.text), None, true),
            (Some(&*mark.name), None, true),
            (None, Some("acme://1"), true),
            (None, Some("acme://2"), false),
            (None, None, false),
            (Some("other/subject/01"), Some("acme://1"), false),
        ] {
            assert_eq!(pass::owns("it", found, id)?, is_ours, "{found:?} {id:?}");
        }
        Ok(())
    });
    let report = try_run(&mut host, |_| {
        pass::check_owner("the VM", Some("other/web/01"), None)
    });
    assert_eq!(report.reason(), Some("NotOwner"));
    assert_eq!(
        report.message(),
        "the VM belongs to another namespace, by its mark"
    );
}

#[test]
fn another_backend_than_the_recorded_one_counts_as_unavailable() {
    let mut host = host_with(json!({}));
    let report = run(&mut host, |_| {
        assert!(!pass::check_backend("north")?);
        pass::set_backend("north")
    });
    assert!(!report.backend_unavailable);
    let stored = host.management().get("Widget", SUBJECT);
    assert_eq!(
        stored["metadata"]["annotations"]["capwasm.cluster.x-k8s.io/backend"],
        "north"
    );
    let report = run(&mut host, |_| {
        assert!(pass::check_backend("north")?);
        let error = pass::check_backend("south").unwrap_err();
        assert_eq!(error.code(), Some(Code::WrongBackend));
        Ok(())
    });
    assert!(report.backend_unavailable);
}
