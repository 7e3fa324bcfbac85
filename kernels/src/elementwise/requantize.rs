//! A rescale by constants, with the offset and the clamps after it, as one pass over a block.

use fearless_simd::prelude::*;
use tensor::fixed_point::{Rounding, Scale};

use super::{Lane, LaneOp, Node, Program};
use crate::simd::{self, Lanes};
use crate::upper_half::UpperHalf;
use crate::{Epilogue, Scales, Violation};

#[derive(Clone, Copy, Debug)]
pub(super) struct Requantize {
    scale: Scale,
    rounding: Rounding,
    offset: i32,
    limits: [i32; 2],
    form: UpperHalf,
}

impl Requantize {
    /// What `lane` comes to, and the value that it scales.
    pub fn find(program: &Program, mut lane: Lane) -> Option<(Self, Lane)> {
        let (mut limits, mut offset) = ([i32::MIN, i32::MAX], None);
        // More steps than a rescale ever has. A long chain of clamps would be walked from each of its nodes.
        for _ in 0..8 {
            let Node::Apply { op, operands } = &program.nodes[lane.0] else { return None };
            match (op, &program.constants(&operands[1..])?[..], offset) {
                (LaneOp::Clamp, &[min, max], None) if min <= max => {
                    limits = [min, max].map(|inner| inner.max(limits[0]).min(limits[1]))
                }
                (LaneOp::WrappingAdd, &[addend], None) => offset = Some(addend),
                (&LaneOp::Rescale(rounding), &[multiplier, shift], _) => {
                    let (scale, offset) =
                        (Some(Scale { multiplier, shift }).filter(|scale| scale.is_valid())?, offset.unwrap_or(0));
                    return Some((
                        Self { scale, rounding, offset, limits, form: UpperHalf::new(scale, rounding, offset)? },
                        operands[0],
                    ));
                }
                _ => return None,
            }
            lane = operands[0];
        }
        None
    }

    /// The same for a register tile, whose values are at most `bound` in magnitude, if that gives int8 and cannot fail.
    pub fn epilogue(&self, bound: i32) -> Option<Epilogue> {
        let requantize = crate::Requantize {
            scales: Scales::Fixed(vec![self.scale], self.rounding),
            sum_ranges: vec![[-bound, bound]],
            zero_point: self.offset.try_into().ok()?,
            limits: [self.limits[0].try_into().ok()?, self.limits[1].try_into().ok()?],
        };
        self.scale.domain().contains(&bound.into()).then_some(Epilogue::Requantize(requantize))
    }

    /// Values nearly always have the headroom, so that is tested only afterwards.
    #[inline(always)]
    pub fn apply<S: Lanes>(&self, simd: S, values: &[i32], results: &mut [i32]) -> Result<(), Violation> {
        let splat = |value: i32| S::i32s::splat(simd, value);
        let (UpperHalf { multiplier, headroom, shift, addends: [up, down] }, [min, max]) = (self.form, self.limits);
        let (limit, mut bits) = (self.form.limit(), splat(0));
        for (values, results) in values.chunks_exact(S::LANES).zip(results.chunks_exact_mut(S::LANES)) {
            let value = S::i32s::from_slice(simd, values);
            let upper = simd.mul_high(value << splat(headroom), splat(multiplier));
            let scaled = (upper + value.simd_lt(0).select(splat(down), splat(up))) >> splat(shift);
            scaled.max(min).min(max).store_slice(results);
            bits |= value ^ (value >> 31);
        }
        if bits.simd_le(limit).all_true() {
            return Ok(());
        }
        for (values, results) in values.chunks_exact(S::LANES).zip(results.chunks_exact_mut(S::LANES)) {
            let (value, Scale { multiplier, shift }) = (S::i32s::from_slice(simd, values), self.scale);
            if ((value ^ (value >> 31)) >> splat((shift - 1).min(31))).simd_gt(0).any_true() {
                return Err(Violation);
            }
            let scaled = simd::rescale(
                simd,
                value,
                splat(multiplier),
                splat(shift),
                i32::from(self.rounding == Rounding::Double),
            );
            (scaled + self.offset).max(min).min(max).store_slice(results);
        }
        Ok(())
    }
}
