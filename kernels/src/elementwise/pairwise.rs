//! Whole programs from two int8 tensors to int8 that have a much cheaper form: what a quantized ADD, SUB, MUL, MAXIMUM or
//! MINIMUM comes to.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use tensor::{Buffer, DType};

use super::machine::{BLOCK, Machine};
use super::requantize::Requantize;
use super::{Lane, LaneOp, Node, Program};
use crate::convolution::Finish;
use crate::isa::{Portable, with_lanes};
use crate::simd::{self, Lanes, apart};
use crate::{Footprint, Isa, Kernel, Task, View, Violation};

/// Bytes of a broadcast input that are laid out at a time.
const STRETCH: usize = 4 * BLOCK;

struct Pairwise {
    form: Form,
    views: [View; 2],
    count: usize,
}

enum Form {
    Linear(Linear),
    /// The product of the inputs, each plus its offset.
    Product([i16; 2], Finish),
    Max,
    Min,
}

pub(super) fn compile(program: &Program, isa: Isa, result: Lane, count: usize) -> Option<Box<dyn Kernel>> {
    let views = program.nodes.iter().filter_map(|node| match node {
        Node::Input { dtype, view, .. } => Some((*dtype == DType::I8).then(|| view.clone())),
        _ => None,
    });
    let views = views.collect::<Option<Vec<_>>>()?.try_into().ok()?;
    let form = extreme(program, result)
        .or_else(|| product(program, isa, result))
        .or_else(|| linear(program, isa, result, count).map(Form::Linear))?;
    Some(isa.bind(Pairwise { form, views, count }))
}

fn extreme(program: &Program, result: Lane) -> Option<Form> {
    let Node::Apply { op, operands } = &program.nodes[result.0] else { return None };
    let is_input = |lane: &Lane| matches!(program.nodes[lane.0], Node::Input { .. });
    match op {
        LaneOp::Max if operands.iter().all(is_input) => Some(Form::Max),
        LaneOp::Min if operands.iter().all(is_input) => Some(Form::Min),
        // The extreme of two bytes is one already.
        LaneOp::SignExtend if program.constants(&operands[1..])? == [8] => extreme(program, operands[0]),
        _ => None,
    }
}

fn product(program: &Program, isa: Isa, result: Lane) -> Option<Form> {
    let (requantize, value) = Requantize::find(program, result)?;
    let Node::Apply { op: LaneOp::WrappingMul, operands } = &program.nodes[value.0] else { return None };
    let mut offsets = [None; 2];
    for operand in operands {
        let (input, offset) = program.offset_input(*operand)?;
        let Node::Input { index, .. } = program.nodes[input.0] else { return None };
        offsets[index] = Some(offset).filter(|offset| offset.abs() <= 128);
    }
    let (epilogue, vectors) = (requantize.epilogue(1 << 16)?, isa.vectors());
    let finish = Finish::new(&epilogue, std::iter::repeat_n(0, 4 * vectors.lanes), vectors);
    Some(Form::Product([offsets[0]? as i16, offsets[1]? as i16], finish))
}

/// `(slopes · inputs + intercept) >> shift`, clamped, which planning proves equal to the program on every pair of inputs.
///
/// Each slope is split at `LOW_BITS`, so that two 16-bit dot products give 28 bits of precision.
struct Linear {
    slopes: [i64; 2],
    intercept: i64,
    shift: u32,
    limits: [i8; 2],
}

const LOW_BITS: u32 = 14;
/// Below this many elements, the proof costs more than many runs gain.
const MIN_LINEAR_COUNT: usize = 512;

fn linear(program: &Program, isa: Isa, result: Lane, count: usize) -> Option<Linear> {
    if count < MIN_LINEAR_COUNT {
        return None;
    }
    let [a, b, _] = approximate(program)?[result.0];
    let outputs = all_outputs(program, isa, result)?;
    let outputs: &[i8] = cast_slice(&outputs);
    let limits = [outputs.iter().fold(i8::MAX, |a, &b| a.min(b)), outputs.iter().fold(i8::MIN, |a, &b| a.max(b))];
    let shift = (2 * LOW_BITS as i32 - (a.abs().max(b.abs()).log2().ceil() as i32).max(0)).max(LOW_BITS as i32) as u32;
    // Slightly steeper slopes move exact ties away from zero, as double rounding does.
    [0.0, 1e-8, 1e-7].into_iter().find_map(|steeper| {
        let slopes = [a, b].map(|slope| (slope * (1.0 + steeper) * f64::from(1 << shift)).round() as i64);
        let fits = slopes.iter().all(|&slope| i16::try_from(slope >> LOW_BITS).is_ok());
        let intercept = fits.then(|| with_lanes!(isa, _simd => intercept(outputs, slopes, shift, limits)))??;
        (intercept.abs() >> LOW_BITS < 1 << 29).then_some(Linear { slopes, intercept, shift, limits })
    })
}

