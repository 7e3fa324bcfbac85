//! Activation and ElementwiseUnary.

use std::f32::consts::{FRAC_2_PI, SQRT_2};

use kernels::LaneOp::{self, FloatAdd, FloatDiv, FloatMul};
use kernels::Nan;
use layer_graph::{Activation, Codes, UnaryOperation};
use tensor::DType;

use super::{Built, Workload};
use crate::plan::{Draft, NodeId};

impl Workload<'_> {
    pub fn activation(&mut self, activation: Activation) -> Built {
        let x = self.inputs[0];
        match (self.dtype(), activation) {
            (DType::F32, _) => Ok(float_activation(self.draft, x, activation)),
            (_, Activation::Abs) => self.unary(UnaryOperation::Abs),
            (DType::I32, Activation::Clamp(bounds)) if !self.layer.input(0).is_quantized() => {
                Ok(self.draft.clamp(x, [bounds.min.into(), bounds.max.into()], DType::I32))
            }
            _ => self.table(),
        }
    }

    pub fn unary(&mut self, operation: UnaryOperation) -> Built {
        use UnaryOperation::*;
        let (dtype, is_quantized, x) = (self.dtype(), self.layer.input(0).is_quantized(), self.inputs[0]);
        let d = &mut *self.draft;
        let zero = d.int(0);
        Ok(match (dtype, operation) {
            _ if is_quantized => self.table()?,
            (DType::I16, Neg) => {
                let negated = d.ints(LaneOp::WrappingSub, &[zero, x]);
                d.wrap(negated, dtype)
            }
            (DType::Bool, LogicalNot) => d.map(LaneOp::Equal, &[x, zero], dtype),
            (DType::F32 | DType::I32, Abs) => d.magnitude(x),
            (DType::I32, Neg) => d.ints(LaneOp::Sub, &[zero, x]),
            (DType::F32, Neg) => d.with_floats(LaneOp::Xor, x, &[-0.0]),
            (DType::F32 | DType::I32, Sign) => {
                let greater = if dtype == DType::F32 { LaneOp::FloatGreater } else { LaneOp::Greater };
                let sides = [d.ints(greater.clone(), &[x, zero]), d.ints(greater, &[zero, x])];
                let sign = d.ints(LaneOp::WrappingSub, &sides);
                if dtype == DType::F32 { d.floats(LaneOp::ToFloat, &[sign]) } else { sign }
            }
            (DType::F32, Rsqrt) => {
                let root = d.floats(LaneOp::Sqrt, &[x]);
                d.reciprocal(root)
            }
            (DType::F32, Ceil) => d.floats(LaneOp::Ceil, &[x]),
            (DType::F32, Cos) => d.floats(LaneOp::Cos, &[x]),
            (DType::F32, Exp) => d.floats(LaneOp::Exp, &[x]),
            (DType::F32, Log) => d.floats(LaneOp::Log, &[x]),
            (DType::F32, Round) => d.floats(LaneOp::RoundTiesEven, &[x]),
            (DType::F32, Sin) => d.floats(LaneOp::Sin, &[x]),
            (DType::F32, Sqrt) => d.floats(LaneOp::Sqrt, &[x]),
            _ => self.unsupported()?,
        })
    }

    pub fn table(&mut self) -> Built {
        let (entries, x) = (Codes::of(self.layer)?.table()?, self.inputs[0]);
        Ok(if self.dtype() == DType::I8 {
            self.draft.tabulate(x, DType::I8, |code| entries[(code + 128) as usize].into())
        } else {
            look_up(self.draft, x, entries.into())
        })
    }
}

/// The entry for each int16 value, where the lowest comes first.
pub fn look_up(draft: &mut Draft, x: NodeId, entries: std::sync::Arc<[i16]>) -> NodeId {
    draft.scalar(&[x], DType::I16, move |code, _, _| {
        entries.get(usize::from(code as u16 ^ 0x8000)).map(|&entry| entry.into())
    })
}

pub fn float_activation(d: &mut Draft, x: NodeId, activation: Activation) -> NodeId {
    match activation {
        Activation::Abs => d.magnitude(x),
        Activation::Sqrt => d.floats(LaneOp::Sqrt, &[x]),
        Activation::Clamp(bounds) => d.with_floats(LaneOp::FloatClamp, x, &[bounds.min, bounds.max]),
        Activation::Sigmoid => d.floats(LaneOp::Sigmoid, &[x]),
        Activation::Square => d.floats(FloatMul, &[x, x]),
        Activation::Linear { a, b } => chain(d, x, &[(FloatMul, &[a]), (FloatAdd, &[b])]),
        Activation::Tanh { a, b } => chain(d, x, &[(FloatMul, &[b]), (LaneOp::Tanh, &[]), (FloatMul, &[a])]),
        Activation::LeakyRelu { alpha } => {
            let (zero, negative_side) = (d.float(0.0), d.with_floats(FloatMul, x, &[alpha]));
            let is_positive = d.map(LaneOp::FloatGreater, &[x, zero], DType::Bool);
            d.floats(LaneOp::Select, &[is_positive, x, negative_side])
        }
        Activation::Elu { alpha } => {
            let (zero, negative_side) =
                (d.float(0.0), chain(d, x, &[(LaneOp::Exp, &[]), (FloatAdd, &[-1.0]), (FloatMul, &[alpha])]));
            let is_negative = d.map(LaneOp::FloatGreater, &[zero, x], DType::Bool);
            d.floats(LaneOp::Select, &[is_negative, negative_side, x])
        }
        Activation::HardSwish => {
            gated(d, x, x, &[(FloatAdd, &[3.0]), (LaneOp::FloatClamp, &[0.0, 6.0]), (FloatDiv, &[6.0])])
        }
        Activation::Gelu { approximate: false } => {
            gated(d, x, x, &[(FloatDiv, &[SQRT_2]), (LaneOp::Erf, &[]), (FloatAdd, &[1.0]), (FloatMul, &[0.5])])
        }
        Activation::Gelu { approximate: true } => {
            let square = d.floats(FloatMul, &[x, x]);
            let cubic = gated(d, x, square, &[(FloatMul, &[Activation::GELU_CUBIC]), (FloatAdd, &[1.0])]);
            gated(
                d,
                x,
                cubic,
                &[(FloatMul, &[FRAC_2_PI.sqrt()]), (LaneOp::Tanh, &[]), (FloatAdd, &[1.0]), (FloatMul, &[0.5])],
            )
        }
        Activation::SoftRelu => {
            // Setting the sign bit gives -|x|, whose exponential cannot overflow.
            let excess =
                chain(d, x, &[(LaneOp::Or, &[-0.0]), (LaneOp::Exp, &[]), (FloatAdd, &[1.0]), (LaneOp::Log, &[])]);
            let positive = d.with_floats(LaneOp::FloatMax(Nan::Wins), x, &[0.0]);
            d.floats(FloatAdd, &[positive, excess])
        }
    }
}

/// Float operations in turn, each with its constant operands.
type Steps<'a> = &'a [(LaneOp, &'a [f32])];

fn chain(draft: &mut Draft, x: NodeId, steps: Steps) -> NodeId {
    steps.iter().fold(x, |x, (op, constants)| draft.with_floats(op.clone(), x, constants))
}

/// `x` times a function of `argument`.
fn gated(draft: &mut Draft, x: NodeId, argument: NodeId, gate: Steps) -> NodeId {
    let gate = chain(draft, argument, gate);
    draft.floats(FloatMul, &[x, gate])
}
