//! A node for each layer that is not a constant.

use std::collections::{BTreeMap, HashMap};

use layer_graph::{Bounds, Graph, Layer, LayerKind, Quantization, Slot, TensorInfo};
use serde_json::Value;

use super::{Diagram, Family, Node, Part, Port, elements, scope_within};

impl Diagram {
    pub fn of_layers(graph: &Graph) -> Self {
        let (mut parts, mut graphs) = (Vec::new(), vec![(graph, String::new(), String::new())]);
        while let Some((graph, title, scope)) = graphs.get(parts.len()).cloned() {
            let mut part = Part { title, ..Part::default() };
            let (mut nodes, mut constants) = (HashMap::new(), HashMap::new());
            for layer in graph.layers() {
                if let LayerKind::Constant(tensor) = layer.kind {
                    constants.insert(layer.id, elements(tensor));
                    continue;
                }
                let input = |&slot: &Slot| {
                    let mut port = port(graph, slot);
                    port.facts.extend(constants.get(&slot.layer).cloned());
                    Port { source: nodes.get(&slot.layer).copied(), ..port }
                };
                let node = node(&layer, format!("{scope}{}", layer.name), layer.inputs.iter().map(input).collect());
                let roles =
                    if matches!(layer.kind, LayerKind::If(_)) { ["then", "else"] } else { ["condition", "body"] };
                for (index, called) in layer.kind.graphs().into_iter().enumerate() {
                    graphs.push((called, format!("{}: {}", layer.name, roles[index]), scope_within(&node.link, index)));
                }
                nodes.insert(layer.id, part.push(node));
            }
            parts.push(part);
        }
        Self { noun: "layers", parts }
    }

    /// Links each layer that a rewrite replaced to the operators of the layer of `optimized` that took its place.
    pub fn follow_rewrites(&mut self, optimized: &Graph) {
        let heirs =
            |layer: Layer<'_>| Vec::from_iter(layer.replaced.iter().map(|old| (old.clone(), layer.name.to_owned())));
        let heirs: HashMap<String, String> = optimized.layers().flat_map(heirs).collect();
        for node in &mut self.parts[0].nodes {
            if let Some(heir) = heirs.get(&node.name).filter(|_| node.family != Family::Boundary) {
                node.link.clone_from(heir);
            }
        }
    }
}

fn node(layer: &Layer, link: String, inputs: Vec<Port>) -> Node {
    let shown = layer.outputs.first().or_else(|| layer.inputs.first().map(|&slot| layer.graph.info(slot)));
    let operation = match layer.kind {
        LayerKind::ElementwiseBinary(operation) => Some(format!("{operation:?}")),
        LayerKind::ElementwiseUnary(operation) => Some(format!("{operation:?}")),
        LayerKind::Activation(function) => format!("{function:?}").split([' ', '(']).next().map(Into::into),
        _ => None,
    };
    Node {
        kind: operation.unwrap_or_else(|| layer.kind.name().into()),
        name: layer.name.into(),
        link,
        bytes: layer.outputs.iter().map(|info| info.ty().bytes()).sum(),
        family: family(layer.kind),
        is_named: true,
        ty: shown.map(|info| info.ty().to_string()).unwrap_or_default(),
        parameters: parameters(layer),
        inputs,
        outputs: layer.slots().map(|slot| port(layer.graph, slot)).collect(),
    }
}

fn port(graph: &Graph, slot: Slot) -> Port {
    let info = graph.info(slot);
    Port {
        name: graph.name(slot),
        facts: [info.ty().to_string()].into_iter().chain(quantization(info)).collect(),
        source: None,
    }
}

fn quantization(info: &TensorInfo) -> Vec<String> {
    match &info.quantization {
        Quantization::None => Vec::new(),
        Quantization::PerTensor(affine) => vec![format!("scale {}, zero point {}", affine.scale, affine.zero_point)],
        Quantization::PerAxis { axis, channels } => {
            let (scales, zeros) = (channels.iter().map(|c| c.scale), channels.iter().map(|c| c.zero_point));
            let (least, most) = (scales.clone().fold(f32::MAX, f32::min), scales.fold(0.0, f32::max));
            let zeros = match [zeros.clone().min(), zeros.max()].map(Option::unwrap_or_default) {
                [least, most] if least == most => format!("zero point {least}"),
                [least, most] => format!("zero points from {least} to {most}"),
            };
            vec![
                format!("{} scales along axis {axis}, {zeros}", channels.len()),
                format!("scales from {least} to {most}"),
            ]
        }
    }
}

