use std::num::NonZeroUsize;

use clap::Args;
use tosakit::{Error, Timing};

use super::{count, json};
use crate::Outcome;
use crate::arguments::{EngineChoice, Inputs, Machine, Source};

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    source: Source,
    /// Inferences to time
    #[arg(long, value_name = "N", default_value = "100")]
    iterations: NonZeroUsize,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    engine: EngineChoice,
    #[command(flatten)]
    machine: Machine,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

impl Bench {
    pub fn execute(self) -> Result<Outcome, Error> {
        let (options, model) = (self.machine.options()?, self.source.open()?);
        let mut runner = model.load(self.engine.engine(), &options).map_err(|error| self.source.blame(error))?;
        let inputs = if self.inputs.is_empty() { model.seeded_inputs(1) } else { self.inputs.read(runner.inputs())? };
        let timing = runner.bench(&inputs, self.iterations.get())?;
        let Timing { isa, iterations, median_ms, min_ms, max_ms } = timing;
        let runs = count(iterations, "inference");
        let text = || format!("{median_ms:.4} ms, the median of {runs} from {min_ms:.4} to {max_ms:.4} ms ({isa})\n");
        Ok(Outcome::fine(if self.json { json(&timing) } else { text() }))
    }
}
