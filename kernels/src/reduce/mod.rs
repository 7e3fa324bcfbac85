//! Pooling, and reductions along an axis.

mod folders;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use folders::*;
use tensor::{DType, Window};

use crate::isa::Portable;
use crate::simd::{self, Lanes, apart};
use crate::{Footprint, Isa, Kernel, Nan, Task, Violation};

/// How elements are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// Of bool, i8, i16, i32 or f32.
    Max(Nan),
    Min(Nan),
    /// Of f32, or of i32 where no partial sum may overflow. i8 and i16 give i32, which the caller proves to fit.
    Sum,
    /// Of f32, or of i32 where it wraps.
    Product,
    /// Of f32, or of i8 or i16 with halves rounded away from the input's zero point. Padding does not count, and the
    /// sum must fit 32 bits.
    Mean {
        input_zero_point: i32,
        output_zero_point: i32,
    },
}

impl Fold {
    pub fn result(self, dtype: DType) -> DType {
        if self == Self::Sum && !dtype.is_float() { DType::I32 } else { dtype }
    }
}

/// Folds each window of an NHWC image. No window lies wholly in the padding.
#[derive(Clone, Copy, Debug)]
pub struct Pool {
    pub fold: Fold,
    pub dtype: DType,
    pub input: [usize; 4],
    pub windows: [Window; 2],
}

/// Folds the middle axis of `[outer, length, inner]`.
#[derive(Clone, Copy, Debug)]
pub struct Reduce {
    pub fold: Fold,
    pub dtype: DType,
    pub shape: [usize; 3],
}

impl Pool {
    pub fn compile(self, isa: Isa) -> Box<dyn Kernel> {
        isa.bind(self)
    }

    fn output_size(&self) -> [usize; 2] {
        [self.windows[0].output_extent(self.input[1]), self.windows[1].output_extent(self.input[2])]
    }
}

impl Reduce {
    pub fn compile(self, isa: Isa) -> Box<dyn Kernel> {
        isa.bind(self)
    }

    /// Whether a partial sum of one of `rows` overflows, taken in order as TOSA does.
    #[inline(always)]
    fn overflows(&self, input: &[i32], rows: Range<usize>) -> bool {
        let [_, length, inner] = self.shape;
        let input = &input[rows.start * length * inner..rows.end * length * inner];
        let largest = input.iter().fold(0, |largest, value| value.unsigned_abs().max(largest));
        let column_overflows = |block: &[i32], column: usize| {
            block[column..].iter().step_by(inner).try_fold(0i32, |sum, &value| sum.checked_add(value)).is_none()
        };
        u64::from(largest) * length as u64 > i32::MAX as u64
            && input.chunks(length * inner).any(|block| (0..inner).any(|column| column_overflows(block, column)))
    }
}

/// A window's rows are folded first, whole, so that few channels leave no lanes idle there.
#[inline(always)]
fn fold_windows<S: Lanes, F: Folder<S>>(simd: S, folder: F, pool: &Pool, task: Task) {
    /// Rows that are folded in one pass.
    const TOGETHER: usize = 8;
    let (input, output): (&[F::Element], &mut [F::Result]) = (cast_slice(task.inputs[0]), cast_slice_mut(task.output));
    let ([_, height, width, channels], [output_height, output_width]) = (pool.input, pool.output_size());
    let (pitch, lanes) = (width * channels, F::Vector::LEN);
    let line = cast_slice_mut(&mut task.scratch[..line_bytes(pitch)]);
    let (identity, mut pixel) = (F::Vector::splat(simd, folder.identity()), 0);
    for row in task.rows {
        let ys = pool.windows[0].sources(row % output_height, height);
        for top in ys.clone().step_by(TOGETHER) {
            let (rows, end) =
                (&input[(row / output_height * height + top) * pitch..], TOGETHER.min(ys.end - top) * pitch);
            simd::steps(
                pitch,
                lanes,
                #[inline(always)]
                |at| {
                    let (place, rows) = (&mut line[at..at + lanes], &rows[at..]);
                    let mut folded = if top == ys.start { identity } else { F::Vector::from_slice(simd, place) };
                    simd::steps(
                        end,
                        pitch,
                        #[inline(always)]
                        |y| folded = folder.combine(folded, folder.load(simd, &rows[y..])),
                    );
                    folded.store_slice(place);
                },
            );
        }
        for column in 0..output_width {
            let xs = pool.windows[1].sources(column, width);
            simd::steps(
                channels,
                lanes,
                #[inline(always)]
                |channel| {
                    let (line, mut folded) = (&line[xs.start * channels + channel..], identity);
                    simd::steps(
                        xs.len() * channels,
                        channels,
                        #[inline(always)]
                        |x| folded = folder.combine(folded, F::Vector::from_slice(simd, &line[x..x + lanes])),
                    );
                    folder.finish(folded, ys.len() * xs.len(), &mut output[pixel + channel..]);
                },
            );
            pixel += channels;
        }
    }
}

