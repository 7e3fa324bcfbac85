//! Elementwise steps and reductions, and the patterns that producers make of them.

use tosakit::DType::{self, *};
use tosakit::tosa::{Binary, Op, Reduction, Rescale, RoundingMode, Unary, ValueId};
use tosakit::{Tensor, TensorType};

use super::Grower;
use crate::grow::shapes;
use crate::grow::support::draw::{nan_mode, pick, random, random_in};
use crate::grow::support::ints;

impl Grower {
    pub fn unary(&mut self, x: ValueId) -> Option<ValueId> {
        use Unary::*;
        let op = match self.ty(x).dtype {
            Bool => LogicalNot,
            _ if self.rng.u8(..5) == 0 => return self.negate(x),
            I8 | I16 | I32 => pick(&mut self.rng, [Abs, BitwiseNot, Clz]),
            _ => pick(&mut self.rng, [Abs, Ceil, Cos, Erf, Exp, Floor, Log, Reciprocal, Rsqrt, Sigmoid, Sin, Tanh]),
        };
        self.apply(Op::Unary(op), &[x])
    }

    pub fn negate(&mut self, x: ValueId) -> Option<ValueId> {
        let dtype = self.ty(x).dtype;
        let operands = [x, self.zero_point(dtype), self.zero_point(dtype)];
        self.apply(Op::Negate, &operands)
    }

    pub fn binary(&mut self, x: ValueId) -> Option<ValueId> {
        use Binary::*;
        let (TensorType { dtype, shape }, rng) = (self.ty(x), &mut self.rng);
        let (nan, round) = (nan_mode(rng), rng.bool());
        let op = match (dtype, rng.u8(..10)) {
            (Bool, _) => pick(rng, [LogicalAnd, LogicalOr, LogicalXor]),
            (_, 0..2) => {
                let y = self.partner(x);
                return self.multiply(x, y);
            }
            (I8 | I16 | I32, 2) => {
                let op = pick(rng, [ArithmeticRightShift { round }, LogicalLeftShift, LogicalRightShift]);
                let (shape, most) = (shapes::broadcasting(rng, &shape), dtype.bits() - u32::from(rng.u8(..8) > 0));
                let places = random_in(rng, dtype, shape, 0..=most.into());
                let places = self.given(places);
                return self.apply(Op::Binary(op), &[x, places]);
            }
            (I8 | I16 | I32, 3) => pick(rng, [BitwiseAnd, BitwiseOr, BitwiseXor]),
            (I8 | I16, _) => return None,
            (_, 4) => pick(rng, [Equal, Greater, GreaterEqual]),
            _ => pick(rng, [Add, Add, Sub, Maximum(nan), Minimum(nan), if dtype == I32 { IntDiv } else { Pow }]),
        };
        let mut operands = [x, self.partner(x)];
        self.rng.shuffle(&mut operands);
        self.apply(Op::Binary(op), &operands)
    }

    pub fn select(&mut self, x: ValueId) -> Option<ValueId> {
        let operands = [self.broadcasting(x, Bool), x, self.partner(x)];
        self.apply(Op::Select, &operands)
    }

    pub fn clamp(&mut self, x: ValueId) -> Option<ValueId> {
        let bounds = random(&mut self.rng, self.builder.ty(x).dtype, [2]).floats();
        let nan_mode = nan_mode(&mut self.rng);
        self.apply(Op::Clamp { min: bounds[0].min(bounds[1]), max: bounds[0].max(bounds[1]), nan_mode }, &[x])
    }

    pub fn table(&mut self, x: ValueId) -> Option<ValueId> {
        let table = match self.ty(x).dtype {
            I8 => random(&mut self.rng, I8, [256]),
            // Neighbours must differ by an int16.
            I16 => {
                let most = pick(&mut self.rng, [16_000, 16_000, 16_600]);
                random_in(&mut self.rng, I16, [513], -most..=most)
            }
            _ => return None,
        };
        let table = self.constant(table);
        self.apply(Op::Table, &[x, table])
    }

