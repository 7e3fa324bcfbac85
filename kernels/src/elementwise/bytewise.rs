//! Whole programs from bytes to bytes that have a much cheaper form, proved equal on every input when planning.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use tensor::{Buffer, DType};

use super::machine::{BLOCK, Machine};
use super::tabulate::Table;
use super::{Lane, LaneOp, Node, Program};
use crate::isa::{Portable, with_lanes};
use crate::simd::{self, Lanes};
use crate::{Footprint, Isa, Kernel, Task, View, Violation};

/// A function of one int8 input.
struct Lookup {
    input: usize,
    /// By the input's bits.
    table: [u8; 256],
    count: usize,
}

pub(super) fn table(
    program: &Program,
    tables: &[Option<Table>],
    isa: Isa,
    result: Lane,
    count: usize,
) -> Option<Box<dyn Kernel>> {
    let Table { key, entries, .. } = tables[result.0].as_ref()?;
    let Node::Input { index: input, ref view, .. } = program.nodes[key.as_ref()?.0] else { return None };
    let table = std::array::from_fn(|bits| entries[bits ^ 0x80] as u8);
    view.is_identity().then(|| isa.bind(Lookup { input, table, count }))
}

impl Portable for Lookup {
    fn footprint(&self) -> Footprint {
        Footprint { name: "lookup", row_bytes: BLOCK, scratch_bytes: 0, work: 2 * self.count }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation> {
        let (input, table) = (&task.inputs[self.input][task.rows.start * BLOCK..], self.table);
        for at in (0..task.output.len()).step_by(4 * S::LANES) {
            simd::store(simd.look_up(&table, simd::load(simd, &input[at..])), &mut task.output[at..]);
        }
        Ok(())
    }
}

/// `(slopes · inputs + intercept) >> shift` for two int8 inputs, clamped: what a quantized ADD or SUB comes to.
///
/// Each slope is split at `LOW_BITS`, so that two 16-bit dot products give 28 bits of precision.
struct Linear {
    slopes: [i64; 2],
    intercept: i64,
    shift: u32,
    limits: [i8; 2],
    count: usize,
}

const LOW_BITS: u32 = 14;
/// Below this many elements, the proof costs more than many runs gain.
const MIN_LINEAR_COUNT: usize = 512;

pub(super) fn linear(program: &Program, isa: Isa, result: Lane, count: usize) -> Option<Box<dyn Kernel>> {
    if program.inputs != 2 || count < MIN_LINEAR_COUNT {
        return None;
    }
    let [a, b, _] = approximate(program)?[result.0];
    let outputs = all_outputs(program, isa, result)?;
    let outputs: &[i8] = cast_slice(&outputs);
    let limits = [*outputs.iter().min()?, *outputs.iter().max()?];
    let shift = (2 * LOW_BITS as i32 - (a.abs().max(b.abs()).log2().ceil() as i32).max(0)).max(LOW_BITS as i32) as u32;
    // Slightly steeper slopes move exact ties away from zero, as double rounding does.
    [0.0, 1e-8, 1e-7].into_iter().find_map(|steeper| {
        let slopes = [a, b].map(|slope| (slope * (1.0 + steeper) * f64::from(1 << shift)).round() as i64);
        let fits = slopes.iter().all(|&slope| i16::try_from(slope >> LOW_BITS).is_ok());
        let intercept = fits.then(|| with_lanes!(isa, _simd => intercept(outputs, slopes, shift, limits)))??;
        (intercept.abs() >> LOW_BITS < 1 << 30).then(|| isa.bind(Linear { slopes, intercept, shift, limits, count }))
    })
}

/// Each node as `[a, b, c]` in `a * input 0 + b * input 1 + c`, ignoring rounding and clamping. Fails unless the
/// program is that simple and reads two int8 tensors in order.
fn approximate(program: &Program) -> Option<Vec<[f64; 3]>> {
    let mut forms: Vec<[f64; 3]> = Vec::new();
    for node in &program.nodes {
        let form = match node {
            Node::Input { index, dtype: DType::I8, view } if view.is_identity() => {
                std::array::from_fn(|at| f64::from(at == *index))
            }
            Node::Input { .. } => return None,
            Node::Constant(value) => [0.0, 0.0, f64::from(*value)],
            Node::Apply { op, operands } => {
                let form = |at: usize| forms[operands[at].0];
                let constant = |at: usize| (form(at)[..2] == [0.0; 2]).then_some(form(at)[2]);
                let scaled = |factor: f64| form(0).map(|term| term * factor);
                match op {
                    LaneOp::Add | LaneOp::WrappingAdd => std::array::from_fn(|at| form(0)[at] + form(1)[at]),
                    LaneOp::Sub | LaneOp::WrappingSub => std::array::from_fn(|at| form(0)[at] - form(1)[at]),
                    LaneOp::WrappingMul => scaled(constant(1)?),
                    LaneOp::ShiftLeft => scaled(constant(1)?.exp2()),
                    LaneOp::Rescale(_) => scaled(constant(1)? / constant(2)?.exp2()),
                    LaneOp::Clamp => form(0),
                    _ => return None,
                }
            }
        };
        forms.push(form);
    }
    Some(forms)
}

/// The program's output for each pair of inputs, in order from (-128, -128), unless a pair is a violation.
fn all_outputs(program: &Program, isa: Isa, result: Lane) -> Option<Buffer> {
    let mut program = program.clone();
    for node in &mut program.nodes {
        if let Node::Input { index, view, .. } = node {
            *view = View::new(0, [(256, isize::from(*index == 0)), (256, isize::from(*index == 1))].into_iter());
        }
    }
    let kernel = isa.bind(Machine::new(&program, isa, result, DType::I8, 1 << 16));
    let codes: Vec<u8> = (i8::MIN..=i8::MAX).map(|code| code as u8).collect();
    let (mut output, mut scratch) = (Buffer::zeroed(1 << 16), Buffer::zeroed(kernel.footprint().scratch_bytes));
    kernel
        .run(Task { inputs: &[&codes, &codes], rows: 0..(1 << 16) / BLOCK, output: &mut output, scratch: &mut scratch })
        .ok()?;
    Some(output)
}

/// An intercept with which the slopes give every one of `outputs`, if there is one.
#[inline(always)]
fn intercept(outputs: &[i8], slopes: [i64; 2], shift: u32, limits: [i8; 2]) -> Option<i64> {
    let seconds: [i64; 256] = std::array::from_fn(|b| (b as i64 - 128) * slopes[1]);
    let (mut least, mut most) = (i64::MIN, i64::MAX);
    for (a, row) in (-128..).zip(outputs.chunks_exact(256)) {
        for (&output, second) in row.iter().zip(seconds) {
            let needed = (i64::from(output) << shift) - a * slopes[0] - second;
            least = least.max(if output > limits[0] { needed } else { i64::MIN });
            most = most.min(if output < limits[1] { needed + (1 << shift) - 1 } else { i64::MAX });
        }
    }
    (least <= most && least > i64::MIN).then_some(least)
}

impl Portable for Linear {
    fn footprint(&self) -> Footprint {
        Footprint { name: "linear", row_bytes: BLOCK, scratch_bytes: 0, work: 8 * self.count }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation> {
        let [a, b]: [&[i8]; 2] = [0, 1].map(|input| cast_slice(&task.inputs[input][task.rows.start * BLOCK..]));
        let output: &mut [i8] = cast_slice_mut(task.output);
        let high = |value: i64| value >> LOW_BITS;
        let low = |value: i64| value & ((1 << LOW_BITS) - 1);
        let high_slopes = S::i16s::from_fn(simd, |lane| high(self.slopes[lane % 2]) as i16);
        let low_slopes = S::i16s::from_fn(simd, |lane| low(self.slopes[lane % 2]) as i16);
        let (high_intercept, low_intercept) = (high(self.intercept) as i32, low(self.intercept) as i32);
        let (shift, [min, max]) = (self.shift - LOW_BITS, self.limits);
        for at in (0..output.len()).step_by(4 * S::LANES) {
            let (first, second) =
                simd::load::<S, S::i8s>(simd, &a[at..]).interleave(simd::load::<S, S::i8s>(simd, &b[at..]));
            let ((p0, p1), (p2, p3)) = (first.widen(), second.widen());
            let mut results = [S::i32s::splat(simd, 0); 4];
            for (result, pairs) in results.iter_mut().zip([p0, p1, p2, p3]) {
                let carry = (pairs.pairwise_dot_product(low_slopes) + low_intercept) >> LOW_BITS;
                *result = (pairs.pairwise_dot_product(high_slopes) + high_intercept + carry) >> shift;
            }
            simd::store(simd.pack_bytes(results).max(min).min(max), &mut output[at..]);
        }
        Ok(())
    }
}
