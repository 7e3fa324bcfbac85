//! Output for people: plurals, and on a terminal colour and progress bars.

use std::fmt::Display;

use console::style;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// `1 layer`, `2 layers`
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn good(text: impl Display) -> impl Display {
    style(text).green().bold()
}

pub fn bad(text: impl Display) -> impl Display {
    style(text).red().bold()
}

/// A report with its `-` lines in red and its `+` lines in green.
pub fn changes(report: String) -> String {
    let paint = |line: &str| match line.get(..2) {
        Some("- ") => format!("{}\n", style(line).red()),
        Some("+ ") => format!("{}\n", style(line).green()),
        _ => format!("{line}\n"),
    };
    report.split_terminator('\n').map(paint).collect()
}

/// A bar on standard error, which is cleared when it is dropped. One input needs none.
pub fn progress(inputs: usize) -> ProgressBar {
    let look =
        ProgressStyle::with_template("{wide_bar} {pos}/{len} inputs, {eta} left").expect("the template is valid");
    let bar = if inputs > 1 { ProgressBar::new(inputs as u64) } else { ProgressBar::hidden() };
    bar.with_style(look).with_finish(ProgressFinish::AndClear)
}
