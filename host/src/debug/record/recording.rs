//! The format of a recorded pass, and of the Secret that keeps an object's recorded passes.
//!
//! Users keep these files, so the serde names here and in [`crate::sandbox::call`] must not change.

use anyhow::{Context, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kube::{CallResult, Key};
use crate::sandbox::{Call, Ending, LimitOverrides, Reply, WasiReadings};
use crate::util::base64_bytes::decode;
use crate::util::format_version::Format;
use crate::util::{Digest, Redactor, Size};

/// An object's passes are recorded while it has this annotation with the value `true`.
pub const ANNOTATION: &str = "capwasm.cluster.x-k8s.io/record";
/// The label of a recording's Secret. Its value is the plugin's name.
pub const LABEL: &str = "capwasm.cluster.x-k8s.io/recording-of";
pub const SECRET_TYPE: &str = "capwasm.cluster.x-k8s.io/recording";

/// The limit on one pass's calls and answers, before compression.
pub const MAX_PASS_SIZE: Size = Size(16 * 1024 * 1024);
/// The limit on an object's compressed passes, which must fit into one Secret.
const MAX_SECRET_SIZE: Size = Size(768 * 1024);
const MAX_PASSES: usize = 20;
/// The limit on a decompressed pass. Escaping in JSON can turn one byte into six.
const MAX_JSON_SIZE: Size = Size(8 * MAX_PASS_SIZE.0);
const FAILED_SUFFIX: &str = "-failed";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    pub format: Format,
    pub plugin: String,
    pub digest: Digest,
    pub limits: LimitOverrides,
    pub controller: String,
    pub object: String,
    pub began: Timestamp,
    pub ambient: WasiReadings,
    pub exchanges: Vec<Exchange>,
    /// How many of the first exchanges the host made itself, in case another build wants their
    /// answers.
    pub prelude: usize,
    /// This is `None` if the pass was too large to keep whole, or if the host ran out of memory.
    pub ending: Option<Ending>,
    /// What a replay must not print.
    pub secrets: Redactor,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    pub call: Call,
    /// This is `None` if the pass ran out of time while it waited for the answer.
    pub answer: Option<CallResult<Reply>>,
}

pub fn secret_name(plugin: &str, controller: &str, key: &Key) -> String {
    let kind = controller.split('.').next().unwrap_or_default();
    let digest = Digest::of(format!("{plugin} {controller} {key}").as_bytes());
    format!("recording.{}.{}", kind.to_ascii_lowercase(), digest.short())
}

impl Recording {
    /// Returns the merge patch that adds this pass to the `data` of a Secret. The oldest passes are
    /// dropped to make room, and failed passes are dropped last.
    pub fn added_to(mut self, data: &Value) -> Value {
        let has_failed = !matches!(&self.ending, Some(Ending::Returned(it)) if !it.is_failure());
        let name = format!("{:020}", self.began.as_microsecond())
            + if has_failed { FAILED_SUFFIX } else { "" };
        let packed = loop {
            let json = serde_json::to_vec(&self).expect("its keys are all strings");
            let packed = zstd::bulk::compress(&json, 0).expect("compressing in memory");
            if packed.len() <= MAX_SECRET_SIZE.0 {
                break packed;
            }
            self.ending = None;
            match self.exchanges.len() {
                0 => return serde_json::json!({}),
                count => self.exchanges.truncate(count / 2),
            }
        };
        let mut patch = Value::from_iter([(name, BASE64_STANDARD.encode(&packed))]);
        let mut earlier = Vec::from_iter(data.as_object().into_iter().flatten());
        earlier.sort_by_key(|(name, _)| (name.ends_with(FAILED_SUFFIX), *name));
        let mut size = packed.len();
        for (kept, (name, entry)) in earlier.into_iter().rev().enumerate() {
            size += decode(entry).unwrap_or_default().len();
            if size > MAX_SECRET_SIZE.0 || kept + 1 >= MAX_PASSES {
                patch[name] = Value::Null;
            }
        }
        patch
    }

