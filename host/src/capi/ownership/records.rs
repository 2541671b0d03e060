//! What the host must remember where no tenant can read or write it.
//!
//! An entry `NAMESPACE.UID: TIME SECRET` says that the objects which that namespace had by that
//! time may rest on the Secret with that UID. They can still be deleted once it is closed to them.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::kube::selection::Key;

/// The ConfigMap, in the plugin namespace. The first host to lead makes it.
pub const CONFIG_MAP: &str = "capwasm-records";

/// What is older than the ConfigMap was made while all Secrets were open. It has this long to
/// show which ones it rests on, since its references can be edited later.
const GRACE: SignedDuration = SignedDuration::from_hours(1);

pub struct Records(pub Value);

/// One namespace's use of another's Secret.
pub struct Loan<'a> {
    pub namespace: &'a str,
    pub secret: &'a Key,
    pub secret_uid: &'a str,
}

impl Loan<'_> {
    pub fn key(&self) -> String {
        format!("{}.{}", self.namespace, self.secret_uid)
    }

    /// The entry's value, to cover the objects that were made by `time`.
    pub fn value(&self, time: Timestamp) -> String {
        format!("{time} {}", self.secret)
    }
}

pub fn created(object: &Value) -> Option<Timestamp> {
    let text = object["metadata"]["creationTimestamp"].as_str()?;
    text.parse().ok()
}

impl Records {
    /// The time up to which the borrower's objects are covered.
    pub fn covered_until(&self, loan: &Loan<'_>) -> Option<Timestamp> {
        let (time, _) = self.0["data"][loan.key()].as_str()?.split_once(' ')?;
        time.parse().ok()
    }

    /// If an object made at `time` can still show what it rests on, the time up to which that
    /// covers its neighbours too.
    pub fn grace_for(&self, time: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let closed = created(&self.0)?;
        (time < closed && now < closed + GRACE).then(|| closed - SignedDuration::from_secs(1))
    }

    /// The keys of the entries for which `is_live` is false.
    pub fn outdated(&self, is_live: impl Fn(&Loan<'_>) -> bool) -> Vec<String> {
        let entries = self.0["data"].as_object().into_iter().flatten();
        let outdated = entries.filter_map(|(key, value)| {
            let (namespace, secret_uid) = key.split_once('.')?;
            let (_, secret) = value.as_str()?.split_once(' ')?;
            let loan = Loan {
                namespace,
                secret: &Key::parse(secret),
                secret_uid,
            };
            (!is_live(&loan)).then(|| key.clone())
        });
        outdated.collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2027-01-01T{time}Z").parse().unwrap()
    }

    #[test]
    fn only_what_is_older_than_the_records_gets_grace_and_only_for_an_hour() {
        let records = Records(json!({"metadata": {"creationTimestamp": at("12:00:00")}}));
        for (made, now, expected) in [
            ("11:59:59", "12:59:59", Some("11:59:59")),
            ("03:00:00", "12:00:00", Some("11:59:59")),
            ("12:00:00", "12:00:00", None),
            ("03:00:00", "13:00:00", None),
        ] {
            assert_eq!(records.grace_for(at(made), at(now)), expected.map(at));
        }
    }

    #[test]
    fn an_entry_is_about_one_namespace_and_one_life_of_a_secret() {
        let secret = &Key::new("owner", "keys.v2");
        let loan = |namespace, secret_uid| Loan {
            namespace,
            secret,
            secret_uid,
        };
        let (ours, time) = (loan("a", "1"), at("12:00:00"));
        let records = Records(json!({"data": {ours.key(): ours.value(time)}}));
        assert_eq!(records.covered_until(&ours), Some(time));
        assert_eq!(records.covered_until(&loan("b", "1")), None);
        assert_eq!(records.covered_until(&loan("a", "2")), None);
        assert!(records.outdated(|it| it.secret == secret).is_empty());
        assert_eq!(records.outdated(|it| it.namespace != "a"), ["a.1"]);
    }
}
