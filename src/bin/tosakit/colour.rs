//! Colour, for a terminal only.

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::AnsiColor;

/// A report with its `-` lines in red and its `+` lines in green.
pub fn changes(report: String) -> String {
    if AutoStream::auto(std::io::stdout()).current_choice() != ColorChoice::AlwaysAnsi {
        return report;
    }
    let paint = |line: &str| {
        let style = match line.get(..2) {
            Some("- ") => AnsiColor::Red.on_default(),
            Some("+ ") => AnsiColor::Green.on_default(),
            _ => Default::default(),
        };
        format!("{style}{line}{style:#}\n")
    };
    report.lines().map(paint).collect()
}
