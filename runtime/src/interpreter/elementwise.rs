//! Elementwise operators as operations on 32-bit lanes, each of which checks what the specification requires.

use std::sync::Arc;

use kernels::{LaneOp, Nan};
use tensor::DType;
use tensor::fixed_point::Scale;
use tosa_ir::{Binary, NanMode, Op, Rescale, Unary};

use super::operators::{Site, nan};
use crate::plan::{Draft, NodeId};

pub(super) fn translate(site: &mut Site, op: &Op) -> Option<NodeId> {
    let (inputs, out) = (site.inputs, site.result.dtype);
    let (x, dtype) = (inputs[0], site.draft.dtype(inputs[0]));
    Some(match *op {
        Op::Clamp { min, max, nan_mode: NanMode::Ignore } if dtype == DType::F32 => {
            let raised = site.draft.with_floats(LaneOp::FloatMax(Nan::Loses), x, &[min as f32]);
            site.draft.clamp(raised, [min, max], dtype)
        }
        Op::Clamp { min, max, .. } => site.draft.clamp(x, [min, max], dtype),
        Op::Unary(op) => unary(site.draft, op, x),
        Op::Binary(op) => binary(site.draft, op, x, inputs[1], out),
        Op::Mul => match site.scalar(2)? {
            0 => site.draft.map(
                if dtype == DType::F32 { LaneOp::FloatMul } else { LaneOp::WrappingMul },
                &inputs[..2],
                out,
            ),
            1..=63 if dtype == DType::I32 => site.draft.ints(LaneOp::MulShift, inputs),
            _ => return None,
        },
        Op::Table => {
            let entries = site.constant(1)?.ints();
            match dtype {
                DType::I8 => site.draft.tabulate(x, out, |code| entries[(code + 128) as usize] as i32),
                _ => site
                    .draft
                    .ints(LaneOp::InterpolatedTable(Arc::new(std::array::from_fn(|at| entries[at] as i16))), &[x]),
            }
        }
        Op::Negate => {
            let zero_points = site.scalar(1)? + site.scalar(2)?;
            if dtype == DType::F32 {
                return Some(site.draft.with_floats(LaneOp::Xor, x, &[-0.0]));
            }
            let minuend = site.draft.int(zero_points);
            let negated = site.draft.ints(LaneOp::Sub, &[minuend, x]);
            site.draft.saturate(negated, dtype)
        }
        Op::Select => site.draft.map(LaneOp::Select, inputs, out),
        Op::Cast => cast(site.draft, x, out),
        Op::Rescale(attributes) => rescale(site, attributes)?,
        _ => return None,
    })
}

fn unary(draft: &mut Draft, op: Unary, x: NodeId) -> NodeId {
    let dtype = draft.dtype(x);
    let direct = match op {
        Unary::Abs => return draft.magnitude(x),
        Unary::BitwiseNot => return with_bits(draft, LaneOp::Xor, x, -1),
        Unary::LogicalNot => return with_bits(draft, LaneOp::Xor, x, 1),
        Unary::Reciprocal => return draft.reciprocal(x),
        Unary::Rsqrt => {
            let root = draft.floats(LaneOp::Sqrt, &[x]);
            return draft.reciprocal(root);
        }
        Unary::Sigmoid => LaneOp::Sigmoid,
        Unary::Ceil => LaneOp::Ceil,
        Unary::Clz => LaneOp::LeadingZeros,
        Unary::Cos => LaneOp::Cos,
        Unary::Erf => LaneOp::Erf,
        Unary::Exp => LaneOp::Exp,
        Unary::Floor => LaneOp::Floor,
        Unary::Log => LaneOp::Log,
        Unary::Sin => LaneOp::Sin,
        Unary::Tanh => LaneOp::Tanh,
    };
    draft.map(direct, &[x], dtype)
}

/// A bitwise operation with a constant, whose result has the operand's type.
fn with_bits(draft: &mut Draft, op: LaneOp, x: NodeId, bits: i32) -> NodeId {
    let bits = draft.int(bits);
    draft.map(op, &[x, bits], draft.dtype(x))
}

