//! capwasm beside the best peer, as an SVG with one panel for each figure.

use clap::ValueEnum;

use super::targets::against_peer;
use crate::{
    results::{Results, rounded},
    work::{CPU, MEMORY, Work, life},
};

const PANELS: [&str; 4] = [life::TIME, life::WRITES, CPU, MEMORY];
const SERIES: [(&str, &str); 2] = [("capwasm", "#2563eb"), ("the better peer", "#9ca3af")];

const MARGIN: usize = 100;
const PANEL: usize = 200;
const LONGEST_BAR: f64 = 145.0;
const TOP: usize = 36;
const ROW: usize = 40;
const BAR: usize = 14;

pub fn chart(results: &Results) -> String {
    let mut works = Work::value_variants().to_vec();
    works.retain(|&work| against_peer(results, work, life::TIME).is_some());
    let mut shapes = Vec::new();
    for (row, work) in works.iter().enumerate() {
        shapes.push(text(10, TOP + row * ROW + BAR + 4, &work.to_string()));
    }
    for (column, title) in PANELS.into_iter().enumerate() {
        let x = MARGIN + column * PANEL;
        shapes.push(format!(
            r#"<g font-weight="bold">{}</g>"#,
            text(x, 22, title)
        ));
        let pair = |&work| {
            against_peer(results, work, title)
                .map(<[_; 2]>::from)
                .unwrap_or_default()
        };
        let pairs = Vec::from_iter(works.iter().map(pair));
        let most = pairs.as_flattened().iter().copied().fold(0.0, f64::max);
        for (index, &value) in pairs.as_flattened().iter().enumerate() {
            let y = TOP + index / 2 * ROW + index % 2 * (BAR + 1);
            let length = (value / most * LONGEST_BAR).ceil() as usize;
            shapes.push(bar(x, y, length, SERIES[index % 2].1, &rounded(value)));
        }
    }
    let legend = TOP + works.len() * ROW;
    for (column, (name, colour)) in SERIES.into_iter().enumerate() {
        shapes.push(bar(MARGIN + column * PANEL / 2, legend, BAR, colour, name));
    }
    let width = MARGIN + PANELS.len() * PANEL;
    let height = legend + ROW * 2 / 3;
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
{}
</svg>
"#,
        shapes.join("\n")
    )
}

fn bar(x: usize, y: usize, length: usize, colour: &str, label: &str) -> String {
    let label = text(x + length + 4, y + BAR - 3, label);
    format!(r#"<rect x="{x}" y="{y}" width="{length}" height="{BAR}" fill="{colour}"/>{label}"#)
}

fn text(x: usize, y: usize, words: &str) -> String {
    format!(r#"<text x="{x}" y="{y}">{words}</text>"#)
}
