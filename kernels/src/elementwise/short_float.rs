//! Conversions between f32 and the shorter floats, whose bits a lane holds as a signed integer.

use fearless_simd::prelude::*;
use tensor::DType;

use crate::simd::Lanes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShortFloat {
    bits: u32,
    fraction_bits: u32,
    /// The code after the largest number. It is infinity, unless it is the last code, which is a NaN.
    overflow: i32,
}

impl ShortFloat {
    pub fn of(dtype: DType) -> Option<Self> {
        let (fraction_bits, overflow) = match dtype {
            DType::F16 => (10, 0x7c00),
            DType::BF16 => (7, 0x7f80),
            DType::F8E5M2 => (2, 0x7c),
            DType::F8E4M3 => (3, 0x7f),
            _ => return None,
        };
        Some(Self { bits: dtype.bits(), fraction_bits, overflow })
    }

    /// The last code without a sign.
    fn nan(self) -> i32 {
        (1 << (self.bits - 1)) - 1
    }

    /// What an exponent gains in f32, in its place there.
    fn rebias(self) -> i32 {
        (127 - (self.nan() >> (self.fraction_bits + 1))) << 23
    }

    #[inline(always)]
    pub(super) fn widen<S: Lanes>(self, simd: S, codes: S::i32s) -> S::i32s {
        let (size, least_normal) = (codes & self.nan(), self.rebias() + (1 << 23));
        let normal = (size << S::i32s::splat(simd, 23 - self.fraction_bits as i32)) + self.rebias();
        let subnormal = (normal + (1 << 23)).bitcast::<S::f32s>() - f32::from_bits(least_normal as u32);
        let finite = normal.simd_lt(least_normal).select(subnormal.bitcast(), normal);
        let [infinity, nan] = [S::i32s::splat(simd, 0x7f80_0000), S::i32s::splat(simd, 0x7fc0_0000)];
        let special = size.simd_gt(self.overflow.min(self.nan() - 1)).select(nan, infinity);
        size.simd_lt(self.overflow).select(finite, special) | (codes & i32::MIN)
    }

    /// To nearest, with ties to even.
    #[inline(always)]
    pub(super) fn narrow<S: Lanes>(self, simd: S, floats: S::i32s) -> S::i32s {
        let (size, dropped) = (floats & i32::MAX, 23 - self.fraction_bits as i32);
        let shift = S::i32s::splat(simd, dropped);
        let normal = (size + ((size >> shift) & 1) + ((1 << (dropped - 1)) - 1 - self.rebias())) >> shift;
        // The last place of this number is the least subnormal, so adding it rounds.
        let anchor = self.rebias() + ((dropped + 1) << 23);
        let subnormal = (size.bitcast::<S::f32s>() + f32::from_bits(anchor as u32)).bitcast::<S::i32s>() - anchor;
        let number = size.simd_lt(self.rebias() + (1 << 23)).select(subnormal, normal).min(self.overflow);
        size.simd_gt(0x7f80_0000).select(S::i32s::splat(simd, self.nan()), number) | ((floats >> 31) & !self.nan())
    }
}
