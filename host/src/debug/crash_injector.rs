//! Lists the effects of a life, ends a pass at the chosen one, and answers requests in an outage.

use std::future::pending;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::Notify;

use super::effect::{Effect, Interrupter, Sort};
use crate::author::check::differences::{is_hex_id, without_numbers};
use crate::author::check::outage::Outage;
use crate::author::check::stage::Stage;
use crate::kube::error::CallResult;
use crate::sandbox::call::HttpResponse;

/// How often an object's like effects count in one stage. More are a loop.
const MOST_REPEATS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Moment {
    Before,
    After,
}

/// Where a host can crash. Two lives agree on it, although their polls and IDs differ.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Point {
    pub moment: Moment,
    pub stage: Stage,
    /// The subject of the pass.
    pub object: String,
    pub effect: String,
    /// How many like it came before.
    pub repeat: usize,
}

impl Point {
    fn is_like(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.stage, without_numbers(&it.effect));
        // The names of a plugin's own objects can hold IDs too.
        let object = |it: &Self| stable_name(&it.object);
        key(self) == key(other) && object(self) == object(other)
    }
}

/// A name as it is, unless it is made from an ID or a mark.
fn stable_name(name: &str) -> String {
    let digits = name.chars().filter(char::is_ascii_digit).count();
    if digits >= 4 || name.split('-').any(is_hex_id) {
        without_numbers(name)
    } else {
        name.into()
    }
}

#[derive(Default)]
pub struct CrashInjector {
    state: Mutex<State>,
    tripped: Notify,
}

#[derive(Default)]
struct State {
    target: Option<Point>,
    stage: Stage,
    object: String,
    /// What the HTTP requests of this pass meet.
    outage: Option<Outage>,
    has_pass_sent_request: bool,
    has_seen_request: bool,
    seen: Vec<Point>,
    /// Of the effect under way.
    is_write: bool,
    is_doomed: bool,
    /// Those that have succeeded since the last count.
    writes: Vec<String>,
    last: String,
}

impl CrashInjector {
    pub fn at(target: Option<Point>) -> Self {
        let state = State {
            target,
            ..State::default()
        };
        Self {
            state: state.into(),
            tripped: Notify::new(),
        }
    }

    pub fn begin_pass(&self, stage: Stage, object: String, outage: Option<Outage>) {
        let mut state = self.state.lock();
        state.stage = stage;
        state.object = object;
        state.outage = outage;
        state.has_pass_sent_request = false;
    }

    pub fn has_pass_sent_request(&self) -> bool {
        self.state.lock().has_pass_sent_request
    }

    /// Whether any pass has sent an HTTP request.
    pub fn has_seen_request(&self) -> bool {
        self.state.lock().has_seen_request
    }

    pub async fn tripped(&self) {
        self.tripped.notified().await;
    }

    pub fn is_set(&self) -> bool {
        self.state.lock().target.is_some()
    }

    pub fn take_writes(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().writes)
    }

    /// Before and after each effect so far.
    pub fn points(&self) -> Vec<Point> {
        let both = |point: &Point| {
            [Moment::Before, Moment::After].map(|moment| Point {
                moment,
                ..point.clone()
            })
        };
        self.state.lock().seen.iter().flat_map(both).collect()
    }

    async fn trip(&self) {
        self.tripped.notify_one();
        pending().await
    }
}

impl State {
    /// Says when to end the pass, if this is the chosen effect.
    fn see(&mut self, Effect { summary, sort }: Effect) -> Option<Moment> {
        (self.is_write, self.last) = (sort == Sort::Write, summary.clone());
        self.has_pass_sent_request |= !self.is_write;
        self.has_seen_request |= !self.is_write;
        let mut point = Point {
            moment: Moment::Before,
            stage: self.stage,
            object: self.object.clone(),
            effect: summary,
            repeat: 0,
        };
        point.repeat = self.seen.iter().filter(|seen| seen.is_like(&point)).count();
        if point.repeat >= if sort == Sort::Look { 1 } else { MOST_REPEATS } {
            return None;
        }
        let target =
            (self.target).take_if(|target| target.repeat == point.repeat && target.is_like(&point));
        self.seen.push(point);
        target.map(|target| target.moment)
    }
}

#[async_trait::async_trait]
impl Interrupter for CrashInjector {
    async fn before(&self, effect: Effect) {
        let moment = self.state.lock().see(effect);
        self.state.lock().is_doomed = moment == Some(Moment::After);
        if moment == Some(Moment::Before) {
            self.trip().await;
        }
    }

    fn substitute_response(&self) -> Option<CallResult<HttpResponse>> {
        self.state.lock().outage.map(Outage::answer)
    }

    async fn after(&self, has_succeeded: bool) {
        let is_doomed = {
            let state = &mut *self.state.lock();
            if state.is_write && has_succeeded {
                state.writes.push(std::mem::take(&mut state.last));
            }
            std::mem::take(&mut state.is_doomed)
        };
        if is_doomed {
            self.trip().await;
        }
    }
}
