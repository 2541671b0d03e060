//! Takes down the calls of a pass that is being recorded.

use super::recording::{Exchange, LARGEST_PASS};
use crate::kube::error::CallResult;
use crate::sandbox::ambient::{Ambient, Readings};
use crate::sandbox::call::{Call, Reply};

pub struct Recorder {
    pub ambient: Ambient,
    pub exchanges: Vec<Exchange>,
    bytes: usize,
}

impl Recorder {
    pub fn new() -> Result<Self, getrandom::Error> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)?;
        Ok(Self {
            ambient: Ambient::new(Readings::now(seed)),
            exchanges: Vec::new(),
            bytes: 0,
        })
    }

    pub fn is_whole(&self) -> bool {
        self.bytes <= LARGEST_PASS.0
    }

    /// Before its answer, which may never come.
    pub fn begin(&mut self, call: &Call) {
        if self.fits(call) {
            let (call, answer) = (call.clone(), None);
            self.exchanges.push(Exchange { call, answer });
        }
    }

    pub fn end(&mut self, answer: &CallResult<Reply>) {
        if !self.is_whole() {
            return;
        }
        if let Some(mut last) = self.exchanges.pop().filter(|_| self.fits(answer)) {
            last.answer = Some(answer.clone());
            self.exchanges.push(last);
        }
    }

    fn fits(&mut self, value: &impl serde::Serialize) -> bool {
        if self.is_whole() {
            self.bytes +=
                serde_json::to_vec(value).map_or(0, |json| json.len()) + size_of::<Exchange>();
        }
        self.is_whole()
    }
}