/// Each node as `[a, b, c]` in `a * input 0 + b * input 1 + c`, ignoring rounding and clamping. Fails unless the
/// program is that simple.
fn approximate(program: &Program) -> Option<Vec<[f64; 3]>> {
    let mut forms: Vec<[f64; 3]> = Vec::new();
    for node in &program.nodes {
        let form = match node {
            Node::Input { index, .. } => std::array::from_fn(|at| f64::from(at == *index)),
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
    let (mut least, mut most) = ([i64::MIN; 256], [i64::MAX; 256]);
    for (a, row) in (-128..).zip(outputs.as_chunks::<256>().0) {
        for b in 0..256 {
            let needed = (i64::from(row[b]) << shift) - a * slopes[0] - seconds[b];
            least[b] = least[b].max(if row[b] > limits[0] { needed } else { i64::MIN });
            most[b] = most[b].min(if row[b] < limits[1] { needed + (1 << shift) - 1 } else { i64::MAX });
        }
    }
    let (least, most) = (least.into_iter().max()?, most.into_iter().min()?);
    (least <= most && least > i64::MIN).then_some(least)
}

impl Form {
    #[inline(always)]
    fn apply<S: Lanes>(&self, simd: S, inputs: [&[i8]; 2], output: &mut [u8]) {
        // Evaluates `$body` for the four vectors at each position, whose lanes hold both inputs as int16s, 128 too high.
        macro_rules! each_tile {
            (|$pairs:ident| $value:expr, |$tile:ident, $target:ident| $store:expr) => {
                simd::steps(
                    output.len(),
                    4 * S::LANES,
                    #[inline(always)]
                    |at| {
                        let zeros = S::i8s::splat(simd, 0);
                        let [a, b]: [S::i8s; 2] =
                            [simd::load(simd, &inputs[0][at..]), simd::load(simd, &inputs[1][at..])];
                        let mut $tile = simd.interleave_blocks([a ^ i8::MIN, zeros, b ^ i8::MIN, zeros]);
                        for lanes in &mut $tile {
                            let $pairs: S::i16s = lanes.bitcast();
                            *lanes = $value;
                        }
                        let $target = &mut output[at..];
                        $store
                    },
                )
            };
        }
        let pair =
            |[a, b]: [i16; 2]| S::i32s::splat(simd, i32::from(b) << 16 | i32::from(a as u16)).bitcast::<S::i16s>();
        match *self {
            Self::Max | Self::Min => simd::steps(
                output.len(),
                4 * S::LANES,
                #[inline(always)]
                |at| {
                    let [a, b]: [S::i8s; 2] = [simd::load(simd, &inputs[0][at..]), simd::load(simd, &inputs[1][at..])];
                    simd::store(
                        if matches!(self, Self::Max) { a.max(b) } else { a.min(b) },
                        cast_slice_mut(&mut output[at..]),
                    );
                },
            ),
            Self::Linear(Linear { slopes, intercept, shift, limits: [min, max] }) => {
                let (high, low) = (|value: i64| value >> LOW_BITS, |value: i64| value & ((1 << LOW_BITS) - 1));
                let [high_slopes, low_slopes] =
                    [pair(slopes.map(|slope| high(slope) as i16)), pair(slopes.map(|slope| low(slope) as i16))];
                let intercept = intercept - 128 * (slopes[0] + slopes[1]);
                let (high_intercept, low_intercept) = (high(intercept) as i32, low(intercept) as i32);
                let shift = S::i32s::splat(simd, (shift - LOW_BITS) as i32);
                each_tile!(
                    |pairs| {
                        let carry = (pairs.pairwise_dot_product(low_slopes) + low_intercept) >> LOW_BITS;
                        (pairs.pairwise_dot_product(high_slopes) + high_intercept + carry) >> shift
                    },
                    |tile, target| simd::store(simd.pack_blocks(tile, 0).max(min).min(max), cast_slice_mut(target))
                )
            }
            Self::Product(offsets, ref finish) => {
                let (offsets, finish) = (pair(offsets.map(|offset| offset - 128)), finish.ready::<S, 4>(false));
                each_tile!(
                    |pairs| (pairs + offsets)
                        .pairwise_dot_product(((pairs + offsets).bitcast::<S::u32s>() >> 16).bitcast::<S::i16s>()),
                    |tile, target| {
                        let len = target.len().min(4 * S::LANES);
                        finish.store_gathered(
                            simd,
                            false,
                            [tile],
                            target,
                            #[inline(always)]
                            |_| 0..len,
                        )
                    }
                )
            }
        }
    }
}

impl Portable for Pairwise {
    fn footprint(&self) -> Footprint {
        let name = match self.form {
            Form::Linear(_) => "linear",
            Form::Product(..) => "product",
            Form::Max | Form::Min => "extreme",
        };
        Footprint { name, row_bytes: BLOCK, scratch_bytes: 2 * STRETCH, work: 24 * self.count }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation> {
        let stretch = if self.views.iter().all(View::is_identity) { task.output.len() } else { STRETCH };
        for (first, output) in (task.rows.start * BLOCK..).step_by(stretch).zip(task.output.chunks_mut(stretch)) {
            let mut inputs: [&[i8]; 2] = [cast_slice(task.inputs[0]), cast_slice(task.inputs[1])];
            for ((input, view), scratch) in inputs.iter_mut().zip(&self.views).zip(task.scratch.chunks_mut(STRETCH)) {
                if view.is_identity() {
                    *input = &input[first..];
                } else {
                    view.read(input, first, cast_slice_mut(&mut scratch[..output.len()]), |code| code);
                    *input = cast_slice(scratch);
                }
            }
            apart!(simd, self.form.apply(simd, inputs, output));
        }
        Ok(())
    }
}
