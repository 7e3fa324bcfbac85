//! The `tosakit` command, as a function, for each program that provides it: ours, and the Python package's script.

mod advice;
mod archive;
mod arguments;
mod commands;
mod files;
mod findings;
mod inputs;
mod memory;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod pages;
mod report;
#[doc(hidden)]
pub mod shared;
mod terminal;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::Parser;
use console::style;

pub use memory::Allocator;

use crate::Error;

/// Lowers neural networks to TOSA, runs them fast, and proves that the lowering is bit-exact.
#[derive(Parser)]
#[command(name = "tosakit", version, after_help = AFTER_HELP)]
enum Command {
    /// Write a model as a TOSA flatbuffer
    #[command(after_help = examples(&[
        "lower model.tflite -o model.tosa",
        "lower model.tflite -o model.tosa --shape image=4x16x16x3",
        "lower model.tflite -o model.tosa --target ethos-u55 --from expand --until logits",
    ]))]
    Lower(commands::Lower),
    /// Run a model or a TOSA graph on .npy inputs
    #[command(after_help = examples(&[
        "run model.tosa --input image.npy --output-dir out",
        "run model.tflite --input images/ --output-dir out",
        "run model.tflite --input image.npy --dump layers",
    ]))]
    Run(commands::Run),
    /// Compare every layer of the lowered model with a native run
    #[command(after_help = examples(&[
        "check model.tflite",
        "check model.tflite --tosa other.tosa --reproduce case",
        "check model.tflite --input image.npy --against dump",
    ]))]
    Check(commands::Check),
    /// Time whole inferences
    #[command(after_help = examples(&["bench model.tflite --threads 2 --profile"]))]
    Bench(commands::Bench),
    /// List what is wrong with a TOSA graph, or what it needs of an implementation
    #[command(after_help = examples(&["validate model.tosa"]))]
    Validate(commands::Validate),
    /// Print a model's layers or a TOSA graph, or write them as a picture, JSON or TOSA text
    #[command(after_help = examples(&["show model.tflite", "show model.tflite -o model.html", "show model.tosa -o model.txt"]))]
    Show(commands::Show),
    /// Compare two graphs by structure, whatever their names and order of operators
    #[command(after_help = examples(&["diff old.tosa new.tosa"]))]
    Diff(commands::Diff),
    /// Compare the lowering of each model in a folder with its stored text
    #[command(after_help = examples(&["snapshot models --update", "snapshot models"]))]
    Snapshot(commands::Snapshot),
    /// Say which layers are supported: of a model, or in general
    #[command(after_help = examples(&["support model.tflite"]))]
    Support(commands::Support),
    /// Stand in for Arm's tosa_reference_model
    #[command(after_help = examples(&["refmodel --test_desc desc.json"]))]
    Refmodel(Box<commands::Refmodel>),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = examples(&["completions bash > ~/.local/share/bash-completion/completions/tosakit"]))]
    Completions(commands::Completions),
}

const AFTER_HELP: &str = "\
Exit status: 0 fine; 1 a difference or an unpredictable result; 2 bad input or usage.
TOSAKIT_ISA forces an instruction set: scalar, avx2, avx512, neon, dotprod or i8mm.";

fn examples(lines: &[&str]) -> String {
    let heading = *clap::builder::Styles::default().get_header();
    lines.iter().fold(format!("{heading}Examples:{heading:#}"), |text, line| format!("{text}\n  tosakit {line}"))
}

/// What a command that ran to its end has to say.
struct Outcome {
    report: String,
    status: Status,
}

#[derive(Clone, Copy)]
enum Status {
    Fine = 0,
    Wrong = 1,
    BadInput = 2,
}

impl Outcome {
    fn fine(report: String) -> Self {
        Self { report, status: Status::Fine }
    }
}

/// Runs a command line, which starts with the program's name, and returns its exit status.
///
/// This takes the process over: it writes to the standard streams, and exits on `--help` or a mistake of usage.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    pages::prefer_huge();
    let outcome = match Command::parse_from(arguments) {
        Command::Lower(command) => command.execute(),
        Command::Run(command) => command.execute(),
        Command::Check(command) => command.execute(),
        Command::Bench(command) => command.execute(),
        Command::Validate(command) => command.execute(),
        Command::Show(command) => command.execute(),
        Command::Diff(command) => command.execute(),
        Command::Snapshot(command) => command.execute(),
        Command::Support(command) => command.execute(),
        Command::Refmodel(command) => command.execute(),
        Command::Completions(command) => command.execute(),
    };
    let status = outcome.and_then(print).unwrap_or_else(|error| {
        // If standard error is closed too, the status still tells.
        _ = writeln!(io::stderr(), "{} {error}", style("error:").for_stderr().red().bold());
        if let Some(advice) = advice::advice(&error) {
            _ = writeln!(io::stderr(), "{} {advice}", style("help:").for_stderr().cyan().bold());
        }
        if error.is_unpredictable() { Status::Wrong } else { Status::BadInput }
    });
    status as u8
}

fn print(Outcome { report, status }: Outcome) -> Result<Status, Error> {
    match io::stdout().write_all(report.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(status),
    }
}
