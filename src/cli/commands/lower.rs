use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::json;
use crate::cli::arguments::{Source, TargetChoice};
use crate::cli::terminal::count;
use crate::cli::{Outcome, files};
use crate::layers::{Affine, Quantization, TensorInfo};
use crate::tosa::{Op, ValueId, flatbuffer};
use crate::{DType, Error, LowerOptions, Model, Shape};

#[derive(Args)]
pub struct Lower {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    choice: TargetChoice,
    /// The .tosa file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Lower operators that tosakit does not know to CUSTOM, rather than refusing them
    #[arg(long)]
    custom: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

/// What a `.tosa` file cannot hold.
#[derive(Serialize)]
struct Report {
    inputs: Vec<Boundary>,
    outputs: Vec<Boundary>,
    /// Other than constants.
    operators: usize,
    bytes: usize,
}

#[derive(Serialize)]
struct Boundary {
    /// In the `.tosa` file.
    name: String,
    dtype: DType,
    tosa_dtype: DType,
    shape: Shape,
    #[serde(flatten)]
    affine: Option<Affine>,
    #[serde(skip)]
    info: TensorInfo,
}

impl Lower {
    pub fn execute(self) -> Result<Outcome, Error> {
        files::protect(&[&self.source.file], std::slice::from_ref(&self.output))?;
        let model = self.source.open()?;
        let mut options = LowerOptions::default();
        options.custom_operators = self.custom;
        options.target = self.choice.target;
        let graph = model.lower_with(options).map_err(|error| self.source.blame(error))?;
        let file = flatbuffer::write(&graph);
        files::write(&self.output, |target| target.write_all(&file))?;

        let (main, layers) = (graph.main(), if let Model::Layers(layers) = &model { Some(layers) } else { None });
        let describe = |values: &[ValueId], slots: Option<Vec<_>>| -> Vec<Boundary> {
            let boundary = |(index, &value): (usize, &ValueId)| {
                let (name, ty) = (main[value].name.clone(), &main[value].ty);
                let own = layers.zip(slots.as_ref()).map(|(layers, slots)| layers.info(slots[index]).clone());
                let info = own.unwrap_or_else(|| TensorInfo::new(ty.dtype, &ty.shape));
                let affine = if let Quantization::PerTensor(affine) = info.quantization { Some(affine) } else { None };
                Boundary { name, dtype: info.dtype, tosa_dtype: ty.dtype, shape: ty.shape.clone(), affine, info }
            };
            values.iter().enumerate().map(boundary).collect()
        };
        let operators = graph.regions.iter().flat_map(|region| &region.operators);
        let report = Report {
            inputs: describe(&main.inputs, layers.map(|layers| layers.inputs())),
            outputs: describe(&main.outputs, layers.map(|layers| layers.outputs())),
            operators: operators.filter(|operator| !matches!(operator.op, Op::Const(_))).count(),
            bytes: file.len(),
        };
        Ok(Outcome::fine(if self.json { json(&report) } else { self.text(&report) }))
    }

    fn text(&self, report: &Report) -> String {
        let mut text = format!(
            "wrote {}: {}, {} bytes\n",
            self.output.display(),
            count(report.operators, "operator"),
            report.bytes
        );
        for (role, tensors) in [("input", &report.inputs), ("output", &report.outputs)] {
            for (index, Boundary { name, info, dtype, tosa_dtype, .. }) in tensors.iter().enumerate() {
                let carrier = if dtype == tosa_dtype { String::new() } else { format!(" (held as {tosa_dtype})") };
                text += &format!("{role} {index} {name:?}: {info}{carrier}\n");
            }
        }
        text
    }
}
