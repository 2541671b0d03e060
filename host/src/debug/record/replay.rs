//! Answers a plugin from a recording, for as long as it does what was recorded.

use std::mem::discriminant;

use serde_json::{Value, json};

use super::recording::Recording;
use crate::kube::{CallResult, Code};
use crate::sandbox::call::{Edit, Level};
use crate::sandbox::{Call, Ending, HostCalls, Reply, WasiInputs};
use crate::util::json_diff::Change;
use crate::util::{Digest, merge_patch};

pub struct Replay {
    pub recording: Recording,
    ambient: WasiInputs,
    /// The index of the first exchange that is still to come.
    next: usize,
    /// The calls so far that were as recorded, and what the plugin logged between them.
    pub steps: Vec<Step>,
    verdict: Option<Verdict>,
}

pub enum Step {
    /// The index of an exchange.
    Call(usize),
    Log(Level, String),
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Same,
    /// The plugin did the same as far as the recording goes, but the recording ends too soon.
    Cut,
    Departs {
        recorded: ReplayEvent,
        replayed: ReplayEvent,
    },
}

/// Something that a pass did.
#[derive(Debug, PartialEq)]
pub enum ReplayEvent {
    Call(Box<Call>),
    End(Ending),
}

/// Says whether `call` has no argument and no effect. Builds may differ in when they make those.
fn is_input(call: &Call) -> bool {
    Call::PASS_INPUTS.contains(call)
}

impl Replay {
    pub fn new(recording: Recording) -> Self {
        Self {
            ambient: WasiInputs::new(recording.ambient.clone()),
            next: recording.prelude,
            recording,
            steps: Vec::new(),
            verdict: None,
        }
    }

    /// Compares the replayed pass, in which `build` came to `ending`, with the recorded one.
    pub fn compare(&mut self, ending: Ending, build: &Digest) -> Verdict {
        let is_same_build = *build == self.recording.digest;
        let is_alike = |recorded: &Ending| match (recorded, &ending) {
            // The words are the host's, and may differ between releases.
            (Ending::Trapped(_), Ending::Trapped(_)) if is_same_build => true,
            (Ending::Stopped(_), Ending::Stopped(_)) if is_same_build => true,
            _ => *recorded == ending,
        };
        let ends_alike = self.recording.ending.as_ref().is_some_and(is_alike);
        if let Some(verdict) = self.verdict.take() {
            return verdict;
        }
        match self.expected() {
            Some(ReplayEvent::End(_)) if ends_alike => Verdict::Same,
            // How far a plugin gets within its time limit depends on the machine.
            _ if ends_alike && matches!(ending, Ending::Stopped(_)) => Verdict::Same,
            Some(recorded) => Verdict::Departs {
                recorded,
                replayed: ReplayEvent::End(ending),
            },
            None => Verdict::Cut,
        }
    }

    /// Says whether every call so far was as recorded, and had a recorded answer.
    pub fn has_answered_all(&self) -> bool {
        self.verdict.is_none()
    }

    /// Returns the index of the next recorded call that the plugin must repeat.
    fn next_compared(&self) -> Option<usize> {
        let counts = |call: &Call| !is_input(call) && !matches!(call, Call::Log(..));
        let exchanges = &self.recording.exchanges;
        (self.next..exchanges.len()).find(|&index| counts(&exchanges[index].call))
    }

    fn expected(&self) -> Option<ReplayEvent> {
        let exchanges = &self.recording.exchanges;
        match self.next_compared() {
            Some(index) => Some(ReplayEvent::Call(exchanges[index].call.clone().into())),
            None => self.recording.ending.clone().map(ReplayEvent::End),
        }
    }

    #[expect(clippy::result_large_err, reason = "a replay has one verdict")]
    fn answer(&mut self, call: Call) -> Result<CallResult<Reply>, Verdict> {
        let exchanges = &self.recording.exchanges;
        let compared = self.next_compared().unwrap_or(exchanges.len());
        let is_same = |&index: &usize| exchanges[index].call == call;
        let index = if is_input(&call) {
            let earlier = || (0..self.next.min(compared)).rfind(is_same);
            (self.next..compared).find(is_same).or_else(earlier)
        } else {
            let is_alike = |&index: &usize| comparable(&exchanges[index].call) == comparable(&call);
            self.next_compared().filter(is_alike)
        };
        let Some(index) = index else {
            return Err(match self.expected() {
                // The recording cannot say what its pass would have done next.
                None | Some(ReplayEvent::End(Ending::Stopped(_))) => Verdict::Cut,
                Some(recorded) => Verdict::Departs {
                    recorded,
                    replayed: ReplayEvent::Call(call.into()),
                },
            });
        };
        let answer = exchanges[index].answer.clone();
        if index == compared || answer.is_none() {
            self.steps.push(Step::Call(index));
        }
        // Without an answer, the recorded pass was stopped during this call.
        let answer = answer.ok_or(Verdict::Same)?;
        self.next = self.next.max(index + 1);
        Ok(answer)
    }
}

#[async_trait::async_trait]
impl HostCalls for Replay {
    async fn call(&mut self, call: Call) -> CallResult<Reply> {
        if let Call::Log(level, message) = call {
            self.steps.push(Step::Log(level, message));
            return Ok(Reply::Nothing);
        }
        self.answer(call).unwrap_or_else(|verdict| {
            self.verdict = Some(verdict);
            Err(Code::Cancelled.because("the recording has no answer"))
        })
    }

