//! Whose machine it is, as far as objects and marks can tell.

pub mod handovers;
pub mod mark;
pub mod records;

use std::cmp::Reverse;

use jiff::Timestamp;
use serde_json::{Value, json};

use self::handovers::Handovers;
use self::mark::Mark;
use super::metadata::DELETE_FOR_MOVE;
use super::results::{is_provisioned, provider_id};
use crate::kube::error::{CallResult, Code};
use crate::kube::field_path::{FieldPath, Projection};
use crate::kube::metadata::{annotation, has_finalizer, is_annotated, is_terminating};
use crate::kube::selection::Key;
use crate::util::digest::Digest;

pub const MARK: &str = "capwasm.cluster.x-k8s.io/mark";
/// `MARK PROVIDER_ID`: whose that ID is. It counts while the object has that ID.
pub const HOLDER: &str = "capwasm.cluster.x-k8s.io/provider-id-holder";
/// In [`HOLDER`], this and a hash stand for an owner that the object's namespace is not to learn.
const ANOTHER: &str = "another:";
/// `TIME HASH`: when the host itself wrote [`HOLDER`], which anybody can copy or make up.
pub const SEAL: &str = "capwasm.cluster.x-k8s.io/provider-id-seal";
/// The object that has taken over from this one.
pub const SUCCESSOR: &str = "capwasm.cluster.x-k8s.io/handed-over-to";
pub const BACKEND: &str = "capwasm.cluster.x-k8s.io/backend";

/// The reason of a condition or an event about a copy, or about another's resource.
pub const NOT_OWNER: &str = "NotOwner";

/// What the host has found an object to own.
pub struct Title {
    /// The object owns whatever carries this mark.
    pub mark: Mark,
    /// The value of [`SEAL`], for a machine that has a provider ID.
    pub seal: Option<String>,
}

