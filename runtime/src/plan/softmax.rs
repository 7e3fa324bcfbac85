//! Finds the nodes that every producer spells a float softmax with, and gives them one kernel.

use kernels::{Fold, LaneOp, Softmax};

use super::draft::{Operation, Readers};
use super::{Draft, NodeId};

pub(super) fn fuse(draft: &mut Draft, outputs: &[NodeId]) {
    let readers = draft.readers(outputs);
    for root in (0..draft.nodes.len()).map(NodeId) {
        if let Some((softmax, input, members)) = find(draft, &readers, root) {
            draft.replace(&members, softmax.compile(draft.isa), vec![input]);
        }
    }
}

/// The softmax that ends in `root`, its input, and its nodes in order.
fn find(draft: &Draft, readers: &[Readers], root: NodeId) -> Option<(Softmax, NodeId, Vec<NodeId>)> {
    let operands = |node: NodeId, op: LaneOp| {
        let node = &draft.nodes[node.0];
        matches!(&node.operation, Operation::Map(Some(own)) if *own == op)
            .then(|| (node.inputs[0], node.inputs[node.inputs.len() - 1]))
    };
    let scalar = |node: NodeId| {
        draft.contents(node)?.as_slice::<f32>().filter(|values| values.len() == 1).map(|values| values[0])
    };
    // The fold that `node` is along the last axis of `of`.
    let fold = |node: NodeId, of: NodeId| match &draft.nodes[node.0].operation {
        Operation::Reduce(reduce) if draft.nodes[node.0].inputs[..] == [of] && reduce.shape[2] == 1 => Some(*reduce),
        _ => None,
    };

    let (powers, mut sum) = operands(root, LaneOp::FloatMul).or_else(|| operands(root, LaneOp::FloatDiv))?;
    let mut members = vec![root, sum, powers];
    if operands(root, LaneOp::FloatMul).is_some() {
        sum = operands(sum, LaneOp::FloatDiv).filter(|&(one, _)| scalar(one) == Some(1.0))?.1;
        members.push(sum);
    }
    let (exponents, _) = operands(powers, LaneOp::Exp)?;
    let (x, largest) = operands(exponents, LaneOp::FloatSub)?;
    members.extend([exponents, largest]);
    let (sum, largest) = (fold(sum, powers)?, fold(largest, x)?);
    let is_softmax = sum.fold == Fold::Sum && matches!(largest.fold, Fold::Max(_)) && sum.shape == largest.shape;
    (is_softmax && members[1..].iter().all(|&member| Draft::is_private(readers, member, &members))).then_some(())?;

    let scaling = operands(x, LaneOp::FloatMul).filter(|_| Draft::is_private(readers, x, &members));
    let (input, factor) = scaling.and_then(|(input, factor)| Some((input, scalar(factor)?))).unwrap_or((x, 1.0));
    members.extend((input != x).then_some(x));
    members.sort();
    Some((Softmax { rows: sum.shape[0], length: sum.shape[1], factor }, input, members))
}
