//! The `tosakit` command.

mod arguments;
mod colour;
mod commands;
mod files;
mod inputs;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use tosakit::Error;

/// Lowers neural networks to TOSA, runs them fast, and proves that the lowering is bit-exact.
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP)]
enum Command {
    /// Write a model as a TOSA flatbuffer
    Lower(commands::Lower),
    /// Run a model or a TOSA graph on .npy inputs
    Run(commands::Run),
    /// Compare every layer of the lowered model with a native run
    Check(commands::Check),
    /// Time whole inferences
    Bench(commands::Bench),
    /// List what is wrong with a TOSA graph, or what it needs of an implementation
    Validate(commands::Validate),
    /// Print a model's layers or a TOSA graph, or write them as JSON or TOSA text
    Show(commands::Show),
    /// Compare two graphs by structure, whatever their names and order of operators
    Diff(commands::Diff),
    /// Compare the lowering of each model in a folder with its stored text
    Snapshot(commands::Snapshot),
    /// Say which layers are supported: of a model, or in general
    Support(commands::Support),
    /// Stand in for Arm's tosa_reference_model
    Refmodel(Box<commands::Refmodel>),
}

const AFTER_HELP: &str = "\
Exit status: 0 fine; 1 a difference or an unpredictable result; 2 bad input or usage.
TOSAKIT_ISA forces an instruction set: scalar, avx2, avx512, neon, dotprod or i8mm.";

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

fn main() -> ExitCode {
    let outcome = match Command::parse() {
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
    };
    let status = outcome.and_then(print).unwrap_or_else(|error| {
        // If standard error is closed too, the status still tells.
        _ = writeln!(io::stderr(), "error: {error}");
        if error.is_unpredictable() { Status::Wrong } else { Status::BadInput }
    });
    ExitCode::from(status as u8)
}

fn print(Outcome { report, status }: Outcome) -> Result<Status, Error> {
    match io::stdout().write_all(report.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(status),
    }
}
