//! How many operands each operator takes, and of which element types.

use tensor::DType::{self, *};

use super::{Faults, Operand, rule};
use crate::{Binary, Op, Reduction, ResizeMode, Unary};

pub(super) fn check_arity(op: &Op, inputs: usize, results: usize, faults: &mut Faults) -> Option<()> {
    let expected = match op {
        Op::Const(_) | Op::Variable => (0, 1),
        Op::ArgMax { .. } | Op::MaxPool2d { .. } | Op::Clamp { .. } | Op::Unary(_) | Op::Reduce { .. } => (1, 1),
        Op::Reverse { .. } | Op::Transpose { .. } | Op::Cast => (1, 1),
        Op::Identity | Op::VariableWrite | Op::VariableRead => (1, 1),
        Op::Binary(_) | Op::Table | Op::Reshape | Op::Tile | Op::Gather => (2, 1),
        Op::AvgPool2d { .. } | Op::Mul | Op::Negate | Op::Select | Op::Pad | Op::Slice | Op::Scatter => (3, 1),
        Op::MatMul | Op::Resize(_) => (4, 1),
        Op::Conv2d(_) | Op::Conv3d(_) | Op::DepthwiseConv2d(_) | Op::TransposeConv2d(_) | Op::Rescale(_) => (5, 1),
        Op::Rfft2d { .. } => (1, 2),
        Op::Fft2d { .. } => (2, 2),
        Op::Concat { .. } => (inputs.max(1), 1),
        Op::CondIf { .. } => (inputs.max(1), results),
        Op::WhileLoop { .. } => (inputs, inputs),
        Op::Custom(_) => (inputs, results),
    };
    let (operands, outputs) = expected;
    let holds = (inputs, results) == expected;
    rule!(faults, holds, Arity, "takes {operands} operands and gives {outputs} results, found {inputs} and {results}")
}

pub(super) fn check(op: &Op, inputs: &[Operand], result: DType, faults: &mut Faults) {
    let inputs = dtypes(inputs);
    rule!(faults, supports(op, &inputs, result), Types, "does not support {}", signature(op, &inputs, result));
}

/// Falls back on the first operand's type, so that the fault is reported for a plausible signature.
pub(super) fn narrowest_result(op: &Op, inputs: &[Operand]) -> DType {
    let inputs = dtypes(inputs);
    let supported = DType::ALL.into_iter().find(|&result| supports(op, &inputs, result));
    supported.or(inputs.first().copied()).unwrap_or(I32)
}

fn dtypes(inputs: &[Operand]) -> Vec<DType> {
    inputs.iter().map(|operand| operand.ty.dtype).collect()
}

fn signature(op: &Op, inputs: &[DType], result: DType) -> String {
    let inputs = inputs.iter().map(|dtype| dtype.name()).collect::<Vec<_>>().join(", ");
    match accumulator(op) {
        Some(accumulator) => format!("({inputs}) -> {result} with sums in {accumulator}"),
        None => format!("({inputs}) -> {result}"),
    }
}

fn accumulator(op: &Op) -> Option<DType> {
    match op {
        Op::AvgPool2d { acc_type, .. } => Some(*acc_type),
        Op::Conv2d(c) | Op::Conv3d(c) | Op::DepthwiseConv2d(c) | Op::TransposeConv2d(c) => Some(c.acc_type),
        _ => None,
    }
}

/// The floats that TOSA computes on. fp8 is only stored, compared and multiplied.
fn real(dtype: DType) -> bool {
    matches!(dtype, F16 | BF16 | F32)
}

fn integer(dtype: DType) -> bool {
    matches!(dtype, I8 | I16 | I32)
}

fn arithmetic(dtype: DType) -> bool {
    dtype == I32 || real(dtype)
}

fn pooled(dtype: DType) -> bool {
    matches!(dtype, I8 | I16) || dtype.is_float()
}

fn number(dtype: DType) -> bool {
    integer(dtype) || dtype.is_float()
}

fn movable(dtype: DType) -> bool {
    dtype == Bool || number(dtype)
}

fn storable(dtype: DType) -> bool {
    matches!(dtype, I4 | I48) || movable(dtype)
}

