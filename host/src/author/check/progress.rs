//! What the check is doing, on the standard error.

use std::io::{Write, stderr};

/// A terminal that has gone is no error, because the cleanup must still run.
pub fn show(line: &str) {
    _ = writeln!(stderr(), "{}", line.replace(char::is_control, "?"));
}