    fn wasi_inputs(&self) -> Option<WasiInputs> {
        Some(self.ambient.clone())
    }
}

impl ReplayEvent {
    /// Returns how `other` differs, if both are calls of the same function.
    pub fn changes(&self, other: &Self) -> Vec<Change> {
        match (self, other) {
            (Self::Call(ours), Self::Call(theirs))
                if discriminant(&**ours) == discriminant(&**theirs) =>
            {
                Change::all(&comparable(ours), &comparable(theirs))
            }
            _ => Vec::new(),
        }
    }
}

/// Returns the call with its JSON parsed, since builds may differ in how they write that.
fn comparable(call: &Call) -> Value {
    let parsed = |text: &[u8]| {
        let fallback = |_| json!(str::from_utf8(text).map_or_else(|_| json!(text), Value::from));
        serde_json::from_slice(text).unwrap_or_else(fallback)
    };
    // Builds may also differ in the fields that they model and leave unchanged.
    let patch_of = |edit: &Edit| {
        let before = parsed(edit.before.as_bytes());
        merge_patch::diff(&before, &parsed(edit.after.as_bytes()))
    };
    match call {
        Call::Stage(patch) => json!({"stage": parsed(patch.as_bytes())}),
        Call::Create(query, object) => json!({"query": query, "object": parsed(object.as_bytes())}),
        Call::Patch(query, patch) => json!({"query": query, "patch": parsed(patch.as_bytes())}),
        Call::StageEdit(edit) => json!({"stage": patch_of(edit)}),
        Call::Update(query, _, edit) => json!({"query": query, "patch": patch_of(edit)}),
        Call::SetState(state) => json!({"state": parsed(state.as_bytes())}),
        Call::ClaimAddress(request) => json!({"claim": parsed(request.as_bytes())}),
        Call::Http(request) => {
            let mut json = json!(request);
            json["body"] = parsed(&request.body);
            json
        }
        _ => json!(call),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capi::Outcome;
    use crate::debug::record::recording::Exchange;
    use crate::debug::record::recording::tests::pass;

    const DONE: Ending = Ending::Returned(Outcome::Done);

    fn other_build() -> Digest {
        Digest::of(b"other")
    }

    /// Returns the replay of a pass that read the time twice, around a change of its subject.
    fn replay() -> Replay {
        let stage = Call::Stage(r#"{"a": 1, "b": 2}"#.into());
        let own = [Call::Now, stage, Call::Now];
        let calls = Call::PASS_INPUTS.into_iter().chain(own);
        let exchanges = calls.zip(0..).map(|(call, number)| Exchange {
            call,
            answer: Some(Ok(Reply::Number(number))),
        });
        Replay::new(Recording {
            exchanges: exchanges.collect(),
            prelude: Call::PASS_INPUTS.len(),
            ..pass(0, Outcome::Done, &[])
        })
    }

    #[tokio::test]
    async fn a_build_may_log_read_the_time_and_order_its_keys_as_it_likes() {
        let mut replay = replay();
        for (call, number) in [
            (Call::Now, 5),
            (Call::Now, 5),
            (Call::Settings, 2),
            (Call::Stage(r#"{"b":2,"a":1}"#.into()), 6),
            (Call::Now, 7),
        ] {
            let log = Call::Log(Level::Info, "new".into());
            replay.call(log).await.unwrap();
            assert_eq!(replay.call(call).await, Ok(Reply::Number(number)));
        }
        assert_eq!(replay.compare(DONE, &other_build()), Verdict::Same);
    }

    #[tokio::test]
    async fn another_argument_and_an_early_end_both_depart() {
        let mut other = replay();
        let call = Call::Stage(r#"{"a": 1, "b": 3}"#.into());
        assert_eq!(other.call(call).await.unwrap_err().code, Code::Cancelled);
        let verdict = other.compare(Ending::Stopped("".into()), &other_build());
        let Verdict::Departs { recorded, replayed } = verdict else {
            panic!("it did not depart");
        };
        assert_eq!(recorded.changes(&replayed)[0].path, "stage.b");
        let early_end = replay().compare(DONE, &other_build());
        assert!(matches!(early_end, Verdict::Departs { .. }));
    }

    #[test]
    fn a_trap_of_the_same_build_is_the_same_whatever_its_message() {
        let compare = |build: Option<Digest>| {
            let mut replay = replay();
            replay.recording.exchanges.truncate(5);
            replay.recording.ending = Some(Ending::Trapped("in old words".into()));
            let build = build.unwrap_or(replay.recording.digest.clone());
            replay.compare(Ending::Trapped("in new words".into()), &build)
        };
        assert_eq!(compare(None), Verdict::Same);
        let of_other_build = compare(Some(other_build()));
        assert!(matches!(of_other_build, Verdict::Departs { .. }));
    }

    #[tokio::test]
    async fn going_past_a_limit_or_the_end_of_a_cut_recording_is_neither_same_nor_a_departure() {
        for (exchanges, ending) in [(5, Some(Ending::Stopped("memory".into()))), (2, None)] {
            let mut cut = replay();
            cut.recording.exchanges.truncate(exchanges);
            cut.recording.ending = ending;
            cut.call(Call::Save).await.unwrap_err();
            assert_eq!(cut.compare(DONE, &other_build()), Verdict::Cut);
        }
    }
}
