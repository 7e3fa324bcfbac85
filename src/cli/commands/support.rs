use clap::Args;

use super::json;
use crate::cli::arguments::Source;
use crate::cli::terminal::count;
use crate::cli::{Outcome, Status};
use crate::{Error, KindSupport, LayerSupport};

#[derive(Args)]
#[command(mut_arg("file", |file| file.required(false)))]
pub struct Support {
    #[command(flatten)]
    source: Option<Source>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

impl Support {
    pub fn execute(self) -> Result<Outcome, Error> {
        let Some(source) = self.source else {
            let kinds = KindSupport::all();
            return Ok(Outcome::fine(if self.json { json(&kinds) } else { table(&kinds) }));
        };
        let layers = source.open()?.support().map_err(|error| source.blame(error))?;
        let status = if layers.iter().all(LayerSupport::is_supported) { Status::Fine } else { Status::Wrong };
        Ok(Outcome { report: if self.json { json(&layers) } else { refusals(&layers) }, status })
    }
}

/// In Markdown.
fn table(kinds: &[KindSupport]) -> String {
    let row = |first: &str, cell: &dyn Fn(crate::DType) -> &'static str| {
        format!("| {first:26} |{}\n", KindSupport::DTYPES.map(|dtype| format!(" {:4} |", cell(dtype))).concat())
    };
    let rows = kinds.iter().map(|own| row(own.kind, &|dtype| if own.dtypes.contains(&dtype) { "yes" } else { "" }));
    [row("Layer", &|dtype| dtype.name()), row(&"-".repeat(26), &|_| "----")].into_iter().chain(rows).collect()
}

fn refusals(layers: &[LayerSupport]) -> String {
    let mut report = String::new();
    for LayerSupport { layer, kind, tosa, native } in layers {
        let reasons = if tosa == native { vec![("both", tosa)] } else { vec![("TOSA", tosa), ("native", native)] };
        for (backend, reason) in reasons.into_iter().filter_map(|(backend, reason)| Some((backend, reason.as_ref()?))) {
            report += &format!("{layer:?} ({}), {backend}: {reason}\n", kind.escape_debug());
        }
    }
    let supported = layers.iter().filter(|layer| layer.is_supported()).count();
    report + &format!("{supported} of {} can be both lowered and run natively\n", count(layers.len(), "layer"))
}
