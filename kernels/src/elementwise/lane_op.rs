use std::sync::Arc;

use fearless_simd::prelude::*;
use tensor::Tensor;
use tensor::fixed_point::Rounding;

use super::{ShortFloat, float};
use crate::simd::{self, LaneElement, Lanes, apart};
use crate::{Nan, Violation};

/// An operation on the 32-bit lanes of up to three operands `a`, `b` and `c`. Booleans are 0 and 1. A condition
/// that is said to be *required* makes the kernel fail with a [`Violation`] when an element does not meet it.
#[derive(Clone, Debug, PartialEq)]
pub enum LaneOp {
    /// Requires that the sum fits.
    Add,
    /// Requires that the difference fits.
    Sub,
    WrappingAdd,
    WrappingSub,
    WrappingMul,
    /// `a * b / 2^c` with halves up. Requires that it fits; `c` is from 1 to 63.
    MulShift,
    /// [`MulShift`](Self::MulShift) by 31.
    MulFractions,
    /// Rounds toward zero. Requires that `b` is not 0 and the quotient fits.
    Div,

    Min,
    Max,
    /// `a` held between `b` and `c`.
    Clamp,
    And,
    Or,
    Xor,
    /// The shifts require that `b` is from 0 to `c`.
    ShiftLeft,
    LogicalShiftRight,
    ShiftRight,
    /// With halves up.
    RoundingShiftRight,
    LeadingZeros,
    /// The low `b` bits of `a`, as a signed number.
    SignExtend,
    Equal,
    Greater,
    GreaterEqual,
    /// `b` where `a` is not 0, else `c`.
    Select,
    /// TOSA's `apply_scale_32` of `a` with multiplier `b` and shift `c`, with all that it requires.
    Rescale(Rounding),
    /// `a` times the f64 whose halves are `b` (upper) and `c`, with halves away from zero, saturating.
    RescaleByF64,
    Scalar(ScalarOp),
    /// The entry for the int8 `a`, where -128 comes first.
    Table(Arc<[i32; 256]>),
    /// Element `a` of a tensor of i8, i16, i32 or f32. Requires that there is one.
    Gather(Tensor),
    /// TOSA's `apply_lookup_s` on the int16 `a`. Requires that the slope fits 16 bits.
    InterpolatedTable(Arc<[i16; 513]>),

    Widen(ShortFloat),
    Narrow(ShortFloat),
    ToFloat,
    /// To nearest with ties to even, saturating. Requires a number.
    ToInteger,
    FloatAdd,
    FloatSub,
    FloatMul,
    FloatDiv,
    /// `a * b + c`, `(a + b) * c`, `(a - b) * c` and `a * b * c`, rounded after each step.
    FloatMulAdd,
    FloatAddMul,
    FloatSubMul,
    FloatMulMul,
    FloatMin(Nan),
    FloatMax(Nan),
    /// `a` held between `b` and `c`. A NaN stays.
    FloatClamp,
    FloatEqual,
    FloatGreater,
    FloatGreaterEqual,
    Floor,
    Ceil,
    /// With halves away from zero.
    Round,
    RoundTiesEven,
    Sqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Tanh,
    Erf,
    Sigmoid,
    /// As in C.
    Pow,
    /// TOSA's POW, which requires finite operands and that `a` is positive, or 0 with `b` positive.
    StrictPow,
}

/// Any function of the lanes' bits, one element at a time.
#[derive(Clone)]
pub struct ScalarOp(Arc<BlockFunction>);

/// Says whether any element failed.
type BlockFunction = dyn Fn([&[i32]; 3], &mut [i32]) -> bool + Send + Sync;

impl ScalarOp {
    /// `None` is a violation. The function must take any bits, since planning may try it on them.
    pub fn new(function: impl Fn(i32, i32, i32) -> Option<i32> + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |operands, results| each_lane(operands, results, &function)))
    }
}

impl std::fmt::Debug for ScalarOp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("ScalarOp")
    }
}

