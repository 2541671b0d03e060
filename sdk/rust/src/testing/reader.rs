//! The readers of subjects in the fake host.

use super::access::not_granted;
use super::cluster::text;
use super::fake_pass::FakePass;
use crate::kube::{Resource, Secret};
use crate::plugin::Verb;
use crate::{Code, Error, Reader, Result};

const MAX_READER_SECRETS: usize = 16;

impl FakePass {
    pub(super) fn replace_reader(&mut self, reader: Option<Reader>) -> Result<()> {
        let is_namespaced = !self.namespace().is_empty();
        let secrets = reader.as_ref().map_or(0, |reader| reader.secrets.len());
        if secrets > MAX_READER_SECRETS {
            let message = format!("a reader may get {MAX_READER_SECRETS} Secrets");
            return Err(Error::from_host(Code::TooLarge, message));
        }
        if secrets > 0 && !is_namespaced {
            let message = "the subject has no namespace, so its reader can get no Secret";
            return Err(Error::from_host(Code::Invalid, message));
        }
        let grants = &self.state.grants;
        let users = if is_namespaced {
            &grants.readers
        } else {
            &grants.cluster_readers
        };
        if users.is_empty() {
            return Err(not_granted("readers"));
        }

        let uid = text(&self.subject["metadata"]["uid"]).to_owned();
        self.state.readers_by_uid.remove(&uid);
        let Some(mut reader) = reader else {
            return Ok(());
        };
        let covers = |pattern: &String| match pattern.strip_suffix('*') {
            Some(start) => reader.user.starts_with(start),
            None => *pattern == reader.user,
        };
        if !users.iter().any(covers) {
            return Err(not_granted(&format!("the reader {}", reader.user)));
        }
        let mut verdict = Ok(());
        for name in std::mem::take(&mut reader.secrets) {
            let secret = self.query_in_subjects_namespace(Secret::KIND, &name);
            match grants.check(Verb::Get, &secret, self.namespace()) {
                Ok(()) => reader.secrets.push(name),
                Err(refusal) => verdict = verdict.and(Err(refusal)),
            }
        }
        if reader.subject || !reader.secrets.is_empty() {
            self.state.readers_by_uid.insert(uid, reader);
        }
        verdict
    }
}
