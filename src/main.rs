//! The `tosakit` command.

use std::process::ExitCode;

use tosakit::cli;

#[global_allocator]
static ALLOCATOR: cli::Allocator = cli::Allocator;

fn main() -> ExitCode {
    cli::main(std::env::args_os()).into()
}