    /// Returns the passes in a Secret, the oldest first. Each is decompressed on demand.
    pub fn all_in(
        secret: &Value,
    ) -> anyhow::Result<impl ExactSizeIterator<Item = anyhow::Result<Self>>> {
        let is_recording = secret["type"] == SECRET_TYPE;
        ensure!(is_recording, "this is no Secret of the type {SECRET_TYPE}");
        let data = secret["data"].as_object().filter(|data| !data.is_empty());
        let data = data.context("the Secret holds no pass")?;
        let entries = data.iter();
        Ok(entries.map(|(name, entry)| Self::unpack(entry).context(format!("its key {name}"))))
    }

    fn unpack(entry: &Value) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            #[expect(dead_code, reason = "reading it is the check")]
            format: Format,
        }
        let packed = decode(entry).context("it is not Base64")?;
        let decoder = zstd::Decoder::with_buffer(&packed[..])?;
        let json = MAX_JSON_SIZE.read_past(decoder).context("it is damaged")?;
        let fits = json.len() <= MAX_JSON_SIZE.0;
        ensure!(fits, "it is larger than any recording");
        serde_json::from_slice::<Versioned>(&json)?;
        // The error names only the position, because serde's message can quote a secret.
        serde_json::from_slice(&json)
            .map_err(|error| anyhow::anyhow!("it is no recording, from byte {}", error.column()))
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::capi::{Cause, Outcome};
    use crate::util::merge_patch;

    pub fn pass(second: i64, outcome: Outcome, noise: &[usize]) -> Recording {
        let mut random = fastrand::Rng::with_seed(0);
        let mut bytes = |length| (0..length).map(|_| random.u8(..)).collect();
        let exchange = |&length| Exchange {
            call: Call::Random(length),
            answer: Some(Ok(Reply::Bytes(bytes(length)))),
        };
        Recording {
            format: Format,
            plugin: "acme".into(),
            digest: Digest::of(b""),
            limits: LimitOverrides::default(),
            controller: "AcmeMachine.example.com".into(),
            object: "a/b".into(),
            began: Timestamp::from_second(second).unwrap(),
            ambient: WasiReadings::now([0; 32]),
            exchanges: noise.iter().map(exchange).collect(),
            prelude: 0,
            ending: Some(Ending::Returned(outcome)),
            secrets: Redactor::default(),
        }
    }

    fn stored(passes: impl IntoIterator<Item = Recording>) -> Vec<Recording> {
        let mut secret = json!({"type": SECRET_TYPE, "data": {}});
        for pass in passes {
            let added = pass.added_to(&secret["data"]);
            merge_patch::apply(&mut secret["data"], &added);
        }
        let passes = Recording::all_in(&secret).unwrap();
        passes.map(Result::unwrap).collect()
    }

    #[test]
    fn a_failure_outlasts_the_passes_that_follow_it() {
        let failure = pass(0, Outcome::retry(Cause::new("Broken", "")), &[8]);
        let later = (1..=30).map(|second| pass(second, Outcome::Done, &[]));
        let kept = stored([failure.clone()].into_iter().chain(later));
        assert_eq!((kept.len(), &kept[0]), (MAX_PASSES, &failure));
        assert_eq!(kept[1].began.as_second(), 12);
    }

    #[test]
    fn large_passes_push_others_out_and_one_too_large_loses_its_end() {
        let third = MAX_SECRET_SIZE.0 / 3;
        let kept = stored((0..4).map(|second| pass(second, Outcome::Done, &[third])));
        let seconds = Vec::from_iter(kept.iter().map(|it| it.began.as_second()));
        assert_eq!(seconds, [2, 3]);
        let kept = stored([pass(0, Outcome::Done, &[third; 4])]);
        assert_eq!((kept[0].exchanges.len(), &kept[0].ending), (2, &None));
    }

    #[test]
    fn an_unreadable_entry_says_why() {
        let packed =
            |text: &str| BASE64_STANDARD.encode(zstd::encode_all(text.as_bytes(), 0).unwrap());
        let newer = packed(r#"{"plugin": 1, "format": 2}"#);
        let malformed = packed(r#"{"format": 1, "began": "hunter2"}"#);
        for (entry, expected) in [
            ("?", "not Base64"),
            ("AAAA", "damaged"),
            (&newer, "format 2 needs a newer capwasm"),
            (&malformed, "no recording, from byte"),
        ] {
            let error = Recording::unpack(&json!(entry)).unwrap_err();
            assert!(format!("{error:#}").contains(expected), "{error:#}");
        }
    }
}
