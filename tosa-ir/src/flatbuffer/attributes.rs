//! Operators and their attribute tables, in both directions.

use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, Vector, WIPOffset};
use schemas::tosa as fb;
use tensor::{DType, Tensor, TensorType};

use super::data::{aligned_vector, decode_dtype, encode_dtype, pack, unpack};
use crate::{Binary, Convolution, Custom, Graph, NanMode, Op, Pool, Reduction, RegionId};
use crate::{Rescale, ResizeMode, RoundingMode};

const NAN_MODES: [(NanMode, fb::NanMode); 2] =
    [(NanMode::Propagate, fb::NanMode::PROPAGATE), (NanMode::Ignore, fb::NanMode::IGNORE)];
const RESIZE_MODES: [(ResizeMode, fb::ResizeMode); 2] =
    [(ResizeMode::Nearest, fb::ResizeMode::NEAREST), (ResizeMode::Bilinear, fb::ResizeMode::BILINEAR)];
const ROUNDING_MODES: [(RoundingMode, fb::RoundingMode); 3] = [
    (RoundingMode::Single, fb::RoundingMode::SINGLE_ROUND),
    (RoundingMode::Inexact, fb::RoundingMode::INEXACT_ROUND),
    (RoundingMode::Double, fb::RoundingMode::DOUBLE_ROUND),
];

fn to_wire<T: PartialEq, Wire: Copy>(table: &[(T, Wire)], value: &T) -> Wire {
    table.iter().find(|pair| pair.0 == *value).expect("the table is complete").1
}

fn from_wire<T: Copy, Wire: PartialEq + std::fmt::Debug>(
    table: &[(T, Wire)],
    name: &str,
    wire: Wire,
) -> Result<T, String> {
    table.iter().find(|pair| pair.1 == wire).map(|pair| pair.0).ok_or_else(|| format!("{name} is {wire:?}"))
}

pub(super) fn opcode(op: &Op) -> fb::Op {
    let named = |code: &&fb::Op| code.variant_name() == Some(op.name());
    *fb::Op::ENUM_VALUES.iter().find(named).expect("the schema uses the specification's names")
}

/// `dtype` is the element type of the operator's result.
pub(super) fn encode(b: &mut FlatBufferBuilder, graph: &Graph, op: &Op, dtype: DType) -> WIPOffset<UnionWIPOffset> {
    macro_rules! table {
        ($table:ident, $args:ident { $($fields:tt)* }) => {{
            let args = fb::$args { $($fields)* };
            fb::$table::create(b, &args).as_union_value()
        }};
    }
    macro_rules! ints {
        ($values:expr) => {
            Some(b.create_vector(&$values))
        };
    }
    let nan = |mode| to_wire(&NAN_MODES, mode);
    match op {
        Op::ArgMax { axis, nan_mode }
        | Op::Reduce { reduction: Reduction::Max(nan_mode) | Reduction::Min(nan_mode), axis } => {
            table!(AxisAndNanMode, AxisAndNanModeArgs { axis: *axis, nan_mode: nan(nan_mode) })
        }
        Op::Reduce { axis, .. } | Op::Concat { axis } | Op::Reverse { axis } => table!(Axis, AxisArgs { axis: *axis }),
        Op::AvgPool2d { pool, acc_type } => {
            let (kernel, stride, pad) = (ints!(pool.kernel), ints!(pool.stride), ints!(pool.pad));
            table!(AveragePool, AveragePoolArgs { kernel, stride, pad, acc_type: encode_dtype(*acc_type) })
        }
        Op::MaxPool2d { pool, nan_mode } => {
            let (kernel, stride, pad) = (ints!(pool.kernel), ints!(pool.stride), ints!(pool.pad));
            table!(MaxPool, MaxPoolArgs { kernel, stride, pad, nan_mode: nan(nan_mode) })
        }
        Op::Conv2d(c) | Op::Conv3d(c) | Op::DepthwiseConv2d(c) => {
            let (pad, stride, dilation) = (ints!(c.pad), ints!(c.stride), ints!(c.dilation));
            let (local_bound, acc_type) = (c.local_bound, encode_dtype(c.acc_type));
            table!(Convolution, ConvolutionArgs { pad, stride, dilation, local_bound, acc_type })
        }
        Op::TransposeConv2d(c) => {
            let (out_pad, stride) = (ints!(c.pad), ints!(c.stride));
            let (local_bound, acc_type) = (c.local_bound, encode_dtype(c.acc_type));
            table!(TransposeConvolution, TransposeConvolutionArgs { out_pad, stride, local_bound, acc_type })
        }
        &Op::Fft2d { inverse, local_bound } => table!(Fft, FftArgs { inverse, local_bound }),
        &Op::Rfft2d { local_bound } => table!(RealFft, RealFftArgs { local_bound }),
        Op::Clamp { min, max, nan_mode } => {
            let bound = |value: f64| Tensor::from_floats(TensorType::new(dtype, []), [value]);
            let [min_val, max_val] = [min, max].map(|&value| Some(aligned_vector(b, &pack(&bound(value)))));
            table!(Clamp, ClampArgs { min_val, max_val, nan_mode: nan(nan_mode) })
        }
        &Op::Binary(Binary::ArithmeticRightShift { round }) => table!(RightShift, RightShiftArgs { round }),
        Op::Binary(Binary::Maximum(nan_mode) | Binary::Minimum(nan_mode)) => {
            table!(OnlyNanMode, OnlyNanModeArgs { nan_mode: nan(nan_mode) })
        }
        Op::Transpose { perms } => table!(Transpose, TransposeArgs { perms: ints!(perms) }),
        Op::Resize(mode) => table!(Resize, ResizeArgs { mode: to_wire(&RESIZE_MODES, mode) }),
        &Op::Rescale(Rescale { scale32, rounding_mode, per_channel, input_unsigned, output_unsigned }) => {
            let rounding_mode = to_wire(&ROUNDING_MODES, &rounding_mode);
            table!(Rescale, RescaleArgs { scale32, rounding_mode, per_channel, input_unsigned, output_unsigned })
        }
        Op::Custom(custom) => {
            let [operator_name, domain_name] =
                [&custom.operator_name, &custom.domain_name].map(|s| Some(b.create_string(s)));
            let implementation_attrs = ints!(custom.implementation_attrs);
            table!(Custom, CustomArgs { operator_name, domain_name, implementation_attrs })
        }
        &Op::CondIf { then_region: first, else_region: second } | &Op::WhileLoop { condition: first, body: second } => {
            let [first, second] = [first, second].map(|region| Some(b.create_string(&graph[region].name)));
            table!(TwoRegions, TwoRegionsArgs { first, second })
        }
        _ => table!(Empty, EmptyArgs {}),
    }
}

