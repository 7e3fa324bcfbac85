use std::sync::Arc;

use foldhash::HashMap;
use kernels::{Convolution, Isa, Kernel, LaneOp, MatMul, Reduce, Resize, View};
use smallvec::{SmallVec, smallvec};
use tensor::{Buffer, ConstantBudget, DType, Shape, Tensor, TensorType};

use super::{Routine, groups};

/// A tensor of a [`Draft`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(pub(super) usize);

/// The nodes that read one, with `None` for each time that it is an output.
pub(super) type Readers = SmallVec<[Option<NodeId>; 1]>;

pub(super) type Layers = SmallVec<[Arc<str>; 1]>;

pub(super) struct Node {
    pub operation: Operation,
    pub inputs: SmallVec<[NodeId; 3]>,
    pub ty: TensorType,
    pub origin: Arc<str>,
    /// Those whose work it does.
    pub layers: Layers,
}

pub(super) enum Operation {
    Input(usize),
    Constant(Tensor),
    /// The input's bytes under another type.
    Alias,
    /// The input's bytes from this one on.
    Part(usize),
    /// The inputs' bytes, one after another.
    Join,
    /// An elementwise operation on inputs that broadcast. Without an operation, it stores its input in a type that
    /// holds all its values.
    Map(Option<LaneOp>),
    /// These three stay descriptions until their epilogues are known.
    Convolution(Box<Convolution>),
    MatMul(Box<MatMul>),
    Resize(Box<Resize>),
    /// A view of the input. An epilogue after it may yet change the type of both.
    Rearrange(View),
    Reduce(Reduce),
    Kernel(Box<dyn Kernel>),
    /// Holds no tensor itself; the next nodes are its results, in order.
    Routine(Routine, usize),
    Result,
    /// Became a part of another node.
    Fused,
}

/// A computation as a list of nodes, each after its inputs.
pub(crate) struct Draft {
    pub isa: Isa,
    /// Whether the plan will be run only once.
    pub runs_once: bool,
    pub(super) nodes: Vec<Node>,
    inputs: usize,
    /// By type and bits. Without sharing, they would be half of all nodes.
    scalars: HashMap<(DType, u32), NodeId>,
    origin: Arc<str>,
    layer: Arc<str>,
    /// What does not fit is left to the run, whose memory is checked before it is taken.
    folded: ConstantBudget,
}

impl Draft {
    pub fn new(isa: Isa) -> Self {
        Self {
            isa,
            runs_once: false,
            nodes: Vec::new(),
            inputs: 0,
            scalars: HashMap::default(),
            origin: "".into(),
            layer: "".into(),
            folded: ConstantBudget::default(),
        }
    }

    /// Says what the next nodes belong to: `origin` in errors, and `layer` in profiles.
    pub fn locate(&mut self, origin: &str, layer: &str) {
        (self.origin, self.layer) = (origin.into(), layer.into());
    }

    pub fn ty(&self, node: NodeId) -> &TensorType {
        &self.nodes[node.0].ty
    }

    pub fn dtype(&self, node: NodeId) -> DType {
        self.ty(node).dtype
    }

    pub fn shape(&self, node: NodeId) -> Shape {
        self.ty(node).shape.clone()
    }

