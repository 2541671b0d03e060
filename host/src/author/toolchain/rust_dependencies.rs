//! Names the crate that keeps a project in Rust from being a plugin, and what to use instead.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::Value;

use crate::util::merge_patch::items;

/// These make cargo list the crates that are linked, one on each line, after its depth.
pub const TREE_ARGUMENTS: [&str; 5] = [
    "tree",
    "--edges=normal,no-proc-macro",
    "--prefix=depth",
    "--format= {p}",
    "--color=never",
];

/// Crates, and what a plugin does without them.
const ADVICE: [(&[&str], &str); 6] = [
    (
        &[
            "reqwest",
            "ureq",
            "hyper",
            "hyper-util",
            "curl",
            "curl-sys",
            "isahc",
            "attohttpc",
            "surf",
        ],
        "Send requests with `capwasm_sdk::http::send`, which takes an `http::Request`.",
    ),
    (
        &["kube", "kube-client"],
        "Reach Kubernetes through `capwasm_sdk::kube`.",
    ),
    (
        &[
            "tokio",
            "mio",
            "socket2",
            "async-std",
            "async-io",
            "polling",
        ],
        "A plugin has no sockets or threads. Send requests with `capwasm_sdk::http::send`, which \
         takes an `http::Request`, and wait by returning `poll`.",
    ),
    (
        &[
            "openssl",
            "openssl-sys",
            "native-tls",
            "rustls",
            "ring",
            "aws-lc-sys",
        ],
        "The host does the TLS of `capwasm_sdk::http::send`. For hashes and signatures, use crates \
         in pure Rust, such as sha2 and hmac.",
    ),
    (
        &["getrandom", "rand", "uuid"],
        "Get random bytes from `capwasm_sdk::runtime::random`, and turn off the features that ask \
         the system for them.",
    ),
    (
        &["chrono", "time", "jiff", "web-time", "instant"],
        "Get the time from `capwasm_sdk::runtime::now`, and turn off the features that read a clock.",
    ),
];
const GENERAL_ADVICE: &str = "Turn off the features that need an operating system or a browser, or \
    use another crate. `capwasm_sdk::http::send` sends requests, and `capwasm_sdk::runtime` has the \
    time and random bytes.";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Crate {
    name: String,
    version: String,
}

#[derive(Default)]
pub struct Dependencies {
    root: Option<Crate>,
    dependencies_by_crate: BTreeMap<Crate, BTreeSet<Crate>>,
    /// The crates in the author's own folders.
    local: BTreeSet<Crate>,
}

impl Dependencies {
    pub fn parse(tree: &str) -> Self {
        let mut parsed = Self::default();
        let mut ancestors = Vec::new();
        for line in tree.lines() {
            let mut words = line.split(' ');
            let depth = words.next().and_then(|depth| depth.parse().ok());
            let (Some(depth), Some(name), Some(version)) = (depth, words.next(), words.next())
            else {
                continue;
            };
            let found = Crate {
                name: name.into(),
                version: version.trim_start_matches('v').into(),
            };
            if words.next().is_some_and(|source| source.starts_with("(/")) {
                parsed.local.insert(found.clone());
            }
            ancestors.truncate(depth);
            let graph = &mut parsed.dependencies_by_crate;
            if let Some(siblings) = ancestors.last().and_then(|parent| graph.get_mut(parent)) {
                siblings.insert(found.clone());
            }
            graph.entry(found.clone()).or_default();
            parsed.root.get_or_insert_with(|| found.clone());
            ancestors.push(found);
        }
        parsed
    }

    /// Returns a paragraph for each direct dependency that cargo could not build, given the JSON
    /// messages of a build that went on after failures.
    pub fn explain_failure(&self, messages: &[Value]) -> Vec<String> {
        if !messages.iter().any(|it| it["reason"] == "build-finished") {
            return Vec::new();
        }
        let built = BTreeSet::from_iter(messages.iter().filter_map(built_crate));
        let has_failed = |it: &Crate| {
            let was_tried = self.dependencies_by_crate[it].is_subset(&built);
            // A mistake in the author's own code is explained best by the compiler.
            let is_own = self.local.contains(it) && advice_for(it).is_none();
            was_tried && !built.contains(it) && !is_own
        };
        self.explain(has_failed, "cannot be built for wasm32-unknown-unknown")
    }

    /// Explains a module that imports what wasm-bindgen expects of JavaScript.
    pub fn explain_javascript(&self) -> String {
        let problem = "needs a JavaScript runtime, and a plugin has none";
        let paragraphs = self.explain(|it| it.name == "wasm-bindgen", problem);
        if paragraphs.is_empty() {
            return format!("the module {problem}.\n  {GENERAL_ADVICE}");
        }
        paragraphs.join("\n")
    }

