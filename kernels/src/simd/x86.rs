//! AVX2, and AVX-512 as on Ice Lake and Zen 4.

use std::arch::x86_64::*;

use fearless_simd::prelude::*;
use fearless_simd::{Avx2, Avx512, f32x8, f32x16, i8x32, i8x64, i16x32, i32x8, i32x16, kernel, u8x64};

use super::product::interleave_bytes;
use super::{Lanes, Product};

/// The shuffle that copies each odd lane onto the even one below it.
const ODD_LANES: i32 = 0b11_11_01_01;

#[inline(always)]
fn prefetch(address: *const u8) {
    // SAFETY: every x86-64 CPU has the instruction, and it does not access the address.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
}

/// The methods of [`Lanes`] whose instructions work within 128-bit blocks, at either width.
macro_rules! blockwise {
    ($token:ident, $raw:ident, $bytes:ident, $lanes:ident, {
        $pack32:ident, $pack16:ident, $add16:ident, $splat16:ident, $low8:ident, $high8:ident, $low16:ident, $high16:ident
    }) => {
        #[inline(always)]
        fn pack_blocks(self, [a, b, c, d]: [$lanes<Self>; 4], offset: i8) -> $bytes<Self> {
            kernel!(
                #[inline(always)]
                fn pack(token: $token, a: $raw, b: $raw, c: $raw, d: $raw, offset: i8) -> $raw {
                    let offset = $splat16(offset.into());
                    $pack16($add16($pack32(a, b), offset), $add16($pack32(c, d), offset))
                }
            );
            pack(self, a.into(), b.into(), c.into(), d.into(), offset).simd_into(self)
        }

        #[inline(always)]
        fn interleave_blocks(self, [a, b, c, d]: [$bytes<Self>; 4]) -> [$lanes<Self>; 4] {
            kernel!(
                #[inline(always)]
                fn unpack(token: $token, a: $raw, b: $raw, c: $raw, d: $raw) -> [$raw; 4] {
                    let (ab0, ab1, cd0, cd1) = ($low8(a, b), $high8(a, b), $low8(c, d), $high8(c, d));
                    [$low16(ab0, cd0), $high16(ab0, cd0), $low16(ab1, cd1), $high16(ab1, cd1)]
                }
            );
            let [q0, q1, q2, q3] = unpack(self, a.into(), b.into(), c.into(), d.into());
            [q0.simd_into(self), q1.simd_into(self), q2.simd_into(self), q3.simd_into(self)]
        }
    };
}

impl Lanes for Avx2 {
    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        prefetch(address);
    }

    #[inline(always)]
    fn mul_high(self, a: i32x8<Self>, b: i32x8<Self>) -> i32x8<Self> {
        kernel!(
            #[inline(always)]
            fn mul_high(avx2: Avx2, a: __m256i, b: __m256i) -> __m256i {
                let odd = _mm256_mul_epi32(_mm256_shuffle_epi32::<ODD_LANES>(a), _mm256_shuffle_epi32::<ODD_LANES>(b));
                _mm256_blend_epi32::<0xaa>(_mm256_shuffle_epi32::<ODD_LANES>(_mm256_mul_epi32(a, b)), odd)
            }
        );
        mul_high(self, a.into(), b.into()).simd_into(self)
    }

    #[inline(always)]
    fn clamp(self, value: f32x8<Self>, min: f32x8<Self>, max: f32x8<Self>) -> f32x8<Self> {
        kernel!(
            // Both instructions give their second operand if it is a NaN.
            #[inline(always)]
            fn clamp(avx2: Avx2, value: __m256, min: __m256, max: __m256) -> __m256 {
                _mm256_min_ps(max, _mm256_max_ps(min, value))
            }
        );
        clamp(self, value.into(), min.into(), max.into()).simd_into(self)
    }

    blockwise!(Avx2, __m256i, i8x32, i32x8, {
        _mm256_packs_epi32, _mm256_packs_epi16, _mm256_adds_epi16, _mm256_set1_epi16,
        _mm256_unpacklo_epi8, _mm256_unpackhi_epi8, _mm256_unpacklo_epi16, _mm256_unpackhi_epi16
    });

    #[inline(always)]
    fn order_packed(self, bytes: i8x32<Self>) -> i8x32<Self> {
        permute_lanes(self, bytes.into(), i32x8::simd_from(self, [0, 4, 1, 5, 2, 6, 3, 7]).into()).simd_into(self)
    }

    #[inline(always)]
    fn order_for_blocks(self, bytes: i8x32<Self>) -> i8x32<Self> {
        permute_lanes(self, bytes.into(), i32x8::simd_from(self, [0, 2, 4, 6, 1, 3, 5, 7]).into()).simd_into(self)
    }
}

kernel!(
    #[inline(always)]
    fn permute_lanes(avx2: Avx2, lanes: __m256i, sources: __m256i) -> __m256i {
        _mm256_permutevar8x32_epi32(lanes, sources)
    }
);

kernel!(
    /// Packing and unpacking work within 128-bit blocks, which this 4x4 transposition of lanes makes up for.
    #[inline(always)]
    fn transpose_lanes(avx512: Avx512, lanes: __m512i) -> __m512i {
        _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), lanes)
    }
);

/// A mask of at most `count` bits.
#[inline(always)]
fn first_bits(count: usize) -> u64 {
    (1 << (count % 64)) - 1
}

impl Lanes for Avx512 {
    const REGISTERS: usize = 32;
    const LOOKS_UP_VECTORS: bool = true;
    const ROUNDS_DOWN: bool = true;

