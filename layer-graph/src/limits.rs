//! Bounds on how much a small file can grow when its calls, loops and sequences are unrolled.

use crate::{Graph, Layer, LayerKind, Layout, Reason, ReduceOperation, ensure};

/// About the operators that one time step or one detection becomes.
const OPERATORS_PER_ROUND: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Those of the whole model, after unrolling.
    pub max_operators: usize,
    /// The iterations of one unrolled loop, the time steps of one LSTM, or the detections of one layer.
    pub max_unrolled: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_operators: 1 << 20, max_unrolled: 4096 }
    }
}

impl Limits {
    /// Refuses a graph that would unroll to more than they allow.
    pub fn check(&self, graph: &Graph) -> Result<(), Reason> {
        self.check_operators(self.operators(graph)?)
    }

    pub(crate) fn check_operators(&self, count: usize) -> Result<(), Reason> {
        let limit = self.max_operators;
        ensure!(count <= limit, "the model unrolls to over {limit} operators; --max-operators raises that limit");
        Ok(())
    }

    pub(crate) fn past_unrolling(&self, what: &str) -> String {
        format!("has over {} {what}; --max-unrolled raises that limit", self.max_unrolled)
    }

    fn operators(&self, graph: &Graph) -> Result<usize, Reason> {
        let mut count = 0usize;
        for layer in graph.layers() {
            let own = match (rounds(&layer), layer.kind) {
                (Some((rounds, what)), _) => {
                    ensure!(rounds <= self.max_unrolled, "{}", layer.refusal(Reason(self.past_unrolling(what))));
                    rounds.saturating_mul(OPERATORS_PER_ROUND)
                }
                (_, LayerKind::Input | LayerKind::Output | LayerKind::Constant(_)) => 0,
                // One for each group.
                (_, LayerKind::Convolution2d(convolution)) => {
                    let axis = if convolution.layout == Layout::ChannelsFirst { 1 } else { 3 };
                    layer.input(0).shape[axis] / layer.input(1).shape[axis]
                }
                // It rounds after each factor.
                (_, LayerKind::Reduce { operation: ReduceOperation::Prod, axes }) if layer.input(0).is_quantized() => {
                    2 * axes.count(&layer.input(0).shape)
                }
                _ => 1,
            };
            count = count.saturating_add(own);
            for called in layer.kind.graphs() {
                count = count.saturating_add(self.operators(called)?);
            }
        }
        Ok(count)
    }
}

/// How often a layer repeats its operators, and for what.
fn rounds(layer: &Layer) -> Option<(usize, &'static str)> {
    match layer.kind {
        LayerKind::UnidirectionalSequenceLstm { time_major, .. } => {
            Some((layer.input(0).shape[usize::from(!time_major)], "time steps"))
        }
        LayerKind::DetectionPostProcess(_) => Some((layer.output().shape[1], "detections")),
        _ => None,
    }
}
