use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;

use crate::cli::arguments::{Source, TargetChoice};
use crate::cli::{Outcome, files};
use crate::layers::{Graph, Layer, LayerKind, json};
use crate::tosa::text;
use crate::{Error, Model};

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    source: Source,
    /// Write this file: a picture for .html, .svg or .dot, the layers for .json, and else TOSA text
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show the layers as they are lowered and run: after folding and fusing
    #[arg(long)]
    optimized: bool,
    /// Show a model's TOSA graph instead of its layers
    #[arg(long, conflicts_with = "optimized")]
    lowered: bool,
    #[command(flatten)]
    choice: TargetChoice,
    /// Print the layers as layer-graph JSON
    #[arg(long, conflicts_with_all = ["lowered", "output"])]
    json: bool,
}

impl Show {
    pub fn execute(self) -> Result<Outcome, Error> {
        files::protect(&[&self.source.file], self.output.as_slice())?;
        let model = self.source.open()?;
        let model = if self.optimized { model.optimized() } else { model };
        let ending =
            self.output.as_deref().and_then(Path::extension).unwrap_or_default().to_string_lossy().to_lowercase();
        // Only a page has room for both the layers and what a target makes of them.
        let model = match self.lowered || self.choice.target.is_some() && ending != "html" {
            true => Model::Tosa(self.choice.lower(&model).map_err(|error| self.source.blame(error))?),
            false => model,
        };
        let Some(path) = &self.output else {
            return Ok(Outcome::fine(match &model {
                Model::Layers(graph) if self.json => json::write(graph),
                Model::Tosa(_) if self.json => {
                    return Err(self.source.blame(Error::Usage("a TOSA graph has no layers; leave out --json".into())));
                }
                Model::Layers(graph) => listing(graph, ""),
                // Nobody reads weights on a terminal.
                Model::Tosa(graph) if io::stdout().is_terminal() => graph.to_string(),
                Model::Tosa(graph) => text::write(graph),
            }));
        };
        let contents = self.contents(&model, path, &ending)?;
        files::write(path, |file| file.write_all(contents.as_bytes()))?;
        Ok(Outcome::fine(format!("wrote {}\n", path.display())))
    }

    fn contents(&self, model: &Model, path: &Path, ending: &str) -> Result<String, Error> {
        let refuse = |reason: &str| Err(Error::in_file(path, Error::Usage(reason.into())));
        let blame = |error| self.source.blame(error);
        match (ending, model) {
            ("json", Model::Layers(graph)) => Ok(json::write(graph)),
            ("json", Model::Tosa(_)) => {
                refuse("JSON holds layers, which a TOSA graph no longer has; write a .txt file")
            }
            ("tosa", _) => refuse("a .tosa file is written by `tosakit lower`; for TOSA text, write a .txt file"),
            ("tflite" | "armnn" | "mlir" | "htm" | "png" | "jpg" | "jpeg" | "pdf", _) => {
                refuse("show writes .html, .svg, .dot, .json and .txt")
            }
            ("html", _) => Ok(self.choice.page(model).map_err(blame)?.html(&self.source.title(), None)),
            ("svg", _) => model.diagram().svg().map_err(|error| blame(error.into())),
            ("dot" | "gv", _) => Ok(model.diagram().dot()),
            _ => Ok(text::write(&*model.lower().map_err(blame)?)),
        }
    }
}

/// A line for each layer, and under it those of its graphs.
fn listing(graph: &Graph, indent: &str) -> String {
    let lines = |layer: Layer| {
        let inputs: Vec<String> = layer.inputs.iter().map(|&slot| format!("{:?}", graph.name(slot))).collect();
        let name = if *layer.kind == LayerKind::Output { String::new() } else { format!("{:?} = ", layer.name) };
        let outputs: String = layer.outputs.iter().map(|info| format!(" -> {info}")).collect();
        let replaced =
            if layer.replaced.is_empty() { String::new() } else { format!("; replaces {:?}", layer.replaced) };
        let nested: String =
            layer.kind.graphs().into_iter().map(|nested| listing(nested, &format!("{indent}  "))).collect();
        format!(
            "{indent}{name}{}({}){outputs}{replaced}\n{nested}",
            layer.kind.name().escape_debug(),
            inputs.join(", ")
        )
    };
    graph.layers().map(lines).collect()
}
