//! Any group of elementwise operations as one kernel, whose intermediate values never leave the L1 cache.

mod bytewise;
mod float;
mod lane_op;
mod machine;
mod tabulate;

pub use lane_op::{LaneOp, ScalarOp};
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
    inputs: usize,
}

impl Program {
    /// The kernel's next input: bool, i8, i16, i32 or f32, or i64 of which the low half is taken.
    pub fn input(&mut self, dtype: DType, view: View) -> Lane {
        self.inputs += 1;
        self.push(Node::Input { index: self.inputs - 1, dtype, view }, dtype == DType::I8)
    }

    pub fn constant(&mut self, bits: i32) -> Lane {
        self.push(Node::Constant(bits), false)
    }

    /// `is_byte` promises that every result is an int8, which lets whatever depends on it alone become a table.
    pub fn apply(&mut self, op: LaneOp, operands: &[Lane], is_byte: bool) -> Lane {
        self.push(Node::Apply { op, operands: operands.to_vec() }, is_byte)
    }

    /// A kernel that stores `count` elements of `result` as `dtype`.
    pub fn compile(mut self, isa: Isa, result: Lane, dtype: DType, count: usize) -> Box<dyn Kernel> {
        if dtype.size() == 1
            && let Some(kernel) = bytewise::linear(&self, isa, result, count)
        {
            return kernel;
        }
        let tables = tabulate::replace_chains(&mut self, isa);
        if dtype.size() == 1
            && let Some(kernel) = bytewise::table(&self, &tables, isa, result, count)
        {
            return kernel;
        }
        isa.bind(machine::Machine::new(&self, result, dtype, count))
    }

    fn push(&mut self, node: Node, is_byte: bool) -> Lane {
        self.nodes.push(node);
        self.is_byte.push(is_byte);
        Lane(self.nodes.len() - 1)
    }
}