    #[inline(always)]
    fn floor_of_line(self, x: i32x16<Self>, [coarse, fine, intercept]: [i32x16<Self>; 3]) -> i32x16<Self> {
        const DOWN: i32 = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
        kernel!(
            #[inline(always)]
            fn line(avx512: Avx512, x: __m512i, coarse: __m512i, fine: __m512i, intercept: __m512i) -> __m512i {
                let x = _mm512_cvtepi32_ps(x);
                let rest = _mm512_fmadd_round_ps::<DOWN>(x, _mm512_castsi512_ps(fine), _mm512_castsi512_ps(intercept));
                _mm512_cvt_roundps_epi32::<DOWN>(_mm512_fmadd_round_ps::<DOWN>(x, _mm512_castsi512_ps(coarse), rest))
            }
        );
        line(self, x.into(), coarse.into(), fine.into(), intercept.into()).simd_into(self)
    }

    #[inline(always)]
    fn load_part(self, source: &[u8]) -> u8x64<Self> {
        // SAFETY: the token proves the instruction, and the mask covers only the slice.
        unsafe { _mm512_maskz_loadu_epi8(first_bits(source.len()), source.as_ptr().cast()) }.simd_into(self)
    }

    #[inline(always)]
    fn store_part(self, vector: u8x64<Self>, target: &mut [u8]) {
        // SAFETY: the token proves the instruction, and the mask covers only the slice.
        unsafe { _mm512_mask_storeu_epi8(target.as_mut_ptr().cast(), first_bits(target.len()), vector.into()) }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        prefetch(address);
    }

    #[inline(always)]
    fn mul_high(self, a: i32x16<Self>, b: i32x16<Self>) -> i32x16<Self> {
        kernel!(
            #[inline(always)]
            fn mul_high(avx512: Avx512, a: __m512i, b: __m512i) -> __m512i {
                let odd = _mm512_mul_epi32(_mm512_shuffle_epi32::<ODD_LANES>(a), _mm512_shuffle_epi32::<ODD_LANES>(b));
                _mm512_mask_shuffle_epi32::<ODD_LANES>(odd, 0x5555, _mm512_mul_epi32(a, b))
            }
        );
        mul_high(self, a.into(), b.into()).simd_into(self)
    }

    #[inline(always)]
    fn clamp(self, value: f32x16<Self>, min: f32x16<Self>, max: f32x16<Self>) -> f32x16<Self> {
        kernel!(
            // Both instructions give their second operand if it is a NaN.
            #[inline(always)]
            fn clamp(avx512: Avx512, value: __m512, min: __m512, max: __m512) -> __m512 {
                _mm512_min_ps(max, _mm512_max_ps(min, value))
            }
        );
        clamp(self, value.into(), min.into(), max.into()).simd_into(self)
    }

    #[inline(always)]
    fn add_pair_products(self, sums: i32x16<Self>, a: i16x32<Self>, b: i16x32<Self>) -> i32x16<Self> {
        kernel!(
            #[inline(always)]
            fn dot(avx512: Avx512, sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
                _mm512_dpwssd_epi32(sums, a, b)
            }
        );
        dot(self, sums.into(), a.into(), b.into()).simd_into(self)
    }

    #[inline(always)]
    fn scale_by_octaves(self, value: f32x16<Self>, octaves: f32x16<Self>) -> f32x16<Self> {
        kernel!(
            #[inline(always)]
            fn scale(avx512: Avx512, value: __m512, octaves: __m512) -> __m512 {
                _mm512_scalef_ps(value, octaves)
            }
        );
        scale(self, value.into(), octaves.into()).simd_into(self)
    }

    blockwise!(Avx512, __m512i, i8x64, i32x16, {
        _mm512_packs_epi32, _mm512_packs_epi16, _mm512_adds_epi16, _mm512_set1_epi16,
        _mm512_unpacklo_epi8, _mm512_unpackhi_epi8, _mm512_unpacklo_epi16, _mm512_unpackhi_epi16
    });

    #[inline(always)]
    fn order_packed(self, bytes: i8x64<Self>) -> i8x64<Self> {
        transpose_lanes(self, bytes.into()).simd_into(self)
    }

    #[inline(always)]
    fn order_for_blocks(self, bytes: i8x64<Self>) -> i8x64<Self> {
        self.order_packed(bytes)
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 256], indices: u8x64<Self>) -> u8x64<Self> {
        let half = |at: usize| {
            let (low, high) =
                (u8x64::from_slice(self, &table[at..][..64]), u8x64::from_slice(self, &table[at + 64..][..64]));
            low.concat_swizzle_dyn(high, indices & 127)
        };
        indices.simd_lt(128).select(half(0), half(128))
    }
}

/// Four bytes to a lane by `vpdpbusd`, which takes unsigned inputs and signed weights.
#[derive(Clone, Copy)]
pub(crate) struct Vnni(pub Avx512);

impl Product for Vnni {
    type Simd = Avx512;
    type Source = i8;
    type Input = u8;
    type Narrow = u8;
    type Weight = i8;

    #[inline(always)]
    fn simd(self) -> Avx512 {
        self.0
    }

    #[inline(always)]
    fn multiply_add(self, sums: i32x16<Avx512>, inputs: i32x16<Avx512>, weights: i32x16<Avx512>) -> i32x16<Avx512> {
        kernel!(
            #[inline(always)]
            fn dot(avx512: Avx512, sums: __m512i, inputs: __m512i, weights: __m512i) -> __m512i {
                _mm512_dpbusd_epi32(sums, inputs, weights)
            }
        );
        dot(self.0, sums.into(), inputs.into(), weights.into()).simd_into(self.0)
    }

    #[inline(always)]
    fn interleave(self, rows: [&[i8]; 4]) -> [i32x16<Avx512>; 4] {
        interleave_bytes(self.0, rows)
    }
}
