//! Prints what a command is doing to standard error.

use std::io::{Write, stderr};

/// Prints one line. It ignores a closed terminal, because the cleanup must still run.
pub fn show(line: &str) {
    _ = writeln!(stderr(), "{}", line.replace(char::is_control, "?"));
}