/// The fields of the layer's descriptor, as layer-graph JSON has them.
fn parameters(layer: &Layer) -> Vec<(String, String)> {
    let mut rows = Vec::new();
    // By way of text, an f32 keeps its short form.
    let json = layer.kind.graphs().is_empty().then(|| serde_json::to_string(layer.kind).ok()).flatten();
    if let Some(Value::Object(tagged)) = json.and_then(|json| serde_json::from_str(&json).ok()) {
        tagged.values().for_each(|descriptor| flatten("", descriptor, &mut rows));
    }
    if layer.bounds != Bounds::NONE {
        rows.push(("clamp".into(), format!("{} to {}", layer.bounds.min, layer.bounds.max)));
    }
    rows.extend(layer.replaced.iter().map(|name| ("replaces".into(), name.clone())));
    rows
}

fn flatten(path: &str, value: &Value, rows: &mut Vec<(String, String)>) {
    /// Longer lists are scales or bytes.
    const MAX_LISTED: usize = 16;
    let within = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    let mut row = |text: String| rows.push((if path.is_empty() { "operation" } else { path }.into(), text));
    match value {
        Value::Null => {}
        Value::Object(tensor) if tensor.contains_key("values") => {
            row(format!("{}{}", tensor["dtype"], tensor["shape"]).replace('"', "").replace(',', "x"));
        }
        Value::Object(fields) => fields.iter().for_each(|(key, field)| flatten(&within(key), field, rows)),
        Value::Array(items) if items.len() > MAX_LISTED => row(format!("{} entries", items.len())),
        // A stride for each axis reads better than each axis with its stride.
        Value::Array(items) if items.first().is_some_and(Value::is_object) => {
            let mut columns: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
            for (key, field) in items.iter().filter_map(Value::as_object).flatten() {
                columns.entry(key).or_default().push(field.clone());
            }
            columns.into_iter().for_each(|(key, column)| flatten(key, &column.into(), rows));
        }
        Value::String(text) => row(text.clone()),
        other => row(other.to_string().replace('"', "").replace(',', ", ")),
    }
}

#[rustfmt::skip]
fn family(kind: &LayerKind) -> Family {
    use LayerKind::*;
    match kind {
        Input | Output | Constant(_) => Family::Boundary,
        BatchMatMul(_) | Convolution2d(_) | Convolution3d(_) | DepthwiseConvolution2d(_) | FullyConnected(_) | Lstm(_)
        | QLstm(_) | QuantizedLstm(_) | Svdf(_) | TransposeConvolution2d(_) | UnidirectionalSequenceLstm { .. } => {
            Family::Product
        }
        ArgMinMax { .. } | CumSum(_) | DetectionPostProcess(_) | InstanceNormalization { .. } | L2Normalization { .. }
        | LogSoftmax(_) | Mean(_) | Normalization(_) | Pooling2d(_) | Pooling3d(_) | Reduce { .. } | Softmax(_) => {
            Family::Reduction
        }
        Activation(_) | Addition | BatchNormalization { .. } | Comparison(_) | Division | ElementwiseBinary(_)
        | ElementwiseUnary(_) | Floor | Fused | LogicalBinary(_) | Maximum | Minimum | Multiplication | Prelu | Select
        | Subtraction => Family::Elementwise,
        Cast | ConvertFp16ToFp32 | ConvertFp32ToFp16 | Dequantize | FakeQuantization { .. } | Quantize => {
            Family::Conversion
        }
        AssignVariable(_) | If(_) | Merge | PreCompiled | ReadVariable(_) | StandIn(_) | Switch | While(_) => {
            Family::Control
        }
        _ => Family::Movement,
    }
}
