use std::sync::Arc;

use clap::Args;
use serde::Serialize;

use super::json;
use crate::cli::arguments::{LevelName, Source, TargetChoice};
use crate::cli::terminal::{bad, count, good};
use crate::cli::{Outcome, Status};
use crate::tosa::verify::{Level, Requirements};
use crate::tosa::{Fault, Faults, Graph, flatbuffer};
use crate::{Error, Model, Target};

#[derive(Args)]
pub struct Validate {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    choice: TargetChoice,
    /// The level whose limits the graph must keep
    #[arg(long, default_value = "8k", ignore_case = true, conflicts_with = "target")]
    level: LevelName,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
pub struct Report {
    valid: bool,
    faults: Vec<Fault>,
    /// Of a valid graph.
    #[serde(flatten)]
    requirements: Option<Requirements>,
}

impl Validate {
    pub fn execute(self) -> Result<Outcome, Error> {
        let lower = |model: Model| self.choice.lower(&model).map_err(|error| self.source.blame(error));
        let report = report(self.source.open().and_then(lower), self.choice.target, self.level.into())?;
        let status = if report.valid { Status::Fine } else { Status::BadInput };
        Ok(Outcome { report: if self.json { json(&report) } else { text(&report) }, status })
    }
}

/// Judges what came of reading a file and lowering it for `target`. Errors other than broken rules are passed on.
pub fn report(lowered: Result<Arc<Graph>, Error>, target: Option<Target>, level: Level) -> Result<Report, Error> {
    let level = target.map_or(level, |target| target.level());
    let verdict = match lowered {
        Ok(graph) if target.is_some() => Ok(Requirements::of(&graph)),
        Ok(graph) => level.check(&graph).map(|()| Requirements::of(&graph)),
        Err(error) => match error.cause() {
            Error::Tosa(flatbuffer::Error::Invalid { faults: Faults(faults), graph })
            | Error::Text(crate::tosa::text::Error::Invalid { faults: Faults(faults), graph }) => {
                let over_limits = level.check(graph).err().unwrap_or_default();
                Err(Faults([faults.clone(), over_limits.0].concat()))
            }
            Error::BeyondTarget { faults, .. } => Err(faults.clone()),
            _ => return Err(error),
        },
    };
    Ok(Report {
        valid: verdict.is_ok(),
        faults: verdict.clone().err().unwrap_or_default().0,
        requirements: verdict.ok(),
    })
}

/// The report for people.
pub fn text(report: &Report) -> String {
    let Some(Requirements { profiles, extensions, level }) = &report.requirements else {
        let faults: String = report.faults.iter().map(|fault| format!("  {fault}\n")).collect();
        return format!("{} {}\n{faults}", bad("invalid:"), count(report.faults.len(), "fault"));
    };
    let list = |names: Vec<String>, empty: &str| if names.is_empty() { empty.into() } else { names.join(", ") };
    let profiles = list(profiles.iter().map(ToString::to_string).collect(), "either");
    let extensions = list(extensions.iter().map(ToString::to_string).collect(), "none");
    format!("{} TOSA 1.0\nprofiles: {profiles}\nextensions: {extensions}\nlevel: {level}\n", good("valid"))
}
