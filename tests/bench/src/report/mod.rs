//! The results for people to read.

mod chart;
mod targets;

use clap::ValueEnum;

pub use self::chart::chart;
use crate::{
    results::{Results, rounded},
    work::Work,
};

const MIN_REPEATS: usize = 3;

pub fn markdown(results: &Results) -> String {
    let mut text = String::from("## Targets\n\n");
    let rows = targets::all(results).into_iter().map(|target| {
        // With a peer's repeats missing, a ratio may be against a slower peer.
        let work = target.work;
        let contenders = results.contenders(target.work);
        let has_failed = |it: &&str| !results.failures(work, it).is_empty();
        let is_short = |it: &&str| results.count(work, it) < MIN_REPEATS;
        let verdict = if contenders.iter().any(has_failed) {
            "a repeat failed"
        } else if contenders.iter().any(is_short) {
            "too few repeats"
        } else if target.value <= target.most {
            "met"
        } else {
            "missed"
        };
        let value = rounded(target.value);
        let most = rounded(target.most);
        vec![
            target.measure,
            format!("`{work}`"),
            value,
            most,
            verdict.into(),
        ]
    });
    text += &table(&["Measure", "Work", "Measured", "At most", ""], rows);
    for &work in Work::value_variants() {
        let contenders = results.contenders(work);
        if contenders.is_empty() {
            continue;
        }
        text += &format!("\n### `{work}`: {}\n\n", work.title());
        let rows = results.titles(work).into_iter().map(|title| {
            let spreads = contenders.iter().map(|it| results.spread(work, it, title));
            let cells = spreads.map(|it| it.map(|it| it.to_string()).unwrap_or_default());
            [title.to_owned()].into_iter().chain(cells).collect()
        });
        text += &table(&[&[""], &*contenders].concat(), rows);
        for contender in contenders {
            for failure in results.failures(work, contender) {
                text += &format!("\nA repeat of {contender} failed: {failure}.\n");
            }
        }
    }
    text
}

fn table(head: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rule = "---|".repeat(head.len());
    let rows = String::from_iter(rows.map(|cells| format!("| {} |\n", cells.join(" | "))));
    format!("| {} |\n|{rule}\n{rows}", head.join(" | "))
}
