//! Layer graphs as JSON, to be written and edited by hand.

mod survey;

use std::collections::HashMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tensor::{DType, Shape};

use crate::graph::output_name;
use crate::{
    Affine, Bounds, Builder, Encoding, Graph, Layer, LayerKind, NewLayer, Quantization, Slot, TensorInfo, infer,
};

/// The version that is written, and the newest that is read.
const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the text is not valid UTF-8")]
    Encoding,
    #[error("the layer graph has version {0}, but this tosakit reads version {VERSION}")]
    Version(u32),
    #[error("invalid layer graph: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("invalid layer graph: {0}")]
    Graph(String),
}

/// Whether a file starts as a JSON object does.
pub fn is_json(file: &[u8]) -> bool {
    encoding_rs::UTF_8.decode(&file[..file.len().min(4096)]).0.trim_start().starts_with('{')
}

pub fn read(file: &[u8]) -> Result<Graph, Error> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let (text, _, false) = encoding_rs::UTF_8.decode(file) else { return Err(Error::Encoding) };
    match serde_json::from_str::<Header>(&text)?.version {
        VERSION => {
            survey::check_constants(&text)?;
            serde_json::from_str::<Document>(&text)?.build().map_err(Error::Graph)
        }
        other => Err(Error::Version(other)),
    }
}

