use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use serde::Serialize;

use super::json;
use crate::cli::arguments::{Machine, Source, TargetChoice};
use crate::cli::inputs::{self, InputFiles, Inputs};
use crate::cli::report::ReportFile;
use crate::cli::{Outcome, Status, files, findings, terminal};
use crate::layers::json as layer_json;
use crate::tosa::flatbuffer;
use crate::{CheckOptions, CheckReport, Error, Model, Reproduction, Tensor};

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    choice: TargetChoice,
    /// Check this file instead of a fresh lowering; it need not have the layers' names
    #[arg(long, value_name = "FILE", conflicts_with = "target")]
    tosa: Option<PathBuf>,
    /// Check the .npy files in this folder instead: the layers' results from an NPU or a simulator
    #[arg(long, value_name = "DIR", conflicts_with_all = ["tosa", "target", "trials", "seed"])]
    against: Option<PathBuf>,
    #[command(flatten)]
    inputs: Inputs,
    /// How many sets of random inputs to try when none is given; a few extreme ones follow
    #[arg(long, value_name = "N", default_value_t = NonZeroUsize::new(CheckOptions::default().trials).expect("not 0"))]
    trials: NonZeroUsize,
    /// The seed of the first random inputs
    #[arg(long, value_name = "N", default_value_t = CheckOptions::default().seed)]
    seed: u64,
    /// How far floats may differ, as a share of their tensor's largest magnitude
    #[arg(long, value_name = "SHARE", default_value_t = CheckOptions::default().tolerance, value_parser = share)]
    tolerance: f64,
    /// Write the first wrong layer to this folder as a model of its own, with its inputs and both outputs
    #[arg(long, value_name = "DIR")]
    reproduce: Option<PathBuf>,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    page: ReportFile,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a number from 0 to 1")
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    check: CheckReport,
    /// The files of `--reproduce`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reproduction: Vec<String>,
}

impl Check {
    pub fn execute(self) -> Result<Outcome, Error> {
        let (runtime, model) = (self.machine.options()?, self.source.open()?);
        let tosa = self.tosa.as_ref().map(|path| Model::open(path, &Default::default())?.lower()).transpose()?;
        let page = self.page.draft(&self.source, self.tosa.as_deref().zip(tosa.as_ref()), &model, &self.choice)?;
        let given = match &model {
            Model::Layers(_) if !self.inputs.is_empty() => {
                let ports = model.inputs();
                Some(Arc::new(InputFiles { sets: self.inputs.sets(&ports)?, ports }))
            }
            _ => None,
        };
        let dumped = self.against.as_deref().map(inputs::dump_files).transpose()?;
        let bar = terminal::progress(given.as_ref().map_or(usize::MAX, |given| given.sets.len()));
        let options = CheckOptions {
            tosa,
            target: self.choice.target,
            inputs: Vec::new(),
            source: given.clone().map(|given| given as _),
            trials: self.trials.get(),
            seed: self.seed,
            tolerance: self.tolerance,
            progress: Some(Arc::new(move |done, total| {
                bar.set_length(total as u64);
                bar.set_position(done as u64);
            })),
            runtime,
        };
        let check = match &dumped {
            Some(files) => {
                model.check_dump(&files.iter().map(|path| named(path)).collect::<Result<Vec<_>, _>>()?, &options)
            }
            None => model.check(&options),
        };
        drop(options);
        // An input's file names itself.
        let check = check.map_err(|error| match (error, &self.against) {
            (error @ Error::InFile { .. }, _) => error,
            (error @ Error::Usage(_), Some(dump)) if matches!(model, Model::Layers(_)) => Error::in_file(dump, error),
            (error, _) => self.source.blame(error),
        })?;
        let mut report = Report { check, reproduction: Vec::new() };
        page.map_or(Ok(()), |page| page.write_check(&report.check))?;

        if let (Some(folder), Some(reproduction)) = (&self.reproduce, &report.check.reproduction) {
            let sets = given.iter().flat_map(|given| &given.sets).flat_map(|set| &set.files);
            let read = sets.chain(dumped.iter().flatten()).chain(&self.tosa).chain([&self.source.file]);
            let written = self.write(reproduction, folder, &read.map(PathBuf::as_path).collect::<Vec<_>>())?;
            report.reproduction = written.iter().map(|path| path.to_string_lossy().into()).collect();
        }
        let status = if report.check.difference.is_some() { Status::Wrong } else { Status::Fine };
        Ok(Outcome { report: if self.json { json(&report) } else { self.text(&report) }, status })
    }

    fn text(&self, Report { check, reproduction }: &Report) -> String {
        let next: String = match (&self.reproduce, &check.reproduction) {
            (None, Some(_)) => "--reproduce DIR writes this layer as a model of its own\n".into(),
            (Some(_), None) => "no layer is wrong on its own, so there is none to reproduce\n".into(),
            _ => reproduction.iter().map(|file| format!("wrote {file}\n")).collect(),
        };
        findings::text(check, if self.against.is_some() { "the dump" } else { "TOSA" }) + &next
    }

    fn write(&self, reproduction: &Reproduction, folder: &Path, read: &[&Path]) -> Result<Vec<PathBuf>, Error> {
        let Reproduction { layers, tosa, inputs, native, found } = reproduction;
        let other = if self.against.is_some() { "dump" } else { "tosa" };
        let inputs = inputs.iter().enumerate().map(|(index, input)| (format!("input_{index}.npy"), input));
        let tensors = inputs.chain([("native_output.npy".into(), native), (format!("{other}_output.npy"), found)]);
        let mut contents = vec![("layer.json".to_owned(), layer_json::write(layers).into_bytes())];
        contents.extend(tosa.as_ref().map(|tosa| ("layer.tosa".into(), flatbuffer::write(tosa))));
        for (name, tensor) in tensors {
            let mut file = Vec::new();
            crate::npy::write(tensor, &mut file)?;
            contents.push((name, file));
        }
        let paths: Vec<PathBuf> = contents.iter().map(|(name, _)| folder.join(name)).collect();
        files::protect(read, &paths)?;
        files::make_folder(folder)?;
        paths
            .iter()
            .zip(&contents)
            .try_for_each(|(path, (_, bytes))| files::write(path, |file| file.write_all(bytes)))?;
        Ok(paths)
    }
}

/// A dumped tensor, with its file's name.
fn named(path: &Path) -> Result<(String, Tensor), Error> {
    Ok((path.file_stem().unwrap_or_default().to_string_lossy().into(), files::read_any_tensor(path)?))
}
