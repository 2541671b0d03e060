//! Computes what two sets of grants both allow. The result is only shown, and never decides a call.

use super::origin::OriginPattern;
use super::{Grants, Rule, Verb, add_new, split_subresource};

impl Grants {
    /// The part of these grants that `ceiling` also allows. An entry that both have is unchanged.
    #[must_use]
    pub fn within(&self, ceiling: &Self) -> Self {
        let origins = |ours, theirs| intersect(ours, theirs, OriginPattern::overlap);
        let covers_user = |wide: &String, narrow: &String| {
            wide.strip_suffix('*')
                .is_some_and(|start| narrow.starts_with(start))
        };
        let users = |ours, theirs| common(ours, theirs, covers_user).unwrap_or_default();
        Self {
            management: intersect(&self.management, &ceiling.management, overlap),
            workload: intersect(&self.workload, &ceiling.workload, overlap),
            bootstrap_data: self.bootstrap_data && ceiling.bootstrap_data,
            cross_namespace: self.cross_namespace && ceiling.cross_namespace,
            http: origins(&self.http, &ceiling.http),
            insecure_tls: origins(&self.insecure_tls, &ceiling.insecure_tls),
            readers: users(&self.readers, &ceiling.readers),
            cluster_readers: users(&self.cluster_readers, &ceiling.cluster_readers),
        }
    }
}

fn intersect<T: Clone + PartialEq>(
    ours: &[T],
    theirs: &[T],
    overlap: impl Fn(&T, &T) -> Option<T>,
) -> Vec<T> {
    let mut result = Vec::new();
    for line in ours {
        if theirs.contains(line) {
            add_new(&mut result, [line.clone()]);
        } else {
            let parts = theirs.iter().filter_map(|other| overlap(line, other));
            add_new(&mut result, parts);
        }
    }
    result
}

fn overlap(one: &Rule, other: &Rule) -> Option<Rule> {
    let covers_name = |wide: &String, narrow: &String| wide == "*" || wide == narrow;
    let covers_resource = |wide: &String, narrow: &String| {
        wide == narrow || split_subresource(wide) == ("*", split_subresource(narrow).1)
    };
    let covers_verb = |wide: &Verb, narrow: &Verb| {
        wide == narrow || (*wide == Verb::Any && *narrow != Verb::Approve)
    };
    let names = |one: &Option<Vec<String>>, other: &Option<Vec<String>>| match (one, other) {
        (Some(one), Some(other)) => common(one, other, covers_name).map(Some),
        // For Secrets, a rule without namespaces is narrower than one with `*`.
        (Some(names), None) | (None, Some(names)) => {
            Some((!names.iter().any(|name| name == "*")).then(|| names.clone()))
        }
        (None, None) => Some(None),
    };
    Some(Rule {
        api_groups: common(&one.api_groups, &other.api_groups, covers_name)?,
        resources: common(&one.resources, &other.resources, covers_resource)?,
        verbs: common(&one.verbs, &other.verbs, covers_verb)?,
        namespaces: names(&one.namespaces, &other.namespaces)?,
        resource_names: names(&one.resource_names, &other.resource_names)?,
    })
}

/// The entries that both lists cover, or `None` if there are none.
fn common<T: Clone + PartialEq>(
    one: &[T],
    other: &[T],
    covers: impl Fn(&T, &T) -> bool,
) -> Option<Vec<T>> {
    let narrower = |one: &T, other: &T| {
        if covers(one, other) {
            Some(other.clone())
        } else {
            covers(other, one).then(|| one.clone())
        }
    };
    Some(intersect(one, other, narrower)).filter(|common| !common.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::yaml;

    #[test]
    fn the_intersection_has_only_what_both_allow() {
        let check = |texts: [&str; 3]| {
            let [own, ceiling, result] = texts.map(|text| yaml::read::<Grants>(text).unwrap());
            assert_eq!(own.within(&ceiling), result);
            assert_eq!(result.within(&ceiling), result);
        };
        let rule = |rest: &str| format!("management: [{{apiGroups: [''], {rest}}}]");
        check(["bootstrapData: true", "{}", "{}"]);
        check(["{}", "crossNamespace: true", "{}"]);
        check([
            "http: ['https://*.a.example:*', 'http://b.example']",
            "http: ['https://*:8006', 'https://b.example']",
            "http: ['https://*.a.example:8006']",
        ]);
        check([
            "readers: ['agent:*', one]",
            "readers: ['agent:a*', two]",
            "readers: ['agent:a*']",
        ]);
        let one_origin = "http: ['https://b.example']";
        check(["http: ['*']", one_origin, one_origin]);
        check([
            &rule("resources: ['*'], verbs: [get, patch, approve]"),
            &rule("resources: [pods, pods/status], verbs: ['*'], namespaces: [a]"),
            &rule("resources: [pods], verbs: [get, patch], namespaces: [a]"),
        ]);
        let everywhere = rule("resources: [secrets], verbs: [get], namespaces: ['*']");
        let own_namespace = rule("resources: [secrets], verbs: [get]");
        check([&everywhere, &own_namespace, &own_namespace]);
        let named_a = rule("resources: [pods], verbs: [get], resourceNames: [a]");
        let named_b = rule("resources: [pods], verbs: [get], resourceNames: [b]");
        check([&named_a, &named_b, "{}"]);
    }
}
