//! Which TOSA tensor holds which layer's result.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use layer_graph::{Bounds, Graph, Layer, LayerKind, Slot};
use tensor::{DType, Tensor};
use tosa_ir::{Binary, Builder, Op, Operator, Rescale, ValueId};

use super::computes;
use super::wiring::Wiring;
use crate::boundary::Form;

#[derive(Clone)]
pub(crate) struct Pairing<'a> {
    pub graph: &'a Graph,
    pub wiring: &'a Wiring<'a>,
    /// The [root](Wiring::root) that has each result's elements. Several results can share one.
    pub roots: BTreeMap<Slot, ValueId>,
    /// The roots of the uint8 inputs and outputs.
    unsigned: HashSet<ValueId>,
}

impl<'a> Pairing<'a> {
    /// Pairs inputs and outputs by position, and other results by name. Names such as `t3` can be equal by chance, so
    /// a name counts only if the graph is known to be our lowering, or its operators' locations name the layer too.
    pub fn by_name(graph: &'a Graph, wiring: &'a Wiring<'a>, is_own: bool) -> Self {
        let main = wiring.main;
        let ports = graph.outputs().into_iter().zip(&main.outputs).chain(graph.inputs().into_iter().zip(&main.inputs));
        let ports: Vec<(Slot, ValueId)> = ports.map(|(slot, &port)| (slot, wiring.root(port))).collect();
        let unsigned =
            ports.iter().filter(|(slot, _)| graph.info(*slot).dtype == DType::U8).map(|port| port.1).collect();

        let locations: HashSet<&str> = main.operators.iter().filter_map(|own| own.location.as_deref()).collect();
        let results = main.value_ids().filter(|&value| wiring.producer(value).is_some());
        let by_name: HashMap<&str, ValueId> = results.map(|value| (main[value].name.as_str(), value)).collect();
        let named = |slot: Slot| {
            let value = *by_name.get(graph.name(slot).as_str())?;
            (main[value].ty == graph.info(slot).working_type()).then(|| (slot, wiring.root(value)))
        };
        let layers = graph.layers().filter(|layer| computes(layer) && (is_own || locations.contains(layer.name)));
        let mut roots: BTreeMap<_, _> = layers.flat_map(|layer| layer.slots()).filter_map(named).chain(ports).collect();
        // Layers that read a uint8 output take it from before the operator that turns it into its bits.
        for slot in graph
            .outputs()
            .into_iter()
            .filter(|&slot| graph.info(slot).dtype == DType::U8 && graph.reads(slot) > 1)
            .collect::<BTreeSet<_>>()
        {
            if let Some(flip) = wiring.producer(roots[&slot]).filter(|flip| flips_sign(flip, wiring)) {
                roots.insert(slot, wiring.root(flip.inputs[0]));
            }
        }

        for layer in graph.layers().rev().filter(only_reshapes) {
            if let Some(&root) = roots.get(&layer.slot(0)).filter(|_| computes(&graph.layer(layer.inputs[0].layer))) {
                roots.entry(layer.inputs[0]).or_insert(root);
            }
        }
        for layer in graph.layers().filter(|layer| only_reshapes(layer) || is_own && may_vanish(layer)) {
            if let Some(&root) = roots.get(&layer.inputs[0]) {
                roots.entry(layer.slot(0)).or_insert(root);
            }
        }
        Self { graph, wiring, roots, unsigned }
    }

    /// The pairs of the layers that compute something, in order.
    pub fn computed(&self) -> impl Iterator<Item = (Slot, ValueId)> {
        self.roots.iter().map(|(&slot, &root)| (slot, root)).filter(|(slot, _)| computes(&self.graph.layer(slot.layer)))
    }

    pub fn form(&self, root: ValueId) -> Form {
        if self.unsigned.contains(&root) { Form::Port } else { Form::Inner }
    }

    /// A root's elements as the result `slot`.
    pub(super) fn restore(&self, slot: Slot, root: ValueId, tensor: &Tensor) -> Tensor {
        self.form(root).convert(tensor, &self.graph.info(slot).ty())
    }

    /// The inverse of [`restore`](Self::restore).
    pub(super) fn encode(&self, root: ValueId, result: &Tensor) -> Tensor {
        self.form(root).convert(result, &self.wiring.main[root].ty)
    }

