use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use tosakit::{CheckOptions, CheckReport, Error, Model, Port};

use super::{count, json};
use crate::arguments::{Machine, Source};
use crate::inputs::Inputs;
use crate::{Outcome, Status};

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    source: Source,
    /// Check this file instead of a fresh lowering
    #[arg(long, value_name = "FILE")]
    tosa: Option<PathBuf>,
    #[command(flatten)]
    inputs: Inputs,
    /// How many sets of random inputs to try when none is given
    #[arg(long, value_name = "N", default_value = "60")]
    trials: NonZeroUsize,
    /// The seed of the random inputs
    #[arg(long, value_name = "N", default_value_t = CheckOptions::default().seed)]
    seed: u64,
    /// How far floats may differ, as a share of their tensor's largest magnitude
    #[arg(long, value_name = "SHARE", default_value_t = CheckOptions::default().tolerance, value_parser = share)]
    tolerance: f64,
    #[command(flatten)]
    machine: Machine,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a number from 0 to 1")
}

impl Check {
    pub fn execute(self) -> Result<Outcome, Error> {
        let (runtime, model) = (self.machine.options()?, self.source.open()?);
        let tosa = self.tosa.as_ref().map(|path| Model::open(path, &Default::default())?.lower()).transpose()?;
        let inputs = match &model {
            Model::Layers(graph) if !self.inputs.is_empty() => {
                let ports = Port::of_layers(graph, &graph.inputs());
                self.inputs.sets(&ports)?.iter().map(|set| set.read(&ports)).collect::<Result<_, _>>()?
            }
            _ => Vec::new(),
        };
        let options = CheckOptions {
            tosa,
            inputs,
            trials: self.trials.get(),
            seed: self.seed,
            tolerance: self.tolerance,
            runtime,
            ..Default::default()
        };
        let report = model.check(&options).map_err(|error| self.source.blame(error))?;
        let status = if report.difference.is_some() { Status::Wrong } else { Status::Fine };
        Ok(Outcome { report: if self.json { json(&report) } else { text(&report) }, status })
    }
}

fn text(report: &CheckReport) -> String {
    let CheckReport { isa, layers, layers_compared, trials, .. } = *report;
    let Some(difference) = &report.difference else {
        let compared =
            if layers_compared == layers { format!("all {layers}") } else { format!("{layers_compared} of {layers}") };
        let unmatched = if layers_compared == layers { "" } else { "; the others have no TOSA tensor of their own" };
        return format!(
            "ok: TOSA equals the native run in {compared} layers, on {} ({isa}){unmatched}\n",
            count(trials, "input")
        );
    };
    format!("first difference in {difference}\n")
}
