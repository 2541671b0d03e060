//! How a plugin fails the check.

use serde::Serialize;

use super::cleanup::Leftovers;
use super::differences::without_numbers;
use super::stage::Stage;

#[derive(Debug, Serialize, thiserror::Error)]
#[error("{problem}")]
pub struct Failure {
    pub stage: Stage,
    pub problem: String,
    pub details: Vec<String>,
    pub advice: Option<&'static str>,
    /// Whether the run had reached its crash point.
    #[serde(skip)]
    pub follows_crash: bool,
}

impl Failure {
    /// Two VMs of one machine look alike, and only the cleanup shows which of them the plugin
    /// has lost. This replaces the other one with the lost one in the details.
    pub fn name_leaks(&mut self, left: &Leftovers) {
        let mut unnamed = left.backend.clone();
        unnamed.retain(|line| line.starts_with('+') && !self.details.contains(line));
        for detail in &mut self.details {
            let is_alike = |line: &String| without_numbers(line) == without_numbers(detail);
            if !left.backend.contains(detail)
                && let Some(index) = unnamed.iter().position(is_alike)
            {
                *detail = unnamed.remove(index);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_alike_vms_the_one_that_survives_the_cleanup_is_named() {
        let mut failure = Failure {
            stage: Stage::Create,
            problem: String::new(),
            details: vec!["+ vm 8".into(), "+ disk 3".into(), "+ address 1".into()],
            advice: None,
            follows_crash: true,
        };
        failure.name_leaks(&Leftovers {
            objects: Vec::new(),
            backend: vec!["+ disk 2".into(), "+ disk 3".into(), "+ vm 7".into()],
        });
        assert_eq!(failure.details, ["+ vm 7", "+ disk 3", "+ address 1"]);
    }
}
