//! A user who may read a subject, or some Secrets beside it.

/// A user of the management cluster, such as an agent on a machine, and what it may read. See
/// [`pass::set_reader`](crate::pass::set_reader).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Reader {
    pub(crate) user: String,
    pub(crate) subject: bool,
    pub(crate) secrets: Vec<String>,
}

impl Reader {
    /// A user who may read nothing yet.
    pub fn new(user: impl Into<String>) -> Self {
        Self {
            user: user.into(),
            subject: false,
            secrets: Vec::new(),
        }
    }

    /// Lets it get, list and watch the subject, by its name.
    pub fn subject(mut self) -> Self {
        self.subject = true;
        self
    }

    /// Lets it get this Secret of the subject's namespace. The Secret need not exist yet, and the
    /// plugin must be allowed to get it itself.
    pub fn secret(mut self, name: impl Into<String>) -> Self {
        self.secrets.push(name.into());
        self
    }
}
