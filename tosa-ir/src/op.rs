//! The operators of TOSA 1.0. Attributes keep the specification's names and may hold invalid values, which
//! [`verify`](crate::verify) reports.

use tensor::{DType, Tensor, Window};

use crate::RegionId;

/// An operator with its attributes. Each variant's comment lists its operands.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// `input`
    ArgMax { axis: i32, nan_mode: NanMode },
    /// `input, input_zp, output_zp`
    AvgPool2d { pool: Pool, acc_type: DType },
    /// `input, weight[OC,KH,KW,IC], bias, input_zp, weight_zp`
    Conv2d(Convolution),
    /// `input, weight[OC,KD,KH,KW,IC], bias, input_zp, weight_zp`
    Conv3d(Convolution),
    /// `input, weight[KH,KW,C,M], bias, input_zp, weight_zp`
    DepthwiseConv2d(Convolution),
    /// `real, imaginary`; two results
    Fft2d { inverse: bool, local_bound: bool },
    /// `a[N,H,C], b[N,C,W], a_zp, b_zp`
    MatMul,
    /// `input`
    MaxPool2d { pool: Pool, nan_mode: NanMode },
    /// `real`; two results
    Rfft2d { local_bound: bool },
    /// As [`Op::Conv2d`]. `pad` is the specification's `out_pad`, and every dilation is 1.
    TransposeConv2d(Convolution),
    /// `input`
    Clamp { min: f64, max: f64, nan_mode: NanMode },
    /// `input`
    Unary(Unary),
    /// `input1, input2`
    Binary(Binary),
    /// `input1, input2, shift`
    Mul,
    /// `input, table`
    Table,
    /// `input, input_zp, output_zp`
    Negate,
    /// `condition, if_true, if_false`
    Select,
    /// `input`
    Reduce { reduction: Reduction, axis: i32 },
    /// One or more tensors
    Concat { axis: i32 },
    /// `input, padding, pad_const`
    Pad,
    /// `input, shape`
    Reshape,
    /// `input`
    Reverse { axis: i32 },
    /// `input, start, size`
    Slice,
    /// `input, multiples`
    Tile,
    /// `input`
    Transpose { perms: Vec<i32> },
    /// `values[N,K,C], indices[N,W]`
    Gather,
    /// `values[N,K,C], indices[N,W], input[N,W,C]`
    Scatter,
    /// `input, scale, offset, border`
    Resize(ResizeMode),
    /// `input`
    Cast,
    /// `input, multiplier, shift, input_zp, output_zp`
    Rescale(Rescale),
    /// CONST, or CONST_SHAPE when the elements are [`DType::Shape`]
    Const(Tensor),
    /// `input`; also reads or writes a variable
    Identity,
    /// Any operands and results
    Custom(Custom),
    /// `condition`, then the inputs of the regions
    CondIf { then_region: RegionId, else_region: RegionId },
    /// The initial values of the loop
    WhileLoop { condition: RegionId, body: RegionId },
    /// Declares the variable that is its result
    Variable,
    /// `input`; the result is a variable
    VariableWrite,
    /// `variable`
    VariableRead,
}

/// Elementwise operators with one operand and no attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Abs,
    BitwiseNot,
    Ceil,
    Clz,
    Cos,
    Erf,
    Exp,
    Floor,
    Log,
    LogicalNot,
    Reciprocal,
    Rsqrt,
    Sigmoid,
    Sin,
    Tanh,
}

/// Elementwise operators with two operands, which broadcast.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    ArithmeticRightShift { round: bool },
    BitwiseAnd,
    BitwiseOr,
    BitwiseXor,
    Equal,
    Greater,
    GreaterEqual,
    IntDiv,
    LogicalAnd,
    LogicalLeftShift,
    LogicalOr,
    LogicalRightShift,
    LogicalXor,
    Maximum(NanMode),
    Minimum(NanMode),
    Pow,
    Sub,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    All,
    Any,
    Max(NanMode),
    Min(NanMode),
    Product,
    Sum,
}

