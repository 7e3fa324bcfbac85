use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use tosakit::Error;

use super::json;
use crate::arguments::{EngineChoice, Inputs, Machine, Source};
use crate::{Outcome, files};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write output_0.npy, output_1.npy, ...
    #[arg(long, short, value_name = "DIR", default_value = ".")]
    output_dir: PathBuf,
    /// Run this many times, keeping state, and write the last outputs
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroUsize,
    #[command(flatten)]
    engine: EngineChoice,
    #[command(flatten)]
    machine: Machine,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

impl Run {
    pub fn execute(self) -> Result<Outcome, Error> {
        let (options, model) = (self.machine.options()?, self.source.open()?);
        let mut runner = model.load(self.engine.engine(), &options).map_err(|error| self.source.blame(error))?;
        drop(model);
        let inputs = self.inputs.read(runner.inputs())?;
        let paths: Vec<PathBuf> =
            (0..runner.outputs().len()).map(|index| self.output_dir.join(format!("output_{index}.npy"))).collect();
        files::protect(&[self.inputs.paths(runner.inputs())?, vec![&self.source.file]].concat(), &paths)?;

        for _ in 1..self.repeat.get() {
            runner.run(&inputs)?;
        }
        let outputs = runner.run(&inputs)?;
        std::fs::create_dir_all(&self.output_dir).map_err(|error| Error::in_file(&self.output_dir, error))?;
        paths.iter().zip(&outputs).try_for_each(|(path, output)| files::write_tensor(path, output))?;

        let written = paths.iter().map(|path| path.to_string_lossy()).zip(runner.outputs());
        Ok(Outcome::fine(if self.json {
            let entry = |(file, port): (_, &tosakit::Port)| serde_json::json!({ "file": file, "name": port.name, "dtype": port.ty.dtype, "shape": port.ty.shape });
            json(&serde_json::json!({ "outputs": written.map(entry).collect::<Vec<_>>() }))
        } else {
            written.map(|(file, port)| format!("{file}: {:?} {}\n", port.name, port.ty)).collect()
        }))
    }
}
