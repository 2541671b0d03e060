//! The proof of whose a resource is.

/// What a plugin puts on the things that it makes for its subject, in the creating call
/// itself wherever the backend has room. It lasts through a move and a restore.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mark {
    /// `NAMESPACE/NAME/RANDOM`, for a tag, a label or a description.
    pub text: String,
    /// The same as a name that any backend accepts: at most 63 lower-case letters, digits
    /// and `-`, of which the first is a letter.
    pub name: String,
}
