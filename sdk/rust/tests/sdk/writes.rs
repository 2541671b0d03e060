//! Tests that writes send only the plugin's edits, and never overwrite another writer's.

use capwasm_sdk::kube::{Metadata, Object, Secret};
use capwasm_sdk::testing::{FakeCluster, Fault};
use capwasm_sdk::{Code, Error};

use super::*;

const OTHER: &str = "default/other";

fn other() -> Result<Object<Widget>> {
    Ok(widgets().get("other")?.unwrap())
}

fn write_concurrently(host: &mut FakeHost, verb: Verb, patch: Value) {
    host.management().before_next(verb, "Widget", |cluster| {
        cluster.patch("Widget", OTHER, patch)
    });
}

#[test]
fn an_untouched_object_is_not_written() {
    let mut host = host_with(json!({"spec": {"unknown": 1}}));
    let pass = run(&mut host, |_| widgets().update(&mut other()?));
    assert_eq!(pass.writes, []);
}

#[test]
fn only_edits_of_the_subject_are_sent_even_when_the_pass_fails() {
    let mut host = host_with(
        json!({"metadata": {"labels": {"a": "1"}}, "spec": {"colour": "red", "unknown": 1}}),
    );
    let pass = try_run(&mut host, |subject| {
        subject.metadata.labels.clear();
        subject.spec.colour = None;
        subject.status.ready = true;
        Err(Error::new("Broken", "on purpose"))
    });
    assert_eq!(pass.reason(), Some("Broken"));
    let expected = [
        json!({"metadata": {"labels": {"a": null}}, "spec": {"colour": null}}),
        json!({"status": {"ready": true}}),
    ];
    assert_eq!(bodies(&pass), expected);
}

#[test]
fn a_save_comes_before_the_side_effect_and_is_not_repeated() {
    let pass = run(&mut host_with(json!({})), |subject| {
        subject.spec.size = 2;
        subject.save()?;
        widgets().delete(&Metadata::named("other"))?;
        subject.spec.size += 1;
        Ok(())
    });
    assert_eq!(
        bodies(&pass),
        [
            json!({"spec": {"size": 2}}),
            Value::Null,
            json!({"spec": {"size": 3}})
        ]
    );
}

#[test]
fn an_edit_undone_after_a_failed_save_is_not_written() {
    let mut host = host_with(json!({"spec": {"size": 1}}));
    host.management()
        .fail_next(Verb::Patch, "Widget", Fault::Unreachable);
    run(&mut host, |subject| {
        subject.spec.size = 2;
        assert_eq!(subject.save().unwrap_err().code(), Some(Code::NotSent));
        subject.spec.size = 1;
        Ok(())
    });
    assert_eq!(host.management().get("Widget", SUBJECT)["spec"]["size"], 1);
}

#[test]
fn items_of_an_edited_array_keep_their_unknown_fields() {
    let part = |name| json!({"name": name, "unknown": name});
    let mut host =
        host_with(json!({"spec": {"parts": [part("gone"), part("edited"), part("kept")]}}));
    run(&mut host, |subject| {
        subject.spec.parts[0] = Part {
            name: "new".into(),
            count: 1,
        };
        subject.spec.parts[1].count = 2;
        subject.spec.parts.reverse();
        Ok(())
    });
    assert_eq!(
        host.management().get("Widget", SUBJECT)["spec"]["parts"],
        json!([part("kept"), {"name": "edited", "unknown": "edited", "count": 2}, {"name": "new", "count": 1}])
    );
}

#[test]
fn an_update_of_plain_fields_merges_with_another_writer() {
    let mut host = host_with(json!({}));
    write_concurrently(&mut host, Verb::Patch, json!({"spec": {"colour": "blue"}}));
    let pass = run(&mut host, |_| {
        let mut other = other()?;
        other.spec.size = 2;
        other.status.ready = true;
        widgets().update(&mut other)?;
        assert_eq!(other.spec.colour.as_deref(), Some("blue"));
        widgets().update(&mut other)
    });
    assert_eq!(
        bodies(&pass),
        [
            json!({"spec": {"size": 2}}),
            json!({"status": {"ready": true}})
        ]
    );
    assert_eq!(pass.writes[1].subresource.as_deref(), Some("status"));
}

