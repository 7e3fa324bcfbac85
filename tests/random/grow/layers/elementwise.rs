//! Elementwise steps, reductions and normalizations.

use tosakit::DType::*;
use tosakit::layers::sample::layer;
use tosakit::layers::{LayerKind as Kind, *};
use tosakit::{Shape, Tensor};

use super::Grower;
use crate::grow::shapes;
use crate::grow::support::draw::{pick, random};

impl Grower {
    pub fn activation(&mut self, x: Slot) -> Option<Slot> {
        use Activation::*;
        let rng = self.rng();
        let (clamp, alpha) = (Clamp(pick(rng, [Bounds::RELU, Bounds::RELU6, Bounds::UNIT])), 2.0 * rng.f32() - 0.5);
        let (function, gain) = match rng.u8(..3) {
            0 => (pick(rng, [Sigmoid, Tanh { a: 1.0, b: 1.0 }, SoftRelu, Sqrt]), 0.3),
            1 => (pick(rng, [HardSwish, Elu { alpha }, Gelu { approximate: alpha > 0.5 }, Square]), 1.0),
            _ => (pick(rng, [clamp, clamp, Abs, LeakyRelu { alpha }, Linear { a: alpha, b: 0.25 }]), 1.0),
        };
        let kind = Kind::Activation(function);
        if self.rng().bool() { self.apply(kind, &[x]) } else { self.scaled(kind, &[x], gain) }
    }

    pub fn unary(&mut self, x: Slot) -> Option<Slot> {
        use UnaryOperation::*;
        let kind = match (self.info(x).dtype, self.rng()) {
            (Bool, _) => Kind::ElementwiseUnary(LogicalNot),
            (_, rng) => match pick(rng, [Abs, Ceil, Ceil, Cos, Exp, Log, Neg, Round, Rsqrt, Sign, Sin, Sqrt]) {
                Ceil if rng.bool() => Kind::Floor,
                operation => Kind::ElementwiseUnary(operation),
            },
        };
        self.scaled(kind, &[x], 1.0)
    }

    pub fn binary(&mut self, x: Slot) -> Option<Slot> {
        use BinaryOperation::*;
        use Comparison::*;
        let mut inputs = [x, self.partner(x)];
        self.rng().shuffle(&mut inputs);
        let (dtype, scale, rng) = (self.info(x).dtype, self.scale(inputs[1]), self.rng());
        let unscaled = match (dtype, rng.u8(..16)) {
            (Bool, _) => Kind::LogicalBinary(pick(rng, [LogicalOperation::And, LogicalOperation::Or])),
            (_, 0) => Kind::Comparison(pick(rng, [Equal, NotEqual, Greater, GreaterOrEqual, Less, LessOrEqual])),
            (_, 1 | 2) => Kind::ElementwiseBinary(pick(rng, [Maximum, Minimum])),
            (_, 3) => return self.scaled(Kind::Prelu, &inputs, 1.0),
            (_, form) => {
                let operation = match form {
                    4..7 => pick(rng, [Div, Div, FloorDiv, FloorMod, Power, SqDiff]),
                    _ => pick(rng, [Add, Add, Add, Sub, Mul, Mul]),
                };
                let gain = if matches!(operation, Mul | SqDiff) { 100.0 * scale } else { 1.5 };
                return self.scaled(Kind::ElementwiseBinary(operation), &inputs, gain);
            }
        };
        self.apply(unscaled, &inputs)
    }

    pub fn select(&mut self, x: Slot) -> Option<Slot> {
        let shape = self.info(x).shape;
        let fits = |tensor: &Tensor| tensor.dtype() == Bool && tensor.shape().broadcast(&shape).is_some();
        let condition = self.pool.any(&mut self.network.rng, fits).unwrap_or_else(|| {
            let shape = shapes::broadcasting(self.rng(), &shape);
            let flags = random(self.rng(), Bool, shape);
            self.given(flags, Bool.into())
        });
        let inputs = [condition, x, self.partner(x)];
        self.apply(Kind::Select, &inputs)
    }

    pub fn convert(&mut self, x: Slot) -> Option<Slot> {
        let (info, scale) = (self.info(x), self.scale(x));
        let (kind, encoding): (_, Encoding) = match self.rng().u8(..6) {
            0 | 1 if info.is_quantized() => (Kind::Dequantize, F32.into()),
            0..5 if info.is_quantized() || info.dtype == F32 => {
                let dtype = pick(self.rng(), [I8, I8, U8, I16]);
                (Kind::Quantize, self.encoding(dtype, scale))
            }
            _ => (Kind::Cast, pick(self.rng(), [Bool, I8, U8, I16, I32, I32, I64, F32, F32]).into()),
        };
        self.add(layer(kind).encoded(encoding), &[x])
    }

