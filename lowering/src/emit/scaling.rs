//! RESCALE.

use layer_graph::ensure;
use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Tensor};
use tosa_ir::verify::{Extension, Npu};
use tosa_ir::{Op, Rescale, RoundingMode, ValueId};

use super::{Emitter, Lowered};

/// `(x - input_zero_point) * scale + output_zero_point`
pub(crate) struct Rescaling {
    /// One, or one for each index of the last axis.
    pub scales: Vec<Scale>,
    pub rounding: Rounding,
    pub input_zero_point: i32,
    pub output_zero_point: i32,
}

impl Rescaling {
    /// Without zero points.
    pub fn by(scale: Scale, rounding: Rounding) -> Self {
        Self::per_channel(vec![scale], rounding)
    }

    /// By one: it only saturates, and moves between zero points.
    pub fn unit() -> Self {
        Self::by(Scale::ONE, Rounding::Single)
    }

    pub fn per_channel(scales: Vec<Scale>, rounding: Rounding) -> Self {
        Self { scales, rounding, input_zero_point: 0, output_zero_point: 0 }
    }

    pub fn from(self, input_zero_point: i32) -> Self {
        Self { input_zero_point, ..self }
    }

    pub fn to(self, output_zero_point: i32) -> Self {
        Self { output_zero_point, ..self }
    }
}

impl Emitter {
    /// Gives saturated integers of `dtype`. An int48 is scaled as LiteRT scales an int64.
    pub fn rescale(&mut self, x: ValueId, rescaling: Rescaling, dtype: DType) -> Lowered {
        let Rescaling { mut scales, rounding, input_zero_point, output_zero_point } = rescaling;
        ensure!(scales.iter().all(|scale| scale.is_valid()), "its scales need a factor of 2^29 or more");
        if scales.iter().all(|&scale| scale == scales[0]) {
            scales.truncate(1);
        }
        if scales == [Scale::ONE] && dtype == self.dtype(x) && input_zero_point == output_zero_point {
            return Ok(x);
        }
        // Only int8 may have a zero point.
        if input_zero_point != 0 && self.dtype(x) != DType::I8 {
            let centred = self.cast(x, DType::I32).and_then(|wide| self.sub(wide, input_zero_point))?;
            return self.rescale(centred, Rescaling::per_channel(scales, rounding).to(output_zero_point), dtype);
        }
        if output_zero_point != 0 && dtype != DType::I8 {
            let steps = self.rescale(x, Rescaling::per_channel(scales, rounding).from(input_zero_point), DType::I32)?;
            let codes = self.add(steps, output_zero_point)?;
            return self.rescale(codes, Rescaling::by(Scale::ONE, rounding), dtype);
        }
        let scale32 = self.dtype(x) != DType::I48;
        if !scale32 {
            scales.iter_mut().for_each(|scale| *scale = scale.shortened());
            ensure!(scales.iter().all(|scale| scale.is_valid()), "its scales need a factor of 2^13 or more");
        }
        // Double rounding is an extension, and is the same as single rounding up to this shift.
        let is_double = scale32 && rounding == Rounding::Double && scales.iter().any(|scale| scale.shift > 31);
        if is_double && !self.may_use(Extension::DoubleRound) {
            let steps = self.centre(x, input_zero_point).and_then(|wide| self.round_twice(wide, &scales))?;
            return self.rescale(steps, Rescaling::unit().to(output_zero_point), dtype);
        }
        let attributes = Rescale {
            scale32,
            rounding_mode: if is_double { RoundingMode::Double } else { RoundingMode::Single },
            per_channel: scales.len() > 1,
            input_unsigned: false,
            output_unsigned: false,
        };
        self.push_rescale(x, attributes, &scales, [input_zero_point, output_zero_point], dtype)
    }

    /// Double rounding of int32s from the base profile's operators: a high multiply, then a shift with halves away
    /// from zero. A channel whose shift is 31 or less is rounded only once, so its input is shifted left instead.
    fn round_twice(&mut self, x: ValueId, scales: &[Scale]) -> Lowered {
        let mut each = |field: fn(&Scale) -> i32| {
            let values: Vec<i32> = scales.iter().map(field).collect();
            self.constant(Tensor::new([values.len()], &values))
        };
        let (left, right) = (each(|scale| (31 - scale.shift).max(0)), each(|scale| (scale.shift - 31).max(0)));
        let (multipliers, nudges) = (each(|scale| scale.multiplier), each(|scale| -i32::from(scale.shift > 31)));
        let raised = if scales.iter().any(|scale| scale.shift < 31) { self.shift_left(x, left)? } else { x };
        let product = self.mul_fraction(raised, multipliers)?;
        let nudge = self.shift_right(product, 31).and_then(|sign| self.mask(sign, nudges))?;
        self.add(product, nudge).and_then(|nudged| self.shift_right_rounding(nudged, right))
    }

    /// `x - zero_point` in int32.
    pub fn centre(&mut self, x: ValueId, zero_point: i32) -> Lowered {
        self.raised(x, zero_point, 0)
    }

    /// `(x - zero_point) * 2^bits` in int32.
    pub fn raised(&mut self, x: ValueId, zero_point: i32, bits: i32) -> Lowered {
        self.rescale(x, Rescaling::by(Scale::power_of_two(bits), Rounding::Single).from(zero_point), DType::I32)
    }

    /// Saturates to a narrower type. Unlike a CAST, an NPU makes this a part of the operator before.
    pub fn narrowed(&mut self, x: ValueId, dtype: DType) -> Lowered {
        self.rescale(x, Rescaling::unit(), dtype)
    }

    /// int32s times a scale, rounded twice, as int32s.
    pub fn scale(&mut self, x: ValueId, scale: Scale) -> Lowered {
        self.rescale(x, Rescaling::by(scale, Rounding::Double), DType::I32)
    }

    /// From the bits of a uint8 to its working form, or back.
    pub fn flip_sign(&mut self, x: ValueId, input_unsigned: bool) -> Lowered {
        // Vela merges an unsigned RESCALE into poolings that the Ethos-U55 then cannot run.
        if self.npu() == Some(Npu::EthosU55) {
            return self.tabulate(x, |code| (code ^ -128).into());
        }
        let rounding_mode = RoundingMode::Single;
        let attributes = Rescale {
            scale32: true,
            rounding_mode,
            per_channel: false,
            input_unsigned,
            output_unsigned: !input_unsigned,
        };
        // The unsigned side's zero point is 128, which has the bits of -128.
        self.push_rescale(x, attributes, &[Scale::ONE], if input_unsigned { [-128, 0] } else { [0, -128] }, DType::I8)
    }

    fn push_rescale(
        &mut self,
        x: ValueId,
        attributes: Rescale,
        scales: &[Scale],
        zero_points: [i32; 2],
        dtype: DType,
    ) -> Lowered {
        let (multipliers, shifts): (Vec<i32>, Vec<i8>) =
            scales.iter().map(|scale| (scale.multiplier, scale.shift as i8)).unzip();
        let operands = [
            x,
            self.constant(Tensor::new([scales.len()], &multipliers).cast(if attributes.scale32 {
                DType::I32
            } else {
                DType::I16
            })),
            self.constant(Tensor::new([scales.len()], &shifts)),
            self.scalar(self.dtype(x), zero_points[0]),
            self.scalar(dtype, zero_points[1]),
        ];
        self.push_as(Op::Rescale(attributes), &operands, dtype)
    }
}
