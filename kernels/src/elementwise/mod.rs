//! Any group of elementwise operations as one kernel, whose intermediate values never leave the L1 cache.

mod float;
mod lane_op;
mod lookup;
mod machine;
mod pairwise;
mod requantize;
mod short_float;
mod tabulate;

pub(crate) use float::exp;
pub use lane_op::{LaneOp, ScalarOp};
pub use short_float::ShortFloat;
use tensor::DType;

use crate::{Isa, Kernel, View};

/// A value of a [`Program`]: 32 bits for each element, holding an integer or a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane(usize);

#[derive(Clone, Debug)]
enum Node {
    /// Input `index` of the kernel.
    Input {
        index: usize,
        dtype: DType,
        view: View,
    },
    Constant(i32),
    Apply {
        op: LaneOp,
        operands: Vec<Lane>,
    },
}

/// A straight-line computation that gives each output element from one element of every input.
#[derive(Clone, Debug, Default)]
pub struct Program {
    nodes: Vec<Node>,
    /// By node: whether it is known to lie in the range of int8.
    is_byte: Vec<bool>,
    /// By node: a bound on its magnitude as an integer.
    magnitudes: Vec<i64>,
    inputs: usize,
}

impl Program {
    /// The kernel's next input: bool, i8, i16, i32 or any float, or i64 of which the low half is taken.
    pub fn input(&mut self, dtype: DType, view: View) -> Lane {
        self.inputs += 1;
        self.push(Node::Input { index: self.inputs - 1, dtype, view }, dtype == DType::I8)
    }

    pub fn constant(&mut self, bits: i32) -> Lane {
        self.push(Node::Constant(bits), false)
    }

    /// `is_byte` promises that every result is an int8, which lets whatever depends on it alone become a table.
    pub fn apply(&mut self, op: LaneOp, operands: &[Lane], is_byte: bool) -> Lane {
        let (value, operands) = (operands[0], operands.to_vec());
        match (&op, self.constants(&operands[1..]).as_deref()) {
            // A small value times a power of two needs no rounding and no check.
            (LaneOp::Rescale(_), Some(&[0x4000_0000, shift @ 2..=30]))
                if self.magnitudes[value.0] < 1 << (shift - 1) =>
            {
                if shift == 30 {
                    self.is_byte[value.0] |= is_byte;
                    return value;
                }
                let factor = self.constant(1 << (30 - shift));
                self.apply(LaneOp::WrappingMul, &[value, factor], is_byte)
            }
            (LaneOp::MulShift, _) if self.constants(&operands[2..]) == Some(vec![31]) => {
                self.apply(LaneOp::MulFractions, &operands[..2], is_byte)
            }
            _ => self.push(Node::Apply { op, operands }, is_byte),
        }
    }

    /// The values of `lanes`, if they all are constants.
    fn constants(&self, lanes: &[Lane]) -> Option<Vec<i32>> {
        lanes
            .iter()
            .map(|lane| if let Node::Constant(value) = self.nodes[lane.0] { Some(value) } else { None })
            .collect()
    }

    /// The input and the constant that `lane` is the sum of, if it is that simple.
    fn offset_input(&self, lane: Lane) -> Option<(Lane, i32)> {
        let (lane, offset) = match &self.nodes[lane.0] {
            Node::Apply { op: LaneOp::WrappingAdd, operands } => (operands[0], self.constants(&operands[1..])?[0]),
            _ => (lane, 0),
        };
        matches!(self.nodes[lane.0], Node::Input { .. }).then_some((lane, offset))
    }

    /// A much faster kernel, if the program is a weighted sum or a product of two int8 inputs that gives int8.
    pub fn compile_pairwise(&self, isa: Isa, result: Lane, count: usize) -> Option<Box<dyn Kernel>> {
        pairwise::compile(self, isa, result, count)
    }

    /// A kernel that stores `count` elements of `result` as `dtype`.
    pub fn compile(mut self, isa: Isa, result: Lane, dtype: DType, count: usize) -> Box<dyn Kernel> {
        let tables = tabulate::replace_chains(&mut self, isa);
        if dtype.size() == 1
            && let Some(kernel) = lookup::table(&self, &tables, isa, result, count)
        {
            return kernel;
        }
        self.pair_floats(result);
        isa.bind(machine::Machine::new(&self, isa, result, dtype, count))
    }

    /// A pass over a block costs more than its arithmetic, so a sum or product takes over an operand that only it reads.
    fn pair_floats(&mut self, result: Lane) {
        use LaneOp::*;
        let mut reads = vec![0; self.nodes.len()];
        reads[result.0] += 1;
        for node in &self.nodes {
            if let Node::Apply { operands, .. } = node {
                operands.iter().for_each(|operand| reads[operand.0] += 1);
            }
        }
        for index in 0..self.nodes.len() {
            let Node::Apply { op: outer @ (FloatAdd | FloatMul), operands } = &self.nodes[index] else { continue };
            let paired = [0, 1].into_iter().filter(|&side| reads[operands[side].0] == 1).find_map(|side| {
                let Node::Apply { op: inner, operands: first } = &self.nodes[operands[side].0] else { return None };
                let op = match (inner, outer) {
                    (FloatMul, FloatAdd) => FloatMulAdd,
                    (FloatAdd, FloatMul) => FloatAddMul,
                    (FloatSub, FloatMul) => FloatSubMul,
                    (FloatMul, FloatMul) => FloatMulMul,
                    _ => return None,
                };
                Some(Node::Apply { op, operands: vec![first[0], first[1], operands[1 - side]] })
            });
            if let Some(paired) = paired {
                self.nodes[index] = paired;
            }
        }
    }

    fn push(&mut self, node: Node, is_byte: bool) -> Lane {
        let magnitude = match &node {
            _ if is_byte => 128,
            Node::Input { dtype: DType::I16, .. } => 1 << 15,
            Node::Constant(value) => i64::from(*value).abs(),
            Node::Apply { op: LaneOp::Add | LaneOp::WrappingAdd | LaneOp::Sub | LaneOp::WrappingSub, operands } => {
                operands.iter().map(|operand| self.magnitudes[operand.0]).sum()
            }
            _ => 1 << 31,
        };
        self.magnitudes.push(magnitude.min(1 << 31));
        self.nodes.push(node);
        self.is_byte.push(is_byte);
        Lane(self.nodes.len() - 1)
    }
}
