//! Clean-up of transpositions, reshapes and broadcasts.

use super::Rewritten;
use crate::{Bounds, Builder, Layer, LayerKind, NewLayer, Quantization, Reason, Slot};

/// The layer that gives a tensor, if it passes its input's numbers on as they are.
pub(super) fn faithful_producer(builder: &Builder, slot: Slot) -> Option<Layer<'_>> {
    let producer = builder.graph().layer(slot.layer);
    let is_faithful = producer.inputs.len() == 1
        && producer.bounds == Bounds::NONE
        && producer.input(0).encoding() == builder.graph().info(slot).encoding()
        && !matches!(producer.output().quantization, Quantization::PerAxis { .. });
    is_faithful.then_some(producer)
}

/// The source of each axis of a Transpose or Permute.
fn sources(kind: &LayerKind, input: &tensor::Shape) -> Option<Vec<usize>> {
    matches!(kind, LayerKind::Transpose { .. } | LayerKind::Permute { .. })
        .then(|| Some(kind.shuffle(input)?.sources))?
}

pub(super) fn is_identity(builder: &Builder, layer: &Rewritten) -> bool {
    let Some(input) = layer.inputs.first().map(|&slot| builder.graph().info(slot)) else { return false };
    let keeps_order = match &layer.new.kind {
        LayerKind::Reshape { .. }
        | LayerKind::Pad(_)
        | LayerKind::Slice(_)
        | LayerKind::Tile { .. }
        | LayerKind::BroadcastTo { .. }
        | LayerKind::Cast => true,
        kind => sources(kind, &input.shape).is_some_and(|sources| input.shape.keeps_order(&sources)),
    };
    keeps_order && layer.new.bounds == Bounds::NONE && input == layer.old.output()
}

/// Two transpositions are one, and so are two reshapes.
pub(super) fn join_moves(builder: &mut Builder, layer: &mut Rewritten) -> Result<bool, Reason> {
    let Some(producer) = layer.inputs.first().and_then(|&input| faithful_producer(builder, input)) else {
        return Ok(false);
    };
    match (sources(producer.kind, &producer.input(0).shape), sources(&layer.new.kind, &producer.output().shape)) {
        (Some(first), Some(second)) => {
            layer.new.kind = LayerKind::Transpose { sources: second.iter().map(|&axis| first[axis]).collect() }
        }
        _ if matches!((producer.kind, &layer.new.kind), (LayerKind::Reshape { .. }, LayerKind::Reshape { .. })) => {}
        _ => return Ok(false),
    }
    layer.absorb(0, &producer);
    Ok(true)
}

/// An elementwise layer broadcasts by itself.
pub(super) fn drop_broadcast(builder: &mut Builder, layer: &mut Rewritten) -> Result<bool, Reason> {
    for index in (0..2).filter(|_| layer.old.kind.binary_operation().is_some()) {
        if let Some(producer) = faithful_producer(builder, layer.inputs[index])
            && matches!(producer.kind, LayerKind::BroadcastTo { .. })
            && producer.input(0).shape.broadcast(builder.shape(layer.inputs[1 - index])).as_ref()
                == Some(&layer.old.output().shape)
        {
            layer.absorb(index, &producer);
            return Ok(true);
        }
    }
    Ok(false)
}

/// A transposition moves down past the layers that do not mind the order of axes, to meet its inverse.
pub(super) fn sink_transposes(builder: &mut Builder, layer: &mut Rewritten) -> Result<bool, Reason> {
    let transposed = |slot: Slot| {
        let producer = faithful_producer(builder, slot)?;
        Some((sources(producer.kind, &producer.input(0).shape)?, producer.inputs[0]))
    };
    let (rank, mut inner) = (layer.old.outputs.first().map_or(0, |output| output.shape.rank()), layer.new.clone());
    let Some((order, _)) =
        layer.inputs.iter().find_map(|&input| transposed(input)).filter(|(order, _)| order.len() == rank)
    else {
        return Ok(false);
    };
    match &mut inner.kind {
        LayerKind::Concat { axis } => *axis = order[*axis],
        kind if matches!(kind, LayerKind::Activation(_) | LayerKind::Prelu) || kind.binary_operation().is_some() => {}
        _ => return Ok(false),
    }
    let originals: Vec<_> =
        layer.inputs.iter().map(|&input| Some(transposed(input).filter(|(own, _)| *own == order)?.1)).collect();
    let is_constant = |slot| {
        builder.graph().constant(slot).is_some()
            && !matches!(builder.graph().info(slot).quantization, Quantization::PerAxis { .. })
    };
    if !layer.inputs.iter().zip(&originals).all(|(&input, original)| original.is_some() || is_constant(input)) {
        return Ok(false);
    }
    let mut inputs = Vec::new();
    for (&input, original) in layer.inputs.iter().zip(originals) {
        let mut part = |kind: LayerKind, input| builder.add(NewLayer::part_of(&inner.name, kind), &[input]);
        inputs.push(match original {
            Some(original) => original,
            None => {
                let raised =
                    part(LayerKind::Reshape { shape: layer.old.input(inputs.len()).shape.raised_to(rank) }, input)?;
                part(LayerKind::Permute { destinations: order.clone() }, raised)?
            }
        });
    }
    inner.name = format!("{}/{}", inner.name, inner.kind.name());
    layer.inputs = vec![builder.add(inner, &inputs)?];
    layer.new = NewLayer::new(layer.old.name, LayerKind::Transpose { sources: order });
    Ok(true)
}
