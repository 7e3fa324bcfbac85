//! Each operator's attributes, listed once for the printer and the parser.

use std::collections::HashMap;
use std::sync::LazyLock;

use tensor::DType;

use crate::{Binary, Convolution, Custom, NanMode, Op, Pool, Reduction, RegionId, Rescale, ResizeMode, RoundingMode};

pub(super) const ROUNDING_MODES: [(&str, RoundingMode); 3] =
    [("single", RoundingMode::Single), ("inexact", RoundingMode::Inexact), ("double", RoundingMode::Double)];
pub(super) const RESIZE_MODES: [(&str, ResizeMode); 2] =
    [("nearest", ResizeMode::Nearest), ("bilinear", ResizeMode::Bilinear)];

/// Where an operator keeps an attribute.
pub(super) enum Field<'a> {
    Int(&'a mut i32),
    Ints(&'a mut Vec<i32>),
    /// An element of the result's type.
    Element(&'a mut f64),
    Type(&'a mut DType),
    Rounding(&'a mut RoundingMode),
    Resize(&'a mut ResizeMode),
    String(&'a mut String),
    Region(&'a mut RegionId),

    /// Left out when all are 1.
    Dilation(&'a mut Vec<i32>),
    /// Left out when empty.
    Bytes(&'a mut Vec<u8>),
    /// A bare word, present when the field has the second value.
    Flag(&'a mut bool, bool),
    IgnoreNan(&'a mut NanMode),
}

impl Field<'_> {
    pub fn is_optional(&self) -> bool {
        matches!(self, Self::Dilation(_) | Self::Bytes(_) | Self::Flag(..) | Self::IgnoreNan(_))
    }
}

pub(super) fn fields<'a>(op: &'a mut Op) -> Vec<(&'static str, Field<'a>)> {
    use Field::*;
    let flag = |name, field: &'a mut bool| (name, Flag(field, true));
    let nan = |mode: &'a mut NanMode| ("ignore_nan", IgnoreNan(mode));
    let pooling = |Pool { kernel, stride, pad }: &'a mut Pool, last| {
        vec![("kernel", Ints(kernel)), ("stride", Ints(stride)), ("pad", Ints(pad)), last]
    };
    let is_dilated = !matches!(op, Op::TransposeConv2d(_));
    match op {
        Op::ArgMax { axis, nan_mode }
        | Op::Reduce { reduction: Reduction::Max(nan_mode) | Reduction::Min(nan_mode), axis } => {
            vec![("axis", Int(axis)), nan(nan_mode)]
        }
        Op::Reduce { axis, .. } | Op::Concat { axis } | Op::Reverse { axis } => vec![("axis", Int(axis))],
        Op::AvgPool2d { pool, acc_type } => pooling(pool, ("acc", Type(acc_type))),
        Op::MaxPool2d { pool, nan_mode } => pooling(pool, nan(nan_mode)),
        Op::Conv2d(c) | Op::Conv3d(c) | Op::DepthwiseConv2d(c) | Op::TransposeConv2d(c) => {
            let mut fields = vec![("pad", Ints(&mut c.pad)), ("stride", Ints(&mut c.stride))];
            fields.extend(is_dilated.then_some(("dilation", Dilation(&mut c.dilation))));
            fields.extend([("acc", Type(&mut c.acc_type)), flag("local_bound", &mut c.local_bound)]);
            fields
        }
        Op::Fft2d { inverse, local_bound } => vec![flag("inverse", inverse), flag("local_bound", local_bound)],
        Op::Rfft2d { local_bound } => vec![flag("local_bound", local_bound)],
        Op::Clamp { min, max, nan_mode } => vec![("min", Element(min)), ("max", Element(max)), nan(nan_mode)],
        Op::Binary(Binary::ArithmeticRightShift { round }) => vec![flag("round", round)],
        Op::Binary(Binary::Maximum(nan_mode) | Binary::Minimum(nan_mode)) => vec![nan(nan_mode)],
        Op::Transpose { perms } => vec![("perms", Ints(perms))],
        Op::Resize(mode) => vec![("mode", Resize(mode))],
        Op::Rescale(Rescale { scale32, rounding_mode, per_channel, input_unsigned, output_unsigned }) => vec![
            ("rounding", Rounding(rounding_mode)),
            ("scale16", Flag(scale32, false)),
            flag("per_channel", per_channel),
            flag("input_unsigned", input_unsigned),
            flag("output_unsigned", output_unsigned),
        ],
        Op::Custom(Custom { operator_name, domain_name, implementation_attrs }) => {
            vec![
                ("name", String(operator_name)),
                ("domain", String(domain_name)),
                ("attrs", Bytes(implementation_attrs)),
            ]
        }
        Op::CondIf { then_region, else_region } => vec![("then", Region(then_region)), ("else", Region(else_region))],
        Op::WhileLoop { condition, body } => vec![("condition", Region(condition)), ("body", Region(body))],
        _ => Vec::new(),
    }
}

/// The operator of this name, unless it is a constant, as it is before any attribute is given.
pub(super) fn blank(name: &str) -> Option<Op> {
    static BLANKS: LazyLock<HashMap<&str, Op>> = LazyLock::new(|| blanks().map(|op| (op.name(), op)).collect());
    BLANKS.get(name.to_ascii_uppercase().as_str()).cloned()
}

fn blanks() -> impl Iterator<Item = Op> {
    let (axis, nan_mode, acc_type, local_bound, region) = (0, NanMode::Propagate, DType::I32, false, RegionId::MAIN);
    let pool = || Pool { kernel: Vec::new(), stride: Vec::new(), pad: Vec::new() };
    let convolution =
        |axes| Convolution { pad: Vec::new(), stride: Vec::new(), dilation: vec![1; axes], acc_type, local_bound };
    let reductions = {
        use Reduction::*;
        [All, Any, Max(nan_mode), Min(nan_mode), Product, Sum].map(|reduction| Op::Reduce { reduction, axis })
    };
    Op::plain().chain(reductions).chain([
        Op::ArgMax { axis, nan_mode },
        Op::AvgPool2d { pool: pool(), acc_type },
        Op::MaxPool2d { pool: pool(), nan_mode },
        Op::Conv2d(convolution(2)),
        Op::Conv3d(convolution(3)),
        Op::DepthwiseConv2d(convolution(2)),
        Op::TransposeConv2d(convolution(2)),
        Op::Fft2d { inverse: false, local_bound },
        Op::Rfft2d { local_bound },
        Op::Clamp { min: 0.0, max: 0.0, nan_mode },
        Op::Binary(Binary::ArithmeticRightShift { round: false }),
        Op::Binary(Binary::Maximum(nan_mode)),
        Op::Binary(Binary::Minimum(nan_mode)),
        Op::Concat { axis },
        Op::Reverse { axis },
        Op::Transpose { perms: Vec::new() },
        Op::Resize(ResizeMode::Nearest),
        Op::Rescale(Rescale {
            scale32: true,
            rounding_mode: RoundingMode::Single,
            per_channel: false,
            input_unsigned: false,
            output_unsigned: false,
        }),
        Op::Custom(Custom::default()),
        Op::CondIf { then_region: region, else_region: region },
        Op::WhileLoop { condition: region, body: region },
    ])
}

/// The rank of an operand that is written as one element without a shape: it fits a result that it is broadcast to.
pub(super) fn implied_rank(op: &Op, operand: usize, result_rank: usize) -> usize {
    match op {
        Op::Binary(_) | Op::Select => result_rank,
        Op::Mul if operand < 2 => result_rank,
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use schemas::tosa as fb;

    use super::*;

    #[test]
    fn every_operator_has_a_blank() {
        let codes = fb::Op::ENUM_VALUES.iter().filter(|code| (fb::Op::ARGMAX..=fb::Op::CONST_SHAPE).contains(code));
        let lacking: Vec<_> =
            codes.filter_map(|code| code.variant_name()).filter(|name| blank(name).is_none()).collect();
        assert_eq!(lacking, ["CONST", "CONST_SHAPE"]);
    }

    #[test]
    fn every_blank_has_its_attributes() {
        let lacking = blanks().filter(|op| fields(&mut op.clone()).is_empty());
        assert!(lacking.eq(Op::plain()));
    }
}
