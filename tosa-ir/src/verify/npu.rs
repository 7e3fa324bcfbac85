//! What Arm's NPUs take of their profile and extensions, as compiled by Vela 5.2.

use std::fmt;

use tensor::{DType, TensorType};

use super::{Extension, Faults, Operand, rule};
use crate::{Binary, Op, Reduction, ResizeMode, Unary};

/// An accelerator that takes only a part of TOSA's integer profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Npu {
    EthosU55,
    EthosU85,
}

impl Npu {
    pub const ALL: [Self; 2] = [Self::EthosU55, Self::EthosU85];

    pub(super) fn extensions(self) -> &'static [Extension] {
        use Extension::*;
        match self {
            Self::EthosU55 => &[Int16, Int4, Variable, DoubleRound],
            Self::EthosU85 => &[Int16, Int4, Variable, DoubleRound, ControlFlow],
        }
    }

    pub(super) fn check(self, op: &Op, inputs: &[Operand], results: &[TensorType], faults: &mut Faults) -> Option<()> {
        let limit = match (self, op) {
            (_, Op::Custom(_)) => Err(MISSING),
            (Self::EthosU55, _) => limits_of_u55(op, inputs, results),
            (Self::EthosU85, _) => Ok(()),
        };
        rule!(faults, limit.is_ok(), TargetNpu, "{}", limit.unwrap_err())
    }
}

const MISSING: &str = "is not one of the NPU's operators";

fn limits_of_u55(op: &Op, inputs: &[Operand], results: &[TensorType]) -> Result<(), &'static str> {
    let only = |holds: bool, limit| if holds { Ok(()) } else { Err(limit) };
    let Some(&Operand { ty, .. }) = inputs.first() else { return Ok(()) };
    let has_constant_weights =
        || only(inputs[1..3].iter().all(|operand| operand.value.is_some()), "takes only constant weights and biases");
    match op {
        Op::Binary(Binary::Add | Binary::Sub | Binary::Maximum(_) | Binary::Minimum(_)) => Ok(()),
        Op::Binary(Binary::ArithmeticRightShift { .. } | Binary::LogicalLeftShift) => {
            only(ty.dtype == DType::I32, "takes only i32")
        }
        Op::Unary(Unary::Abs | Unary::Clz) | Op::Reduce { reduction: Reduction::Sum, .. } => Ok(()),
        Op::Reduce { reduction: Reduction::Max(_) | Reduction::Min(_), .. } => {
            only(ty.dtype != DType::I32, "takes only i8 and i16")
        }
        Op::Binary(_) | Op::Unary(_) | Op::Reduce { .. } | Op::Select | Op::Gather | Op::Scatter => Err(MISSING),
        _ if ty.dtype == DType::Bool || results[0].dtype == DType::Bool => Err("takes no bool"),
        &Op::Reverse { axis } => only(axis as usize + 1 < ty.shape.rank(), "takes any axis but the last"),
        Op::MatMul => only(ty.dtype == DType::I8, "takes only i8"),
        &Op::ArgMax { axis, .. } => {
            let (axis, rank) = (axis as usize, ty.shape.rank());
            let is_one_image = ty.shape[..rank.saturating_sub(3)].iter().all(|&extent| extent == 1);
            only(
                ty.dtype == DType::I8 && axis + 1 == rank && ty.shape[axis] <= 127 && is_one_image,
                "takes only the last axis of one i8 image, with up to 127 elements",
            )
        }
        Op::AvgPool2d { pool, .. } => only(
            pool.kernel.iter().all(|&taps| taps <= 8) || pool.pad == [0; 4],
            "takes padding only for a kernel of up to 8x8",
        ),
        Op::Conv2d(_) | Op::Conv3d(_) | Op::DepthwiseConv2d(_) => has_constant_weights(),
        Op::TransposeConv2d(convolution) => has_constant_weights()
            .and(only(matches!(convolution.stride[..], [1, 1] | [2, 2]), "takes only strides of 1x1 and 2x2")),
        Op::Resize(mode) => {
            let [scale, offset] = [1, 2].map(|operand| inputs[operand].value.map(|value| value.ints()));
            let fits = match (mode, scale.as_deref(), offset.as_deref()) {
                (ResizeMode::Nearest, Some(&[y @ (4 | 8 | 16), 2, x, 2]), Some(offset)) => {
                    x == y && offset == [1 - y / 2; 2] && ty.shape[0] == 1
                }
                _ => false,
            };
            only(fits, "takes only the nearest neighbours of one image, at a scale of 2, 4 or 8")
        }
        _ => Ok(()),
    }
}

impl fmt::Display for Npu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EthosU55 => "ethos-u55",
            Self::EthosU85 => "ethos-u85",
        })
    }
}