#[test]
fn an_update_that_replaces_an_array_conflicts_with_another_writer() {
    let mut host = host_with(json!({}));
    write_concurrently(
        &mut host,
        Verb::Patch,
        json!({"status": {"notes": ["theirs"]}}),
    );
    run(&mut host, |_| {
        for conflicts in [true, false] {
            let mut other = other()?;
            other.spec.size = 2;
            other.status.notes.push("ours".into());
            assert_eq!(
                widgets()
                    .update(&mut other)
                    .err()
                    .map(|error| error.is_conflict()),
                conflicts.then_some(true)
            );
        }
        Ok(())
    });
    assert_eq!(
        host.management().get("Widget", OTHER)["status"]["notes"],
        json!(["theirs", "ours"])
    );
}

#[test]
fn an_array_that_was_not_read_whole_cannot_be_replaced() {
    let mut host = host_with(json!({"spec": {"parts": [{"name": "a", "count": 1}]}}));
    let pass = run(&mut host, |_| {
        let read = |field| widgets().fields([field]).get("other").map(Option::unwrap);
        for mut other in [
            read("spec.size")?,
            read("spec.parts.name")?,
            Object::new("other", Widget::default()),
        ] {
            other.spec.parts.push(Part::default());
            let error = widgets().update(&mut other).unwrap_err();
            assert_eq!(
                error.to_string(),
                "cannot replace spec.parts of other without reading all of it"
            );
        }
        Ok(())
    });
    assert_eq!(pass.writes, []);
}

#[test]
fn a_conditional_update_fails_after_any_change() {
    let mut host = host_with(json!({}));
    write_concurrently(
        &mut host,
        Verb::Patch,
        json!({"metadata": {"labels": {"holder": "them"}}}),
    );
    let pass = try_run(&mut host, |_| {
        let mut other = other()?;
        other.metadata.labels.insert("holder".into(), "us".into());
        widgets().if_unchanged().update(&mut other)
    });
    assert_eq!(pass.reason(), Some("Conflict"));
    assert_eq!(
        host.management().get("Widget", OTHER)["metadata"]["labels"]["holder"],
        "them"
    );
}

#[test]
fn a_recreated_object_is_neither_updated_nor_deleted() {
    let mut host = host_with(json!({}));
    host.management()
        .before_next(Verb::Patch, "Widget", |cluster| {
            cluster.insert(widget("default", "other", json!({})))
        });
    run(&mut host, |_| {
        let mut other = other()?;
        other.spec.size = 2;
        assert!(widgets().update(&mut other).unwrap_err().is_conflict());
        assert!(widgets().delete(&other.metadata).unwrap_err().is_conflict());
        Ok(())
    });
    assert_eq!(host.management().keys("Widget"), [OTHER, SUBJECT]);
}

#[test]
fn a_delete_says_whether_the_object_is_gone() {
    run(
        &mut host_with(json!({"metadata": {"finalizers": ["example.com/hold"]}})),
        |_| {
            assert!(!widgets().delete(&other()?.metadata)?);
            assert!(widgets().delete(&Metadata::named("never-there"))?);
            Ok(())
        },
    );
}

#[test]
fn a_subresource_gets_the_whole_difference() {
    let mut host = host_with(json!({}));
    host.grant(Permissions::new().management(Rule::new(
        "example.com",
        &["widgets/approval"],
        &[Verb::Patch],
    )));
    let pass = run(&mut host, |_| {
        let api = Api::untyped(Kind::from_api_version("example.com/v1", "Widget"))
            .subresource("approval");
        let mut other = api.get("other")?.unwrap();
        other["status"]["approved"] = true.into();
        api.update(&mut other)
    });
    assert_eq!(pass.writes[0].subresource.as_deref(), Some("approval"));
    assert_eq!(bodies(&pass), [json!({"status": {"approved": true}})]);
}

#[test]
fn a_created_secret_is_encoded_owned_and_never_printed() {
    let mut host = host_with(json!({}));
    host.grant(Permissions::new().management(Rule::of::<Secret>(&[Verb::Create])));
    run(&mut host, |subject| {
        let mut secret = Object::new("token", Secret::default());
        secret.data.insert("value".into(), b"hunter2".to_vec());
        subject.adopt(&mut secret.metadata);
        let stored = Api::new().create(&secret)?;
        assert_eq!(stored.text("value")?, "hunter2");
        assert_eq!(stored.text("other").unwrap_err().reason(), "InvalidSecret");
        assert!(
            !["hunter2", "aHVudGVyMg", "104, 117"]
                .iter()
                .any(|form| format!("{stored:?}").contains(form))
        );
        assert!(Api::new().create(&secret).unwrap_err().is_already_exists());
        Ok(())
    });
    let secret = host.management().get("Secret", "default/token");
    assert_eq!(secret["data"]["value"], "aHVudGVyMg==");
    assert_eq!(
        secret["metadata"]["ownerReferences"],
        json!([{"apiVersion": "example.com/v1", "kind": "Widget", "name": "subject", "uid": "uid-1", "controller": true}])
    );
}