/// Decodes any TOSA 1.0 operator but a constant, or says which attribute is wrong. `dtype` is the element type of
/// its first operand.
pub(super) fn decode(
    operator: fb::Operator,
    dtype: DType,
    region_named: impl Fn(&str) -> Option<RegionId>,
) -> Result<Op, String> {
    macro_rules! table {
        ($accessor:ident) => {
            operator.$accessor().ok_or("the attributes are missing")?
        };
    }
    let ints = |values: Option<Vector<i32>>| values.into_iter().flatten().collect::<Vec<_>>();
    let nan = |mode| from_wire(&NAN_MODES, "nan_mode", mode);
    let accumulator = |wire| decode_dtype(wire).ok_or(format!("acc_type is {wire:?}"));
    let convolution = |a: fb::Convolution| -> Result<_, String> {
        let (pad, stride, dilation) = (ints(a.pad()), ints(a.stride()), ints(a.dilation()));
        Ok(Convolution { pad, stride, dilation, acc_type: accumulator(a.acc_type())?, local_bound: a.local_bound() })
    };
    let reduce = |reduction, a: fb::Axis| Op::Reduce { reduction, axis: a.axis() };
    let extremum = |reduction: fn(NanMode) -> Reduction, a: fb::AxisAndNanMode| {
        nan(a.nan_mode()).map(|mode| Op::Reduce { reduction: reduction(mode), axis: a.axis() })
    };
    let regions = |a: fb::TwoRegions| -> Result<_, String> {
        let find = |name: &str| region_named(name).ok_or(format!("there is no region {name:?}"));
        Ok((find(a.first().unwrap_or_default())?, find(a.second().unwrap_or_default())?))
    };

    Ok(match operator.op() {
        fb::Op::ARGMAX => {
            let a = table!(attribute_as_arg_max);
            Op::ArgMax { axis: a.axis(), nan_mode: nan(a.nan_mode())? }
        }
        fb::Op::AVG_POOL2D => {
            let a = table!(attribute_as_avg_pool_2d);
            let pool = Pool { kernel: ints(a.kernel()), stride: ints(a.stride()), pad: ints(a.pad()) };
            Op::AvgPool2d { pool, acc_type: accumulator(a.acc_type())? }
        }
        fb::Op::MAX_POOL2D => {
            let a = table!(attribute_as_max_pool_2d);
            let pool = Pool { kernel: ints(a.kernel()), stride: ints(a.stride()), pad: ints(a.pad()) };
            Op::MaxPool2d { pool, nan_mode: nan(a.nan_mode())? }
        }
        fb::Op::CONV2D => Op::Conv2d(convolution(table!(attribute_as_conv_2d))?),
        fb::Op::CONV3D => Op::Conv3d(convolution(table!(attribute_as_conv_3d))?),
        fb::Op::DEPTHWISE_CONV2D => Op::DepthwiseConv2d(convolution(table!(attribute_as_depthwise_conv_2d))?),
        fb::Op::TRANSPOSE_CONV2D => {
            let a = table!(attribute_as_transpose_conv_2d);
            let (pad, stride, acc_type) = (ints(a.out_pad()), ints(a.stride()), accumulator(a.acc_type())?);
            Op::TransposeConv2d(Convolution {
                pad,
                stride,
                dilation: vec![1, 1],
                acc_type,
                local_bound: a.local_bound(),
            })
        }
        fb::Op::FFT2D => {
            let a = table!(attribute_as_fft_2d);
            Op::Fft2d { inverse: a.inverse(), local_bound: a.local_bound() }
        }
        fb::Op::RFFT2D => Op::Rfft2d { local_bound: operator.attribute_as_rfft_2d().is_some_and(|a| a.local_bound()) },
        fb::Op::CLAMP => {
            let a = table!(attribute_as_clamp);
            let bound = |bytes: Option<Vector<u8>>| {
                let value = unpack(&TensorType::new(dtype, []), bytes.into_iter().flatten().collect());
                value.map(|value| value.floats()[0]).map_err(|error| format!("a bound is damaged: {error}"))
            };
            Op::Clamp { min: bound(a.min_val())?, max: bound(a.max_val())?, nan_mode: nan(a.nan_mode())? }
        }
        fb::Op::ARITHMETIC_RIGHT_SHIFT => {
            Op::Binary(Binary::ArithmeticRightShift { round: table!(attribute_as_arithmetic_right_shift).round() })
        }
        fb::Op::MAXIMUM => Op::Binary(Binary::Maximum(nan(table!(attribute_as_maximum).nan_mode())?)),
        fb::Op::MINIMUM => Op::Binary(Binary::Minimum(nan(table!(attribute_as_minimum).nan_mode())?)),
        fb::Op::REDUCE_ALL => reduce(Reduction::All, table!(attribute_as_reduce_all)),
        fb::Op::REDUCE_ANY => reduce(Reduction::Any, table!(attribute_as_reduce_any)),
        fb::Op::REDUCE_MAX => extremum(Reduction::Max, table!(attribute_as_reduce_max))?,
        fb::Op::REDUCE_MIN => extremum(Reduction::Min, table!(attribute_as_reduce_min))?,
        fb::Op::REDUCE_PRODUCT => reduce(Reduction::Product, table!(attribute_as_reduce_product)),
        fb::Op::REDUCE_SUM => reduce(Reduction::Sum, table!(attribute_as_reduce_sum)),
        fb::Op::CONCAT => Op::Concat { axis: table!(attribute_as_concat).axis() },
        fb::Op::REVERSE => Op::Reverse { axis: table!(attribute_as_reverse).axis() },
        fb::Op::TRANSPOSE => Op::Transpose { perms: ints(table!(attribute_as_transpose).perms()) },
        fb::Op::RESIZE => Op::Resize(from_wire(&RESIZE_MODES, "mode", table!(attribute_as_resize).mode())?),
        fb::Op::CAST if operator.attribute_as_cast().is_some_and(|a| a.input_unsigned()) => {
            return Err("input_unsigned belongs to the TOSA 1.1 draft".into());
        }
        fb::Op::RESCALE => {
            let a = table!(attribute_as_rescale);
            Op::Rescale(Rescale {
                scale32: a.scale32(),
                rounding_mode: from_wire(&ROUNDING_MODES, "rounding_mode", a.rounding_mode())?,
                per_channel: a.per_channel(),
                input_unsigned: a.input_unsigned(),
                output_unsigned: a.output_unsigned(),
            })
        }
        fb::Op::CUSTOM => {
            let a = table!(attribute_as_custom);
            Op::Custom(Custom {
                operator_name: a.operator_name().unwrap_or_default().into(),
                domain_name: a.domain_name().unwrap_or_default().into(),
                implementation_attrs: a.implementation_attrs().into_iter().flatten().collect(),
            })
        }
        fb::Op::COND_IF => {
            let (then_region, else_region) = regions(table!(attribute_as_cond_if))?;
            Op::CondIf { then_region, else_region }
        }
        fb::Op::WHILE_LOOP => {
            let (condition, body) = regions(table!(attribute_as_while_loop))?;
            Op::WhileLoop { condition, body }
        }
        code => {
            let named = |op: &Op| code.variant_name() == Some(op.name());
            Op::plain().find(named).ok_or(format!("operator {code:?} is unknown"))?
        }
    })
}
