//! Pictures of a model, and the colours that a check or a profile gives them.

use std::collections::{HashMap, HashSet};

use picture::{Diagram, Mark, Overlay, Page, Tone};
use tosa_ir::{Graph, Op};

use crate::{CheckReport, Error, KernelTime, LayerReport, Model, Timing, Verdict};

impl Model {
    /// The layers, or the operators of a TOSA graph, to be written as dot or SVG.
    pub fn diagram(&self) -> Diagram {
        match self {
            Self::Layers(graph) => Diagram::of_layers(graph),
            Self::Tosa(graph) => Diagram::of_tosa(graph),
        }
    }

    /// The layers beside `tosa`, or else beside their own lowering, or else beside the reasons that they have none.
    pub fn page(&self, tosa: Option<&Graph>) -> Result<Page, Error> {
        let mut layers = matches!(self, Self::Layers(_)).then(|| self.diagram());
        if let Some(layers) = &mut layers {
            layers.check_size()?;
            layers.follow_rewrites(self.optimized().layers("a page")?);
        }
        let tosa = match tosa {
            Some(graph) => Ok(Diagram::of_tosa(graph)),
            None => self.lower().map(|graph| Diagram::of_tosa(&graph)).map_err(|error| error.to_string()),
        };
        Ok(Page::new(layers, tosa)?)
    }
}

impl CheckReport {
    /// Colours each layer of the `model` that was checked by its verdict, and plots its error: as a share of an integer
    /// type's range, or of a float tensor's largest magnitude.
    pub fn overlay(&self, model: &Model) -> Overlay {
        let layers = model.layers("a report").into_iter().flat_map(layer_graph::Graph::layers);
        let dtypes: HashMap<_, _> =
            layers.filter_map(|layer| Some((layer.name, layer.outputs.first()?.dtype))).collect();
        let look = |verdict| match verdict {
            Verdict::Equal => (Tone::Good, "equal"),
            Verdict::Wrong => (Tone::Hot, "wrong"),
            Verdict::Inherits => (Tone::Mild, "inherits a difference"),
            Verdict::Unmatched => (Tone::Neutral, "not compared"),
        };
        let mark = |layer: &LayerReport| {
            let ((tone, verdict), integer) =
                (look(layer.verdict), dtypes.get(&*layer.layer).filter(|dtype| !dtype.is_float()));
            let amount = |error: f64| match integer {
                Some(_) if error == 1.0 => "1 step".into(),
                Some(_) => format!("{error} steps"),
                None => rounded(error),
            };
            let (value, label) = match integer {
                _ if layer.verdict == Verdict::Unmatched => (0.0, verdict.into()),
                Some(dtype) => (layer.error / 2f64.powi(dtype.bits() as i32), amount(layer.error)),
                None => (layer.relative_error, percent(layer.relative_error)),
            };
            let mut facts = vec![("verdict".into(), verdict.into())];
            if layer.verdict != Verdict::Unmatched {
                facts.push(("largest error".into(), amount(layer.error)));
                facts.push(("on equal inputs".into(), amount(layer.own_error)));
            }
            if layer.verdict == Verdict::Wrong {
                facts.push(("wrong in".into(), format!("{} of {} trials", layer.wrong_trials, self.trials)));
            }
            Mark { layer: layer.layer.clone(), value, label, tone, facts }
        };
        let Self { layers, layers_compared, trials, .. } = self;
        let verdicts = [Verdict::Equal, Verdict::Wrong, Verdict::Inherits, Verdict::Unmatched];
        Overlay {
            summary: match &self.difference {
                Some(difference) => format!("First difference in {difference}"),
                None => format!("No difference. Layers compared: {layers_compared} of {layers}. Trials: {trials}."),
            },
            quantity: "Error of each layer".into(),
            legend: verdicts.map(look).map(|(tone, meaning)| (tone, meaning.into())).into(),
            marks: self.by_layer.iter().map(mark).collect(),
            focus: self.first_difference.clone(),
        }
    }