fn binary(draft: &mut Draft, op: Binary, a: NodeId, b: NodeId, out: DType) -> NodeId {
    let dtype = draft.dtype(a);
    let either = |integer: LaneOp, float: LaneOp| if dtype == DType::F32 { float } else { integer };
    let direct = match op {
        Binary::Add => either(LaneOp::Add, LaneOp::FloatAdd),
        Binary::Sub => either(LaneOp::Sub, LaneOp::FloatSub),
        Binary::Maximum(nan_mode) => either(LaneOp::Max, LaneOp::FloatMax(nan(nan_mode))),
        Binary::Minimum(nan_mode) => either(LaneOp::Min, LaneOp::FloatMin(nan(nan_mode))),
        Binary::Equal => either(LaneOp::Equal, LaneOp::FloatEqual),
        Binary::Greater => either(LaneOp::Greater, LaneOp::FloatGreater),
        Binary::GreaterEqual => either(LaneOp::GreaterEqual, LaneOp::FloatGreaterEqual),
        Binary::BitwiseAnd | Binary::LogicalAnd => LaneOp::And,
        Binary::BitwiseOr | Binary::LogicalOr => LaneOp::Or,
        Binary::BitwiseXor | Binary::LogicalXor => LaneOp::Xor,
        Binary::IntDiv => LaneOp::Div,
        Binary::Pow => LaneOp::StrictPow,
        Binary::ArithmeticRightShift { round } => {
            let limit = draft.int(dtype.bits() as i32 - 1);
            return draft.map(if round { LaneOp::RoundingShiftRight } else { LaneOp::ShiftRight }, &[a, b, limit], out);
        }
        Binary::LogicalLeftShift | Binary::LogicalRightShift => {
            let shift = if op == Binary::LogicalLeftShift { LaneOp::ShiftLeft } else { LaneOp::LogicalShiftRight };
            let (unsigned, limit) = (zero_extend(draft, a), draft.int(dtype.bits() as i32 - 1));
            let shifted = draft.ints(shift, &[unsigned, b, limit]);
            return draft.wrap(shifted, out);
        }
    };
    draft.map(direct, &[a, b], out)
}

fn zero_extend(draft: &mut Draft, x: NodeId) -> NodeId {
    match draft.dtype(x) {
        DType::I32 => x,
        narrow => draft.with_ints(LaneOp::And, x, &[(1 << narrow.bits()) - 1]),
    }
}

fn cast(draft: &mut Draft, x: NodeId, out: DType) -> NodeId {
    match (draft.dtype(x), out) {
        (DType::F32, DType::F32) => x,
        (DType::F32, _) => {
            let nearest = draft.ints(LaneOp::ToInteger, &[x]);
            draft.saturate(nearest, out)
        }
        (_, DType::F32) => draft.floats(LaneOp::ToFloat, &[x]),
        (_, DType::Bool) => {
            let (one, zero) = (draft.int(1), draft.int(0));
            draft.map(LaneOp::Select, &[x, one, zero], out)
        }
        (from, to) if from.bits() < to.bits() => draft.convert(x, out),
        _ => draft.wrap(x, out),
    }
}

fn rescale(site: &mut Site, attributes: Rescale) -> Option<NodeId> {
    let (x, out) = (site.inputs[0], site.result.dtype);
    let zero_point = |operand: usize, unsigned: bool| {
        let bits = site.draft.dtype(site.inputs[operand]).bits();
        site.scalar(operand).map(|value| if unsigned { value & ((1 << bits) - 1) } else { value })
    };
    let (input_zp, output_zp) = (zero_point(3, attributes.input_unsigned)?, zero_point(4, attributes.output_unsigned)?);
    let scale = |(multiplier, shift): (i64, i64)| Scale { multiplier: multiplier as i32, shift: shift as i32 };
    let scales: Vec<Scale> = site.constant(1)?.ints().into_iter().zip(site.constant(2)?.ints()).map(scale).collect();
    let draft = &mut *site.draft;
    let value = if attributes.input_unsigned { zero_extend(draft, x) } else { x };
    let shifted = if draft.dtype(x) == DType::I48 {
        let scaled = scales.iter().all(|scale| scale.is_valid()).then(|| draft.scale_wide(x, &scales))?;
        draft.with_ints(LaneOp::Add, scaled, &[output_zp])
    } else {
        let centred = draft.offset(value, -input_zp);
        // A 16-bit multiplier has other preconditions, which ours imply; the reference settles any value in between.
        let scaled = draft.rescale(centred, &scales, attributes.rounding_mode.arithmetic());
        draft.offset(scaled, output_zp)
    };
    if !attributes.output_unsigned {
        return Some(draft.saturate(shifted, out));
    }
    let clipped = draft.with_ints(LaneOp::Clamp, shifted, &[0, (1 << out.bits()) - 1]);
    Some(draft.wrap(clipped, out))
}
