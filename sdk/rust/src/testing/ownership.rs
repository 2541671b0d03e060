//! The fake host's marks, and its record of the backend.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::cluster::text;
use super::fake_pass::FakePass;
use crate::{Code, Error, Mark, Result};

pub(super) const MARK: &str = "capwasm.cluster.x-k8s.io/mark";
pub(super) const BACKEND: &str = "capwasm.cluster.x-k8s.io/backend";

impl FakePass {
    /// Returns the stored mark, or the mark that the subject would get. A test can simulate a
    /// handover by storing another object's mark.
    pub fn current_mark(&self) -> Mark {
        let metadata = &self.subject["metadata"];
        let [namespace, name, uid] = ["namespace", "name", "uid"].map(|key| text(&metadata[key]));
        let text = match metadata["annotations"][MARK].as_str() {
            Some(stored) => stored.to_owned(),
            None => format!("{namespace}/{name}/{}", hash(uid)),
        };
        let name = text.split('/').nth(1).unwrap_or_default();
        let label = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let initial = if label.starts_with(char::is_alphabetic) {
            ""
        } else {
            "m"
        };
        let label = format!("{initial}{label}");
        Mark {
            name: format!("{label:.46}-{}", hash(&text)),
            text,
        }
    }

    pub fn verify_owner(&self, what: &str, mark: Option<&str>, id: Option<&str>) -> Result<()> {
        let ours = self.current_mark();
        let our_id = self.subject["spec"]["providerID"].as_str();
        let message = match mark.filter(|mark| !mark.is_empty()) {
            Some(mark) if mark == ours.text || mark == ours.name => return Ok(()),
            Some(mark) => match mark.rsplit_once('/') {
                Some((owner, _)) if owner.split('/').next() == Some(self.namespace()) => {
                    format!("{what} belongs to {owner}, by its mark {mark}")
                }
                Some(_) => format!("{what} belongs to another namespace, by its mark"),
                None => format!("{what} has another object's mark"),
            },
            None if id.is_some_and(|id| !id.is_empty()) && id == our_id => return Ok(()),
            None => format!("{what} has no mark, so somebody else has made it"),
        };
        Err(Error::from_host(Code::NotOwner, message))
    }

    pub fn compare_backend(&mut self, id: &str) -> Result<bool> {
        match self.staged["metadata"]["annotations"][BACKEND].as_str() {
            Some(recorded) if recorded != id => {
                self.report.backend_unavailable = true;
                let message = format!("the backend that answers is {id}, and not {recorded}");
                Err(Error::from_host(Code::WrongBackend, message))
            }
            recorded => Ok(recorded.is_some()),
        }
    }
}

fn hash(text: &str) -> String {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    format!("{:016x}", hasher.hash_one(text))
}
