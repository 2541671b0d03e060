//! The figures of every repeat, kept on disk as they come.

use std::{
    fmt,
    fs::File,
    io::{BufReader, Write},
    path::Path,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::work::Work;

/// What one repeat measured, by title and in the order in which it is shown.
#[derive(Default, Serialize, Deserialize)]
pub struct Figures(Vec<(String, f64)>);

impl Figures {
    pub fn add(&mut self, title: impl Into<String>, value: f64) {
        self.0.push((title.into(), value));
    }

    /// The median, p90 and p99 of some durations.
    pub fn add_percentiles(&mut self, title: &str, mut values: Vec<f64>) {
        values.sort_by(f64::total_cmp);
        for percent in [50, 90, 99] {
            let rank = (values.len() * percent).div_ceil(100);
            self.add(format!("{title}, p{percent}"), values[rank - 1]);
        }
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = |(title, value): &(String, f64)| format!("{title}: {}", rounded(*value));
        f.write_str(&Vec::from_iter(self.0.iter().map(each)).join("; "))
    }
}

/// One figure over its repeats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        let last = values.len().checked_sub(1)?;
        Some(Self {
            least: values[0],
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            most: values[last],
        })
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, median, most] = [self.least, self.median, self.most].map(rounded);
        if least == most {
            f.write_str(&median)
        } else {
            write!(f, "{median} ({least}–{most})")
        }
    }
}

/// Rounds to three digits, or to a whole number if that has more.
pub fn rounded(value: f64) -> String {
    let decimals = match value.fract() {
        0.0 => 0.0,
        _ => (2.0 - value.abs().log10().floor()).max(0.0),
    };
    format!("{value:.*}", decimals as usize)
}

#[derive(Serialize, Deserialize)]
struct Repeat {
    work: Work,
    contender: String,
    figures: Result<Figures, String>,
}

pub struct Results {
    repeats: Vec<Repeat>,
    file: File,
}

impl Results {
    pub fn open(path: &Path, resume: bool) -> Result<Self> {
        let open = || {
            let file = File::options()
                .create(true)
                .read(true)
                .append(true)
                .open(path)?;
            if !resume {
                file.set_len(0)?;
            }
            let lines = serde_json::Deserializer::from_reader(BufReader::new(&file));
            let repeats = lines.into_iter().collect::<Result<_, _>>()?;
            anyhow::Ok(Self { repeats, file })
        };
        open().with_context(|| format!("opening {}", path.display()))
    }

    pub fn add(&mut self, work: Work, contender: &str, figures: Result<Figures>) -> Result<()> {
        let repeat = Repeat {
            work,
            contender: contender.into(),
            figures: figures.map_err(|error| format!("{error:#}")),
        };
        writeln!(self.file, "{}", serde_json::to_string(&repeat)?)?;
        self.repeats.push(repeat);
        Ok(())
    }

    pub fn count(&self, work: Work, contender: &str) -> usize {
        self.outcomes(work, contender).count()
    }

    pub fn contenders(&self, work: Work) -> Vec<&str> {
        let repeats = self.repeats.iter().filter(|repeat| repeat.work == work);
        distinct(repeats.map(|repeat| &*repeat.contender))
    }

    pub fn titles(&self, work: Work) -> Vec<&str> {
        let contenders = self.contenders(work).into_iter();
        let figures = contenders.flat_map(|contender| self.figures(work, contender));
        distinct(figures.map(|(title, _)| &**title))
    }

    /// Returns the spread over the repeats that did not fail.
    pub fn spread(&self, work: Work, contender: &str, title: &str) -> Option<Spread> {
        let figures = self.figures(work, contender);
        Spread::of(figures.filter(|(it, _)| it == title).map(|figure| figure.1))
    }

    pub fn failures(&self, work: Work, contender: &str) -> Vec<&str> {
        let outcomes = self.outcomes(work, contender);
        Vec::from_iter(outcomes.filter_map(|outcome| Some(&**outcome.as_ref().err()?)))
    }

    fn figures(&self, work: Work, contender: &str) -> impl Iterator<Item = &(String, f64)> {
        let finished = self.outcomes(work, contender).flatten();
        finished.flat_map(|figures| &figures.0)
    }

    fn outcomes(
        &self,
        work: Work,
        contender: &str,
    ) -> impl Iterator<Item = &Result<Figures, String>> {
        self.repeats
            .iter()
            .filter(move |repeat| repeat.work == work && repeat.contender == contender)
            .map(|repeat| &repeat.figures)
    }
}

fn distinct<'a>(all: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    all.filter(|&one| seen.insert(one)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_shows_its_median_and_its_ends_to_three_digits() {
        let shown = |values: &[f64]| Spread::of(values.iter().copied()).unwrap().to_string();
        assert_eq!(shown(&[1234.5, 0.012345, 9.876]), "9.88 (0.0123–1234)");
        assert_eq!(shown(&[4.0, 1.0]), "2.50 (1–4)");
        assert_eq!(shown(&[0.0, 0.0, 0.0]), "0");
    }

    #[test]
    fn a_percentile_is_the_least_value_that_covers_its_share() {
        let mut figures = Figures::default();
        figures.add_percentiles("t", (1..=200).rev().map(f64::from).collect());
        assert_eq!(figures.to_string(), "t, p50: 100; t, p90: 180; t, p99: 198");
    }
}