/// Each input and each layer takes one line.
pub fn write(graph: &Graph) -> String {
    fn lines(entries: &[impl Serialize]) -> String {
        let line = |entry| format!("\n    {}", serde_json::to_string(entry).expect("entries have only plain fields"));
        entries.iter().map(line).collect::<Vec<_>>().join(",")
    }
    let Document { inputs, layers, outputs, .. } = Document::of(graph);
    let (inputs, layers, outputs) = (lines(&inputs), lines(&layers), lines(&outputs));
    format!(
        "{{\n  \"version\": {VERSION},\n  \"inputs\": [{inputs}\n  ],\n  \"layers\": [{layers}\n  ],\n  \"outputs\": [{outputs}\n  ]\n}}\n"
    )
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    /// A graph within a layer has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u32>,
    #[serde(default)]
    inputs: Vec<InputEntry>,
    #[serde(default)]
    layers: Vec<LayerEntry>,
    outputs: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct InputEntry {
    name: String,
    dtype: DType,
    shape: Shape,
    #[serde(default, skip_serializing_if = "Quantization::is_none")]
    quantization: Quantization,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LayerEntry {
    name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    inputs: Vec<String>,
    /// Left out where the layer's type implies them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    outputs: Vec<Encoding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    clamp: Option<Bounds>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replaced: Vec<String>,
    layer: LayerKind,
}

impl Document {
    fn of(graph: &Graph) -> Self {
        let names = |slots: &[Slot]| slots.iter().map(|&slot| graph.name(slot)).collect();
        let input = |slot| {
            let TensorInfo { dtype, shape, quantization } = graph.info(slot).clone();
            InputEntry { name: graph.name(slot), dtype, shape, quantization }
        };
        let entry = |layer: Layer| {
            let NewLayer { name, kind, bounds, encodings, replaced } = layer.to_new();
            let infos: Vec<_> = layer.inputs.iter().map(|&slot| graph.info(slot)).collect();
            let is_implied = infer::outputs(&kind, &infos, &[]).is_ok_and(|implied| implied == layer.outputs);
            let (outputs, clamp) = (
                if is_implied { Vec::new() } else { encodings },
                Some(bounds).filter(|&bounds| bounds != Bounds::NONE),
            );
            LayerEntry { name, inputs: names(&layer.inputs), outputs, clamp, replaced, layer: kind }
        };
        let layers = graph.layers().filter(|layer| !matches!(layer.kind, LayerKind::Input | LayerKind::Output));
        Self {
            version: None,
            inputs: graph.inputs().into_iter().map(input).collect(),
            layers: layers.map(entry).collect(),
            outputs: names(&graph.outputs()),
        }
    }

    fn build(self) -> Result<Graph, String> {
        let (mut builder, mut tensors) = (Builder::default(), Tensors::default());
        for InputEntry { name, dtype, shape, quantization } in self.inputs {
            let slot = builder.input(&name, TensorInfo { dtype, shape, quantization });
            tensors.define(&name, &[slot.map_err(|refusal| refusal.to_string())?])?;
        }
        for LayerEntry { name, inputs, outputs, clamp, replaced, layer } in self.layers {
            let inputs = tensors.find(&inputs).map_err(|missing| format!("{name:?} reads {missing}"))?;
            let layer = NewLayer {
                name: name.clone(),
                kind: layer,
                bounds: clamp.unwrap_or_default(),
                encodings: outputs,
                replaced,
            };
            tensors.define(&name, &builder.add_all(layer, &inputs).map_err(|refusal| refusal.to_string())?)?;
        }
        let outputs = tensors.find(&self.outputs).map_err(|missing| format!("an output is {missing}"))?;
        outputs.into_iter().for_each(|output| builder.output(output));
        Ok(builder.finish())
    }
}

#[derive(Default)]
struct Tensors(HashMap<String, Slot>);

impl Tensors {
    fn define(&mut self, layer: &str, outputs: &[Slot]) -> Result<(), String> {
        for (name, &slot) in (0..).map(|index| output_name(layer, index)).zip(outputs) {
            if self.0.insert(name.clone(), slot).is_some() {
                return Err(format!("two tensors are named {name:?}"));
            }
        }
        Ok(())
    }

    fn find(&self, names: &[String]) -> Result<Vec<Slot>, String> {
        names
            .iter()
            .map(|name| {
                self.0.get(name).copied().ok_or_else(|| format!("{name:?}, which no input or earlier layer gives"))
            })
            .collect()
    }
}

impl Serialize for Graph {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Document::of(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Graph {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Document::deserialize(deserializer)?.build().map_err(de::Error::custom)
    }
}

/// The fields of a [`Quantization`]: `scale` and `zero_point`, or `axis`, `scales` and `zero_points`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Scales {
    #[serde(skip_serializing_if = "Option::is_none")]
    scale: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zero_point: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    axis: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    scales: Vec<f32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    zero_points: Vec<i32>,
}

impl From<Quantization> for Scales {
    fn from(quantization: Quantization) -> Self {
        match quantization {
            Quantization::None => Self::default(),
            Quantization::PerTensor(Affine { scale, zero_point }) => {
                Self { scale: Some(scale), zero_point: Some(zero_point), ..Self::default() }
            }
            Quantization::PerAxis { axis, channels } => {
                let (scales, mut zero_points): (_, Vec<_>) =
                    channels.iter().map(|affine| (affine.scale, affine.zero_point)).unzip();
                zero_points.truncate(if zero_points.iter().all(|&point| point == 0) { 0 } else { usize::MAX });
                Self { axis: Some(axis), scales, zero_points, ..Self::default() }
            }
        }
    }
}

impl TryFrom<Scales> for Quantization {
    type Error = &'static str;

    fn try_from(Scales { scale, zero_point, axis, scales, zero_points }: Scales) -> Result<Self, Self::Error> {
        match (scale, zero_point, axis, scales.len(), zero_points.len()) {
            (None, None, None, 0, 0) => Ok(Self::None),
            (Some(scale), _, None, 0, 0) => Ok(Self::PerTensor(Affine { scale, zero_point: zero_point.unwrap_or(0) })),
            (None, None, Some(axis), count, points) if points == 0 || points == count => {
                let zero_points = zero_points.into_iter().chain(std::iter::repeat(0));
                let channels =
                    scales.into_iter().zip(zero_points).map(|(scale, zero_point)| Affine { scale, zero_point });
                Ok(Self::PerAxis { axis, channels: channels.collect() })
            }
            _ => Err("a quantization is `scale` and `zero_point`, or `axis`, `scales` and as many `zero_points`"),
        }
    }
}