/// Vectors run along the folded axis, and are folded in halves at the end.
#[inline(always)]
fn fold_rows<S: Lanes, F: Folder<S>>(simd: S, folder: F, length: usize, task: Task) {
    let (input, output): (&[F::Element], &mut [F::Result]) = (cast_slice(task.inputs[0]), cast_slice_mut(task.output));
    let lanes = F::Vector::LEN;
    let identity = F::Vector::splat(simd, folder.identity());
    let whole = length - length % lanes;
    let in_tail = <F::Vector as SimdBase<S>>::Mask::from_bitmask(simd, (1 << (length % lanes)) - 1);
    macro_rules! across {
        ($row:expr) => {{
            let row = &input[$row * length..];
            let mut folded = in_tail.select(folder.load(simd, &row[whole * usize::from(whole < length)..]), identity);
            for at in (0..whole).step_by(lanes) {
                folded = folder.combine(folded, folder.load(simd, &row[at..]));
            }
            folded
        }};
    }
    let together = if lanes == S::LANES { task.rows.len() / lanes * lanes } else { 0 };
    for first in (0..together).step_by(lanes) {
        let folded = simd::fold_each(
            simd,
            #[inline(always)]
            |row| across!(task.rows.start + first + row),
            #[inline(always)]
            |a, b| folder.combine(a, b),
        );
        folder.finish(folded, length, &mut output[first..]);
    }
    for result in together..task.rows.len() {
        let mut folded = across!(task.rows.start + result);
        for _ in 0..lanes.ilog2() {
            let (even, odd) = folded.deinterleave(folded);
            folded = folder.combine(even, odd);
        }
        folder.finish(folded, length, &mut output[result..]);
    }
}

/// Of a line of `len` partial results.
fn line_bytes(len: usize) -> usize {
    4 * len + simd::MAX_VECTOR_BYTES
}

impl Portable for Pool {
    fn footprint(&self) -> Footprint {
        let ([batch, _, _, channels], [height, width]) = (self.input, self.output_size());
        let work = (8 * batch * height * width * channels * self.dtype.size())
            .saturating_mul(self.windows[0].size * self.windows[1].size);
        Footprint {
            name: "pool",
            row_bytes: width * channels * self.fold.result(self.dtype).size(),
            scratch_bytes: line_bytes(self.input[2] * channels),
            work,
        }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation> {
        with_folder!(self.fold, self.dtype, folder => apart!(simd, fold_windows(simd, folder, self, task)));
        Ok(())
    }
}

impl Portable for Reduce {
    fn footprint(&self) -> Footprint {
        let work = 8 * self.dtype.size() * self.shape.iter().product::<usize>();
        Footprint {
            name: "reduce",
            row_bytes: self.shape[2] * self.fold.result(self.dtype).size(),
            scratch_bytes: line_bytes(self.shape[2]),
            work,
        }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation> {
        let Self { fold, dtype, shape: [outer, length, inner] } = *self;
        if (fold, dtype) == (Fold::Sum, DType::I32) && self.overflows(cast_slice(task.inputs[0]), task.rows.clone()) {
            return Err(Violation);
        }
        if inner > 1 {
            let windows = [Window::dense(length), Window::POINT];
            return Pool { fold, dtype, input: [outer, length, 1, inner], windows }.run(simd, task);
        }
        with_folder!(fold, dtype, folder => apart!(simd, fold_rows(simd, folder, length, task)));
        Ok(())
    }
}
