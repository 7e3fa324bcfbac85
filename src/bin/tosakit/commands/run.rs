use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use indicatif::ProgressBar;
use tosakit::{Error, Port, Runner};

use super::json;
use crate::arguments::{EngineChoice, Machine, Source};
use crate::inputs::{InputSet, Inputs};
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
    /// Start from the variables in this folder
    #[arg(long, value_name = "DIR")]
    load_state: Option<PathBuf>,
    /// Write the variables after the last run, as state_0.npy, state_1.npy, ...
    #[arg(long, value_name = "DIR")]
    save_state: Option<PathBuf>,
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
        let (sets, outputs) = (self.inputs.sets(runner.inputs())?, runner.outputs().to_vec());
        let variables: Vec<Port> = runner.variables().cloned().collect();
        if variables.is_empty() && (self.load_state.is_some() || self.save_state.is_some()) {
            return Err(self.source.blame(Error::Usage("the model has no state".into())));
        }
        let state_files = |folder: &Option<PathBuf>| {
            folder.iter().flat_map(|folder| numbered(folder, "state", variables.len())).collect()
        };
        let [loaded, saved]: [Vec<PathBuf>; 2] = [&self.load_state, &self.save_state].map(state_files);
        let written: Vec<PathBuf> =
            sets.iter().flat_map(|set| numbered(&self.folder_for(set), "output", outputs.len())).collect();
        let read: Vec<_> =
            sets.iter().flat_map(|set| &set.files).chain([&self.source.file]).map(PathBuf::as_path).collect();
        files::protect(&read, &[&written[..], &saved].concat())?;

        for (path, port) in loaded.iter().zip(&variables) {
            runner.set_variable(&port.name, files::read_tensor(path, &port.ty)?)?;
        }
        let progress = if sets.len() > 1 { ProgressBar::new(sets.len() as u64) } else { ProgressBar::hidden() };
        let outcome = runner.for_each(&sets, |runner, set| self.infer(runner, set).map(|()| progress.inc(1)));
        progress.finish_and_clear();
        outcome?;
        for (path, port) in saved.iter().zip(&variables) {
            let value = runner
                .variable(&port.name)?
                .ok_or_else(|| Error::Usage(format!("variable {:?} has no value", port.name)))?;
            write(path, value)?;
        }

        let written = written.iter().map(|path| path.to_string_lossy()).zip(outputs.iter().cycle());
        Ok(Outcome::fine(if self.json {
            let entry = |(file, port): (_, &Port)| serde_json::json!({ "file": file, "name": port.name, "dtype": port.ty.dtype, "shape": port.ty.shape });
            json(&serde_json::json!({ "outputs": written.map(entry).collect::<Vec<_>>() }))
        } else {
            written.map(|(file, port)| format!("{file}: {:?} {}\n", port.name, port.ty)).collect()
        }))
    }

    fn folder_for(&self, set: &InputSet) -> PathBuf {
        set.name
            .as_ref()
            .map_or(self.output_dir.clone(), |name| self.output_dir.join(Path::new(name).with_extension("")))
    }

    fn infer(&self, runner: &mut Runner, set: &InputSet) -> Result<(), Error> {
        let (inputs, mut outputs) = (set.read(runner.inputs())?, Vec::new());
        for _ in 0..self.repeat.get() {
            outputs = runner.run(&inputs).map_err(|error| match &set.name {
                Some(name) => Error::in_file(Path::new(name), error),
                None => error,
            })?;
        }
        numbered(&self.folder_for(set), "output", outputs.len())
            .iter()
            .zip(&outputs)
            .try_for_each(|(path, output)| write(path, output))
    }
}

fn numbered(folder: &Path, stem: &str, count: usize) -> Vec<PathBuf> {
    (0..count).map(|index| folder.join(format!("{stem}_{index}.npy"))).collect()
}

fn write(path: &Path, tensor: &tosakit::Tensor) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder).map_err(|error| Error::in_file(folder, error))?;
    files::write_tensor(path, tensor)
}