    pub fn cast(&mut self, x: ValueId) -> Option<ValueId> {
        let dtype = pick(&mut self.rng, [Bool, I8, I8, I8, I16, I32, I32, F32, F32, F32, F16, BF16, F8E4M3, F8E5M2]);
        self.apply_as(Op::Cast, &[x], dtype)
    }

    pub fn any_rescale(&mut self, x: ValueId) -> Option<ValueId> {
        let dtype = pick(&mut self.rng, [I8, I8, I16, I32]);
        self.rescale(x, dtype, 3)
    }

    /// By factors that about fill `out`, and saturate a part of it.
    pub fn rescale(&mut self, x: ValueId, out: DType, per_channel_odds: u8) -> Option<ValueId> {
        let TensorType { dtype, shape } = Some(self.ty(x)).filter(|ty| !ty.dtype.is_float() && ty.dtype != Bool)?;
        let rng = &mut self.rng;
        let (scale32, per_channel) =
            (dtype != I48 && rng.u8(..20) > 0, shape.rank() > 0 && rng.u8(..per_channel_odds) == 0);
        let rounding_mode = if scale32 && rng.bool() { RoundingMode::Double } else { RoundingMode::Single };
        let [input_unsigned, output_unsigned] = [(); 2].map(|()| dtype.size().max(out.size()) <= 2 && rng.u8(..8) == 0);
        // Now and then the largest element is near the edge of what the shift allows.
        let reach = if rng.u8(..10) == 0 { 1 << 29 } else { out.highest().min(1 << 20) };
        let factor = reach as f64 / self.pool.known(x).magnitude().max(1.0);
        let bits = if scale32 { 30 } else { 14 };
        let scale = |_| {
            // Powers of two make ties.
            let multiplier = if rng.u8(..4) == 0 { 1 << bits } else { rng.i64(1 << bits..2 << bits) };
            (multiplier, (bits - factor.log2() as i64 + rng.i64(-1..=1)).clamp(2, 62))
        };
        let (multipliers, shifts): (Vec<_>, Vec<_>) =
            (0..if per_channel { shape[shape.rank() - 1] } else { 1 }).map(scale).unzip();
        let operands = [
            x,
            self.constant(ints(if scale32 { I32 } else { I16 }, &multipliers)),
            self.constant(ints(I8, &shifts)),
            self.zero_point(dtype),
            self.zero_point(out),
        ];
        let attributes = Rescale { scale32, rounding_mode, per_channel, input_unsigned, output_unsigned };
        self.apply_as(Op::Rescale(attributes), &operands, out)
    }

    /// Two narrow tensors are widened, combined and narrowed again.
    pub fn quantized_binary(&mut self, x: ValueId) -> Option<ValueId> {
        let dtype = Some(self.ty(x).dtype).filter(|dtype| matches!(dtype, I8 | I16))?;
        let (y, nan) = (self.partner(x), nan_mode(&mut self.rng));
        let wide = match pick(
            &mut self.rng,
            [None, Some(Binary::Add), Some(Binary::Add), Some(Binary::Sub), Some(Binary::Maximum(nan))],
        ) {
            Some(op) => {
                let operands = [self.rescale(x, I32, 12)?, self.rescale(y, I32, 12)?];
                self.apply(Op::Binary(op), &operands)?
            }
            None => self.multiply(x, y)?,
        };
        let narrow = self.rescale(wide, dtype, 12)?;
        Some(self.perhaps(3, Self::clamp, narrow))
    }

    pub fn reduction(&mut self, x: ValueId) -> Option<ValueId> {
        use Reduction::*;
        let (TensorType { dtype, shape }, rng) = (self.ty(x), &mut self.rng);
        let (axis, nan_mode) = (shapes::axis(rng, &shape)? as i32, nan_mode(rng));
        let reduction = match dtype {
            Bool => pick(rng, [All, Any]),
            _ if rng.u8(..5) == 0 => return self.apply(Op::ArgMax { axis, nan_mode }, &[x]),
            _ => pick(rng, [Max(nan_mode), Min(nan_mode), Sum, Sum, Product]),
        };
        self.apply(Op::Reduce { reduction, axis }, &[x])
    }