    pub fn reduction(&mut self, x: Slot) -> Option<Slot> {
        use ReduceOperation::*;
        let (shape, rng) = (self.info(x).shape, self.rng());
        let axis = shapes::axis(rng, &shape)?;
        let axes = (0..shape.rank()).filter(|&other| other == axis || rng.u8(..4) == 0).collect();
        let axes = Axes { axes, keep_dims: rng.bool() };
        let kind = match rng.u8(..8) {
            0 => Kind::ArgMinMax { function: pick(rng, [Extremum::Min, Extremum::Max]), axis },
            1 => Kind::CumSum(CumSum { axis, exclusive: rng.bool(), reverse: rng.bool() }),
            2 | 3 => Kind::Reduce { operation: pick(rng, [Max, Min]), axes },
            4 | 5 => return self.scaled(Kind::Mean(axes), &[x], 0.7),
            _ => {
                let operation = pick(rng, [Sum, Sum, Prod]);
                return self.scaled(Kind::Reduce { operation, axes }, &[x], 3.0);
            }
        };
        self.apply(kind, &[x])
    }

    pub fn normalization(&mut self, x: Slot) -> Option<Slot> {
        let (info, layout, rng) = (self.info(x), self.layout(), self.rng());
        let softmax = Softmax { beta: pick(rng, [1.0, 1.0, 0.125, 1.7]), axis: shapes::axis(rng, &info.shape)? };
        let (across_channels, size) = (rng.bool(), rng.usize(1..=5));
        // The scale and zero point that LiteRT gives an int8 result.
        let (kind, scale, zero_point) = match rng.u8(..8) {
            0..4 if info.dtype == I16 => (Kind::Softmax(softmax), 1.0 / 32768.0, 0),
            0..4 => (Kind::Softmax(softmax), 1.0 / 256.0, -128),
            4 => (Kind::LogSoftmax(softmax), 1.0 / 16.0, 127),
            5 => (Kind::L2Normalization { epsilon: 1e-6, layout }, 1.0 / 128.0, 0),
            6 => (Kind::InstanceNormalization { gamma: 1.5, beta: 0.25, epsilon: 0.01, layout }, 1.0, 0),
            _ => {
                let window = Normalization { across_channels, size, alpha: 0.3, beta: 0.75, k: 1.5, layout };
                (Kind::Normalization(window), 1.0, 0)
            }
        };
        let quantized = Encoding::quantized(info.dtype, scale, zero_point - info.working_offset());
        self.add(layer(kind).encoded(if info.is_quantized() { quantized } else { info.encoding() }), &[x])
    }

    /// As converters spell it.
    pub fn layer_norm(&mut self, x: Slot) -> Option<Slot> {
        use BinaryOperation::*;
        let (info, scale) =
            (Some(self.info(x)).filter(|info| info.is_quantized() || info.dtype == F32)?, self.scale(x));
        let mean = Kind::Mean(Axes { axes: vec![shapes::axis(self.rng(), &info.shape)?], keep_dims: true });
        let centre = self.scaled(mean.clone(), &[x], 1.0)?;
        let squares = self.scaled(Kind::ElementwiseBinary(SqDiff), &[x, centre], 200.0 * scale)?;
        let variance = self.scaled(mean, &[squares], 1.0)?;
        let floor = layer(Kind::Activation(Activation::Clamp(Bounds { min: 0.25, max: f32::INFINITY })));
        let variance = self.add(floor, &[variance])?;
        let inverse = layer(Kind::ElementwiseUnary(UnaryOperation::Rsqrt)).encoded(self.encoding(info.dtype, 0.01));
        let factor = self.add(inverse, &[variance])?;
        let centred = self.scaled(Kind::ElementwiseBinary(Sub), &[x, centre], 1.0)?;
        self.scaled(Kind::ElementwiseBinary(Mul), &[centred, factor], 1.0)
    }

    /// The other input of a binary layer, of any rank.
    fn partner(&mut self, x: Slot) -> Slot {
        let shape = self.info(x).shape;
        let (other, dropped) = (shapes::broadcasting(self.rng(), &shape), self.rng().usize(..=2 * shape.rank()));
        let other = other[dropped.saturating_sub(shape.rank())..].into();
        self.operand(x, other, |other: &Shape| other.broadcast(&shape).is_some())
    }
}
