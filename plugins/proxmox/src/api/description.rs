//! A VM's description, which holds the user's notes and a line with the owner's mark.
//!
//! It is the only free text that the clone call takes. A clone that is given none inherits its
//! source's, so the line names the VM that it was written for, and means nothing on any other.

const PREFIX: &str = "capwasm mark of VM ";

#[derive(Debug, PartialEq, Eq)]
pub struct Description {
    /// The description without the lines that hold marks.
    pub notes: String,
    pub mark: Option<String>,
}

impl Description {
    pub fn parse(text: &str, vm_id: u64) -> Self {
        let own_prefix = format!("{PREFIX}{vm_id}: ");
        let (marks, notes): (Vec<&str>, Vec<&str>) = text
            .lines()
            .partition(|line| line.trim().starts_with(PREFIX));
        let mut marks = marks.into_iter().rev();
        let mark = marks.find_map(|line| line.trim().strip_prefix(&own_prefix));
        Self {
            notes: notes.join("\n").trim_end().to_owned(),
            mark: mark.map(str::to_owned),
        }
    }

    /// Builds the description of the VM with this ID. Any mark in `notes` is left out.
    pub fn text(notes: &str, mark: Option<&str>, vm_id: u64) -> String {
        let notes = Self::parse(notes, vm_id).notes;
        match mark {
            Some(mark) if notes.is_empty() => format!("{PREFIX}{vm_id}: {mark}"),
            Some(mark) => format!("{notes}\n\n{PREFIX}{vm_id}: {mark}"),
            None => notes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_and_mark_come_back_as_they_were_written() {
        for notes in ["", "one", "# Title\n\n  two: lines"] {
            let text = Description::text(notes, Some("a/b/01"), 100);
            for stored in [format!("{text}\n"), text.replace('\n', "\r\n")] {
                let read = Description::parse(&stored, 100);
                assert_eq!(
                    (&*read.notes, read.mark.as_deref()),
                    (notes, Some("a/b/01"))
                );
            }
        }
    }

    #[test]
    fn an_inherited_mark_is_ignored_and_not_copied() {
        let source = Description::text("notes", Some("a/b/01"), 100);
        assert_eq!(Description::parse(&source, 1000).mark, None);
        assert_eq!(
            Description::text(&source, Some("c/d/02"), 101),
            "notes\n\ncapwasm mark of VM 101: c/d/02"
        );
        assert_eq!(Description::text(&source, None, 100), "notes");
    }
}
