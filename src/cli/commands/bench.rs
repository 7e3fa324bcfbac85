use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::json;
use crate::cli::arguments::{EngineChoice, Machine, Source, TargetChoice};
use crate::cli::inputs::Inputs;
use crate::cli::report::ReportFile;
use crate::cli::terminal::count;
use crate::cli::{Outcome, files};
use crate::{Error, KernelTime, Timing};

#[derive(Args)]
#[command(mut_arg("report", |report| report.conflicts_with("reference")))]
pub struct Bench {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    choice: TargetChoice,
    /// Inferences to time
    #[arg(long, value_name = "N", default_value = "100")]
    iterations: NonZeroUsize,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    engine: EngineChoice,
    #[command(flatten)]
    machine: Machine,
    /// Also time each kernel
    #[arg(long, conflicts_with = "reference")]
    profile: bool,
    /// Write the kernels' times as a Chrome trace
    #[arg(long, value_name = "FILE", requires = "profile")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    page: ReportFile,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

impl Bench {
    pub fn execute(self) -> Result<Outcome, Error> {
        let (options, model) = (self.machine.options()?, self.source.open()?);
        let page = self.page.draft(&self.source, None, &model, &self.choice)?;
        let mut runner = model
            .load_for(self.choice.target, self.engine.engine(), &options)
            .map_err(|error| self.source.blame(error))?;
        let sets = if self.inputs.is_empty() { Vec::new() } else { self.inputs.sets(runner.inputs())? };
        let inputs = match &sets[..] {
            [] => model.seeded_inputs(1),
            [set] => set.read(runner.inputs())?,
            _ => return Err(Error::Usage("bench takes one file for each input".into())),
        };
        let timing = runner.bench(&inputs, self.iterations.get())?;
        let is_profiled = self.profile || page.is_some();
        let kernels = is_profiled.then(|| runner.profile(&inputs, self.iterations.get())).transpose()?;
        page.zip(kernels.as_ref()).map_or(Ok(()), |(page, kernels)| page.write(&timing.overlay(kernels)))?;
        if let Some((path, kernels)) = self.trace.as_ref().zip(kernels.as_ref()) {
            let read: Vec<_> =
                sets.iter().flat_map(|set| &set.files).chain([&self.source.file]).map(PathBuf::as_path).collect();
            files::protect(&read, std::slice::from_ref(path))?;
            files::write(path, |file| file.write_all(trace(kernels).as_bytes()))?;
        }
        let report = Report { timing, kernels: kernels.filter(|_| self.profile) };
        Ok(Outcome::fine(if self.json { json(&report) } else { report.text() }))
    }
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    timing: Timing,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernels: Option<Vec<KernelTime>>,
}

impl Report {
    fn text(&self) -> String {
        let Timing { isa, iterations, median_ms, min_ms, max_ms } = self.timing;
        let (table, runs) = (self.kernels.as_deref().map(table).unwrap_or_default(), count(iterations, "inference"));
        format!("{table}{median_ms:.4} ms, the median of {runs} from {min_ms:.4} to {max_ms:.4} ms ({isa})\n")
    }
}

fn table(kernels: &[KernelTime]) -> String {
    let total: f64 = kernels.iter().map(|kernel| kernel.median_ms).sum();
    let row = |KernelTime { kernel, layers, median_ms, share_of_peak, .. }: &KernelTime| {
        let peak = share_of_peak.map_or(String::new(), |share| format!("{:.0}%", 100.0 * share));
        format!("{median_ms:9.4} {:5.1}% {peak:>7}  {kernel:12} {layers:?}\n", 100.0 * median_ms / total)
    };
    "       ms of run of peak  kernel       layers\n".to_owned() + &kernels.iter().map(row).collect::<String>()
}

/// The median times, laid end to end in microseconds.
fn trace(kernels: &[KernelTime]) -> String {
    let events = kernels.iter().scan(0.0, |end, kernel| {
        let (start, duration) = (*end, 1e3 * kernel.median_ms);
        *end += duration;
        Some(json!({ "name": kernel.kernel, "ph": "X", "pid": 0, "tid": 0, "ts": start, "dur": duration, "args": kernel }))
    });
    json(&json!({ "traceEvents": events.collect::<Vec<_>>() }))
}
