//! Lists the points at which a host could crash during a run, and picks the one to crash at.

use std::collections::HashMap;
use std::fmt;

use parking_lot::Mutex;
use serde::Serialize;

use super::differences::{is_hex_id, without_numbers};
use super::stage::Stage;
use crate::debug::crash_injector::{CrashPlan, Effect, EffectKind, Moment};

/// How many similar effects of one object count in one stage. Any more are taken for a loop.
const MAX_REPEATS: usize = 3;

/// Where a host can crash. Two runs agree on it, although their polls and IDs differ.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Point {
    pub moment: Moment,
    pub stage: Stage,
    /// The subject of the pass.
    pub object: String,
    pub effect: String,
    /// How many effects like it came before.
    pub repeat: usize,
}

/// What similar points have in common: the stage, and the object and the effect without IDs.
type Signature = (Stage, String, String);

impl Point {
    fn signature(&self) -> Signature {
        // The names of a plugin's own objects can hold IDs too.
        let object = stable_name(&self.object);
        (self.stage, object, without_numbers(&self.effect))
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let moment = match self.moment {
            Moment::Before => "before",
            Moment::After => "after",
        };
        let Self { effect, object, .. } = self;
        let activity = self.stage.activity();
        write!(f, "{moment} `{effect}`, by {object} while {activity}")
    }
}

/// Returns the name as it is, unless it is made from an ID or a mark.
fn stable_name(name: &str) -> String {
    let digits = name.chars().filter(char::is_ascii_digit).count();
    if digits >= 4 || name.split('-').any(is_hex_id) {
        without_numbers(name)
    } else {
        name.into()
    }
}

pub struct CrashPoints(Mutex<State>);

#[derive(Default)]
struct State {
    /// The point to crash at, until it has been reached.
    target: Option<Point>,
    /// The stage and the subject of the pass that is running.
    stage: Stage,
    object: String,
    has_pass_sent_request: bool,
    has_seen_request: bool,
    seen: Vec<Point>,
    count_by_signature: HashMap<Signature, usize>,
    /// The writes that have succeeded since [`CrashPoints::take_writes`].
    writes: Vec<String>,
}

impl CrashPoints {
    pub fn new(target: Option<Point>) -> Self {
        Self(Mutex::new(State {
            target,
            ..State::default()
        }))
    }

    pub fn begin_pass(&self, stage: Stage, object: String) {
        let mut state = self.0.lock();
        state.stage = stage;
        state.object = object;
        state.has_pass_sent_request = false;
    }

    pub fn has_pass_sent_request(&self) -> bool {
        self.0.lock().has_pass_sent_request
    }

    /// Says whether any pass has sent an HTTP request.
    pub fn has_seen_request(&self) -> bool {
        self.0.lock().has_seen_request
    }

    /// Says whether a crash is still to come.
    pub fn has_target(&self) -> bool {
        self.0.lock().target.is_some()
    }

    pub fn take_writes(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().writes)
    }

    /// Returns the points before and after each effect so far.
    pub fn points(&self) -> Vec<Point> {
        let both = |point: &Point| {
            [Moment::Before, Moment::After].map(|moment| Point {
                moment,
                ..point.clone()
            })
        };
        self.0.lock().seen.iter().flat_map(both).collect()
    }
}

impl CrashPlan for CrashPoints {
    fn crash_at(&self, effect: &Effect) -> Option<Moment> {
        let mut state = self.0.lock();
        if effect.kind != EffectKind::Write {
            state.has_pass_sent_request = true;
            state.has_seen_request = true;
        }
        let mut point = Point {
            moment: Moment::Before,
            stage: state.stage,
            object: state.object.clone(),
            effect: effect.summary.clone(),
            repeat: 0,
        };
        let signature = point.signature();
        let counts = &mut state.count_by_signature;
        let count = counts.entry(signature.clone()).or_default();
        point.repeat = *count;
        *count += 1;
        let max_repeats = match effect.kind {
            EffectKind::HttpRead => 1,
            _ => MAX_REPEATS,
        };
        if point.repeat >= max_repeats {
            return None;
        }
        let is_here =
            |target: &mut Point| target.repeat == point.repeat && target.signature() == signature;
        let target = state.target.take_if(is_here);
        state.seen.push(point);
        target.map(|target| target.moment)
    }

    fn succeeded(&self, effect: Effect) {
        if effect.kind == EffectKind::Write {
            self.0.lock().writes.push(effect.summary);
        }
    }
}
