//! The stages of a check, and the advice for a plugin that fails in each.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    #[default]
    Create,
    Pause,
    Move,
    Delete,
    CreateInOutage,
    /// The manifests are applied again in another namespace, and deleted there.
    Twin,
    /// The live objects are copied into another namespace, and deleted there.
    Copy,
    Outage,
    DeleteInOutage,
    DeleteCredentialsFirst,
}

impl Stage {
    /// Returns a phrase that can follow "when" or "while" in a sentence.
    pub fn activity(self) -> &'static str {
        match self {
            Self::Create => "creating",
            Self::Pause => "pausing",
            Self::Move => "moving",
            Self::Delete => "deleting",
            Self::CreateInOutage => "creating with the backend down at first",
            Self::Twin => "applying and deleting the manifests in another namespace",
            Self::Copy => "making and deleting a copy of the live objects in another namespace",
            Self::Outage => "running with the backend down for a while",
            Self::DeleteInOutage => "deleting with the backend down at first",
            Self::DeleteCredentialsFirst => "deleting the Secrets before the clusters",
        }
    }

    /// Returns what the author of a plugin that fails in this stage should do.
    pub fn advice(self) -> Option<&'static str> {
        Some(match self {
            Self::Create | Self::Pause | Self::Move | Self::Delete => return None,
            Self::Twin => {
                "A name does not prove whose a resource is. Put the object's mark (`mark`) on all \
                 that the plugin makes, and call `check-owner` before adopting, changing or \
                 destroying anything. A delete pass must leave what is another's, and finish."
            }
            Self::Copy => {
                "An ID in an object does not prove whose a resource is, because it is copied with \
                 the object. Pass the mark that the resource carries to `check-owner` before \
                 changing or destroying it. A delete pass must leave what is another's, and finish."
            }
            Self::CreateInOutage => {
                "A backend that does not answer, or answers 401 or 503, can recover with no change \
                 to any object. Fail the pass with an error that is retried."
            }
            Self::Outage => {
                "A backend that does not answer, or answers 401 or 503, says nothing about a \
                 machine. Fail the pass with an error that is retried, rather than waiting or \
                 concluding anything, and the host keeps the machine's state. If the pass fails \
                 without a request, call `report-backend-unavailable` first."
            }
            Self::DeleteInOutage => {
                "Only an answer from the backend shows that a resource is gone. If there is none, \
                 or it is 401 or 503, fail the delete pass with an error that is retried."
            }
            Self::DeleteCredentialsFirst => {
                "The host holds a Secret only if a controller with a finalizer reads it with `get` \
                 before an HTTP request. Read credentials that way in normal passes too, use them \
                 even while they are being deleted, and need no other Secret in a delete pass."
            }
        })
    }
}
