//! Faults to plant in a graph.

use std::collections::HashMap;

use tosakit::DType::F32;
use tosakit::layers::{Builder, Graph, LayerKind, Quantization, Slot, TensorInfo};
use tosakit::{Tensor, tosa};

/// The graph with the biases of the `named` layers moved by `steps` of their outputs, or by hundredths for floats.
pub fn with_biases_moved(graph: &Graph, named: &[&str], steps: f64) -> Graph {
    let (mut builder, mut copies) = (Builder::default(), HashMap::new());
    for layer in graph.layers() {
        let mut inputs: Vec<Slot> = layer.inputs.iter().map(|input| copies[input]).collect();
        if named.contains(&layer.name) && !layer.outputs.is_empty() {
            let scale = |info: &TensorInfo, channel: usize| match &info.quantization {
                Quantization::PerAxis { channels, .. } => f64::from(channels[channel].scale),
                Quantization::PerTensor(affine) => f64::from(affine.scale),
                Quantization::None => 0.1,
            };
            let unit = |at| scale(layer.input(0), 0) * scale(layer.input(1), at) / scale(layer.output(), 0);
            let mut bias = layer.parameter(2).unwrap();
            let step = |at| if bias.tensor.dtype() == F32 { 0.01 } else { 1.0 / unit(at) };
            let moved = bias.tensor.floats().into_iter().enumerate().map(|(at, value)| value + steps * step(at));
            bias.tensor = Tensor::from_floats(bias.tensor.ty().clone(), moved.collect::<Vec<_>>());
            inputs[2] = builder.parameter("moved", bias).unwrap();
        }
        match layer.kind {
            LayerKind::Input => {
                _ = copies.insert(layer.slot(0), builder.input(layer.name, layer.output().clone()).unwrap())
            }
            LayerKind::Output => builder.output(inputs[0]),
            _ => copies.extend(layer.slots().zip(builder.add_all(layer.to_new(), &inputs).unwrap())),
        }
    }
    builder.finish()
}

/// As another tool would write it.
pub fn without_names(mut graph: tosa::Graph) -> tosa::Graph {
    for region in &mut graph.regions {
        region.operators.iter_mut().for_each(|operator| operator.location = None);
        region.values.iter_mut().enumerate().for_each(|(index, value)| value.name = format!("layer_{index}"));
    }
    graph
}
