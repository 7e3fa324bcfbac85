use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::json;
use crate::cli::arguments::{EngineChoice, Machine, Source, TargetChoice};
use crate::cli::inputs::{InputSet, Inputs};
use crate::cli::terminal::count;
use crate::cli::{Outcome, files, terminal};
use crate::{Error, Model, Port, Runner, Tensor, dump_name};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    choice: TargetChoice,
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write output_0.npy, output_1.npy, ...
    #[arg(long, short, value_name = "DIR", default_value = ".")]
    output_dir: PathBuf,
    /// Also write the inputs and every layer's result to this folder
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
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
        let (mut options, model) = (self.machine.options()?, self.source.open()?);
        let sets = self.inputs.sets(&model.inputs());
        options.runs_once = self.repeat.get() == 1 && matches!(sets.as_deref(), Ok([_]));
        let load = if self.dump.is_some() { Model::load_observed } else { Model::load_for };
        let loaded = load(&model, self.choice.target, self.engine.engine(), &options);
        let mut runner = loaded.map_err(|error| self.source.blame(error))?;
        drop(model);
        // A model that cannot run is reported before its inputs are.
        let (sets, outputs) = (sets?, runner.outputs().to_vec());
        let variables: Vec<Port> = runner.variables().cloned().collect();
        if variables.is_empty() && (self.load_state.is_some() || self.save_state.is_some()) {
            return Err(self
                .source
                .blame(Error::Usage("the model has no state; leave out --load-state and --save-state".into())));
        }
        let state_files = |folder: &Option<PathBuf>| {
            folder.iter().flat_map(|folder| numbered(folder, "state", variables.len())).collect()
        };
        let [loaded, saved]: [Vec<PathBuf>; 2] = [&self.load_state, &self.save_state].map(state_files);
        let written: Vec<PathBuf> = sets.iter().flat_map(|set| self.output_files(&runner, set)).collect();
        let dumped: Vec<PathBuf> = sets.iter().flat_map(|set| self.dump_files(&runner, set)).collect();
        let read: Vec<_> =
            sets.iter().flat_map(|set| &set.files).chain([&self.source.file]).map(PathBuf::as_path).collect();
        files::protect(&read, &[&written[..], &dumped, &saved].concat())?;

        for (path, port) in loaded.iter().zip(&variables) {
            runner.set_variable(&port.name, files::read_tensor(path, &port.ty)?)?;
        }
        let progress = terminal::progress(sets.len());
        runner.for_each(&sets, |runner, set| self.infer(runner, set).map(|()| progress.inc(1)))?;
        for (path, port) in saved.iter().zip(&variables) {
            let value = runner
                .variable(&port.name)?
                .ok_or_else(|| Error::Usage(format!("variable {:?} has no value", port.name)))?;
            write(path, value)?;
        }

        let written = written.iter().map(|path| path.to_string_lossy()).zip(outputs.iter().cycle());
        let report = if self.json {
            let entry = |(file, port): (_, &Port)| json!({ "file": file, "name": port.name, "dtype": port.ty.dtype, "shape": port.ty.shape });
            let mut report = json!({ "outputs": written.map(entry).collect::<Vec<_>>() });
            if self.dump.is_some() {
                let files = dumped.iter().map(|path| path.to_string_lossy());
                report["dump"] = files.zip(dumped_ports(&runner).cycle()).map(entry).collect();
            }
            json(&report)
        } else {
            let dump =
                self.dump.iter().map(|folder| format!("{}: {}\n", folder.display(), count(dumped.len(), "tensor")));
            written.map(|(file, port)| format!("{file}: {:?} {}\n", port.name, port.ty)).chain(dump).collect()
        };
        // The process is about to end, which frees the plan faster.
        std::mem::forget(runner);
        Ok(Outcome::fine(report))
    }

    fn output_files(&self, runner: &Runner, set: &InputSet) -> Vec<PathBuf> {
        numbered(&folder_for(set, &self.output_dir), "output", runner.outputs().len())
    }

    fn dump_files(&self, runner: &Runner, set: &InputSet) -> Vec<PathBuf> {
        let Some(folder) = self.dump.as_ref().map(|dump| folder_for(set, dump)) else { return Vec::new() };
        let file = |(position, port): (usize, &Port)| folder.join(dump_name(position, &port.name) + ".npy");
        dumped_ports(runner).enumerate().map(file).collect()
    }

    fn infer(&self, runner: &mut Runner, set: &InputSet) -> Result<(), Error> {
        let (inputs, mut outputs) = (set.read(runner.inputs())?, Vec::new());
        for _ in 0..self.repeat.get() {
            outputs = runner.run(&inputs).map_err(|error| match &set.name {
                Some(name) => Error::in_file(Path::new(name), error),
                None => error,
            })?;
        }
        let (outputs, observed) = outputs.split_at(runner.outputs().len());
        let dumped = self.dump_files(runner, set).into_iter().zip(inputs.iter().chain(observed));
        self.output_files(runner, set)
            .into_iter()
            .zip(outputs)
            .chain(dumped)
            .try_for_each(|(path, own)| write(&path, own))
    }
}

fn dumped_ports(runner: &Runner) -> impl Iterator<Item = &Port> + Clone {
    runner.inputs().iter().chain(runner.observed())
}

fn folder_for(set: &InputSet, parent: &Path) -> PathBuf {
    set.name.as_ref().map_or(parent.into(), |name| parent.join(Path::new(name).with_extension("")))
}

fn numbered(folder: &Path, stem: &str, count: usize) -> Vec<PathBuf> {
    (0..count).map(|index| folder.join(format!("{stem}_{index}.npy"))).collect()
}

fn write(path: &Path, tensor: &Tensor) -> Result<(), Error> {
    files::make_folder(path.parent().unwrap_or(path))?;
    files::write_tensor(path, tensor)
}
