//! Arguments that several commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, ValueEnum};

use crate::picture::Page;
use crate::tosa::verify::Level;
use crate::{Engine, Error, ImportOptions, Isa, Limits, Model, Options, Shape, Target, tosa};

#[derive(Args)]
pub struct Source {
    /// A .tflite, .armnn or layer-graph .json model, or a TOSA graph as .tosa or text
    pub file: PathBuf,
    /// The signature of a .tflite model to use, instead of its first subgraph
    #[arg(long, value_name = "KEY")]
    signature: Option<String>,
    /// The shape of an input, such as image=1x224x224x3; an open batch is otherwise 1
    #[arg(long, value_name = "NAME=SHAPE", value_parser = named_shape)]
    shape: Vec<(String, Shape)>,
    /// Take only the part that starts at this layer; may be repeated
    #[arg(long, value_name = "LAYER")]
    from: Vec<String>,
    /// Take only the part that ends with this layer; may be repeated
    #[arg(long, value_name = "LAYER")]
    until: Vec<String>,
    /// The operators that the model may unroll to
    #[arg(long, default_value_t = Limits::default().max_operators, value_name = "N", help_heading = "Limits")]
    max_operators: usize,
    /// The iterations, time steps or detections that one layer may unroll to
    #[arg(long, default_value_t = Limits::default().max_unrolled, value_name = "N", help_heading = "Limits")]
    max_unrolled: usize,
}

impl Source {
    pub fn open(&self) -> Result<Model, Error> {
        let limits = Limits { max_operators: self.max_operators, max_unrolled: self.max_unrolled };
        let options = ImportOptions { shapes: self.shape.clone(), signature: self.signature.clone(), limits };
        let model = Model::open(&self.file, &options)?;
        if self.from.is_empty() && self.until.is_empty() {
            return Ok(model);
        }
        model.cut(&self.from, &self.until).map_err(|error| self.blame(error))
    }

    /// The file's name, for the top of a page.
    pub fn title(&self) -> String {
        self.file.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Says that an error is about this file.
    pub fn blame(&self, error: Error) -> Error {
        Error::in_file(&self.file, error)
    }
}

fn named_shape(text: &str) -> Result<(String, Shape), String> {
    let parsed = text.rsplit_once('=').and_then(|(name, extents)| {
        let extents = extents.split(['x', ',']).map(|extent| extent.trim().parse().ok());
        Some((name.into(), extents.collect::<Option<_>>()?))
    });
    parsed.ok_or_else(|| "expected a name and extents, such as image=1x224x224x3".into())
}

#[derive(Args)]
pub struct TargetChoice {
    /// The TOSA that may be used: ethos-u55, ethos-u85, or profiles, extensions and a level, such as pro-int,ext-int16,8k
    #[arg(long, value_name = "TARGET")]
    pub target: Option<Target>,
}

impl TargetChoice {
    pub fn lower(&self, model: &Model) -> Result<Arc<tosa::Graph>, Error> {
        self.target.map_or_else(|| model.lower(), |target| model.lower_for(target))
    }

    pub fn page(&self, model: &Model) -> Result<Page, Error> {
        model.page(self.target.map(|target| model.lower_for(target)).transpose()?.as_deref())
    }
}

/// A level as a user spells it.
#[derive(Clone, Copy, ValueEnum)]
#[allow(missing_docs, reason = "a comment on a variant would be printed by --help")]
pub enum LevelName {
    #[value(name = "8k", alias = "eightk")]
    EightK,
    None,
}

impl From<LevelName> for Level {
    fn from(name: LevelName) -> Self {
        match name {
            LevelName::EightK => Self::EightK,
            LevelName::None => Self::None,
        }
    }
}

#[derive(Args)]
pub struct Machine {
    /// Threads for each inference
    #[arg(long, default_value = "1", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: u16,
    /// The iterations that all loops together may take in one inference
    #[arg(long, default_value_t = Options::default().max_iterations, value_name = "N", help_heading = "Limits")]
    max_iterations: u64,
    /// The memory that the intermediate tensors and outputs of one inference may take
    #[arg(long, default_value_t = Options::default().max_memory >> 20, value_name = "MIB", help_heading = "Limits")]
    max_memory: usize,
}

impl Machine {
    pub fn options(&self) -> Result<Options, Error> {
        let mut options = Options::default();
        options.threads = NonZeroUsize::new(self.threads.into()).unwrap_or(NonZeroUsize::MIN);
        options.max_iterations = self.max_iterations;
        options.max_memory = self.max_memory.saturating_mul(1 << 20);
        options.isa = isa()?;
        Ok(options)
    }
}

/// The instruction set that `TOSAKIT_ISA` names, or else the best.
pub fn isa() -> Result<Isa, Error> {
    let Some(name) = std::env::var_os("TOSAKIT_ISA").filter(|name| !name.is_empty()) else { return Ok(Isa::best()) };
    name.to_string_lossy().parse().map_err(|error| Error::Usage(format!("TOSAKIT_ISA: {error}")))
}

#[derive(Args)]
#[group(multiple = false)]
pub struct EngineChoice {
    /// Run the layers directly, without lowering them
    #[arg(long, conflicts_with = "target")]
    native: bool,
    /// Run TOSA one element at a time, as the specification has it
    #[arg(long)]
    reference: bool,
}

impl EngineChoice {
    pub fn engine(&self) -> Engine {
        match (self.native, self.reference) {
            (true, _) => Engine::Native,
            (_, true) => Engine::Reference,
            _ => Engine::Interpreter,
        }
    }
}
