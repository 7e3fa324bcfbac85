//! Gathers elementwise nodes into kernels.

use foldhash::HashMap;
use kernels::{Kernel, Lane, LaneOp, Program, View};
use tensor::DType;

use super::draft::{Operation, Readers};
use super::{Draft, NodeId};

/// A node joins the group of its readers if they are all in one and none of them broadcasts it. Any other node
/// ends a group of its own, and is stored.
pub(super) fn fuse(draft: &mut Draft, outputs: &[NodeId]) {
    fuse_pairs(draft, outputs);
    let readers = draft.readers(outputs);
    let is_stored = byte_results(draft, &readers);
    let mut roots: Vec<Option<NodeId>> = vec![None; draft.nodes.len()];
    let mut groups: Vec<Vec<NodeId>> = vec![Vec::new(); draft.nodes.len()];
    for (index, node) in draft.nodes.iter().enumerate().rev() {
        if matches!(node.operation, Operation::Map(_)) {
            let mut reader_roots = readers[index].iter().map(|reader| roots[reader.as_ref()?.0]);
            let shared = reader_roots.next().flatten().filter(|&root| reader_roots.all(|other| other == Some(root)));
            let root = shared
                .filter(|&root| !is_stored[index] && draft.ty(root).shape.count() == node.ty.shape.count())
                .unwrap_or(NodeId(index));
            roots[index] = Some(root);
            groups[root.0].push(NodeId(index));
        }
    }
    for mut members in groups.into_iter().filter(|members| !members.is_empty()) {
        members.reverse();
        let (kernel, inputs) = compile(draft, &members);
        draft.replace(&members, kernel, inputs);
    }
}

/// Gives each sum or product of two int8 tensors a kernel of its own, even where it broadcasts a rescaled operand.
fn fuse_pairs(draft: &mut Draft, outputs: &[NodeId]) {
    let readers = draft.readers(outputs);
    for root in (0..draft.nodes.len()).rev().map(NodeId) {
        let Some(members) = from_bytes(draft, &readers, root) else { continue };
        let (program, result, inputs) = describe(draft, &members);
        if let Some(kernel) = program.compile_pairwise(draft.isa, result, draft.ty(root).shape.count()) {
            draft.replace(&members, kernel, inputs);
        }
    }
}

/// The few elementwise nodes that lead from the nearest int8 tensors to the int8 `root`, if nothing else reads them.
fn from_bytes(draft: &Draft, readers: &[Readers], root: NodeId) -> Option<Vec<NodeId>> {
    const MAX_MEMBERS: usize = 32;
    let is_map = |node: NodeId| matches!(draft.nodes[node.0].operation, Operation::Map(_));
    let is_byte = |node: NodeId| draft.dtype(node) == DType::I8;
    let (mut members, mut next) = ((is_map(root) && is_byte(root)).then(|| vec![root])?, 0);
    while let Some(&member) = members.get(next).filter(|_| members.len() <= MAX_MEMBERS) {
        for &input in &draft.nodes[member.0].inputs {
            if is_map(input) && (is_byte(member) || !is_byte(input)) && !members.contains(&input) {
                members.push(input);
            }
        }
        next += 1;
    }
    let is_whole =
        next == members.len() && members[1..].iter().all(|&member| Draft::is_private(readers, member, &members));
    members.sort();
    is_whole.then_some(members)
}

/// Marks each node where several tensors have come down to one int8 tensor, after any clamps. Storing it is cheap, and
/// lets what follows it become a table.
fn byte_results(draft: &Draft, readers: &[Readers]) -> Vec<bool> {
    #[derive(Clone, Copy, PartialEq)]
    enum Sources {
        None,
        One(usize),
        Several,
    }
    let join = |a, b| match (a, b) {
        (Sources::None, only) | (only, Sources::None) => only,
        _ if a == b => a,
        _ => Sources::Several,
    };
    let is_clamp = |reader: &Option<NodeId>| {
        reader.is_some_and(|reader| matches!(draft.nodes[reader.0].operation, Operation::Map(Some(LaneOp::Clamp))))
    };
    let (mut sources, mut marks) = (Vec::new(), Vec::new());
    for (index, node) in draft.nodes.iter().enumerate() {
        let own = match node.operation {
            Operation::Constant(_) => Sources::None,
            Operation::Map(_) => node.inputs.iter().map(|input| sources[input.0]).fold(Sources::None, join),
            _ => Sources::One(index),
        };
        marks.push(own == Sources::Several && node.ty.dtype == DType::I8 && !readers[index].iter().all(is_clamp));
        sources.push(if marks[index] { Sources::One(index) } else { own });
    }
    marks
}

/// The kernel that computes the last of `members`, and its inputs.
pub(super) fn compile(draft: &Draft, members: &[NodeId]) -> (Box<dyn Kernel>, Vec<NodeId>) {
    let ((program, result, inputs), ty) = (describe(draft, members), draft.ty(members[members.len() - 1]));
    (program.compile(draft.isa, result, ty.dtype, ty.shape.count()), inputs)
}

fn describe(draft: &Draft, members: &[NodeId]) -> (Program, Lane, Vec<NodeId>) {
    let root = members[members.len() - 1];
    let ty = draft.ty(root);
    let (mut program, mut inputs) = (Program::default(), Vec::new());
    let mut lanes: HashMap<NodeId, Lane> = HashMap::default();
    for &member in members {
        let node = &draft.nodes[member.0];
        let mut lane = |operand: NodeId| match draft.contents(operand) {
            Some(scalar) if scalar.shape().count() == 1 => program.constant(match *scalar.bytes() {
                [byte] => (byte as i8).into(),
                [low, high] => i16::from_le_bytes([low, high]).into(),
                ref bytes => bytemuck::pod_read_unaligned(&bytes[..4]),
            }),
            _ => {
                inputs.push(operand);
                program.input(draft.dtype(operand), View::broadcast(&draft.ty(operand).shape, &ty.shape))
            }
        };
        let operands: Vec<Lane> =
            node.inputs.iter().map(|&operand| *lanes.entry(operand).or_insert_with(|| lane(operand))).collect();
        let result = match &node.operation {
            Operation::Map(Some(op)) => program.apply(op.clone(), &operands, node.ty.dtype == DType::I8),
            _ => operands[0],
        };
        lanes.insert(member, result);
    }
    (program, lanes[&root], inputs)
}
