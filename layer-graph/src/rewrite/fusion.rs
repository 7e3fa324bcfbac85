//! Layers that become a part of a convolution or pooling.

use tensor::{DType, Tensor, TensorType};

use super::Rewritten;
use super::movement::faithful_producer;
use crate::{Bounds, Builder, LayerKind, Pad, PadMode, PoolingAlgorithm, Quantization, Reason};

/// The most padding that TOSA's level 8K lets a window have.
const MAX_PADDING: usize = 8192;

/// A Pad of height and width, with a value that the next layer pads with anyway.
pub(super) fn fold_pad(builder: &mut Builder, layer: &mut Rewritten) -> Result<bool, Reason> {
    let Some(producer) = layer.inputs.first().and_then(|&input| faithful_producer(builder, input)) else {
        return Ok(false);
    };
    let LayerKind::Pad(Pad { sides, mode: PadMode::Constant(value) }) = producer.kind else { return Ok(false) };
    let [[0, 0], rows, columns, [0, 0]] = sides[..] else { return Ok(false) };
    let (info, mut kind) = (producer.output(), layer.new.kind.clone());
    let lowest = if info.dtype.is_float() { f64::NEG_INFINITY } else { info.dtype.lowest() as f64 };
    let fits = match &mut kind {
        LayerKind::Convolution2d(convolution) | LayerKind::DepthwiseConvolution2d(convolution)
            if value.0 == f64::from(info.zero()) =>
        {
            convolution.axes.iter_mut().zip([rows, columns]).all(|(axis, [before, after])| {
                axis.padding = [axis.padding[0] + before, axis.padding[1] + after];
                axis.padding.iter().all(|&side| side <= MAX_PADDING)
            })
        }
        LayerKind::Pooling2d(pooling) if pooling.algorithm == PoolingAlgorithm::Max && value.0 == lowest => {
            pooling.windows.iter_mut().zip([rows, columns]).all(|(window, [before, after])| {
                (window.before, window.after) = (window.before + before, window.after + after);
                window.before.max(window.after) < window.size
            })
        }
        _ => false,
    };
    if fits {
        layer.new.kind = kind;
        layer.absorb(0, &producer);
    }
    Ok(fits)
}

/// A float batch normalization goes into the weights and bias of a convolution that has no other reader.
pub(super) fn fuse_batch_normalization(builder: &mut Builder, layer: &mut Rewritten) -> Result<bool, Reason> {
    let (old, &LayerKind::BatchNormalization { epsilon, .. }) = (layer.old, layer.old.kind) else { return Ok(false) };
    let producer = builder.graph().layer(layer.inputs[0].layer);
    let is_depthwise = match producer.kind {
        LayerKind::Convolution2d(_) => false,
        LayerKind::DepthwiseConvolution2d(_) => true,
        _ => return Ok(false),
    };
    let is_alone = old.graph.name(old.inputs[0]) == producer.name && old.graph.reads(old.inputs[0]) == 1;
    let constants: Result<Vec<_>, _> = (1..producer.inputs.len()).map(|input| producer.parameter(input)).collect();
    let (Ok(constants), Ok([factors, offsets])) = (constants, old.batch_normalization_terms(epsilon)) else {
        return Ok(false);
    };
    if !is_alone
        || producer.bounds != Bounds::NONE
        || constants.iter().any(|constant| constant.tensor.dtype() != DType::F32)
    {
        return Ok(false);
    }
    let (weights, channels) = (&constants[0].tensor, factors.len());
    let run = if is_depthwise { 1 } else { weights.shape().count() / channels };
    let weights = Tensor::from_floats(
        weights.ty().clone(),
        weights.floats().iter().enumerate().map(|(at, weight)| weight * factors[at / run % channels]),
    );
    let bias = constants.get(1).map_or(vec![0.0; channels], |bias| bias.tensor.floats());
    let bias = Tensor::from_floats(
        TensorType::new(DType::F32, [channels]),
        (0..channels).map(|channel| bias[channel] * factors[channel] + offsets[channel]),
    );

    layer.new.kind = producer.kind.clone();
    layer.absorb(0, &producer);
    layer.inputs.truncate(1);
    for (role, tensor) in [("weights", weights), ("bias", bias)] {
        layer.inputs.push(builder.constant(&format!("{}/{role}", old.name), tensor, Quantization::None)?);
    }
    Ok(true)
}
