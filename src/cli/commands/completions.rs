use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::Error;
use crate::cli::{Command, Outcome};

#[derive(Args)]
pub struct Completions {
    /// The shell to complete in
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Result<Outcome, Error> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Command::command(), "tosakit", &mut script);
        Ok(Outcome::fine(String::from_utf8_lossy(&script).into()))
    }
}
