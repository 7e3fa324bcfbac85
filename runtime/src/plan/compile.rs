//! From a draft to a plan: fusion, then a place for every tensor.

use tensor::{MAX_TENSOR_BYTES, TensorType};

use super::arena::Arena;
use super::draft::Operation;
use super::{Draft, NodeId, Place, Plan, Step, Work, epilogues, groups};
use crate::{LoadError, Options};

impl Draft {
    /// Each output is a node and the type under which its bytes are returned. A node that is an output is never
    /// fused away, so listing more of them is how a caller observes inner tensors.
    pub fn compile(mut self, outputs: Vec<(NodeId, TensorType)>, options: &Options) -> Result<Plan, LoadError> {
        let output_nodes: Vec<NodeId> = outputs.iter().map(|output| output.0).collect();
        epilogues::fuse(&mut self, &output_nodes);
        groups::fuse(&mut self, &output_nodes);

        // The node that owns each node's bytes, and how often those are still to be read.
        let (mut owners, mut reads) = (Vec::new(), vec![0; self.nodes.len()]);
        for (index, node) in self.nodes.iter().enumerate() {
            if matches!(node.operation, Operation::Alias) {
                owners.push(owners[node.inputs[0].0]);
            } else {
                owners.push(index);
                node.inputs.iter().for_each(|input| reads[owners[input.0]] += 1);
            }
        }
        output_nodes.iter().for_each(|output| reads[owners[output.0]] += 1);

        let types: Vec<TensorType> = self.nodes.iter().map(|node| node.ty.clone()).collect();
        let (mut arena, mut steps, mut scratch_bytes) = (Arena::default(), Vec::new(), 0);
        let mut places: Vec<Option<Place>> = vec![None; types.len()];
        for (index, node) in self.nodes.into_iter().enumerate() {
            let mut results = index..index + 1;
            let mut allocate = |result: usize| {
                let (bytes, limit) = (types[result].bytes(), MAX_TENSOR_BYTES);
                if bytes > limit {
                    return Err(LoadError::TooLarge { what: node.origin.to_string(), bytes, limit });
                }
                let range = arena.allocate(bytes);
                places[result] = Some(Place::Arena(range.clone()));
                Ok(range)
            };
            let mut kernel = |kernel: Box<dyn kernels::Kernel>| {
                scratch_bytes = scratch_bytes.max(kernel.footprint().scratch_bytes);
                allocate(index).map(|output| Work::Kernel { footprint: kernel.footprint(), kernel, output })
            };
            let work = match node.operation {
                Operation::Input(input) => {
                    places[index] = Some(Place::Input(input));
                    continue;
                }
                Operation::Constant(tensor) => {
                    places[index] = Some(Place::Constant(tensor));
                    continue;
                }
                Operation::Alias | Operation::Fused | Operation::Result | Operation::Map(_) => continue,
                Operation::Convolution(convolution) => kernel(convolution.compile(self.isa))?,
                Operation::MatMul(matmul) => kernel(matmul.compile(self.isa))?,
                Operation::Kernel(compiled) => kernel(compiled)?,
                Operation::Routine(routine, count) => {
                    results = index + 1..index + 1 + count;
                    let input_types = node.inputs.iter().map(|input| types[input.0].clone()).collect();
                    Work::Routine {
                        routine,
                        input_types,
                        outputs: results.clone().map(allocate).collect::<Result<_, _>>()?,
                    }
                }
            };
            let inputs = node.inputs.iter().map(|input| place(&places, owners[input.0])).collect();
            steps.push(Step { work, inputs, origin: node.origin });

            let mut dead: Vec<usize> = results.filter(|&result| reads[result] == 0).collect();
            for owner in node.inputs.iter().map(|input| owners[input.0]) {
                reads[owner] -= 1;
                dead.extend((reads[owner] == 0).then_some(owner));
            }
            for owner in dead {
                if let Some(Place::Arena(range)) = &places[owner] {
                    arena.release(range);
                }
            }
        }

        let (bytes, limit) = (arena.peak + outputs.iter().map(|(_, ty)| ty.bytes()).sum::<usize>(), options.max_memory);
        if bytes > limit {
            return Err(LoadError::TooLarge { what: "the graph".into(), bytes, limit });
        }
        let outputs = outputs.into_iter().map(|(node, ty)| (place(&places, owners[node.0]), ty)).collect();
        Ok(Plan { steps, outputs, arena_bytes: arena.peak, scratch_bytes })
    }
}

fn place(places: &[Option<Place>], owner: usize) -> Place {
    places[owner].clone().expect("a node that is read has been stored")
}