impl PartialEq for ScalarOp {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Says whether any element failed.
#[inline(always)]
fn each_lane([a, b, c]: [&[i32]; 3], results: &mut [i32], function: impl Fn(i32, i32, i32) -> Option<i32>) -> bool {
    let mut failed = false;
    for (((result, &a), &b), &c) in results.iter_mut().zip(a).zip(b).zip(c) {
        let value = function(a, b, c);
        *result = value.unwrap_or(0);
        failed |= value.is_none();
    }
    failed
}

/// Like [`each_lane`], on two floats.
#[inline(never)]
fn rarely(operands: [&[i32]; 3], results: &mut [i32], function: impl Fn(f32, f32) -> Option<f32>) -> bool {
    each_lane(operands, results, |a, b, _| {
        Some(function(f32::from_bits(a as u32), f32::from_bits(b as u32))?.to_bits() as i32)
    })
}

#[inline(always)]
fn gather<T: LaneElement>(operands: [&[i32]; 3], results: &mut [i32], table: &Tensor) -> bool {
    let table: &[T] = bytemuck::cast_slice(table.bytes());
    each_lane(
        operands,
        results,
        #[inline(always)]
        |a, _, _| {
            let entry = table[(a as u32 as usize).min(table.len() - 1)].to_lane();
            ((a as u32 as usize) < table.len()).then_some(entry)
        },
    )
}

impl LaneOp {
    /// Roughly the cycles that a vector takes.
    pub(super) fn cost(&self) -> usize {
        use LaneOp::*;
        match self {
            Add | Sub | ShiftLeft | LogicalShiftRight | ShiftRight | RoundingShiftRight => 2,
            Rescale(_) | MulShift | MulFractions | FloatDiv | Sqrt | Widen(_) | Narrow(_) => 6,
            Table(_) | Gather(_) | Exp | Tanh | Erf | Sigmoid | Log | Sin | Cos | RescaleByF64 => 12,
            Div | Scalar(_) | InterpolatedTable(_) | Pow | StrictPow => 40,
            _ => 1,
        }
    }

