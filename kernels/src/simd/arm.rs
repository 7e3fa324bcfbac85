//! NEON, alone and with the dot-product and matrix extensions.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use fearless_simd::prelude::*;
use fearless_simd::{Neon, i32x4, kernel, u8x16};

use super::product::interleave_bytes;
use super::{Lanes, Operands, Product, Tile, opaque, unroll};

type Vector = i32x4<Neon>;

impl Lanes for Neon {
    const REGISTERS: usize = 32;
    const MULTIPLIES_BY_LANE: bool = true;

    #[inline(always)]
    fn mul_high(self, a: Vector, b: Vector) -> Vector {
        kernel!(
            #[inline(always)]
            fn mul_high(neon: Neon, a: int32x4_t, b: int32x4_t) -> int32x4_t {
                let (low, high) = (vmull_s32(vget_low_s32(a), vget_low_s32(b)), vmull_high_s32(a, b));
                vuzp2q_s32(vreinterpretq_s32_s64(low), vreinterpretq_s32_s64(high))
            }
        );
        mul_high(self, a.into(), b.into()).simd_into(self)
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 256], indices: u8x16<Self>) -> u8x16<Self> {
        kernel!(
            #[inline(always)]
            fn look_up(neon: Neon, table: &[u8; 256], indices: uint8x16_t) -> uint8x16_t {
                let mut found = indices;
                for (quarter, entries) in table.as_chunks::<64>().0.iter().enumerate() {
                    // SAFETY: `entries` is the 64 bytes that the load reads.
                    let entries = unsafe { vld1q_u8_x4(entries.as_ptr()) };
                    found = vqtbx4q_u8(found, entries, vsubq_u8(indices, vdupq_n_u8(64 * quarter as u8)));
                }
                found
            }
        );
        look_up(self, table, indices.into()).simd_into(self)
    }
}

/// The items that every product of bytes on NEON shares. `$neon` reaches the token.
macro_rules! signed_bytes {
    ($($neon:tt)+) => {
        type Simd = Neon;
        type Source = i8;
        type Input = i8;
        type Narrow = i8;
        type Weight = i8;

        #[inline(always)]
        fn simd(self) -> Neon {
            self.$($neon)+
        }

        #[inline(always)]
        fn interleave(self, rows: [&[i8]; 4]) -> [Vector; 4] {
            interleave_bytes(self.simd(), rows)
        }
    };
}

/// Four bytes to a lane by widening multiplies and pairwise sums.
#[derive(Clone, Copy)]
pub(crate) struct Widening(pub Neon);

impl Product for Widening {
    signed_bytes!(0);

    #[inline(always)]
    fn multiply_add(self, sums: Vector, inputs: Vector, weights: Vector) -> Vector {
        kernel!(
            #[inline(always)]
            fn dot(neon: Neon, inputs: int32x4_t, weights: int32x4_t) -> int32x4_t {
                let (inputs, weights) = (vreinterpretq_s8_s32(inputs), vreinterpretq_s8_s32(weights));
                let (low, high) = (vmull_s8(vget_low_s8(inputs), vget_low_s8(weights)), vmull_high_s8(inputs, weights));
                vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high))
            }
        );
        sums + Vector::simd_from(self.0, dot(self.0, inputs.into(), weights.into()))
    }
}

/// Wraps an instruction that has no stable intrinsic.
macro_rules! instruction {
    ($name:ident, $second:ty, $features:literal, $template:literal) => {
        #[inline]
        #[target_feature(enable = $features)]
        fn $name(mut sums: int32x4_t, a: int32x4_t, b: $second) -> int32x4_t {
            // SAFETY: the instruction touches only its registers, and this function enables its extension.
            unsafe { asm!($template, inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack)) };
            sums
        }
    };
}

instruction!(sdot_by_group, f32, "neon,dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[0]");
instruction!(sdot_by_lane_0, int32x4_t, "neon,dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[0]");
instruction!(sdot_by_lane_1, int32x4_t, "neon,dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[1]");
instruction!(sdot_by_lane_2, int32x4_t, "neon,dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[2]");
instruction!(sdot_by_lane_3, int32x4_t, "neon,dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[3]");
instruction!(sdot, int32x4_t, "neon,dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b");
instruction!(smmla, int32x4_t, "neon,i8mm", "smmla {0:v}.4s, {1:v}.16b, {2:v}.16b");

/// Four bytes to a lane by `sdot`. A value proves that the CPU has it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DotProd {
    pub neon: Neon,
    _detected: (),
}

impl DotProd {
    pub fn detect(neon: Neon) -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self { neon, _detected: () })
    }
}