/// Which of several objects with one provider ID holds it, as one of them sees that.
pub enum Standing<'a> {
    Holder,
    /// The administrator has handed this object's mark to the one that holds the ID.
    HandedTo(&'a Claim),
    /// This object may take over from the one that holds the ID.
    HeirOf(&'a Claim),
    /// Another holds the ID, and no handover joins the two.
    Behind(&'a Claim),
}

/// What an object says about the machine or resource that it stands for.
#[derive(Clone, Debug)]
pub struct Claim {
    pub key: Key,
    /// Its own, or the one that it has copied. An object without one would get this.
    pub mark: Mark,
    pub is_marked: bool,
    pub provider_id: Option<String>,
    /// Whether the host has seen this provider ID on the object, and recorded its holder.
    is_recorded: bool,
    /// The hash of the object in another namespace that holds it, if the record says so.
    hidden_holder: Option<String>,
    seal: Option<String>,
    pub successor: Option<Key>,
    pub is_terminating: bool,
    /// It is being deleted, and its plugin has finished with it.
    is_released: bool,
    is_provisioned: bool,
    backend: Option<String>,
    created: String,
}

impl Claim {
    pub fn of(object: &Value, finalizer: Option<&str>) -> Self {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        let key = Key::new(text("namespace"), text("name"));
        let provider_id = provider_id(object);
        let holder = annotation(object, HOLDER)
            .and_then(|holder| holder.split_once(' '))
            .filter(|(_, id)| Some(*id) == provider_id)
            .map(|(holder, _)| holder);
        let hidden_holder = holder.and_then(|holder| holder.strip_prefix(ANOTHER));
        let holder = holder.and_then(Mark::parse);
        let stored = annotation(object, MARK).and_then(Mark::parse);
        // The machine of an object that a move deletes lives on, and is still not a copy's.
        let is_terminating = is_terminating(object) && !is_annotated(object, DELETE_FOR_MOVE);
        Self {
            is_marked: stored.is_some(),
            is_recorded: holder.is_some(),
            hidden_holder: hidden_holder.map(Into::into),
            seal: annotation(object, SEAL).map(Into::into),
            mark: (holder.filter(|holder| holder.owner != key).or(stored))
                .unwrap_or_else(|| Mark::derive(key.clone(), text("uid"))),
            provider_id: provider_id.map(Into::into),
            successor: annotation(object, SUCCESSOR).map(Key::parse),
            is_terminating,
            is_released: is_terminating && finalizer.is_none_or(|it| !has_finalizer(object, it)),
            is_provisioned: is_provisioned(object),
            backend: annotation(object, BACKEND).map(Into::into),
            created: text("creationTimestamp").into(),
            key,
        }
    }

    /// The fields whose change can change who holds a provider ID.
    pub fn fields() -> Projection {
        let paths: [&[&str]; 8] = [
            &["metadata", "annotations", SEAL],
            &["metadata", "annotations", MARK],
            &["metadata", "annotations", HOLDER],
            &["metadata", "annotations", BACKEND],
            &["metadata", "annotations", DELETE_FOR_MOVE],
            &["metadata", "deletionTimestamp"],
            &["metadata", "finalizers"],
            &["spec", "providerID"],
        ];
        Projection::new(paths.map(FieldPath::of))
    }

    /// For a provider ID that is only staged, which yields to one that is stored.
    pub fn demote(&mut self) {
        self.seal = None;
        self.is_recorded = false;
        self.is_provisioned = false;
    }

    fn has_foreign_mark(&self) -> bool {
        self.mark.owner != self.key
    }

    /// Whether it has another object's mark or provider ID, which nobody has handed to it.
    /// `key` is that of the host's hashes.
    pub fn is_copy(&self, handovers: &Handovers, key: Option<&str>) -> bool {
        let is_handed_over = |hidden: &String| {
            let mut owners = handovers.predecessors(&self.key);
            owners.any(|owner| hash_owner(&owner, key) == *hidden)
        };
        (self.has_foreign_mark() && !handovers.allow(&self.mark.owner, &self.key))
            || self
                .hidden_holder
                .as_ref()
                .is_some_and(|it| !is_handed_over(it))
    }

    /// Where this stands among `others`, all with the same provider ID.
    pub fn standing<'a>(
        &self,
        others: &'a [Self],
        handovers: &Handovers,
        key: Option<&str>,
    ) -> Standing<'a> {
        match self.outranked_by(others, handovers, key) {
            None => Standing::Holder,
            Some(first)
                if first.mark == self.mark && handovers.allow(&self.mark.owner, &first.key) =>
            {
                Standing::HandedTo(first)
            }
            Some(first) if handovers.allow(&first.mark.owner, &self.key) => Standing::HeirOf(first),
            Some(first) => Standing::Behind(first),
        }
    }

    fn outranked_by<'a>(
        &self,
        others: &'a [Self],
        handovers: &Handovers,
        key: Option<&str>,
    ) -> Option<&'a Self> {
        let competes = |other: &&Self| {
            // Two installations of a backend may well give out the same ID.
            let backends = self.backend.as_ref().zip(other.backend.as_ref());
            let has_handed_over = self.has_foreign_mark() && other.key == self.mark.owner;
            other.key != self.key
                && backends.is_none_or(|(ours, theirs)| ours == theirs)
                && !(other.is_released || has_handed_over || other.is_copy(handovers, key))
        };
        let first = others.iter().filter(competes).min_by_key(|it| it.rank(key));
        first.filter(|first| first.rank(key) < self.rank(key))
    }

    /// The lowest holds the ID. An ID is sealed only while no other object has a seal for it, so
    /// an earlier seal has been put back. Age comes late, since an old object can be edited.
    fn rank(&self, key: Option<&str>) -> (Reverse<Option<Timestamp>>, bool, bool, &str, &Key) {
        (
            Reverse(key.and_then(|key| self.sealed_at(key, &self.mark))),
            !self.is_recorded,
            !self.is_provisioned,
            &self.created,
            &self.key,
        )
    }

    /// The value of [`HOLDER`] that gives this object's provider ID to `mark`.
    pub fn holder_record(&self, mark: &Mark) -> Option<String> {
        Some(format!("{mark} {}", self.provider_id.as_ref()?))
    }

    /// The same for an owner that is not shown.
    pub fn hidden_record(&self, owner: &Key, key: Option<&str>) -> Option<String> {
        let (owner, id) = (hash_owner(owner, key), self.provider_id.as_ref()?);
        Some(format!("{ANOTHER}{owner} {id}"))
    }

    /// The value of [`SEAL`] that says that this object holds its provider ID under `mark`.
    pub fn seal(&self, key: &str, mark: &Mark, now: Timestamp) -> Option<String> {
        if self.sealed_at(key, mark).is_some() {
            return self.seal.clone();
        }
        self.seal_within(self.backend.as_deref(), key, mark, now)
    }

    pub fn is_sealed(&self, key: Option<&str>) -> bool {
        key.is_some_and(|key| self.sealed_at(key, &self.mark).is_some())
    }

    /// None unless the seal is genuine. One that was made without a backend stood against the
    /// objects of all backends.
    fn sealed_at(&self, key: &str, mark: &Mark) -> Option<Timestamp> {
        let time = self.seal.as_ref()?.split_once(' ')?.0.parse().ok()?;
        let is_genuine = |backend| self.seal_within(backend, key, mark, time) == self.seal;
        (is_genuine(None) || is_genuine(self.backend.as_deref())).then_some(time)
    }

    fn seal_within(
        &self,
        backend: Option<&str>,
        key: &str,
        mark: &Mark,
        time: Timestamp,
    ) -> Option<String> {
        let sealed = json!([key, self.holder_record(mark)?, backend, time.to_string()]);
        Some(format!("{time} {}", hash(&sealed)))
    }

    /// Whether `what`, which carries `found` and has `provider_id`, is this object's.
    pub fn check_proof(
        &self,
        what: &str,
        found: Option<&str>,
        provider_id: Option<&str>,
    ) -> CallResult<()> {
        let message = match found.map(str::trim).filter(|found| !found.is_empty()) {
            Some(found) if self.mark.is(found) => return Ok(()),
            Some(found) => match Mark::parse(found) {
                Some(mark) if mark.owner == self.key => format!(
                    "{what} belongs to an earlier {}, or to one in another management cluster, \
                     by its mark {mark}",
                    self.key
                ),
                Some(mark) if mark.owner.namespace == self.key.namespace => {
                    format!("{what} belongs to {}, by its mark {mark}", mark.owner)
                }
                Some(_) => format!("{what} belongs to another namespace, by its mark"),
                None => format!("{what} has another object's mark"),
            },
            None if provider_id.is_some() && provider_id == self.provider_id.as_deref() => {
                return Ok(());
            }
            None => format!("{what} has no mark, so somebody else has made it"),
        };
        Err(Code::NotOwner.because(message))
    }
}

