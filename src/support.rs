//! Which layers each backend takes, and why not. The answers come from trying.

use std::collections::HashMap;

use layer_graph::{Graph, LayerKind, Refusals, sample};
use runtime::{LoadError, Options, native};
use serde::Serialize;
use tensor::DType;

use crate::Error;

/// For each backend, its reason for refusing a layer, if it does.
#[derive(Clone, Debug, Serialize)]
pub struct LayerSupport {
    /// The layer's name.
    pub layer: String,
    /// The layer's type.
    pub kind: String,
    /// Why it cannot be lowered.
    pub tosa: Option<String>,
    /// Why it cannot be run natively.
    pub native: Option<String>,
}

impl LayerSupport {
    /// Whether both backends take it.
    pub fn is_supported(&self) -> bool {
        self.tosa.is_none() && self.native.is_none()
    }
}

/// The element types in which a typical layer of one type is both lowered and run natively.
#[derive(Clone, Debug, Serialize)]
pub struct KindSupport {
    /// The layers' type.
    pub kind: &'static str,
    /// Those of [`DTYPES`](Self::DTYPES) that work.
    pub dtypes: Vec<DType>,
}

impl KindSupport {
    /// The types that are tried. The narrow integers are quantized.
    pub const DTYPES: [DType; 6] = [DType::F32, DType::I8, DType::U8, DType::I16, DType::I32, DType::Bool];

    /// One for every type of layer.
    pub fn all() -> Vec<Self> {
        let is_supported =
            |graph: Graph| of_layers(&graph).is_ok_and(|layers| layers.iter().all(LayerSupport::is_supported));
        let of_kind = |&kind| Self {
            kind,
            dtypes: Self::DTYPES
                .into_iter()
                .filter(|&dtype| sample::of_layer(kind, dtype, 0).is_some_and(is_supported))
                .collect(),
        };
        LayerKind::NAMES.iter().map(of_kind).collect()
    }
}

pub(crate) fn of_layers(graph: &Graph) -> Result<Vec<LayerSupport>, Error> {
    let native = match native::load(graph, &Default::default(), &Options::default()) {
        Err(LoadError::Unsupported(refusals)) => Some(refusals),
        other => other.map(|_| None)?,
    };
    let by_layer = |refusals: Option<Refusals>| -> HashMap<_, _> {
        refusals.into_iter().flat_map(|all| all.0).map(|refusal| (refusal.layer, refusal.reason.0)).collect()
    };
    let (mut tosa, mut native) = (by_layer(lowering::lower(graph, Default::default()).err()), by_layer(native));
    let layers = graph.layers().filter(|layer| !matches!(layer.kind, LayerKind::Input | LayerKind::Output));
    let support = |layer: layer_graph::Layer| LayerSupport {
        layer: layer.name.into(),
        kind: layer.kind.name().into(),
        tosa: tosa.remove(layer.name),
        native: native.remove(layer.name),
    };
    let is_notable = |support: &LayerSupport| support.kind != "Constant" || !support.is_supported();
    Ok(layers.map(support).filter(is_notable).collect())
}
