//! A VM's description, which holds the user's notes and the plugin's lines, such as the mark.
//!
//! It is the only free text that the clone call takes. A clone that is given none inherits its
//! source's, so each line names the VM that it was written for, and means nothing on any other.

const MARK: &str = "capwasm mark of VM ";
const BOOTED: &str = "capwasm has bootstrapped VM ";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Description {
    /// The description without the plugin's lines.
    pub notes: String,
    pub mark: Option<String>,
    /// Whether the VM has booted from its ISO, which has been ejected since.
    pub has_booted: bool,
}

impl Description {
    pub fn parse(text: &str, vm_id: u64) -> Self {
        let is_ours = |line: &&str| [MARK, BOOTED].iter().any(|it| line.trim().starts_with(it));
        let (ours, notes): (Vec<&str>, Vec<&str>) = text.lines().partition(is_ours);
        let mut ours = ours.into_iter().rev().map(str::trim);
        let has_booted = ours.clone().any(|line| line == format!("{BOOTED}{vm_id}"));
        let mark = ours.find_map(|line| line.strip_prefix(&format!("{MARK}{vm_id}: ")));
        Self {
            notes: notes.join("\n").trim_end().to_owned(),
            mark: mark.map(str::to_owned),
            has_booted,
        }
    }

    /// Builds the text for the VM with this ID. Any of the plugin's lines in `notes` is left out.
    pub fn text(&self, vm_id: u64) -> String {
        let paragraphs = [
            Some(Self::parse(&self.notes, vm_id).notes).filter(|it| !it.is_empty()),
            self.mark.as_ref().map(|it| format!("{MARK}{vm_id}: {it}")),
            self.has_booted.then(|| format!("{BOOTED}{vm_id}")),
        ];
        Vec::from_iter(paragraphs.into_iter().flatten()).join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(notes: &str, mark: &str, has_booted: bool) -> Description {
        Description {
            notes: notes.to_owned(),
            mark: Some(mark.to_owned()),
            has_booted,
        }
    }

    #[test]
    fn notes_and_mark_come_back_as_they_were_written() {
        for notes in ["", "one", "# Title\n\n  two: lines"] {
            let written = marked(notes, "a/b/01", notes.is_empty());
            let text = written.text(100);
            for stored in [format!("{text}\n"), text.replace('\n', "\r\n")] {
                assert_eq!(Description::parse(&stored, 100), written);
            }
        }
    }

    #[test]
    fn inherited_lines_are_ignored_and_not_copied() {
        let source = marked("notes", "a/b/01", true).text(100);
        let inherited = Description::parse(&source, 1000);
        assert_eq!((inherited.mark, inherited.has_booted), (None, false));
        assert_eq!(
            marked(&source, "c/d/02", false).text(101),
            "notes\n\ncapwasm mark of VM 101: c/d/02"
        );
    }
}
