use std::path::PathBuf;

use clap::Args;
use tosakit::layers::{Graph, Layer, LayerKind, json};
use tosakit::{Error, Model};

use crate::arguments::Source;
use crate::{Outcome, files};

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    source: Source,
    /// Write the layers to this .json file, which every command reads
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show the layers as they are lowered and run: after folding and fusing
    #[arg(long)]
    optimized: bool,
}

impl Show {
    pub fn execute(self) -> Result<Outcome, Error> {
        let model = self.source.open()?;
        let model = if self.optimized { model.optimized() } else { model };
        match (&model, &self.output) {
            (Model::Tosa(graph), None) => Ok(Outcome::fine(graph.to_string())),
            (Model::Layers(graph), None) => Ok(Outcome::fine(listing(graph, ""))),
            (Model::Layers(graph), Some(path))
                if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")) =>
            {
                files::protect(&[&self.source.file], std::slice::from_ref(path))?;
                files::write(path, |file| file.write_all(json::write(graph).as_bytes()))?;
                Ok(Outcome::fine(format!("wrote {}\n", path.display())))
            }
            _ => Err(Error::Usage(
                "--output takes a file that ends in .json, and a model rather than a TOSA graph".into(),
            )),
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
