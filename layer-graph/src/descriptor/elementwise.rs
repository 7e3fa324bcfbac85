use serde::{Deserialize, Serialize};
use tensor::DType;

use crate::{Reason, TensorInfo};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BinaryOperation {
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    /// The remainder of `FloorDiv`.
    FloorMod,
    Maximum,
    Minimum,
    SqDiff,
    Power,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UnaryOperation {
    Abs,
    Ceil,
    Cos,
    Exp,
    Log,
    LogicalNot,
    Neg,
    /// With ties to even.
    Round,
    Rsqrt,
    Sign,
    Sin,
    Sqrt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LogicalOperation {
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Activation {
    Abs,
    /// ReLu and BoundedReLu.
    Clamp(Bounds),
    Elu {
        alpha: f32,
    },
    /// `approximate` is the form with tanh.
    Gelu {
        #[serde(default)]
        approximate: bool,
    },
    HardSwish,
    LeakyRelu {
        alpha: f32,
    },
    /// `a * x + b`
    Linear {
        a: f32,
        b: f32,
    },
    Sigmoid,
    /// `ln(1 + e^x)`
    SoftRelu,
    Sqrt,
    Square,
    /// `a * tanh(b * x)`
    Tanh {
        a: f32,
        b: f32,
    },
}

/// An interval of real values to clamp to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Bounds {
    #[serde(skip_serializing_if = "is_unbounded")]
    pub min: f32,
    #[serde(skip_serializing_if = "is_unbounded")]
    pub max: f32,
}

fn is_unbounded(bound: &f32) -> bool {
    bound.is_infinite()
}

impl Default for Bounds {
    fn default() -> Self {
        Self::NONE
    }
}

impl Bounds {
    pub const NONE: Self = Self { min: f32::NEG_INFINITY, max: f32::INFINITY };
    pub const RELU: Self = Self { min: 0.0, max: f32::INFINITY };
    pub const RELU6: Self = Self { min: 0.0, max: 6.0 };
    pub const UNIT: Self = Self { min: -1.0, max: 1.0 };

    /// The bounds on the working form of `info`'s elements, unless they exclude none.
    pub fn on(self, info: &TensorInfo) -> Result<Option<[f64; 2]>, Reason> {
        let dtype = info.working_dtype();
        if self == Self::NONE || dtype.is_float() {
            return Ok((self != Self::NONE).then_some([self.min.into(), self.max.into()]));
        }
        let codes = if dtype == DType::I32 && !info.is_quantized() {
            [self.min, self.max].map(|real| real as i64)
        } else {
            let affine = info.working_affine()?;
            [self.min, self.max].map(|real| affine.quantize(real))
        };
        let codes = codes.map(|code| dtype.saturate(code));
        Ok((codes != [dtype.lowest(), dtype.highest()]).then_some(codes.map(|code| code as f64)))
    }
}
