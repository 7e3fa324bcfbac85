//! From a draft to a plan: fusion, then a place for every tensor.

use kernels::{Concat, Kernel, Rearrange};
use tensor::{MAX_TENSOR_BYTES, TensorType};

use super::draft::Operation;
use super::packer::Packer;
use super::storage::Storage;
use super::{Draft, NodeId, Plan, Prepared, Step, Work, epilogues, groups, softmax};
use crate::{LoadError, Options};

impl Draft {
    /// Each output is a node and the type under which its bytes are returned. A node that is an output is never
    /// fused away, so listing more of them is how a caller observes inner tensors.
    pub fn compile(mut self, outputs: Vec<(NodeId, TensorType)>, options: &Options) -> Result<Plan, LoadError> {
        let output_nodes: Vec<NodeId> = outputs.iter().map(|output| output.0).collect();
        self.drop_unread_moves(&output_nodes);
        epilogues::fuse(&mut self, &output_nodes);
        softmax::fuse(&mut self, &output_nodes);
        groups::fuse(&mut self, &output_nodes);
        if let Some(node) = self
            .nodes
            .iter()
            .find(|node| node.ty.bytes() > MAX_TENSOR_BYTES && !matches!(node.operation, Operation::Fused))
        {
            return Err(LoadError::TooLarge {
                what: node.origin.to_string(),
                bytes: node.ty.bytes(),
                limit: MAX_TENSOR_BYTES,
            });
        }

        let (mut storage, mut steps) = (Storage::new(&self.nodes, &output_nodes), Vec::new());
        let types: Vec<TensorType> = self.nodes.iter().map(|node| node.ty.clone()).collect();
        let mut packer = Packer::new(&self);
        for (index, node) in self.nodes.into_iter().enumerate() {
            let mut results = index..index + 1;
            let kernel = |kernel, storage: &mut Storage| Some(Work::Kernel { kernel, output: storage.allocate(index) });
            let compiled = |compiled: Box<dyn Kernel>, storage: &mut Storage| kernel(Prepared::new(compiled), storage);
            let work = match node.operation {
                Operation::Input(_)
                | Operation::Constant(_)
                | Operation::Alias
                | Operation::Part(_)
                | Operation::Fused
                | Operation::Result
                | Operation::Map(_) => continue,
                Operation::Join if storage.is_joined_in_place(index) => None,
                Operation::Join => {
                    let widths = node.inputs.iter().map(|input| types[input.0].bytes()).collect();
                    compiled(Concat { rows: 1, widths }.compile(self.isa), &mut storage)
                }
                Operation::Rearrange(view) => {
                    compiled(Rearrange { view, element_bytes: node.ty.dtype.size() }.compile(self.isa), &mut storage)
                }
                Operation::Reduce(reduce) => compiled(reduce.compile(self.isa), &mut storage),
                Operation::Resize(resize) => compiled(resize.compile(self.isa), &mut storage),
                Operation::Convolution(convolution) => kernel(packer.prepare(convolution), &mut storage),
                Operation::MatMul(matmul) => compiled(matmul.compile(self.isa), &mut storage),
                Operation::Kernel(own) => compiled(own, &mut storage),
                Operation::Routine(routine, count) => {
                    results = index + 1..index + 1 + count;
                    let input_types = node.inputs.iter().map(|input| types[input.0].clone()).collect();
                    Some(Work::Routine {
                        routine,
                        input_types,
                        outputs: results.clone().map(|result| storage.allocate(result)).collect(),
                    })
                }
            };
            let inputs = node.inputs.iter().map(|&input| storage.place(input)).collect();
            steps.extend(work.map(|work| Step { work, inputs, origin: node.origin, layers: node.layers }));
            storage.finish_step(&node.inputs, results);
        }

        let (bytes, limit) =
            (storage.peak() + outputs.iter().map(|(_, ty)| ty.bytes()).sum::<usize>(), options.max_memory);
        if bytes > limit {
            return Err(LoadError::TooLarge { what: "the graph".into(), bytes, limit });
        }
        let outputs = outputs.into_iter().map(|(node, ty)| (storage.place(node), ty)).collect();
        Ok(Plan { steps, outputs, arena_bytes: storage.peak() })
    }
}
