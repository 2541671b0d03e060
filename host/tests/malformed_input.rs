//! The parsers of a plugin's files neither panic nor use much memory, whatever their input is.

use std::fmt::Display;

use capwasm::internal::{
    Description, Digest, FileGrants, LabelSelector, Manifest, Reason, chunks, yaml,
};
use fastrand::Rng;
use rustix::process::{Resource, Rlimit, setrlimit};

const MANIFEST: &str = "
format: 1
digest: sha256:4f2a4f2a4f2a4f2a4f2a4f2a4f2a4f2a4f2a4f2a4f2a4f2a4f2a4f2a4f2a4f2a
source: {chunks: 2}
settings:
  region: north
  token: {secretRef: {name: acme, key: token}}
grants:
  management:
    - {apiGroups: [''], resources: [secrets], verbs: [get], namespaces: [a]}
  http: ['https://*.example.com:8443']
limits: {wallTime: 2m, memory: 64Mi}
rivals: [a/b]
rollback: {strikes: 2, probation: 1h}
";

const DESCRIPTION: &str = r#"{"format": 1, "name": "acme", "version": "1", "rivals": ["a"],
"controllers": [{"group": "a.test", "kind": "Rack", "resource": "racks", "versions": ["v1"],
"role": "infra-machine", "finalizer": "a.test/rack", "concurrency": 3, "conditions": ["Up"]}],
"permissions": {"workload": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]}}"#;

const FRAGMENTS: [&str; 14] = [
    "&a ",
    "*a",
    "!!binary ",
    "<<: ",
    "\r\n",
    "\u{feff}",
    "é",
    "[",
    "{",
    "\"",
    "-",
    "null",
    "0",
    "99999999999999999999",
];

/// Copies of `sample` with small edits, which get deep into a parser. Every tenth is pure noise.
fn damaged_copies(sample: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..2000).map(|seed| {
        let mut random = Rng::with_seed(seed);
        let mut bytes = sample.to_vec();
        if seed % 10 == 0 {
            random.fill(&mut bytes);
        }
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..=bytes.len());
            let end = (start + random.usize(..4).pow(2)).min(bytes.len());
            let insertion = match random.u8(..3) {
                0 => vec![random.u8(..)],
                1 => random.choice(FRAGMENTS).unwrap().into(),
                _ => Vec::new(),
            };
            bytes.splice(start..end, insertion);
        }
        bytes
    })
}

/// Checks each damaged copy that `read` accepts, and that some are accepted and some refused.
fn check_each_accepted<T, E: Display>(
    sample: &str,
    read: impl Fn(&str) -> Result<T, E>,
    check: impl Fn(T),
) {
    let mut counts = [0, 0];
    for bytes in damaged_copies(sample.as_bytes()) {
        let text = String::from_utf8_lossy(&bytes);
        let result = read(&text).map(&check).map_err(|error| error.to_string());
        assert_ne!(result, Err(String::new()), "{text}");
        counts[usize::from(result.is_ok())] += 1;
    }
    assert!(counts.iter().all(|&count| count > 20), "{counts:?}");
}

#[test]
fn a_manifest_is_refused_or_survives_being_stored() {
    let read = |text: &str| {
        _ = FileGrants::read(text);
        _ = Manifest::read(MANIFEST, Some(text));
        Manifest::read(text, None)
    };
    check_each_accepted(MANIFEST, read, |manifest| {
        assert_eq!(Manifest::read(&yaml::write(&manifest), None), Ok(manifest));
    });
}

#[test]
fn a_description_is_refused_or_wants_all_that_it_requires() {
    check_each_accepted(DESCRIPTION, Description::parse, |description| {
        let missing = description
            .wanted_grants()
            .missing(&description.required_grants());
        assert!(missing.is_empty(), "{missing:?}");
    });
}

#[test]
fn a_selector_is_refused_or_survives_being_printed() {
    check_each_accepted(
        "env=staging,tier notin (a, b),!old",
        str::parse,
        |selector: LabelSelector| {
            assert_eq!(selector.to_string().parse(), Ok(selector));
        },
    );
}

#[test]
fn chunks_are_refused_or_give_the_original_component() {
    let component = [b"\0asm\x0d\0\x01\0", MANIFEST.as_bytes()].concat();
    let digest = Digest::of(&component);
    let mut refused = 0;
    for chunk in damaged_copies(&chunks::split(&component).unwrap()[0]) {
        match chunks::assemble(&[chunk], &digest) {
            Ok(assembled) => assert_eq!(assembled, component),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 1000, "{refused}");
}

#[test]
fn compression_and_yaml_bombs_are_refused_under_a_memory_cap() {
    // The cap applies to the whole process, whose other tests need little memory.
    let current = Some(512 << 20);
    let maximum = Some(512 << 20);
    setrlimit(Resource::Data, Rlimit { current, maximum }).unwrap();

    let hundred_gigabytes = zstd::bulk::compress(&vec![0; 1 << 20], 1)
        .unwrap()
        .repeat(100_000);
    let refusal = chunks::assemble(&[hundred_gigabytes], &Digest::of(b"")).unwrap_err();
    assert_eq!(refusal.reason, Reason::TooLarge);

    let mut site = String::from("settings:\n  a0: &a0 [text]\n");
    for level in 1..30 {
        let inner = vec![format!("*a{}", level - 1); 9].join(", ");
        site += &format!("  a{level}: &a{level} [{inner}]\n");
    }
    assert!(Manifest::read(MANIFEST, Some(&site)).is_err());
}