    /// Now and then its parts are along different axes, or read another tensor, which makes it no softmax.
    pub fn softmax(&mut self, x: ValueId) -> Option<ValueId> {
        let shape = Some(self.ty(x)).filter(|ty| ty.dtype.is_float())?.shape;
        let (axis, nan) = (shapes::axis(&mut self.rng, &shape)?, nan_mode(&mut self.rng));
        let sum_axis = if self.rng.u8(..8) == 0 { shapes::axis(&mut self.rng, &shape)? } else { axis };
        let beta = pick(&mut self.rng, [None, None, Some(0.125), Some(1.7), Some(-2.0)]);
        let x = beta.map_or(Some(x), |beta| self.scale(x, beta))?;
        let bounded = if self.rng.u8(..8) == 0 { self.partner(x) } else { x };
        let largest = self.reduce(bounded, Reduction::Max(nan), axis)?;
        let exponents = self.apply(Op::Binary(Binary::Sub), &[x, largest])?;
        let powers = self.apply(Op::Unary(Unary::Exp), &[exponents])?;
        let sum = self.reduce(powers, Reduction::Sum, sum_axis)?;
        let share = self.apply(Op::Unary(Unary::Reciprocal), &[sum])?;
        self.multiply(powers, share)
    }

    pub fn layer_norm(&mut self, x: ValueId) -> Option<ValueId> {
        let shape = Some(self.ty(x)).filter(|ty| ty.dtype.is_float())?.shape;
        let axis = shapes::axis(&mut self.rng, &shape)?;
        let mean = |this: &mut Self, x| {
            let sum = this.reduce(x, Reduction::Sum, axis)?;
            this.scale(sum, 1.0 / shape[axis] as f64)
        };
        let centre = mean(self, x)?;
        let centred = self.apply(Op::Binary(Binary::Sub), &[x, centre])?;
        let squares = self.multiply(centred, centred)?;
        let operands = [mean(self, squares)?, self.number(x, 0.01)];
        let variance = self.apply(Op::Binary(Binary::Add), &operands)?;
        let factor = self.apply(Op::Unary(Unary::Rsqrt), &[variance])?;
        self.multiply(centred, factor)
    }

    fn reduce(&mut self, x: ValueId, reduction: Reduction, axis: usize) -> Option<ValueId> {
        self.apply(Op::Reduce { reduction, axis: axis as i32 }, &[x])
    }

    fn multiply(&mut self, x: ValueId, y: ValueId) -> Option<ValueId> {
        let shift = if self.ty(x).dtype == I32 && self.rng.bool() { self.rng.i64(1..=32) } else { 0 };
        let shift = self.constant(ints(I8, &[shift]));
        self.apply(Op::Mul, &[x, y, shift])
    }

    fn scale(&mut self, x: ValueId, factor: f64) -> Option<ValueId> {
        let factor = self.number(x, factor);
        self.multiply(x, factor)
    }

    /// A scalar with the element type and rank of `x`.
    fn number(&mut self, x: ValueId, value: f64) -> ValueId {
        let TensorType { dtype, shape } = self.ty(x);
        self.constant(Tensor::from_floats(TensorType::new(dtype, vec![1; shape.rank()]), [value]))
    }

    /// The other operand of a binary operator.
    fn partner(&mut self, x: ValueId) -> ValueId {
        self.broadcasting(x, self.ty(x).dtype)
    }

    fn broadcasting(&mut self, x: ValueId, dtype: DType) -> ValueId {
        let shape = self.ty(x).shape;
        let ty = TensorType::new(dtype, shapes::broadcasting(&mut self.rng, &shape));
        self.operand(ty, |other| other.rank() == shape.rank() && other.broadcast(&shape).is_some())
    }
}