    /// The elements of a node, if they are known already.
    pub fn contents(&self, node: NodeId) -> Option<&Tensor> {
        match &self.nodes[node.0].operation {
            Operation::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The plan's next input. Only its bytes are used, so `ty` may differ from the caller's in all but size.
    pub fn input(&mut self, ty: TensorType) -> NodeId {
        self.inputs += 1;
        self.push(Operation::Input(self.inputs - 1), &[], ty)
    }

    pub fn constant(&mut self, tensor: Tensor) -> NodeId {
        let ty = tensor.ty().clone();
        self.push(Operation::Constant(tensor), &[], ty)
    }

    pub fn int(&mut self, value: i32) -> NodeId {
        self.shared_scalar(DType::I32, value as u32)
    }

    pub fn float(&mut self, value: f32) -> NodeId {
        self.shared_scalar(DType::F32, value.to_bits())
    }

    fn shared_scalar(&mut self, dtype: DType, bits: u32) -> NodeId {
        if let Some(&node) = self.scalars.get(&(dtype, bits)) {
            return node;
        }
        let node = self.constant(Tensor::new([], &[bits as i32]).reinterpreted(dtype));
        self.scalars.insert((dtype, bits), node);
        node
    }

    pub fn reshape(&mut self, node: NodeId, shape: impl Into<Shape>) -> NodeId {
        let ty = TensorType::new(self.dtype(node), shape);
        match self.contents(node) {
            _ if ty == *self.ty(node) => node,
            Some(tensor) => self.constant(tensor.reshaped(ty.shape)),
            None if matches!(self.nodes[node.0].operation, Operation::Alias) => {
                self.reshape(self.unaliased(node), ty.shape)
            }
            None => self.push(Operation::Alias, &[node], ty),
        }
    }

    /// The node that `node` is a reshape of, or itself.
    pub(super) fn unaliased(&self, node: NodeId) -> NodeId {
        let Node { operation, inputs, .. } = &self.nodes[node.0];
        if matches!(operation, Operation::Alias) { inputs[0] } else { node }
    }

    /// Applies `op` to operands that broadcast as in NumPy. Every result must be a value of `dtype`.
    pub fn map(&mut self, op: LaneOp, operands: &[NodeId], dtype: DType) -> NodeId {
        self.elementwise(Some(op), operands, dtype)
    }

    /// The same integers in another type, which must hold them.
    pub fn convert(&mut self, node: NodeId, dtype: DType) -> NodeId {
        if self.dtype(node) == dtype { node } else { self.elementwise(None, &[node], dtype) }
    }

    pub fn convolution(&mut self, input: NodeId, convolution: Convolution) -> NodeId {
        let ty = TensorType::new(convolution.bias.dtype(), convolution.output());
        self.push(Operation::Convolution(Box::new(convolution)), &[input], ty)
    }

    pub fn matmul(&mut self, a: NodeId, b: NodeId, matmul: MatMul) -> NodeId {
        let dtype = if matmul.dtype == DType::F32 { DType::F32 } else { DType::I32 };
        let ty = TensorType::new(dtype, [matmul.batches, matmul.rows, matmul.columns]);
        self.push(Operation::MatMul(Box::new(matmul)), &[a, b], ty)
    }

    pub fn kernel(&mut self, kernel: Box<dyn Kernel>, inputs: &[NodeId], ty: TensorType) -> NodeId {
        match self.fold(&*kernel, inputs, &ty) {
            Some(tensor) => self.constant(tensor),
            None => self.push(Operation::Kernel(kernel), inputs, ty),
        }
    }

    pub fn routine(&mut self, routine: Routine, inputs: &[NodeId], results: Vec<TensorType>) -> Vec<NodeId> {
        let call = self.push(Operation::Routine(routine, results.len()), inputs, TensorType::new(DType::Bool, [0]));
        results.into_iter().map(|ty| self.push(Operation::Result, &[call], ty)).collect()
    }

    fn elementwise(&mut self, op: Option<LaneOp>, operands: &[NodeId], dtype: DType) -> NodeId {
        let joint =
            |shape: Shape, &operand: &NodeId| shape.broadcast(&self.ty(operand).shape).expect("shapes were verified");
        let ty = TensorType::new(dtype, operands.iter().fold(Shape::default(), joint));
        let node = self.push(Operation::Map(op), operands, ty.clone());
        if operands.iter().all(|&operand| self.contents(operand).is_some()) {
            let (kernel, inputs) = groups::compile(self, &[node]);
            if let Some(tensor) = self.fold(&*kernel, &inputs, &ty) {
                self.nodes.pop();
                return self.constant(tensor);
            }
        }
        node
    }

    /// Runs a kernel now if its inputs are known. A violation is left for the run to report.
    fn fold(&mut self, kernel: &dyn Kernel, inputs: &[NodeId], ty: &TensorType) -> Option<Tensor> {
        let inputs: Vec<Tensor> = inputs.iter().map(|&input| self.contents(input).cloned()).collect::<Option<_>>()?;
        self.folded.spend(ty).ok()?;
        let inputs: Vec<&[u8]> = inputs.iter().map(Tensor::bytes).collect();
        let footprint = kernel.footprint();
        let (mut result, mut scratch) = (Tensor::zeros(ty.clone()), Buffer::zeroed(footprint.scratch_bytes));
        let rows = 0..ty.bytes().div_ceil(footprint.row_bytes);
        kernel.run(kernels::Task { inputs: &inputs, rows, output: result.bytes_mut(), scratch: &mut scratch }).ok()?;
        Some(result)
    }

    pub(super) fn push(&mut self, operation: Operation, inputs: &[NodeId], ty: TensorType) -> NodeId {
        self.nodes.push(Node {
            operation,
            inputs: inputs.into(),
            ty,
            origin: self.origin.clone(),
            layers: smallvec![self.layer.clone()],
        });
        NodeId(self.nodes.len() - 1)
    }

    /// Notes that `node` now does the work of `members`, which are in order.
    pub(super) fn credit(&mut self, node: NodeId, members: &[NodeId]) {
        let mut layers: Layers = members.iter().flat_map(|member| self.nodes[member.0].layers.clone()).collect();
        layers.dedup();
        self.nodes[node.0].layers = layers;
    }

    /// Makes the last of `members` a kernel that does the work of all.
    pub(super) fn replace(&mut self, members: &[NodeId], kernel: Box<dyn Kernel>, inputs: Vec<NodeId>) {
        let root = members[members.len() - 1];
        self.credit(root, members);
        for member in members {
            (self.nodes[member.0].operation, self.nodes[member.0].inputs) = (Operation::Fused, SmallVec::new());
        }
        (self.nodes[root.0].operation, self.nodes[root.0].inputs) = (Operation::Kernel(kernel), inputs.into());
    }

    /// Whether only `members` read `node`.
    pub(super) fn is_private(readers: &[Readers], node: NodeId, members: &[NodeId]) -> bool {
        readers[node.0].iter().all(|reader| reader.is_some_and(|reader| members.contains(&reader)))
    }

    /// By node.
    pub(super) fn readers(&self, outputs: &[NodeId]) -> Vec<Readers> {
        let mut readers = vec![Readers::new(); self.nodes.len()];
        outputs.iter().for_each(|output| readers[output.0].push(None));
        for (index, node) in self.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|input| readers[input.0].push(Some(NodeId(index))));
        }
        readers
    }

    /// Drops the moves and widenings that their readers have looked past. Other unread nodes stay, since they may fail.
    pub(super) fn drop_unread_moves(&mut self, outputs: &[NodeId]) {
        let mut is_read = vec![false; self.nodes.len()];
        outputs.iter().for_each(|output| is_read[output.0] = true);
        for (index, node) in self.nodes.iter_mut().enumerate().rev() {
            if !is_read[index]
                && matches!(
                    node.operation,
                    Operation::Alias | Operation::Rearrange(_) | Operation::Map(None | Some(LaneOp::WrappingAdd))
                )
            {
                (node.operation, node.inputs) = (Operation::Fused, SmallVec::new());
            }
            node.inputs.iter().for_each(|input| is_read[input.0] = true);
        }
    }
}
