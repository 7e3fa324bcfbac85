use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use tensor::DType;

use crate::isa::Portable;
use crate::simd::{self, LaneElement, Lanes, apart};
use crate::{Footprint, Isa, Kernel, Nan, Task, Violation};

/// The int32 index of the first greatest or least element along the middle axis of `[outer, length, inner]`.
#[derive(Clone, Copy, Debug)]
pub struct ArgExtreme {
    pub least: bool,
    pub nan: Nan,
    /// bool, i8, i16, i32 or f32.
    pub dtype: DType,
    pub shape: [usize; 3],
}

impl ArgExtreme {
    pub fn compile(self, isa: Isa) -> Box<dyn Kernel> {
        isa.bind(self)
    }

    /// Integers whose order is that of winning.
    #[inline(always)]
    fn keys<S: Lanes, T: LaneElement, const FLOAT: bool>(&self, simd: S, source: &[T]) -> S::i32s {
        let lanes = simd::load_lanes(simd, source);
        let flip = -i32::from(self.least);
        if !FLOAT {
            return lanes ^ flip;
        }
        // From sign and magnitude to two's complement, which makes both zeros equal.
        let sign = lanes >> 31;
        let ordered = ((lanes & i32::MAX) ^ sign) - sign;
        let nan_key = S::i32s::splat(simd, if self.nan == Nan::Wins { i32::MAX } else { i32::MIN });
        lanes.bitcast::<S::f32s>().is_nan().select(nan_key, ordered ^ flip)
    }

    #[inline(always)]
    fn search<S: Lanes, T: LaneElement, const FLOAT: bool>(&self, simd: S, task: Task) {
        let (input, output): (&[T], &mut [i32]) = (cast_slice(task.inputs[0]), cast_slice_mut(task.output));
        let [_, length, inner] = self.shape;
        let splat = |value: i32| S::i32s::splat(simd, value);
        let lane_numbers = S::i32s::from_fn(simd, |lane| lane as i32);
        let mut rows = task.rows.clone();
        if inner == 1 && size_of::<T>() <= 2 && length <= 1 << 15 {
            // A key and its position share a lane, so one maximum finds both.
            while let Some(block) =
                input[rows.start * length..].get(..S::LANES * (length + 1)).filter(|_| rows.len() >= S::LANES)
            {
                let mut best = [splat(i32::MIN); 16];
                simd::steps(
                    length,
                    S::LANES,
                    #[inline(always)]
                    |start| {
                        let from_end = splat((length - 1 - start) as i32) - lane_numbers;
                        let (is_inside, bits) = (from_end.simd_ge(0), from_end | -i32::from(self.least) << 16);
                        simd::unroll::<16>(
                            #[inline(always)]
                            |row| {
                                if row < S::LANES {
                                    // SAFETY: the block has a vector more than its rows.
                                    let source = unsafe {
                                        block.get_unchecked(row * length + start..).get_unchecked(..S::LANES)
                                    };
                                    best[row] = is_inside.select(
                                        best[row].max((simd::load_lanes(simd, source) << 16) ^ bits),
                                        best[row],
                                    );
                                }
                            },
                        );
                    },
                );
                let best = simd::fold_each(
                    simd,
                    #[inline(always)]
                    |row| best[row],
                    #[inline(always)]
                    |a, b| a.max(b),
                );
                simd::store(splat(length as i32 - 1) - (best & 0xffff), &mut output[rows.start - task.rows.start..]);
                rows.start += S::LANES;
            }
        }
        for (row, result) in rows.clone().zip(rows.start - task.rows.start..) {
            let block = &input[row * length * inner..];
            if inner == 1 {
                let (mut best, mut best_at) = (splat(i32::MIN), splat(0));
                for start in (0..length).step_by(S::LANES) {
                    let (keys, at) = (self.keys::<S, T, FLOAT>(simd, &block[start..]), lane_numbers + start as i32);
                    let wins = keys.simd_gt(best) & at.simd_lt(length as i32);
                    (best, best_at) = (wins.select(keys, best), wins.select(at, best_at));
                }
                output[result] = best.simd_eq(best.reduce_max()).select(best_at, splat(i32::MAX)).reduce_min();
                continue;
            }
            for column in (0..inner).step_by(S::LANES) {
                let (mut best, mut best_at) = (splat(i32::MIN), splat(0));
                for at in 0..length {
                    let keys = self.keys::<S, T, FLOAT>(simd, &block[at * inner + column..]);
                    (best, best_at) = (best.max(keys), keys.simd_gt(best).select(splat(at as i32), best_at));
                }
                simd::store(best_at, &mut output[result * inner + column..]);
            }
        }
    }
}

impl Portable for ArgExtreme {
    fn footprint(&self) -> Footprint {
        Footprint {
            name: "arg_extreme",
            row_bytes: 4 * self.shape[2],
            scratch_bytes: 0,
            work: 24 * self.shape.iter().product::<usize>(),
        }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation> {
        match self.dtype {
            DType::F32 => apart!(simd, self.search::<S, i32, true>(simd, task)),
            DType::I32 => apart!(simd, self.search::<S, i32, false>(simd, task)),
            DType::I16 => apart!(simd, self.search::<S, i16, false>(simd, task)),
            _ => apart!(simd, self.search::<S, i8, false>(simd, task)),
        }
        Ok(())
    }
}
