//! Runs a [`Program`] block by block, one operation at a time over a whole block.

use std::collections::BTreeMap;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use tensor::{Buffer, DType};

use super::requantize::Requantize;
use super::{Lane, LaneOp, Node, Program};
use crate::isa::Portable;
use crate::simd::{self, LaneElement, Lanes, apart, inlined, with_element};
use crate::{Footprint, Isa, Task, View, Violation};

/// Elements in a block: enough to hide the choice of operation, few enough that all registers stay in L1.
pub(super) const BLOCK: usize = 1024;

/// A block of lanes.
#[derive(Clone, Copy)]
enum Source {
    Register(usize),
    Constant(usize),
    /// An input of 32 bits in order, which is read where it lies.
    Input(usize),
}

enum Instruction {
    /// Adds `offset`, which is usually a zero point, on the way.
    Load {
        input: usize,
        dtype: DType,
        view: View,
        offset: i32,
    },
    Apply {
        op: LaneOp,
        operands: [Source; 3],
    },
    Requantize(Requantize, Source),
    /// A table as the four bytes of its entries. Each key, less `first`, is required to be below `len`.
    LookUp {
        planes: Box<[[u8; 256]; 4]>,
        keys: Source,
        first: i32,
        len: u32,
    },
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
    pub fn new(program: &Program, isa: Isa, result: Lane, dtype: DType, count: usize) -> Self {
        let looks_up_vectors = isa.vectors().are_looked_up && count >= 256;
        // A node that nothing reads has no last reader, and is left out.
        let requantized: Vec<_> =
            (0..program.nodes.len()).map(|index| Requantize::find(program, Lane(index))).collect();
        let reads = |index: usize| match (&requantized[index], &program.nodes[index]) {
            (Some((_, value)), _) => std::slice::from_ref(value),
            (_, Node::Apply { operands, .. }) if load(program, index).is_none() => operands,
            _ => &[],
        };
        let mut last_reader = vec![None; program.nodes.len()];
        last_reader[result.0] = Some(usize::MAX);
        for index in (0..program.nodes.len()).rev() {
            if last_reader[index].is_some() {
                reads(index).iter().for_each(|operand| _ = last_reader[operand.0].get_or_insert(index));
            }
        }

        let (mut instructions, mut constants, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        let (mut registers, mut free, mut known) = (0, Vec::new(), BTreeMap::new());
        for (index, node) in program.nodes.iter().enumerate() {
            let instruction = match node {
                _ if last_reader[index].is_none() => {
                    sources.push(Source::Constant(0));
                    continue;
                }
                Node::Constant(bits) => {
                    let at = *known.entry(*bits).or_insert(constants.len());
                    constants.extend((at == constants.len()).then_some(*bits));
                    sources.push(Source::Constant(at));
                    continue;
                }
                Node::Input { index, dtype, view }
                    if dtype.size() == 4 && view.is_identity() && count.is_multiple_of(16) =>
                {
                    sources.push(Source::Input(*index));
                    continue;
                }
                Node::Apply { op, .. } if !reads(index).is_empty() => {
                    let operands = [0, 1, 2].map(|at| sources[reads(index)[at.min(reads(index).len() - 1)].0]);
                    match (requantized[index], op) {
                        (Some((requantize, _)), _) => Instruction::Requantize(requantize, operands[0]),
                        (_, LaneOp::Table(entries)) if looks_up_vectors => look_up_in(&entries[..], -128, operands[0]),
                        (_, LaneOp::Gather(table))
                            if looks_up_vectors && table.dtype().size() == 4 && table.shape().count() <= 256 =>
                        {
                            look_up_in(cast_slice(table.bytes()), 0, operands[0])
                        }
                        _ => Instruction::Apply { op: op.clone(), operands },
                    }
                }
                _ => load(program, index).expect("what reads no register is a load"),
            };
            let target = free.pop().unwrap_or(registers);
            registers = registers.max(target + 1);
            instructions.push((instruction, target));
            sources.push(Source::Register(target));
            for operand in reads(index).iter().filter(|operand| last_reader[operand.0] == Some(index)) {
                match sources[operand.0] {
                    Source::Register(register) if !free.contains(&register) => free.push(register),
                    _ => {}
                }
            }
        }
        let constants: Vec<i32> =
            constants.into_iter().flat_map(|bits| std::iter::repeat_n(bits, constant_len(count))).collect();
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

/// The instruction for a node that is an input, or an input plus a constant.
fn load(program: &Program, node: usize) -> Option<Instruction> {
    let (Lane(node), offset) = program.offset_input(Lane(node))?;
    let Node::Input { index: input, dtype, ref view } = program.nodes[node] else { return None };
    Some(Instruction::Load { input, dtype, view: view.clone(), offset })
}

fn look_up_in(entries: &[i32], first: i32, keys: Source) -> Instruction {
    let plane =
        |byte: usize| std::array::from_fn(|bits| entries.get(bits ^ 0x80).map_or(0, |entry| entry.to_le_bytes()[byte]));
    Instruction::LookUp { planes: Box::new([0, 1, 2, 3].map(plane)), keys, first, len: entries.len() as u32 }
}

/// The lanes that a constant is stored in: those of a block.
fn constant_len(count: usize) -> usize {
    count.next_multiple_of(simd::MAX_VECTOR_BYTES / 4).min(BLOCK)
}

impl Portable for Machine {
    fn footprint(&self) -> Footprint {
        let cost = |(instruction, _): &(Instruction, _)| {
            if let Instruction::Apply { op, .. } = instruction { op.cost() } else { 3 }
        };
        let work = 10 * self.count * self.instructions.iter().map(cost).sum::<usize>();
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
        let constants: &[i32] = cast_slice(&self.constants);
        'blocks: for (block, output) in task.rows.zip(task.output.chunks_mut(BLOCK * self.dtype.size())) {
            let len = BLOCK.min(self.count - block * BLOCK);
            let padded = len.next_multiple_of(S::LANES);
            let outside = inlined(
                #[inline(always)]
                |source: Source| match source {
                    Source::Constant(index) => &constants[index * constant_len(self.count)..][..padded],
                    Source::Input(index) => cast_slice(&task.inputs[index][4 * block * BLOCK..][..4 * padded]),
                    Source::Register(_) => &[],
                },
            );
            for (index, (instruction, target)) in self.instructions.iter().enumerate() {
                let (below, rest) = registers.split_at_mut(*target);
                let (register, above) = rest.split_first_mut().expect("the register exists");
                let is_last =
                    index + 1 == self.instructions.len() && output.len() == 4 * padded && self.dtype.size() == 4;
                let results = if is_last { cast_slice_mut(output) } else { &mut register[..padded] };
                let read = inlined(
                    #[inline(always)]
                    |source: Source| match source {
                        Source::Register(index) if index < *target => &below[index][..padded],
                        Source::Register(index) => &above[index - target - 1][..padded],
                        _ => outside(source),
                    },
                );
                match instruction {
                    Instruction::Load { input, dtype, view, offset } => {
                        with_element!(dtype, T => {
                            let offset = *offset;
                            let convert = move |element: T| element.to_lane().wrapping_add(offset);
                            apart!(simd, view.read(cast_slice(task.inputs[*input]), block * BLOCK, &mut results[..len], convert));
                        });
                        // Spare lanes repeat a real element, so that they cannot fail where it does not.
                        let last = results[len - 1];
                        results[len..].fill(last);
                    }
                    Instruction::Apply { op, operands: [a, b, c] } => {
                        op.apply(simd, [read(*a), read(*b), read(*c)], results)?
                    }
                    Instruction::Requantize(requantize, values) => requantize.apply(simd, read(*values), results)?,
                    &Instruction::LookUp { ref planes, keys, first, len } if S::LOOKS_UP_VECTORS => {
                        apart!(simd, look_up(simd, planes, read(keys), first, len, results))?
                    }
                    Instruction::LookUp { .. } => unreachable!("planned only where vectors are looked up"),
                }
                if is_last {
                    continue 'blocks;
                }
            }
            let result =
                if let Source::Register(index) = self.result { &registers[index] } else { outside(self.result) };
            with_element!(self.dtype, T => simd::narrow::<T>(result, cast_slice_mut(output)));
        }
        Ok(())
    }
}

#[inline(always)]
fn look_up<S: Lanes>(
    simd: S,
    planes: &[[u8; 256]; 4],
    keys: &[i32],
    first: i32,
    len: u32,
    results: &mut [i32],
) -> Result<(), Violation> {
    let (planes, mut farthest) = (&{ *planes }, S::u32s::splat(simd, 0));
    for (keys, results) in keys.chunks(4 * S::LANES).zip(results.chunks_mut(4 * S::LANES)) {
        let mut vectors = [S::i32s::splat(simd, 0); 4];
        simd::unroll::<4>(
            #[inline(always)]
            |at| {
                if let Some(keys) = keys.get(at * S::LANES..(at + 1) * S::LANES) {
                    vectors[at] = S::i32s::from_slice(simd, keys) - (first + 128);
                    farthest = farthest.max((vectors[at] + 128).bitcast::<S::u32s>());
                }
            },
        );
        let keys = simd.pack_bytes(vectors).bitcast();
        let mut bytes = [S::i8s::splat(simd, 0); 4];
        simd::unroll::<4>(
            #[inline(always)]
            |at| bytes[at] = simd.look_up(&planes[at], keys).bitcast(),
        );
        let entries = simd.interleave_bytes(bytes);
        simd::unroll::<4>(
            #[inline(always)]
            |at| {
                if let Some(results) = results.get_mut(at * S::LANES..(at + 1) * S::LANES) {
                    entries[at].store_slice(results);
                }
            },
        );
    }
    if farthest.simd_lt(len).all_true() { Ok(()) } else { Err(Violation) }
}