impl Product for DotProd {
    signed_bytes!(neon);

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon,dotprod")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves that the CPU has the extension.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    fn multiply_add(self, sums: Vector, inputs: Vector, weights: Vector) -> Vector {
        // SAFETY: `self` proves that the CPU has the extension.
        unsafe { sdot(sums.into(), inputs.into(), weights.into()) }.simd_into(self.neon)
    }

    #[inline(always)]
    fn multiply_group(self, sums: Vector, inputs: i32, weights: Vector) -> Vector {
        // SAFETY: `self` proves that the CPU has the extension.
        unsafe { sdot_by_group(sums.into(), weights.into(), f32::from_bits(inputs as u32)) }.simd_into(self.neon)
    }

    #[inline(always)]
    fn multiply_lane(self, sums: Vector, inputs: Vector, lane: usize, weights: Vector) -> Vector {
        let (sums, weights, inputs) = (sums.into(), weights.into(), inputs.into());
        // SAFETY: `self` proves that the CPU has the extension.
        let sums = unsafe {
            match lane {
                0 => sdot_by_lane_0(sums, weights, inputs),
                1 => sdot_by_lane_1(sums, weights, inputs),
                2 => sdot_by_lane_2(sums, weights, inputs),
                _ => sdot_by_lane_3(sums, weights, inputs),
            }
        };
        sums.simd_into(self.neon)
    }
}

/// Two rows by two channels by eight bytes at once, by `smmla`. A value proves that the CPU has it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct I8mm {
    pub dotprod: DotProd,
    _detected: (),
}

impl I8mm {
    pub fn detect(neon: Neon) -> Option<Self> {
        let dotprod = DotProd::detect(neon)?;
        is_aarch64_feature_detected!("i8mm").then_some(Self { dotprod, _detected: () })
    }
}

impl Product for I8mm {
    signed_bytes!(dotprod.neon);
    const STEP_DEPTH: usize = 8;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon,dotprod,i8mm")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves that the CPU has both extensions.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    fn multiply_add(self, sums: Vector, inputs: Vector, weights: Vector) -> Vector {
        self.dotprod.multiply_add(sums, inputs, weights)
    }

    #[inline(always)]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize, const PIXELS: usize>(
        self,
        tile: &mut Tile<Neon, ROWS, VECTORS>,
        from: Operands<ROWS>,
    ) {
        assert_eq!(PIXELS, 1, "only the widest vectors take pixels abreast");
        let neon = self.simd();
        // An odd last row is paired with itself.
        let partner = |row: usize| (row + 1).min(ROWS - 1);
        // Exchanging halves turns two rows of four channels into two 2x2 blocks, and back.
        let exchange = |a: Vector, b: Vector| {
            let (low, high) =
                a.bitcast::<fearless_simd::i64x2<Neon>>().interleave(b.bitcast::<fearless_simd::i64x2<Neon>>());
            [low.bitcast::<Vector>(), high.bitcast::<Vector>()]
        };
        let mut blocks = [[[Vector::splat(neon, 0); 2]; VECTORS]; ROWS];
        for row in (0..ROWS).step_by(2) {
            for vector in 0..VECTORS {
                blocks[row][vector] = exchange(tile[row][vector], tile[partner(row)][vector]);
            }
        }
        let mut offset = from.offset;
        for step in 0..from.steps {
            // SAFETY: the caller vouches for this step's eight inputs of each row and its `2 * VECTORS` vectors of
            // weights, and `self` proves that the CPU has the extension.
            unsafe {
                let eight = |row: usize| vld1_s8(from.rows[row].add(offset).cast());
                let inputs: [_; ROWS] =
                    std::array::from_fn(|row| vreinterpretq_s32_s8(vcombine_s8(eight(row), eight(partner(row)))));
                // The registers hold all the inputs, but not all the weights.
                unroll::<8>(
                    #[inline(always)]
                    |pair| {
                        if pair < 2 * VECTORS {
                            let weights = from
                                .weights
                                .add(step * from.weight_stride + 16 * pair)
                                .cast::<int32x4_t>()
                                .read_unaligned();
                            for row in (0..ROWS).step_by(2) {
                                let block = &mut blocks[row][pair / 2][pair % 2];
                                *block = smmla((*block).into(), inputs[row], weights).simd_into(neon);
                            }
                        }
                    },
                );
            }
            offset = opaque(offset + 8);
        }
        for row in (0..ROWS).step_by(2) {
            for vector in 0..VECTORS {
                let [low, high] = blocks[row][vector];
                [tile[row][vector], tile[partner(row)][vector]] = exchange(low, high);
            }
        }
    }
}
