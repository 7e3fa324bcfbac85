use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::Args;
use serde::Serialize;
use serde::de::IgnoredAny;

use super::json;
use crate::cli::arguments::TargetChoice;
use crate::cli::terminal::count;
use crate::cli::{Outcome, Status, files, terminal};
use crate::tosa::{Graph, text};
use crate::{Error, Model, Target, snapshot_changes};

#[derive(Args)]
pub struct Snapshot {
    /// Folders of models. The snapshot of a.tflite is a.tflite.snapshot, beside it
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Accept the changes: write the snapshots that differ or are missing
    #[arg(long)]
    update: bool,
    #[command(flatten)]
    choice: TargetChoice,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    models: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    model: String,
    state: State,
    /// The lines that differ, or the error.
    #[serde(skip_serializing_if = "String::is_empty")]
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Same,
    Updated,
    Changed,
    /// There is no snapshot.
    New,
    /// There is only a snapshot.
    Missing,
    Failed,
}

impl Snapshot {
    pub fn execute(self) -> Result<Outcome, Error> {
        let ending = ending(self.choice.target);
        let models = self.folders.iter().map(|folder| models(folder, &ending)).collect::<Result<Vec<_>, _>>()?;
        let entry = |path: &PathBuf| {
            let (state, detail) = self.compare(path).unwrap_or_else(|error| (State::Failed, error.to_string()));
            Entry { model: path.display().to_string(), state, detail }
        };
        let report = Report { models: models.iter().flatten().map(entry).collect() };
        let status = match report.number(&[State::Same, State::Updated]) {
            fine if fine == report.models.len() => Status::Fine,
            _ if report.number(&[State::Failed]) == 0 => Status::Wrong,
            _ => Status::BadInput,
        };
        Ok(Outcome { report: if self.json { json(&report) } else { terminal::changes(report.text()) }, status })
    }

    fn compare(&self, model: &Path) -> Result<(State, String), Error> {
        if !model.exists() {
            return Ok((State::Missing, String::new()));
        }
        let graph = self.choice.lower(&Model::open(model, &Default::default())?);
        let graph = graph.map_err(|error| Error::in_file(model, error))?;
        compare(&graph, &model.with_added_extension(ending(self.choice.target)), self.update)
    }
}

/// Added to a model's file name. Each target has snapshots of its own.
pub fn ending(target: Option<Target>) -> String {
    target.map_or("snapshot".into(), |target| format!("snapshot-{target}").to_lowercase())
}

/// How a graph stands to the snapshot at `path`, with the lines that differ. `update` stores it if there are any.
pub fn compare(graph: &Graph, path: &Path, update: bool) -> Result<(State, String), Error> {
    let fresh = text::snapshot(graph);
    let (state, changes) = match fs::read(path).map_err(Error::from).and_then(|old| snapshot_changes(&old, &fresh)) {
        Ok(changes) if changes.is_empty() => return Ok((State::Same, changes)),
        Ok(changes) => (State::Changed, changes),
        Err(Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => (State::New, String::new()),
        // What is of a later version, or no snapshot at all, is not ours to replace.
        Err(error) => {
            return Err(Error::in_file(path, Error::Usage(format!("{error}\ndelete it to store a new one"))));
        }
    };
    if update {
        files::write(path, |file| file.write_all(fresh.as_bytes()))?;
    }
    Ok((if update { State::Updated } else { state }, changes))
}

/// A folder's models, with those that only a snapshot tells of.
fn models(folder: &Path, snapshot_ending: &str) -> Result<BTreeSet<PathBuf>, Error> {
    let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
    let model = |path: PathBuf| {
        let is_hidden = path.file_name()?.as_encoded_bytes().starts_with(b".");
        match path.extension().and_then(OsStr::to_str)?.to_ascii_lowercase().as_str() {
            _ if is_hidden || path.is_dir() => None,
            ending if ending == snapshot_ending => Some(path.with_extension("")),
            "tflite" | "armnn" | "tosa" => Some(path),
            "json" if !fs::read(&path).is_ok_and(|file| is_other_json(&file)) => Some(path),
            "txt"
                if fs::read(&path)
                    .is_ok_and(|file| matches!(text::decode(&file), Ok(_) | Err(text::Error::Version(_)))) =>
            {
                Some(path)
            }
            _ => None,
        }
    };
    let models: BTreeSet<_> =
        list().map_err(|error| Error::in_file(folder, error))?.into_iter().filter_map(model).collect();
    if models.is_empty() {
        let message = "holds no .tflite, .armnn, .json, .tosa or .txt model; folders within it are not searched";
        return Err(Error::in_file(folder, Error::Usage(message.into())));
    }
    Ok(models)
}

/// Labels and settings often lie beside models. What is not even JSON may be a broken model.
fn is_other_json(file: &[u8]) -> bool {
    match serde_json::from_slice::<HashMap<String, IgnoredAny>>(file) {
        Ok(fields) => !fields.contains_key("layers"),
        Err(error) => error.is_data(),
    }
}

impl Report {
    fn number(&self, states: &[State]) -> usize {
        self.models.iter().filter(|entry| states.contains(&entry.state)).count()
    }

    fn text(&self) -> String {
        let lines = |Entry { model, state, detail }: &Entry| match state {
            State::Same => String::new(),
            State::Updated => format!("{model}: updated\n{detail}"),
            State::Changed => format!("{model}: changed\n{detail}"),
            State::New => format!("{model}: has no snapshot\n"),
            State::Missing => format!("{model}: is missing; restore it, or delete its snapshot\n"),
            State::Failed => format!("error: {detail}\n"),
        };
        let totals = [
            (State::Same, "unchanged"),
            (State::Updated, "updated"),
            (State::Changed, "changed"),
            (State::New, "new"),
            (State::Missing, "missing"),
            (State::Failed, "failed"),
        ];
        let total = |(state, word)| Some(self.number(&[state])).filter(|&n| n > 0).map(|n| format!("{n} {word}"));
        let totals: Vec<_> = totals.into_iter().filter_map(total).collect();
        let advice = if self.number(&[State::Changed, State::New]) > 0 { "; --update accepts them" } else { "" };
        let entries: String = self.models.iter().map(lines).collect();
        format!("{entries}{}: {}{advice}\n", count(self.models.len(), "model"), totals.join(", "))
    }
}