/// What a comparison of floats makes of a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NanMode {
    Propagate,
    Ignore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResizeMode {
    Nearest,
    Bilinear,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoundingMode {
    Single,
    /// Allows a small error; tosakit computes it as `Single`.
    Inexact,
    Double,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Convolution {
    /// Before and after each spatial axis.
    pub pad: Vec<i32>,
    pub stride: Vec<i32>,
    pub dilation: Vec<i32>,
    pub acc_type: DType,
    pub local_bound: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    pub kernel: Vec<i32>,
    pub stride: Vec<i32>,
    /// Top, bottom, left, right.
    pub pad: Vec<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rescale {
    pub scale32: bool,
    pub rounding_mode: RoundingMode,
    pub per_channel: bool,
    pub input_unsigned: bool,
    pub output_unsigned: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Custom {
    pub operator_name: String,
    pub domain_name: String,
    pub implementation_attrs: Vec<u8>,
}

impl Convolution {
    /// The window of a verified convolution along spatial axis `axis`, for a kernel of `size` taps.
    pub fn window(&self, axis: usize, size: usize) -> Window {
        Window { dilation: self.dilation[axis] as usize, ..padded_window(size, &self.stride, &self.pad, axis) }
    }
}

impl Pool {
    /// The windows of a verified pooling along height and width.
    pub fn windows(&self) -> [Window; 2] {
        [0, 1].map(|axis| padded_window(self.kernel[axis] as usize, &self.stride, &self.pad, axis))
    }
}

fn padded_window(size: usize, stride: &[i32], pad: &[i32], axis: usize) -> Window {
    let [stride, before, after] = [stride[axis], pad[2 * axis], pad[2 * axis + 1]].map(|n| n as usize);
    Window { size, stride, dilation: 1, before, after }
}

impl Op {
    /// Whether its types and its effects are those of a region or of the user's function.
    pub fn is_opaque(&self) -> bool {
        matches!(self, Self::Custom(_) | Self::CondIf { .. } | Self::WhileLoop { .. })
    }

    /// The operator's name in the specification.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ArgMax { .. } => "ARGMAX",
            Self::AvgPool2d { .. } => "AVG_POOL2D",
            Self::Conv2d(_) => "CONV2D",
            Self::Conv3d(_) => "CONV3D",
            Self::DepthwiseConv2d(_) => "DEPTHWISE_CONV2D",
            Self::Fft2d { .. } => "FFT2D",
            Self::MatMul => "MATMUL",
            Self::MaxPool2d { .. } => "MAX_POOL2D",
            Self::Rfft2d { .. } => "RFFT2D",
            Self::TransposeConv2d(_) => "TRANSPOSE_CONV2D",
            Self::Clamp { .. } => "CLAMP",
            Self::Unary(unary) => unary.name(),
            Self::Binary(binary) => binary.name(),
            Self::Mul => "MUL",
            Self::Table => "TABLE",
            Self::Negate => "NEGATE",
            Self::Select => "SELECT",
            Self::Reduce { reduction, .. } => reduction.name(),
            Self::Concat { .. } => "CONCAT",
            Self::Pad => "PAD",
            Self::Reshape => "RESHAPE",
            Self::Reverse { .. } => "REVERSE",
            Self::Slice => "SLICE",
            Self::Tile => "TILE",
            Self::Transpose { .. } => "TRANSPOSE",
            Self::Gather => "GATHER",
            Self::Scatter => "SCATTER",
            Self::Resize(_) => "RESIZE",
            Self::Cast => "CAST",
            Self::Rescale(_) => "RESCALE",
            Self::Const(values) if values.dtype() == DType::Shape => "CONST_SHAPE",
            Self::Const(_) => "CONST",
            Self::Identity => "IDENTITY",
            Self::Custom(_) => "CUSTOM",
            Self::CondIf { .. } => "COND_IF",
            Self::WhileLoop { .. } => "WHILE_LOOP",
            Self::Variable => "VARIABLE",
            Self::VariableWrite => "VARIABLE_WRITE",
            Self::VariableRead => "VARIABLE_READ",
        }
    }

    /// The operators without attributes.
    pub(crate) fn plain() -> impl Iterator<Item = Self> {
        use Op::*;
        let others = [MatMul, Mul, Table, Negate, Select, Pad, Reshape, Slice, Tile, Gather, Scatter, Cast, Identity];
        let elementwise = self::Unary::ALL.into_iter().map(Unary).chain(self::Binary::PLAIN.into_iter().map(Binary));
        others.into_iter().chain(elementwise).chain([Variable, VariableWrite, VariableRead])
    }

    /// The regions that the operator calls.
    pub fn regions(&self) -> Vec<RegionId> {
        match *self {
            Self::CondIf { then_region, else_region } => vec![then_region, else_region],
            Self::WhileLoop { condition, body } => vec![condition, body],
            _ => Vec::new(),
        }
    }
}

impl Unary {
    pub const ALL: [Self; 15] = {
        use Unary::*;
        [Abs, BitwiseNot, Ceil, Clz, Cos, Erf, Exp, Floor, Log, LogicalNot, Reciprocal, Rsqrt, Sigmoid, Sin, Tanh]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Abs => "ABS",
            Self::BitwiseNot => "BITWISE_NOT",
            Self::Ceil => "CEIL",
            Self::Clz => "CLZ",
            Self::Cos => "COS",
            Self::Erf => "ERF",
            Self::Exp => "EXP",
            Self::Floor => "FLOOR",
            Self::Log => "LOG",
            Self::LogicalNot => "LOGICAL_NOT",
            Self::Reciprocal => "RECIPROCAL",
            Self::Rsqrt => "RSQRT",
            Self::Sigmoid => "SIGMOID",
            Self::Sin => "SIN",
            Self::Tanh => "TANH",
        }
    }
}

impl Binary {
    /// The operators that have no attributes.
    #[rustfmt::skip]
    pub const PLAIN: [Self; 15] = {
        use Binary::*;
        [
            Add, BitwiseAnd, BitwiseOr, BitwiseXor, Equal, Greater, GreaterEqual, IntDiv, LogicalAnd,
            LogicalLeftShift, LogicalOr, LogicalRightShift, LogicalXor, Pow, Sub,
        ]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Add => "ADD",
            Self::ArithmeticRightShift { .. } => "ARITHMETIC_RIGHT_SHIFT",
            Self::BitwiseAnd => "BITWISE_AND",
            Self::BitwiseOr => "BITWISE_OR",
            Self::BitwiseXor => "BITWISE_XOR",
            Self::Equal => "EQUAL",
            Self::Greater => "GREATER",
            Self::GreaterEqual => "GREATER_EQUAL",
            Self::IntDiv => "INTDIV",
            Self::LogicalAnd => "LOGICAL_AND",
            Self::LogicalLeftShift => "LOGICAL_LEFT_SHIFT",
            Self::LogicalOr => "LOGICAL_OR",
            Self::LogicalRightShift => "LOGICAL_RIGHT_SHIFT",
            Self::LogicalXor => "LOGICAL_XOR",
            Self::Maximum(_) => "MAXIMUM",
            Self::Minimum(_) => "MINIMUM",
            Self::Pow => "POW",
            Self::Sub => "SUB",
        }
    }
}

impl Reduction {
    pub fn name(self) -> &'static str {
        match self {
            Self::All => "REDUCE_ALL",
            Self::Any => "REDUCE_ANY",
            Self::Max(_) => "REDUCE_MAX",
            Self::Min(_) => "REDUCE_MIN",
            Self::Product => "REDUCE_PRODUCT",
            Self::Sum => "REDUCE_SUM",
        }
    }
}

impl RoundingMode {
    pub fn arithmetic(self) -> tensor::fixed_point::Rounding {
        match self {
            Self::Single | Self::Inexact => tensor::fixed_point::Rounding::Single,
            Self::Double => tensor::fixed_point::Rounding::Double,
        }
    }
}
