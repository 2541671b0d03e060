//! Progress that redraws itself on a terminal, and is plain lines anywhere else.

use std::{
    env,
    io::{IsTerminal, stdout},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const INDENT: &str = "    ";

#[derive(Clone, Copy)]
pub enum Style {
    Green = 32,
    Yellow = 33,
    Dim = 2,
    Bold = 1,
}

/// A line of a table.
#[derive(Clone, PartialEq)]
pub struct Row {
    pub text: String,
    pub is_done: bool,
}

pub struct Screen {
    can_redraw: bool,
    has_colour: bool,
}

impl Screen {
    pub fn on_stdout() -> Self {
        let can_redraw =
            stdout().is_terminal() && env::var("TERM").is_ok_and(|term| term != "dumb");
        Self {
            can_redraw,
            has_colour: can_redraw && env::var_os("NO_COLOR").is_none(),
        }
    }

    pub fn paint(&self, style: Style, text: &str) -> String {
        if self.has_colour {
            format!("\x1b[{}m{text}\x1b[0m", style as u8)
        } else {
            text.into()
        }
    }

    /// Prints lines that belong to the step above.
    pub fn detail(&self, text: &str) {
        for line in text.lines() {
            println!("{INDENT}{}", self.paint(Style::Dim, line));
        }
    }

    pub fn step(&self, title: &str) -> Step<'_> {
        let spinner = self.can_redraw.then(|| {
            let style = ProgressStyle::with_template("{spinner:.cyan} {prefix}{msg}")
                .expect("a valid template");
            let spinner = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout())
                .with_style(style.tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ "))
                .with_prefix(title.to_owned());
            spinner.enable_steady_tick(Duration::from_millis(80));
            spinner
        });
        if spinner.is_none() {
            println!("· {title}");
        }
        Step {
            screen: self,
            spinner,
            started: Instant::now(),
            rows: Vec::new(),
            table: String::new(),
        }
    }
}

/// A step of the demo that is in progress.
pub struct Step<'a> {
    screen: &'a Screen,
    spinner: Option<ProgressBar>,
    started: Instant,
    rows: Vec<Row>,
    /// The table as it was last drawn.
    table: String,
}

impl Step<'_> {
    /// Redraws the step's table, or where that cannot be done prints the rows that changed.
    pub fn show(&mut self, header: &str, rows: Vec<Row>) {
        if let Some(spinner) = &self.spinner {
            self.table = format!("\n{INDENT}{}", self.screen.paint(Style::Dim, header));
            for row in &rows {
                let style = if row.is_done {
                    Style::Green
                } else {
                    Style::Yellow
                };
                self.table += &format!("\n{INDENT}{}", self.screen.paint(style, &row.text));
            }
            spinner.set_message(self.table.clone());
        } else {
            if self.rows.is_empty() && !rows.is_empty() {
                self.screen.detail(header);
            }
            for row in rows.iter().filter(|row| !self.rows.contains(row)) {
                self.screen.detail(&row.text);
            }
        }
        self.rows = rows;
    }

    pub fn done(mut self, result: &str) {
        self.clear();
        let tick = self.screen.paint(Style::Green, "✓");
        let took = format!("{:.1} s", self.started.elapsed().as_secs_f32());
        println!(
            "{tick} {result} {}{}",
            self.screen.paint(Style::Dim, &format!("({took})")),
            self.table
        );
    }

    fn clear(&mut self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        self.clear();
    }
}
