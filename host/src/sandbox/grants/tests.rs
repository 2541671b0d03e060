//! Tests of what grants allow and refuse.

use super::Verb::*;
use super::*;
use crate::util::yaml;

const GRANTS: &str = r#"
management:
  - {apiGroups: [a.io], resources: [things, things/status], verbs: [get, patch]}
  - {apiGroups: [b.io], resources: ["*"], verbs: ["*"], namespaces: [one]}
  - {apiGroups: [c.io], resources: [named], verbs: [list, create], resourceNames: [only]}
  - {apiGroups: [d.io], resources: [nowhere], verbs: [get], namespaces: []}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [patch], namespaces: ["*"]}
  - {apiGroups: [e.io], resources: ["*/status"], verbs: ["*"]}
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: [all]}
workload:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
"#;

fn action<'a>(verb: Verb, group: &'a str, resource: &'a str) -> Action<'a> {
    Action::new(Side::Management, verb, group, resource)
}

fn place<'a>(namespace: &'a str, name: &'a str) -> Place<'a> {
    Place {
        namespace: Some(namespace).filter(|text| !text.is_empty()),
        name: Some(name).filter(|text| !text.is_empty()),
        subject_namespace: Some("own"),
    }
}

#[test]
fn rules_allow_and_refuse_as_written() {
    let grants: Grants = yaml::read(GRANTS).unwrap();
    let condensed: Grants = yaml::read(&yaml::write(&grants.clone().condensed())).unwrap();
    for (verb, group, resource, namespace, name, allowed) in [
        (Get, "a.io", "things", "any", "x", true),
        (Patch, "a.io", "things/status", "any", "x", true),
        (Patch, "a.io", "things/scale", "any", "x", false),
        (Delete, "a.io", "things", "any", "x", false),
        (Get, "z.io", "things", "any", "x", false),
        (Delete, "b.io", "others", "one", "x", true),
        (Delete, "b.io", "others", "two", "x", false),
        (Approve, "b.io", "others", "one", "x", false),
        (Delete, "b.io", "clusterwide", "", "x", false),
        (Patch, "b.io", "others/status", "one", "x", false),
        (Create, "c.io", "named", "any", "only", true),
        (Create, "c.io", "named", "any", "other", false),
        (Create, "c.io", "named", "any", "", false),
        (Get, "d.io", "nowhere", "own", "x", false),
        (Get, "", "secrets", "own", "x", true),
        (Get, "", "secrets", "foreign", "x", false),
        (Patch, "", "secrets", "foreign", "x", true),
        (List, "", "nodes", "", "x", false),
        (Patch, "e.io", "things/status", "any", "x", true),
        (Patch, "e.io", "things", "any", "x", false),
        (Get, "e.io", "things", "any", "x", false),
        (Create, "z.io", "things", "all", "x", true),
        (Patch, "z.io", "things/status", "all", "x", false),
    ] {
        let action = action(verb, group, resource);
        let place = place(namespace, name);
        let verdicts = [&grants, &condensed].map(|grants| grants.allows(action, place));
        assert_eq!(verdicts, [allowed; 2], "{action} {namespace}/{name}");
    }
}

#[test]
fn only_a_rule_that_names_the_object_opens_it_to_other_namespaces() {
    for (rule, verb, is_opened) in [
        ("namespaces: ['*']", Get, false),
        ("namespaces: ['*']", Create, false),
        ("namespaces: ['*'], resourceNames: [x]", Get, false),
        ("namespaces: [vault]", Get, false),
        ("namespaces: [vault]", Create, true),
        ("namespaces: [vault], resourceNames: ['*']", Get, false),
        ("namespaces: [vault], resourceNames: [x]", Get, true),
    ] {
        let text = format!(
            "management: [{{apiGroups: [''], resources: [secrets], verbs: ['*'], {rule}}}]"
        );
        let mut grants: Grants = yaml::read(&text).unwrap();
        let action = action(verb, "", "secrets");
        let place = place("vault", "x");
        let is_allowed = grants.allows_cross_namespace(action, place);
        assert_eq!(is_allowed, is_opened, "{rule} {verb:?}");
        grants.cross_namespace = true;
        assert!(grants.allows_cross_namespace(action, place));
    }
}

#[test]
fn a_list_that_could_never_return_anything_is_refused() {
    let grants: Grants = yaml::read(GRANTS).unwrap();
    let others = action(List, "b.io", "others");
    let everywhere = place("", "");
    assert!(grants.allows_listing(others, everywhere, true));
    assert!(!grants.allows_listing(others, everywhere, false));
    assert!(!grants.allows_listing(others, place("two", ""), true));
}

#[test]
fn the_line_in_a_refusal_allows_the_call() {
    let action = action(List, "", "secrets");
    let place = place("foreign", "x");
    let message = action.refusal(place).message;
    let line = message.split('`').nth(1).unwrap();
    assert!(message.contains("to grants.management"), "{message}");
    let grants: Grants = yaml::read(&format!("management:\n  {line}")).unwrap();
    assert!(grants.allows(action, place));
}

#[test]
fn a_narrower_grant_is_not_a_missing_one() {
    let grants: Grants = yaml::read(GRANTS).unwrap();
    let wanted = |text: &str| grants.missing(&yaml::read(text).unwrap());
    let narrowed = "management: [{apiGroups: [b.io], resources: [x], verbs: ['*']}]";
    assert_eq!(wanted(narrowed), Vec::<String>::new());
    let more = "{workload: [{apiGroups: [''], resources: [nodes], verbs: [list, patch]}],
                     bootstrapData: true}";
    let line = r#"`- {apiGroups: [""], resources: ["nodes"], verbs: [patch]}` to grants.workload"#;
    assert_eq!(wanted(more), [line, BOOTSTRAP_DATA_LINE]);
}
