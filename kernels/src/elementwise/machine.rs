//! Runs a [`Program`] block by block, one operation at a time over a whole block.

use bytemuck::{cast_slice, cast_slice_mut};
use tensor::{Buffer, DType};

use super::{Lane, LaneOp, Node, Program};
use crate::isa::Portable;
use crate::simd::{self, LaneElement, Lanes};
use crate::{Footprint, Task, View, Violation};

/// Elements in a block: enough to hide the choice of operation, few enough that all registers stay in L1.
pub(super) const BLOCK: usize = 256;

/// A block of lanes.
#[derive(Clone, Copy)]
enum Source {
    Register(usize),
    Constant(usize),
}

enum Instruction {
    Load { input: usize, dtype: DType, view: View },
    Apply { op: LaneOp, operands: [Source; 3] },
}

pub(super) struct Machine {
    /// Each with the register that it writes, which is never one that it reads.
    instructions: Vec<(Instruction, usize)>,
    registers: usize,
    /// One block for each constant.
    constants: Buffer,
    result: Source,
    dtype: DType,
    count: usize,
}

impl Machine {
    pub fn new(program: &Program, result: Lane, dtype: DType, count: usize) -> Self {
        // A node that nothing reads has no last reader, and is left out.
        let mut last_reader = vec![None; program.nodes.len()];
        last_reader[result.0] = Some(usize::MAX);
        for (index, node) in program.nodes.iter().enumerate().rev() {
            if let (Node::Apply { operands, .. }, Some(_)) = (node, last_reader[index]) {
                operands.iter().for_each(|operand| _ = last_reader[operand.0].get_or_insert(index));
            }
        }

        let (mut instructions, mut constants, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        let (mut registers, mut free) = (0, Vec::new());
        for (index, node) in program.nodes.iter().enumerate() {
            let instruction = match node {
                _ if last_reader[index].is_none() => {
                    sources.push(Source::Constant(0));
                    continue;
                }
                Node::Constant(bits) => {
                    let known = constants.iter().position(|constant| constant == bits);
                    sources.push(Source::Constant(known.unwrap_or(constants.len())));
                    constants.extend(known.is_none().then_some(*bits));
                    continue;
                }
                Node::Input { index, dtype, view } => {
                    Instruction::Load { input: *index, dtype: *dtype, view: view.clone() }
                }
                Node::Apply { op, operands } => {
                    let operands = [0, 1, 2].map(|at| sources[operands[at.min(operands.len() - 1)].0]);
                    Instruction::Apply { op: op.clone(), operands }
                }
            };
            let target = free.pop().unwrap_or(registers);
            registers = registers.max(target + 1);
            instructions.push((instruction, target));
            sources.push(Source::Register(target));
            if let Node::Apply { operands, .. } = node {
                for operand in operands.iter().filter(|operand| last_reader[operand.0] == Some(index)) {
                    match sources[operand.0] {
                        Source::Register(register) if !free.contains(&register) => free.push(register),
                        _ => {}
                    }
                }
            }
        }
        let constants: Vec<[i32; BLOCK]> = constants.into_iter().map(|bits| [bits; BLOCK]).collect();
        Self {
            instructions,
            registers,
            constants: Buffer::copy_of(&constants),
            result: sources[result.0],
            dtype,
            count,
        }
    }
}

/// Evaluates `$body` with `$element` the type that stores `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $element:ident => $body:expr) => {
        match $dtype.size() {
            1 => with_element!(@as i8, $element => $body),
            2 => with_element!(@as i16, $element => $body),
            4 => with_element!(@as i32, $element => $body),
            _ => with_element!(@as i64, $element => $body),
        }
    };
    (@as $integer:ty, $element:ident => $body:expr) => {{
        type $element = $integer;
        $body
    }};
}

impl Portable for Machine {
    fn footprint(&self) -> Footprint {
        let cost = |(instruction, _): &(Instruction, _)| {
            if let Instruction::Apply { op, .. } = instruction { op.cost() } else { 1 }
        };
        let work = 4 * self.count * self.instructions.iter().map(cost).sum::<usize>();
        Footprint {
            name: "elementwise",
            row_bytes: BLOCK * self.dtype.size(),
            scratch_bytes: self.registers * BLOCK * 4,
            work,
        }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation> {
        let registers: &mut [[i32; BLOCK]] = cast_slice_mut(&mut task.scratch[..self.registers * BLOCK * 4]);
        let constants: &[[i32; BLOCK]] = cast_slice(&self.constants);
        for (block, output) in task.rows.zip(task.output.chunks_mut(BLOCK * self.dtype.size())) {
            let len = BLOCK.min(self.count - block * BLOCK);
            let padded = len.next_multiple_of(S::LANES);
            for (instruction, target) in &self.instructions {
                let (below, rest) = registers.split_at_mut(*target);
                let (results, above) = rest.split_first_mut().expect("the register exists");
                match instruction {
                    Instruction::Load { input, dtype, view } => {
                        with_element!(dtype, T => {
                            view.read(cast_slice(task.inputs[*input]), block * BLOCK, &mut results[..len], T::to_lane);
                        });
                        // Spare lanes repeat a real element, so that they cannot fail where it does not.
                        let last = results[len - 1];
                        results[len..padded].fill(last);
                    }
                    Instruction::Apply { op, operands } => {
                        let read = |source: Source| match source {
                            Source::Constant(index) => &constants[index][..padded],
                            Source::Register(index) if index < *target => &below[index][..padded],
                            Source::Register(index) => &above[index - target - 1][..padded],
                        };
                        op.apply(
                            simd,
                            [read(operands[0]), read(operands[1]), read(operands[2])],
                            &mut results[..padded],
                        )?;
                    }
                }
            }
            let result = match self.result {
                Source::Constant(index) => &constants[index],
                Source::Register(index) => &registers[index],
            };
            with_element!(self.dtype, T => simd::narrow::<T>(result, cast_slice_mut(output)));
        }
        Ok(())
    }
}
