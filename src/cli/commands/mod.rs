mod bench;
mod check;
mod completions;
mod diff;
mod lower;
pub mod refmodel;
mod run;
mod show;
pub mod snapshot;
mod support;
pub mod validate;

pub use bench::Bench;
pub use check::Check;
pub use completions::Completions;
pub use diff::Diff;
pub use lower::Lower;
pub use refmodel::Refmodel;
pub use run::Run;
pub use show::Show;
pub use snapshot::Snapshot;
pub use support::Support;
pub use validate::Validate;

/// A report for machines.
fn json(report: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(report).expect("reports have only plain fields") + "\n"
}
