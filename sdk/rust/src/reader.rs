//! Read access that a plugin gives a user to the subject or to Secrets in its namespace.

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
    /// Creates a reader that has no access yet.
    pub fn new(user: impl Into<String>) -> Self {
        Self {
            user: user.into(),
            subject: false,
            secrets: Vec::new(),
        }
    }

    /// Lets the user get, list and watch the subject, by its name.
    pub fn subject(mut self) -> Self {
        self.subject = true;
        self
    }

    /// Lets the user get this Secret in the subject's namespace. The Secret need not exist yet, and
    /// the plugin must be allowed to get it itself.
    pub fn secret(mut self, name: impl Into<String>) -> Self {
        self.secrets.push(name.into());
        self
    }
}
