//! Where each node's bytes are. A reshape or a contiguous slice is a window into its input, and the parts of a
//! contiguous concatenation are computed into windows of it, so none of those copies anything.

use std::ops::Range;

use super::arena::Arena;
use super::draft::{Node, Operation};
use super::{NodeId, Place};

/// A larger constant comes from memory, where its alignment does not matter.
const MAX_CACHED_BYTES: usize = 1 << 20;

pub(super) struct Storage {
    /// By node: the node that owns its bytes, and which of that one's they are.
    windows: Vec<(usize, Range<usize>)>,
    /// By owner.
    places: Vec<Option<Place>>,
    reads_left: Vec<usize>,
    is_joined_in_place: Vec<bool>,
    arena: Arena,
}

impl Storage {
    pub fn new(nodes: &[Node], outputs: &[NodeId]) -> Self {
        // The node that each node is a window into, and from which byte.
        let mut parents: Vec<Option<(usize, usize)>> = vec![None; nodes.len()];
        let mut is_joined_in_place = vec![false; nodes.len()];
        for (index, node) in nodes.iter().enumerate() {
            match node.operation {
                Operation::Alias => parents[index] = Some(root(&mut parents, node.inputs[0].0)),
                Operation::Part(offset) => {
                    parents[index] =
                        Some(root(&mut parents, node.inputs[0].0)).map(|(owner, start)| (owner, start + offset))
                }
                Operation::Join => {
                    let owners: Vec<usize> = node.inputs.iter().map(|input| root(&mut parents, input.0).0).collect();
                    let is_movable = |(&owner, input): (&usize, &NodeId)| {
                        !matches!(nodes[owner].operation, Operation::Input(_) | Operation::Constant(_))
                            && nodes[owner].ty.bytes() == nodes[input.0].ty.bytes()
                    };
                    let are_distinct = owners.iter().collect::<std::collections::HashSet<_>>().len() == owners.len();
                    is_joined_in_place[index] = are_distinct && owners.iter().zip(&node.inputs).all(is_movable);
                    let mut start = 0;
                    for owner in owners.into_iter().filter(|_| is_joined_in_place[index]) {
                        parents[owner] = Some((index, start));
                        start += nodes[owner].ty.bytes();
                    }
                }
                _ => {}
            }
        }
        let window = |(index, node): (usize, &Node)| {
            let (owner, start) = root(&mut parents, index);
            (owner, start..start + node.ty.bytes())
        };
        let windows: Vec<_> = nodes.iter().enumerate().map(window).collect();
        let mut reads_left = vec![0; nodes.len()];
        let readers = nodes.iter().filter(|node| !matches!(node.operation, Operation::Alias | Operation::Part(_)));
        readers.flat_map(|node| &node.inputs).chain(outputs).for_each(|input| reads_left[windows[input.0].0] += 1);
        let place = |(node, &reads): (&Node, &usize)| match &node.operation {
            &Operation::Input(input) => Some(Place::Input(input, 0..node.ty.bytes())),
            Operation::Constant(tensor) if reads > 0 && tensor.ty().bytes() <= MAX_CACHED_BYTES => {
                Some(Place::Constant(tensor.aligned()))
            }
            Operation::Constant(tensor) => Some(Place::Constant(tensor.clone())),
            _ => None,
        };
        let mut places: Vec<_> = nodes.iter().zip(&reads_left).map(place).collect();
        for (index, output) in outputs.iter().enumerate() {
            let (owner, window) = windows[output.0].clone();
            if window.len() == nodes[owner].ty.bytes()
                && !matches!(nodes[owner].operation, Operation::Join | Operation::Result)
            {
                places[owner].get_or_insert(Place::Output(index, window));
            }
        }
        Self { windows, places, reads_left, is_joined_in_place, arena: Arena::default() }
    }

    pub fn is_joined_in_place(&self, node: usize) -> bool {
        self.is_joined_in_place[node]
    }

    pub fn peak(&self) -> usize {
        self.arena.peak
    }

    /// Where a step writes a node to.
    pub fn allocate(&mut self, node: usize) -> Place {
        let owner = self.windows[node].0;
        self.places[owner].get_or_insert_with(|| Place::Arena(self.arena.allocate(self.windows[owner].1.len())));
        self.place(NodeId(node))
    }

    pub fn place(&self, node: NodeId) -> Place {
        let (owner, window) = self.windows[node.0].clone();
        match self.places[owner].clone().expect("a node that is read has been stored") {
            Place::Input(input, _) => Place::Input(input, window),
            Place::Output(output, _) => Place::Output(output, window),
            Place::Arena(range) => Place::Arena(range.start + window.start..range.start + window.end),
            constant => constant,
        }
    }

    /// Frees what nothing reads after a step.
    pub fn finish_step(&mut self, inputs: &[NodeId], results: Range<usize>) {
        inputs.iter().for_each(|input| self.reads_left[self.windows[input.0].0] -= 1);
        for owner in inputs.iter().map(|input| input.0).chain(results).map(|node| self.windows[node].0) {
            if let (0, Some(Place::Arena(range))) = (self.reads_left[owner], &self.places[owner]) {
                self.arena.release(range);
                self.places[owner] = None;
            }
        }
    }
}

/// The node that owns a node's bytes, and where they start in it. Halving the path keeps nested joins from taking quadratic time.
fn root(parents: &mut [Option<(usize, usize)>], mut node: usize) -> (usize, usize) {
    let mut start = 0;
    while let Some((parent, offset)) = parents[node] {
        let (above, further) = parents[parent].unwrap_or((parent, 0));
        parents[node] = Some((above, offset + further));
        (node, start) = (above, start + offset + further);
    }
    (node, start)
}