/// The "Supported Data Types" tables of the specification. `inputs` has the operator's arity.
fn supports(op: &Op, inputs: &[DType], out: DType) -> bool {
    let x = inputs.first().copied().unwrap_or(out);
    let uniform = inputs.iter().all(|&input| input == out);
    match op {
        Op::ArgMax { .. } => pooled(x) && out == I32,
        Op::AvgPool2d { acc_type, .. } => {
            uniform && matches!((x, acc_type), (I8 | I16, I32) | (F8E4M3 | F8E5M2 | F16, F16) | (F16 | BF16 | F32, F32))
        }
        Op::Conv2d(c) | Op::Conv3d(c) | Op::DepthwiseConv2d(c) | Op::TransposeConv2d(c) => {
            let weight = inputs[1];
            inputs[2..] == [out, x, weight]
                && match (x, out, c.acc_type) {
                    (I8, I32, I32) => matches!(weight, I8 | I4),
                    (I16, I48, I48) => weight == I8,
                    (F8E4M3 | F8E5M2, F16, F16) | (F16, F16, F16 | F32) => weight == x,
                    (BF16, BF16, F32) | (F32, F32, F32) => weight == x,
                    _ => false,
                }
        }
        Op::Fft2d { .. } | Op::Rfft2d { .. } => uniform && x == F32,
        Op::MatMul => {
            inputs == [x; 4]
                && matches!((x, out), (I8, I32) | (I16, I48) | (F8E4M3 | F8E5M2 | F16, F16) | (F16 | BF16 | F32, F32))
        }
        Op::MaxPool2d { .. } => uniform && pooled(x),
        Op::Clamp { .. } => uniform && (matches!(x, I8 | I16) || real(x)),
        Op::Unary(unary) => uniform && unary_supports(*unary, x),
        Op::Binary(Binary::Equal | Binary::Greater | Binary::GreaterEqual) => {
            inputs[1] == x && arithmetic(x) && out == Bool
        }
        Op::Binary(binary) => uniform && binary_supports(*binary, x),
        Op::Mul => inputs == [x, x, I8] && if integer(x) { out == I32 } else { real(x) && out == x },
        Op::Table => matches!((x, inputs[1], out), (I8, I8, I8) | (I16, I16, I32)),
        Op::Negate => uniform && (integer(x) || real(x)),
        Op::Select => inputs == [Bool, out, out] && (out == Bool || integer(out) || real(out)),
        Op::Reduce { reduction, .. } => uniform && reduction_supports(*reduction, x),
        Op::Concat { .. } | Op::Reverse { .. } | Op::Transpose { .. } => uniform && movable(x),
        Op::Pad => inputs == [out, Shape, out] && movable(x),
        Op::Reshape | Op::Tile => inputs == [out, Shape] && movable(x),
        Op::Slice => inputs == [out, Shape, Shape] && movable(x),
        Op::Gather => inputs == [out, I32] && number(x),
        Op::Scatter => inputs == [out, I32, out] && number(x),
        Op::Resize(mode) => {
            inputs[1..] == [Shape; 3]
                && match (x, mode) {
                    (I8, ResizeMode::Bilinear) => out == I32,
                    (I16, ResizeMode::Bilinear) => out == I48,
                    _ => out == x && (matches!(x, I8 | I16) || real(x)),
                }
        }
        Op::Cast => x != out && (casts(x, out) || casts(out, x)),
        Op::Rescale(rescale) => {
            let multiplier = if rescale.scale32 { I32 } else { I16 };
            inputs[1..] == [multiplier, I8, x, out] && (integer(x) || x == I48) && integer(out)
        }
        Op::Const(values) => values.dtype() == out && (storable(out) || out == Shape),
        Op::Identity | Op::VariableWrite | Op::VariableRead => uniform && storable(x),
        Op::Custom(_) | Op::CondIf { .. } | Op::WhileLoop { .. } | Op::Variable => true,
    }
}

fn unary_supports(unary: Unary, dtype: DType) -> bool {
    use Unary::*;
    match unary {
        Abs => arithmetic(dtype),
        BitwiseNot => integer(dtype),
        Clz => dtype == I32,
        LogicalNot => dtype == Bool,
        Ceil | Cos | Erf | Exp | Floor | Log | Reciprocal | Rsqrt | Sigmoid | Sin | Tanh => real(dtype),
    }
}

fn binary_supports(binary: Binary, dtype: DType) -> bool {
    use Binary::*;
    match binary {
        Add | Sub | Maximum(_) | Minimum(_) | Equal | Greater | GreaterEqual => arithmetic(dtype),
        ArithmeticRightShift { .. } | LogicalLeftShift | LogicalRightShift => integer(dtype),
        BitwiseAnd | BitwiseOr | BitwiseXor => integer(dtype),
        LogicalAnd | LogicalOr | LogicalXor => dtype == Bool,
        IntDiv => dtype == I32,
        Pow => real(dtype),
    }
}

fn reduction_supports(reduction: Reduction, dtype: DType) -> bool {
    match reduction {
        Reduction::All | Reduction::Any => dtype == Bool,
        Reduction::Max(_) | Reduction::Min(_) => integer(dtype) || real(dtype),
        Reduction::Product => real(dtype),
        Reduction::Sum => arithmetic(dtype),
    }
}

/// CAST supports each of these pairs in both directions.
fn casts(a: DType, b: DType) -> bool {
    match a {
        I8 | I16 | I32 => b == Bool || integer(b) || real(b),
        F8E4M3 | F8E5M2 => real(b),
        F16 | BF16 => b == F32,
        _ => false,
    }
}