    /// All slices have one length, a multiple of the vector's.
    #[inline(always)]
    pub(super) fn apply<S: Lanes>(&self, simd: S, operands: [&[i32]; 3], results: &mut [i32]) -> Result<(), Violation> {
        let splat = |value: i32| S::i32s::splat(simd, value);
        let boolean = |mask: S::mask32s| mask.select(splat(1), splat(0));
        let unsigned = |lanes: S::i32s| lanes.bitcast::<S::u32s>();

        // Each macro runs its expression over the slices. `checked` gives lanes that are negative on failure too.
        macro_rules! checked {
            (|$a:pat_param, $b:pat_param, $c:pat_param| $body:expr) => {
                apart!(simd, {
                    let mut failures = splat(0);
                    let len = results.len();
                    let [a, b, c] = operands.map(|operand| operand[..len].chunks_exact(S::LANES));
                    for (((result, a), b), c) in results.chunks_exact_mut(S::LANES).zip(a).zip(b).zip(c) {
                        let ($a, $b, $c) =
                            (S::i32s::from_slice(simd, a), S::i32s::from_slice(simd, b), S::i32s::from_slice(simd, c));
                        let (lanes, failed): (S::i32s, S::i32s) = $body;
                        lanes.store_slice(result);
                        failures |= failed;
                    }
                    failures.simd_lt(0).any_true()
                })
            };
        }
        macro_rules! ints {
            (|$a:pat_param, $b:pat_param, $c:pat_param| $body:expr) => {
                checked!(|$a, $b, $c| ($body, splat(0)))
            };
        }
        macro_rules! floats {
            (|$a:pat_param, $b:pat_param, $c:pat_param| $body:expr) => {
                ints!(|a, b, c| {
                    let ($a, $b, $c) = (a.bitcast::<S::f32s>(), b.bitcast::<S::f32s>(), c.bitcast::<S::f32s>());
                    $body.bitcast()
                })
            };
        }
        macro_rules! shift {
            (|$a:ident, $by:ident| $body:expr) => {
                checked!(|$a, b, c| {
                    let $by = b & 31;
                    ($body, b | (c - b))
                })
            };
        }
        // For what has no vector form. The expression is an `Option`.
        macro_rules! scalars {
            (|$a:pat_param, $b:pat_param, $c:pat_param| $body:expr) => {
                apart!(
                    simd,
                    each_lane(
                        operands,
                        results,
                        #[inline(always)]
                        |$a, $b, $c| $body
                    )
                )
            };
        }
        // A vector form that takes only usual operands. A block with any other is left to libm.
        macro_rules! usually {
            (|$x:ident| $is_usual:expr => $value:expr, else $function:ident) => {
                checked!(|a, _, _| {
                    let $x = a.bitcast::<S::f32s>();
                    ($value.bitcast(), $is_usual.select(splat(0), splat(-1)))
                }) && rarely(operands, results, |x, _| Some(libm::$function(x)))
            };
        }

        let failed = match self {
            Self::Add => checked!(|a, b, _| (a + b, (a ^ (a + b)) & (b ^ (a + b)))),
            Self::Sub => checked!(|a, b, _| (a - b, (a ^ b) & (a ^ (a - b)))),
            Self::WrappingAdd => ints!(|a, b, _| a + b),
            Self::WrappingSub => ints!(|a, b, _| a - b),
            Self::WrappingMul => ints!(|a, b, _| a * b),
            Self::MulShift => checked!(|a, b, c| {
                let (high, low) = (simd.mul_high(a, b), a * b);
                // The halves of the product shifted right, by 0 to 63.
                macro_rules! shifted {
                    ($by:expr) => {{
                        let (is_far, by) = ($by.simd_gt(31), $by & 31);
                        let near = ((high << 1) << (by ^ 31)) | (unsigned(low) >> unsigned(by)).bitcast::<S::i32s>();
                        (is_far.select(high >> 31, high >> by), is_far.select(high >> by, near))
                    }};
                }
                let ((upper, lower), half) = (shifted!(c), shifted!((c - 1)).1 & 1);
                let (rounded, carry) = (lower + half, lower.simd_eq(-1).select(half, splat(0)));
                (rounded, (upper + carry).simd_eq(rounded >> 31).select(splat(0), splat(-1)))
            }),
            Self::MulFractions => checked!(|a, b, _| {
                let (high, quarters) = (simd.mul_high(a, b), (unsigned(a * b) >> 30).bitcast::<S::i32s>());
                // Only the square of the least int32 reaches 2^62.
                (high + high + ((quarters + 1) >> 1), splat((1 << 30) - 1) - high)
            }),
            // An f64 quotient is too close to cross an integer, and has a vector form.
            Self::Div => scalars!(|a, b, _| {
                let quotient = (f64::from(a) / f64::from(b)).trunc() + (3u64 << 51) as f64;
                ((b != 0) & ((a != i32::MIN) | (b != -1))).then_some(quotient.to_bits() as i32)
            }),

            Self::Min => ints!(|a, b, _| a.min(b)),
            Self::Max => ints!(|a, b, _| a.max(b)),
            Self::Clamp => ints!(|a, b, c| a.max(b).min(c)),
            Self::And => ints!(|a, b, _| a & b),
            Self::Or => ints!(|a, b, _| a | b),
            Self::Xor => ints!(|a, b, _| a ^ b),
            Self::ShiftLeft => shift!(|a, by| a << by),
            Self::LogicalShiftRight => shift!(|a, by| (unsigned(a) >> unsigned(by)).bitcast()),
            Self::ShiftRight => shift!(|a, by| a >> by),
            Self::RoundingShiftRight => shift!(|a, by| (a >> by) + (((a << 1) >> by) & 1)),
            Self::LeadingZeros => scalars!(|a, _, _| Some(a.leading_zeros() as i32)),
            Self::SignExtend => ints!(|a, b, _| (a << (-b & 31)) >> (-b & 31)),
            Self::Equal => ints!(|a, b, _| boolean(a.simd_eq(b))),
            Self::Greater => ints!(|a, b, _| boolean(a.simd_gt(b))),
            Self::GreaterEqual => ints!(|a, b, _| boolean(a.simd_ge(b))),
            Self::Select => ints!(|a, b, c| a.simd_eq(0).select(c, b)),
            Self::Rescale(rounding) => checked!(|value, multiplier, shift| {
                let valid_shift = shift.max(2).min(62);
                // The bits of the value from `shift - 1` up must all be copies of its sign.
                let excess = (value ^ (value >> 31)) >> (valid_shift - 1).min(31);
                let failed = multiplier | (shift - 2) | (splat(62) - shift) | -excess;
                (simd::rescale(simd, value, multiplier, valid_shift, i32::from(*rounding == Rounding::Double)), failed)
            }),
            Self::RescaleByF64 => ints!(|a, b, c| simd::rescale_by_f64(simd, a, b, c)),
            Self::Scalar(op) => op.0(operands, results),
            Self::Table(table) => scalars!(|a, _, _| Some(table[usize::from(a as u8 ^ 0x80)])),
            Self::Gather(table) => match table.dtype().size() {
                1 => gather::<i8>(operands, results, table),
                2 => gather::<i16>(operands, results, table),
                _ => gather::<i32>(operands, results, table),
            },
            Self::InterpolatedTable(table) => scalars!(|a, _, _| {
                let at = usize::from(a as u16 ^ 0x8000) >> 7;
                let both: i32 = bytemuck::pod_read_unaligned(bytemuck::cast_slice(&table[at..at + 2]));
                let slope = (both >> 16) - i32::from(both as i16);
                (slope == i32::from(slope as i16)).then_some((i32::from(both as i16) << 7) + slope * (a & 0x7f))
            }),

            &Self::Widen(format) => ints!(|a, _, _| format.widen(simd, a)),
            &Self::Narrow(format) => ints!(|a, _, _| format.narrow(simd, a)),
            Self::ToFloat => ints!(|a, _, _| a.to_float::<S::f32s>().bitcast()),
            Self::ToInteger => checked!(|a, _, _| {
                let a = a.bitcast::<S::f32s>();
                (a.round_ties_even().to_int_precise(), a.is_nan().select(splat(-1), splat(0)))
            }),
            Self::FloatAdd => floats!(|a, b, _| a + b),
            Self::FloatSub => floats!(|a, b, _| a - b),
            Self::FloatMul => floats!(|a, b, _| a * b),
            Self::FloatMulAdd => floats!(|a, b, c| a * b + c),
            Self::FloatAddMul => floats!(|a, b, c| (a + b) * c),
            Self::FloatSubMul => floats!(|a, b, c| (a - b) * c),
            Self::FloatMulMul => floats!(|a, b, c| a * b * c),
            Self::FloatDiv => floats!(|a, b, _| a / b),
            Self::FloatMin(nan) => floats!(|a, b, _| simd::minimum::<S>(a, b, *nan)),
            Self::FloatMax(nan) => floats!(|a, b, _| simd::maximum::<S>(a, b, *nan)),
            Self::FloatClamp => floats!(|a, b, c| simd.clamp(a, b, c)),
            Self::FloatEqual => floats!(|a, b, _| boolean(a.simd_eq(b))),
            Self::FloatGreater => floats!(|a, b, _| boolean(a.simd_gt(b))),
            Self::FloatGreaterEqual => floats!(|a, b, _| boolean(a.simd_ge(b))),
            Self::Floor => floats!(|a, _, _| a.floor()),
            Self::Ceil => floats!(|a, _, _| a.ceil()),
            Self::Round => floats!(|a, _, _| (a + S::f32s::splat(simd, 0.5f32.next_down()).copysign(a)).trunc()),
            Self::RoundTiesEven => floats!(|a, _, _| a.round_ties_even()),
            Self::Sqrt => floats!(|a, _, _| a.sqrt()),
            Self::Exp => floats!(|a, _, _| float::exp(simd, a)),
            Self::Tanh => floats!(|a, _, _| float::tanh(simd, a)),
            Self::Erf => floats!(|a, _, _| float::erf(simd, a)),
            Self::Sigmoid => floats!(|a, _, _| S::f32s::splat(simd, 1.0) / (float::exp(simd, -a) + 1.0)),
            Self::Log => {
                usually!(|x| x.simd_ge(f32::MIN_POSITIVE) & x.simd_le(f32::MAX) => float::log(simd, x), else logf)
            }
            Self::Sin => usually!(|x| x.abs().simd_le(float::MAX_ANGLE) => float::sine(simd, x, 0.0), else sinf),
            Self::Cos => usually!(|x| x.abs().simd_le(float::MAX_ANGLE) => float::sine(simd, x, 0.5), else cosf),
            Self::Pow | Self::StrictPow => {
                scalars!(|a, b, _| {
                    let [x, y] = [f32::from_bits(a as u32), f32::from_bits(b as u32)];
                    ((x > 0.0) & x.is_finite() & y.is_finite()).then_some(float::power(x, y).to_bits() as i32)
                }) && rarely(operands, results, |x, y| {
                    let is_defined = x.is_finite() && y.is_finite() && (x > 0.0 || (x == 0.0 && y > 0.0));
                    (is_defined || *self == Self::Pow).then(|| libm::powf(x, y))
                })
            }
        };
        if failed { Err(Violation) } else { Ok(()) }
    }
}
