use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::json;
use crate::cli::terminal::count;
use crate::cli::{Outcome, Status, terminal};
use crate::{Change, Error, Model};

#[derive(Args)]
pub struct Diff {
    /// A TOSA graph as .tosa or text, or a model, which is lowered
    before: PathBuf,
    /// The graph to compare it with
    after: PathBuf,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    same: bool,
    changes: Vec<Change>,
}

impl Diff {
    pub fn execute(self) -> Result<Outcome, Error> {
        let open = |path| Model::open(path, &Default::default())?.lower().map_err(|error| Error::in_file(path, error));
        let changes = crate::diff(&*open(&self.before)?, &*open(&self.after)?);
        let report = Report { same: changes.is_empty(), changes };
        let status = if report.same { Status::Fine } else { Status::Wrong };
        Ok(Outcome { report: if self.json { json(&report) } else { terminal::changes(text(&report)) }, status })
    }
}

fn text(report: &Report) -> String {
    if report.same {
        return "the graphs have the same structure and constants\n".into();
    }
    let group = |changes: &[Change]| {
        format!("@ {}\n{}", changes[0].place(), changes.iter().map(Change::to_string).collect::<String>())
    };
    let groups: String = report.changes.chunk_by(|a, b| a.place() == b.place()).map(group).collect();
    format!("{groups}{}\n", count(report.changes.len(), "difference"))
}