    /// The operators that lead to a result from the results before it, other than constants.
    pub(super) fn operators(&self, slot: Slot) -> Vec<String> {
        let (Wiring { main, operators, .. }, name) = (self.wiring, self.graph.layer(slot.layer).name);
        let earlier: HashSet<ValueId> =
            self.roots.iter().filter(|(own, _)| own.layer < slot.layer).map(|(_, &root)| root).collect();
        let is_known = |value| earlier.contains(&self.wiring.root(value)) || self.wiring.is_constant(value);
        let leading: HashSet<usize> = self.wiring.leading_to(&[self.roots[&slot]], is_known).into_iter().collect();
        let own = operators.iter().enumerate().filter(|(position, operator)| {
            let is_located = operator.location.as_deref() == Some(name) && !matches!(operator.op, Op::Const(_));
            is_located || leading.contains(position)
        });
        own.map(|(_, operator)| match operator.outputs.first() {
            Some(&result) => format!("{} {:?}", operator.op.name(), main[result].name),
            None => operator.op.name().into(),
        })
        .collect()
    }

    /// The operators between some results and another, as a graph with the boundary of a lowered model.
    pub(super) fn excerpt(&self, inputs: &[Slot], output: Slot) -> Option<tosa_ir::Graph> {
        let (mut builder, mut copies) = (Builder::default(), HashMap::new());
        // A uint8 at the new boundary is its bits, and inside the graph it was less 128.
        let convert = |builder: &mut Builder, mut value, slot: Slot, root, shape: &tensor::Shape| {
            if self.graph.info(slot).dtype == DType::U8 && self.form(root) == Form::Inner {
                let sign = builder.constant(Tensor::new(vec![1; builder.ty(value).shape.rank()], &[i8::MIN]));
                value = builder.push(Op::Binary(Binary::BitwiseXor), &[value, sign]).ok()?;
            }
            if builder.ty(value).shape != *shape {
                let ty = tensor::TensorType::new(DType::Shape, [shape.rank()]);
                let extents = builder.constant(Tensor::from_ints(ty, shape.iter().map(|&extent| extent as i64)));
                value = builder.push(Op::Reshape, &[value, extents]).ok()?;
            }
            Some(value)
        };
        for &slot in inputs {
            let port = builder.input(&self.graph.name(slot), self.graph.info(slot).working_type());
            let root = *self.roots.get(&slot)?;
            copies.insert(root, convert(&mut builder, port, slot, root, &self.wiring.main[root].ty.shape)?);
        }
        let root = self.roots[&output];
        let result = self.wiring.copy(&mut builder, copies, &[root])?[0];
        let port = convert(&mut builder, result, output, root, &self.graph.info(output).shape)?;
        if port != result && self.wiring.main[root].name == self.graph.name(output) {
            builder.name(result, "");
        }
        builder.name(port, &self.graph.name(output));
        builder.output(port);
        Some(self.wiring.with_main(builder.finish()))
    }
}

/// Whether a layer's result has the elements of its input, in their order.
pub(super) fn only_reshapes(layer: &Layer) -> bool {
    let keeps_order = || match layer.kind {
        LayerKind::Reshape { .. } => true,
        LayerKind::Transpose { sources } => layer.input(0).shape.keeps_order(sources),
        _ => false,
    };
    keeps_order() && keeps_values(layer)
}

/// Whether a layer does nothing, so that our lowering may have no operator for it.
fn may_vanish(layer: &Layer) -> bool {
    use LayerKind::*;
    let moves = matches!(
        layer.kind,
        Pad(_)
            | Slice(_)
            | Tile { .. }
            | BroadcastTo { .. }
            | Resize(_)
            | Splitter { .. }
            | Concat { .. }
            | Cast
            | Debug
            | MemCopy
            | MemImport
    );
    moves && layer.input(0).shape == layer.output().shape && keeps_values(layer)
}

fn keeps_values(layer: &Layer) -> bool {
    layer.bounds == Bounds::NONE && layer.input(0).encoding() == layer.output().encoding()
}

/// Whether an operator does no more than turn an int8 into the bits of the uint8 that is 128 more.
fn flips_sign(operator: &Operator, wiring: &Wiring) -> bool {
    let constant = |operand: usize| match &wiring.producer(operator.inputs[operand])?.op {
        Op::Const(tensor) => Some(tensor.ints()),
        _ => None,
    };
    let flips = || match operator.op {
        Op::Table => Some(constant(1)?.into_iter().eq((-128..128).map(|code| code ^ -128))),
        Op::Rescale(Rescale { input_unsigned: false, output_unsigned: true, per_channel: false, .. }) => {
            let [multiplier, shift, from, to] = [constant(1)?[0], constant(2)?[0], constant(3)?[0], constant(4)?[0]];
            Some(Some(multiplier) == 1i64.checked_shl(shift as u32) && (to as u8 as i64) - from == 128)
        }
        _ => None,
    };
    flips() == Some(true) && wiring.main[operator.inputs[0]].ty.dtype == DType::I8
}