    fn explain(&self, is_culprit: impl Fn(&Crate) -> bool, problem: &str) -> Vec<String> {
        let direct = self
            .root
            .iter()
            .flat_map(|root| &self.dependencies_by_crate[root]);
        let chains = direct.filter_map(|direct| self.shortest_chain(direct, &is_culprit));
        let paragraph = |chain: Vec<&Crate>| {
            let advice = chain.iter().copied().find_map(advice_for);
            let names = Vec::from_iter(chain.iter().map(|it| it.name.as_str()));
            let subject = match names[..] {
                [direct, .., culprit] => {
                    format!("{direct} pulls in {culprit} ({}), which", names.join(" → "))
                }
                _ => names.concat(),
            };
            format!(
                "the dependency {subject} {problem}.\n  {}",
                advice.unwrap_or(GENERAL_ADVICE)
            )
        };
        chains.map(paragraph).collect()
    }

    fn shortest_chain<'a>(
        &'a self,
        start: &'a Crate,
        is_culprit: impl Fn(&Crate) -> bool,
    ) -> Option<Vec<&'a Crate>> {
        let mut seen = BTreeSet::new();
        let mut chains = VecDeque::from([vec![start]]);
        loop {
            let chain = chains.pop_front()?;
            let last = *chain.last()?;
            if is_culprit(last) {
                return Some(chain);
            }
            let unseen = self.dependencies_by_crate[last]
                .iter()
                .filter(|it| seen.insert(*it));
            chains.extend(unseen.map(|next| [&chain[..], &[next]].concat()));
        }
    }
}

fn advice_for(found: &Crate) -> Option<&'static str> {
    let entry = ADVICE
        .iter()
        .find(|(names, _)| names.contains(&&*found.name));
    entry.map(|(_, advice)| *advice)
}

/// Returns the crate whose library a message reports as built for WebAssembly.
fn built_crate(message: &Value) -> Option<Crate> {
    let file = items(&message["filenames"]).first()?.as_str()?;
    let is_library = message["target"]["kind"][0] != "custom-build";
    if !(is_library && file.contains("/wasm32-unknown-unknown/")) {
        return None;
    }
    // An ID is SOURCE#NAME@VERSION, or SOURCE#VERSION if the source's path ends in the name.
    let (source, rest) = message["package_id"].as_str()?.rsplit_once('#')?;
    let folder = source.split('?').next()?.rsplit('/').next()?;
    let (name, version) = rest.split_once('@').unwrap_or((folder, rest));
    Some(Crate {
        name: name.into(),
        version: version.into(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TREE: &str = "0 acme v0.1.0 (/my work/acme)\n\
        1 helpers v0.1.0 (/my work/helpers)\n\
        2 getrandom v0.2.0\n\
        1 rand v0.9.0\n\
        2 rand_core v0.9.0\n\
        3 getrandom v0.3.0\n\
        1 vendor v1.0.0\n\
        2 rand_core v0.9.0 (*)\n\
        1 zip v1.0.0";

    fn explain(built: &[&str]) -> Vec<String> {
        let artifact = |id| {
            let file = "/target/wasm32-unknown-unknown/release/deps/a.rlib";
            json!({"package_id": id, "filenames": [file], "target": {"kind": ["lib"]}})
        };
        let mut messages = Vec::from_iter(built.iter().map(artifact));
        messages.push(json!({"reason": "build-finished"}));
        Dependencies::parse(TREE).explain_failure(&messages)
    }

    #[test]
    fn a_crate_that_failed_is_named_for_each_dependency_that_pulls_it_in() {
        let problems = explain(&["r#getrandom@0.2.0", "path+file:///my%20work/helpers#0.1.0"]);
        let [rand, vendor, zip] = &problems[..] else {
            panic!("{problems:?}");
        };
        assert!(rand.contains("rand pulls in getrandom (rand → rand_core → getrandom)"));
        assert!(vendor.contains("(vendor → rand_core → getrandom), which cannot be built"));
        assert!(vendor.contains("runtime::random"));
        assert!(zip.contains("the dependency zip cannot") && zip.contains(GENERAL_ADVICE));
    }

    #[test]
    fn no_dependency_is_blamed_for_a_mistake_in_the_authors_own_crates() {
        let built = [
            "r#getrandom@0.2.0",
            "r#getrandom@0.3.0",
            "r#rand_core@0.9.0",
            "r#rand@0.9.0",
            "r#vendor@1.0.0",
            "r#zip@1.0.0",
        ];
        assert_eq!(explain(&built), [""; 0]);
        assert_eq!(Dependencies::parse(TREE).explain_failure(&[]), [""; 0]);
    }
}