    /// The graph that was checked, with a layer as the location of each operator that another tool left without one:
    /// the first layer whose result depends on it.
    pub fn located(&self, graph: &Graph) -> Graph {
        let (mut located, main) = (graph.clone(), graph.main());
        let layers: HashSet<&str> = self.by_layer.iter().map(|layer| layer.layer.as_str()).collect();
        let mut unclaimed = HashMap::new();
        for (index, operator) in main.operators.iter().enumerate() {
            if !matches!(operator.op, Op::Const(_))
                && !layers.contains(operator.location.as_deref().unwrap_or_default())
            {
                unclaimed.extend(operator.outputs.iter().map(|&value| (main[value].name.as_str(), index)));
            }
        }
        for layer in &self.by_layer {
            let mut waiting = Vec::from_iter(layer.tensor.as_deref());
            while let Some(tensor) = waiting.pop() {
                let Some(index) = unclaimed.remove(tensor) else { continue };
                located.regions[0].operators[index].location = Some(layer.layer.clone());
                waiting.extend(main.operators[index].inputs.iter().map(|&value| main[value].name.as_str()));
            }
        }
        located
    }
}

impl Timing {
    /// Colours each layer by its time, and plots it. A kernel's time is shared equally among its layers.
    pub fn overlay(&self, kernels: &[KernelTime]) -> Overlay {
        let mut by_layer: HashMap<&str, Vec<&KernelTime>> = HashMap::new();
        kernels
            .iter()
            .for_each(|kernel| kernel.layers.iter().for_each(|layer| by_layer.entry(layer).or_default().push(kernel)));
        let time = |own: &[&KernelTime]| own.iter().map(|kernel| kernel.median_ms / kernel.layers.len() as f64).sum();
        let total: f64 = kernels.iter().map(|kernel| kernel.median_ms).sum();
        let slowest = by_layer.iter().map(|(&layer, own)| (layer, time(own))).max_by(|a, b| f64::total_cmp(&a.1, &b.1));
        let quarter = slowest.map_or(0.0, |(_, time)| time / 4.0);
        let tones = [Tone::Cool, Tone::Mild, Tone::Warm, Tone::Hot];

        let mark = |(&layer, own): (&&str, &Vec<&KernelTime>)| {
            let value: f64 = time(own);
            let kernel = |kernel: &&KernelTime| {
                let peak = kernel.share_of_peak.map(|share| format!(", {} of peak", percent(share)));
                let shared = (kernel.layers.len() > 1).then(|| format!(", for {} layers", kernel.layers.len()));
                (
                    kernel.kernel.into(),
                    duration(kernel.median_ms) + &peak.unwrap_or_default() + &shared.unwrap_or_default(),
                )
            };
            let share = ("time".into(), format!("{}, {} of all", duration(value), percent(value / total)));
            let facts = [share].into_iter().chain(own.iter().map(kernel)).collect();
            Mark {
                layer: layer.into(),
                value,
                label: duration(value),
                tone: tones[((value / quarter) as usize).min(3)],
                facts,
            }
        };
        let step = |(tone, quarters): (Tone, u8)| (tone, format!("to {}", duration(quarter * f64::from(quarters))));
        Overlay {
            summary: format!(
                "{} for one inference ({}). Kernels: {}.",
                duration(self.median_ms),
                self.isa,
                kernels.len()
            ),
            quantity: "Time of each layer".into(),
            legend: tones.into_iter().zip(1..).map(step).collect(),
            marks: by_layer.iter().map(mark).collect(),
            focus: slowest.map(|(layer, _)| layer.into()),
        }
    }
}

/// To three significant digits, or a whole number in full.
fn rounded(value: f64) -> String {
    let short: f64 = if value.fract() == 0.0 { value } else { format!("{value:.2e}").parse().unwrap_or(value) };
    if short == 0.0 || (1e-3..1e10).contains(&short) { short.to_string() } else { format!("{short:.2e}") }
}

fn percent(share: f64) -> String {
    rounded(100.0 * share) + "%"
}

fn duration(milliseconds: f64) -> String {
    if milliseconds < 1.0 { rounded(1e3 * milliseconds) + " µs" } else { rounded(milliseconds) + " ms" }
}
