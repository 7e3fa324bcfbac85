//! The cheapest exact way to scale integers that have bits to spare.

use tensor::fixed_point::{Rounding, Scale};

/// `(mul_high(value << headroom, multiplier) + addend) >> shift`, which is a rescale plus an offset.
///
/// Shifted left by the headroom, a value's product with the multiplier has an upper half in units of 2^30 or less.
/// Every rounding addend is a multiple of that unit, so the lower half cannot matter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UpperHalf {
    pub multiplier: i32,
    pub headroom: i32,
    pub shift: i32,
    /// For values that are not negative, and for those that are. They differ in double rounding.
    pub addends: [i32; 2],
}

impl UpperHalf {
    /// For a valid scale, unless the offset leaves the addend no room for the product's upper half.
    pub fn new(Scale { multiplier, shift: whole }: Scale, rounding: Rounding, offset: i32) -> Option<Self> {
        let headroom = (33 - whole).max(2);
        let (shift, nudge) = (whole + headroom - 32, i32::from(rounding == Rounding::Double && whole > 31));
        let addend = (2 * i128::from(offset) + 1) << (shift - 1);
        let addends = || [addend as i32 + nudge, addend as i32 - nudge];
        (addend.abs() < 1 << 30 && shift < 32).then(|| Self { multiplier, headroom, shift, addends: addends() })
    }

    /// The largest magnitude that a value may have.
    pub fn limit(self) -> i32 {
        i32::MAX >> self.headroom
    }
}