fn hash_owner(owner: &Key, key: Option<&str>) -> String {
    hash(&json!([key, owner.to_string()]))
}

/// Half of the digest, from which the hash of a longer text cannot be worked out.
fn hash(parts: &Value) -> String {
    Digest::of(parts.to_string().as_bytes()).hex()[..32].into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::merge_patch;

    const ID: &str = "acme://1";
    const KEY: &str = "key";

    /// A machine in `namespace` with the provider ID. Earlier namespaces are older.
    fn machine(namespace: &str, changes: Value) -> Claim {
        let mut object = json!({
            "metadata": {
                "namespace": namespace,
                "name": "m",
                "uid": namespace,
                "creationTimestamp": namespace,
            },
            "spec": {"providerID": ID},
        });
        merge_patch::apply(&mut object, &changes);
        Claim::of(&object, Some("ours"))
    }

    fn mark_of(namespace: &str) -> Mark {
        machine(namespace, json!({})).mark
    }

    fn annotated(key: &str, value: impl ToString) -> Value {
        json!({"metadata": {"annotations": {key: value.to_string()}}})
    }

    fn held_by(namespace: &str) -> Value {
        annotated(HOLDER, format!("{} {ID}", mark_of(namespace)))
    }

    #[test]
    fn the_first_to_hold_a_provider_id_keeps_it() {
        let none = || json!({});
        let deleting = |finalizers: Value| json!({"metadata": {"deletionTimestamp": "now", "finalizers": finalizers}});
        let mut moved = annotated(DELETE_FOR_MOVE, "");
        merge_patch::apply(&mut moved, &deleting(json!([])));
        for (older, younger, holders) in [
            (none(), none(), "a"),
            (none(), held_by("b"), "b"),
            (
                annotated(HOLDER, format!("{} acme://2", mark_of("a"))),
                held_by("b"),
                "b",
            ),
            (none(), json!({"status": {"ready": true}}), "b"),
            (annotated(MARK, mark_of("b")), none(), "b"),
            (none(), held_by("a"), "a"),
            (deleting(json!(["ours"])), none(), "a"),
            (deleting(json!(["theirs"])), none(), "ab"),
            (moved, none(), "a"),
            (annotated(BACKEND, "north"), none(), "a"),
            (
                annotated(BACKEND, "north"),
                annotated(BACKEND, "south"),
                "ab",
            ),
        ] {
            let all = [machine("a", older.clone()), machine("b", younger.clone())];
            let handovers = Handovers::default();
            let holds = |it: &&Claim| {
                !it.is_copy(&handovers, None)
                    && it.outranked_by(&all, &handovers, Some(KEY)).is_none()
            };
            let found = String::from_iter(all.iter().filter(holds).map(|it| &*it.key.namespace));
            assert_eq!(found, holders, "{older} and {younger}");
        }
    }

    #[test]
    fn a_holder_that_the_host_has_sealed_beats_an_older_object_with_any_annotations() {
        let sealed = |namespace: &str, key: &str, backend: Option<&str>, second| {
            let mut changes = held_by(namespace);
            changes["metadata"]["annotations"][BACKEND] = backend.into();
            let seal = machine(namespace, changes.clone()).seal(
                key,
                &mark_of(namespace),
                Timestamp::from_second(second).unwrap(),
            );
            changes["metadata"]["annotations"][SEAL] = seal.into();
            changes["metadata"]["annotations"][BACKEND] = "north".into();
            changes
        };
        for backend in [None, Some("north")] {
            let holder = machine("b", sealed("b", KEY, backend, 2));
            for forged in [
                held_by("a"),
                sealed("a", "a guess", None, 3),
                sealed("a", KEY, None, 1),
                sealed("a", KEY, Some("south"), 3),
            ] {
                let all = [machine("a", forged), holder.clone()];
                let first = |it: &Claim| it.outranked_by(&all, &Handovers::default(), Some(KEY));
                assert_eq!(first(&all[0]).map(|it| &it.key), Some(&holder.key));
                assert!(first(&holder).is_none());
            }
        }
    }

    #[test]
    fn a_copy_is_one_until_it_loses_the_provider_id_or_is_handed_the_machine() {
        let (owner, copy) = (machine("a", held_by("a")), machine("b", held_by("a")));
        assert!(copy.is_copy(&Handovers::default(), None));

        let mut cleared = held_by("a");
        cleared["spec"] = json!({"providerID": null});
        assert!(!machine("b", cleared).is_copy(&Handovers::default(), None));

        let handovers = Handovers::of(json!({"data": {"b": "a"}}));
        assert!(!copy.is_copy(&handovers, None));
        assert_eq!(copy.mark, owner.mark);
        assert!(copy.outranked_by(&[owner], &handovers, None).is_none());
    }

    #[test]
    fn an_owner_that_meets_its_heir_has_handed_over_and_is_no_copy_of_it() {
        let sealed = |namespace: &str, second| {
            let (mut changes, time) = (held_by("a"), Timestamp::from_second(second).unwrap());
            let seal = machine(namespace, changes.clone()).seal(KEY, &mark_of("a"), time);
            changes["metadata"]["annotations"][SEAL] = seal.into();
            machine(namespace, changes)
        };
        let handovers = Handovers::of(json!({"data": {"b": "a", "c": "a"}}));
        let (owner, heir) = ([sealed("a", 1)], [sealed("b", 2)]);
        for earlier in [&owner[0], &sealed("c", 1)] {
            let standing = earlier.standing(&heir, &handovers, Some(KEY));
            assert!(matches!(standing, Standing::HandedTo(it) if it.key == heir[0].key));
        }
        let standing = heir[0].standing(&owner, &handovers, Some(KEY));
        assert!(matches!(standing, Standing::Holder));

        let (newcomer, stranger) = (machine("b", json!({})), machine("d", json!({})));
        let standing = newcomer.standing(&owner, &handovers, Some(KEY));
        assert!(matches!(standing, Standing::HeirOf(_)));
        let standing = stranger.standing(&owner, &handovers, Some(KEY));
        assert!(matches!(standing, Standing::Behind(_)));
    }

    #[test]
    fn a_copy_that_is_not_told_its_owner_takes_over_from_that_owner_alone() {
        let record = machine("b", json!({})).hidden_record(&Key::new("alpha", "m"), Some(KEY));
        assert!(!record.as_ref().unwrap().contains("alpha"));
        let copy = machine("b", annotated(HOLDER, record.unwrap()));
        for (entries, is_copy) in [
            (json!({}), true),
            (json!({"b": "gamma"}), true),
            (json!({"b": "alpha"}), false),
            (json!({"b.m": "alpha/m"}), false),
        ] {
            let handovers = Handovers::of(json!({"data": entries}));
            assert_eq!(copy.is_copy(&handovers, Some(KEY)), is_copy, "{entries}");
        }
    }

    #[test]
    fn proof_is_the_mark_or_else_a_provider_id_that_the_object_has() {
        let claim = machine("a", json!({}));
        let [ours, theirs] = ["a", "b"].map(|namespace| mark_of(namespace).to_string());
        let earlier = Mark::derive(claim.key.clone(), "another").to_string();
        for (found, id, expected) in [
            (Some(&*ours), None, ""),
            (Some(&*claim.mark.name()), Some("acme://2"), ""),
            (None, Some(ID), ""),
            (Some(""), Some(ID), ""),
            (None, Some("acme://2"), "it has no mark"),
            (None, None, "it has no mark"),
            (Some(&*theirs), Some(ID), "it belongs to another namespace"),
            (Some(&*earlier), Some(ID), "it belongs to an earlier a/m"),
            (Some("x"), Some(ID), "it has another object's mark"),
        ] {
            let refusal = claim.check_proof("it", found, id).err();
            let message = refusal.map(|error| error.message).unwrap_or_default();
            assert!(message.starts_with(expected), "{found:?} {id:?}: {message}");
            assert_eq!(message.is_empty(), expected.is_empty(), "{message}");
        }
        let unnamed = machine("a", json!({"spec": {"providerID": ""}}));
        assert!(unnamed.check_proof("it", None, Some("")).is_err());
    }
}