/// Sets the colour of the Widget `other` unless it already has one.
fn paint() -> Result<bool> {
    widgets().modify(&mut other()?, |widget| {
        widget.spec.colour.replace("red".to_owned()).is_none()
    })
}

#[test]
fn a_modification_is_made_again_after_a_conflict() {
    let mut host = host_with(json!({}));
    write_concurrently(&mut host, Verb::Patch, json!({"spec": {"size": 3}}));
    run(&mut host, |_| paint().map(|painted| assert!(painted)));
    assert_eq!(
        host.management().get("Widget", OTHER)["spec"],
        json!({"colour": "red", "size": 3})
    );
}

#[test]
fn a_modification_stops_if_it_declines_or_the_object_is_deleted_or_recreated() {
    let other_writers: [fn(&mut FakeCluster); 3] = [
        |cluster| cluster.patch("Widget", OTHER, json!({"spec": {"colour": "blue"}})),
        |cluster| cluster.delete("Widget", OTHER),
        |cluster| cluster.insert(widget("default", "other", json!({}))),
    ];
    for other_writer in other_writers {
        let mut host = host_with(json!({}));
        host.management()
            .before_next(Verb::Patch, "Widget", other_writer);
        run(&mut host, |_| paint().map(|painted| assert!(!painted)));
        assert_ne!(
            host.management().get("Widget", OTHER)["spec"]["colour"],
            "red"
        );
    }
}

#[test]
fn a_modification_gives_up_after_repeated_conflicts() {
    let mut host = host_with(json!({}));
    for size in 1..20 {
        write_concurrently(&mut host, Verb::Patch, json!({"spec": {"size": size}}));
    }
    let pass = try_run(&mut host, |_| paint().map(drop));
    assert_eq!((pass.reason(), pass.writes.len()), (Some("Conflict"), 5));
}

#[test]
fn a_child_gets_its_parents_cluster_and_host_and_no_other_label() {
    let inherited = json!({
        "cluster.x-k8s.io/cluster-name": "main",
        "cluster.x-k8s.io/watch-filter": "blue",
    });
    let mut labels = inherited.clone();
    labels["team"] = "a".into();
    let mut host = host_with(json!({"metadata": {"labels": labels}}));
    run(&mut host, |subject| {
        let mut child = Object::new("child", Widget::default());
        widgets().get("other")?.unwrap().adopt(&mut child.metadata);
        subject.adopt(&mut child.metadata);
        widgets().create(&child).map(drop)
    });
    let child = &host.management().get("Widget", "default/child")["metadata"];
    assert_eq!(child["labels"], inherited);
    let [owner] = &child["ownerReferences"].as_array().unwrap()[..] else {
        panic!("{child}");
    };
    assert!(owner["name"] == "subject" && owner["controller"] == true);
}

#[test]
fn a_secrets_text_reads_without_what_an_editor_leaves_around_it() {
    let mut secret = Object::new("keys", Secret::default());
    secret.data.insert("key".into(), "\u{feff} a b\r\n".into());
    secret.data.insert("blank".into(), "\n".into());
    assert_eq!(secret.trimmed("key"), Ok("a b"));
    assert_eq!(secret.optional("key"), Ok(Some("a b")));
    assert_eq!(secret.optional("blank"), Ok(None));
    assert_eq!(secret.optional("absent"), Ok(None));
}

#[test]
fn a_merge_patch_is_sent_as_it_is() {
    let mut host = host_with(json!({"spec": {"size": 1, "colour": "red"}}));
    run(&mut host, |_| {
        let other = capwasm_sdk::kube::Metadata::named("other");
        widgets().patch(&other, &json!({"spec": {"colour": null}}))
    });
    let stored = host.management().get("Widget", "default/other");
    assert_eq!(stored["spec"], json!({"size": 1}));
}
