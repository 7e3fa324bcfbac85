//! RESCALE.

use layer_graph::ensure;
use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Tensor};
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
        let attributes = Rescale {
            scale32,
            rounding_mode: if is_double { RoundingMode::Double } else { RoundingMode::Single },
            per_channel: scales.len() > 1,
            input_unsigned: false,
            output_unsigned: false,
        };
        self.push_rescale(x, attributes, &scales, [input_zero_point, output_zero_point], dtype)
    }

    /// `x - zero_point` in int32.
    pub fn centre(&mut self, x: ValueId, zero_point: i32) -> Lowered {
        self.rescale(x, Rescaling::by(Scale::ONE, Rounding::Single).from(zero_point), DType::I32)
    }

    /// int32s times a scale, rounded twice, as int32s.
    pub fn scale(&mut self, x: ValueId, scale: Scale) -> Lowered {
        self.rescale(x, Rescaling::by(scale, Rounding::Double), DType::I32)
    }

    /// An int16 as two int8s, for `256 * high + low + 128`.
    pub fn split_bytes(&mut self, x: ValueId) -> Result<[ValueId; 2], layer_graph::Reason> {
        let (high, low) = (self.shift_right(x, 8)?, self.binary(tosa_ir::Binary::BitwiseXor, x, 128)?);
        Ok([self.cast(high, DType::I8)?, self.cast(low, DType::I8)?])
    }

    /// From the bits of a uint8 to its working form, or back.
    pub fn flip_sign(&mut self, x: ValueId, input_unsigned: bool) -> Lowered {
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
