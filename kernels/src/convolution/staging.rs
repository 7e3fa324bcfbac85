//! Copies a band of input rows, with their padding, into the form that a tile reads.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use tensor::{Buffer, Window};

use super::Convolution;
use crate::simd::{self, Lanes, Operand};

/// Bytes after staged data that whole-vector stores may overwrite and whole-vector loads may read.
pub(super) const SLACK: usize = 4 * simd::MAX_VECTOR_BYTES;

/// Each padded row becomes a *line* of one or more *phases*. Phase `p` holds pixel `p` and every `step`th after it.
pub(super) struct Stager<T> {
    /// Height, width and channels.
    image: [usize; 3],
    rows: Window,
    step: usize,
    phases: Vec<Phase>,
    /// Pixels in each phase.
    length: usize,
    blank: T,
    picks: Option<Picks>,
}

/// How many narrow pixels of a phase lie in two of the widest vectors and fit one, and their bytes there.
type Picks = (usize, [u8; simd::MAX_VECTOR_BYTES]);

/// `count` pixels of the input from `first` on, after `before` of padding.
struct Phase {
    before: usize,
    first: usize,
    count: usize,
}

impl<T: Operand> Stager<T> {
    /// For rows of `outputs` pixels. With a `step` of the window's stride, neighbouring outputs read neighbouring pixels.
    pub fn new(convolution: &Convolution, outputs: usize, step: usize) -> Self {
        let &Convolution { input: [_, height, width, channels], windows: [rows, columns], .. } = convolution;
        let length = columns.reach(outputs).div_ceil(step);
        let phase = |phase: usize| {
            let until = |padded: usize| padded.saturating_sub(phase).div_ceil(step).min(length);
            let before = until(columns.before);
            let first = (phase + before * step).saturating_sub(columns.before).min(width);
            Phase { before, first, count: until(columns.before + width) - before }
        };
        let phases = (0..step.min(columns.span())).map(phase).collect();
        let blank = T::from_integer(convolution.input_zero_point + T::OFFSET);
        let (vector, pixel) = (simd::MAX_VECTOR_BYTES, channels * size_of::<T::Source>());
        let picks = (2 * pixel <= vector).then(|| {
            let together = (vector / pixel).min((2 * vector - pixel) / (step * pixel) + 1);
            (together, std::array::from_fn(|at| (at / pixel * step * pixel + at % pixel) as u8 % 128))
        });
        Self { image: [height, width, channels], rows, step, phases, length, blank, picks }
    }

    pub fn line_bytes(&self) -> usize {
        self.phases.len() * self.length * self.image[2] * size_of::<T>()
    }

    /// Where a pixel of the padded rows is staged, in bytes.
    pub fn offset(&self, y: usize, x: usize) -> usize {
        y * self.line_bytes() + (x % self.step * self.length + x / self.step) * self.image[2] * size_of::<T>()
    }

    /// The scratch memory for a band of `outputs` rows.
    pub fn bytes(&self, outputs: usize) -> usize {
        (self.rows.reach(outputs) * self.line_bytes() + SLACK).next_multiple_of(Buffer::ALIGNMENT)
    }

    /// Stages the padded rows that `outputs` of one of the input's images read.
    #[inline(always)]
    pub fn stage<S: Lanes>(&self, simd: S, input: &[u8], image: usize, outputs: Range<usize>, staged: &mut [u8]) {
        let &Self { image: [height, width, channels], rows, step, length, .. } = self;
        let (staged, line): (&mut [T], _) = (cast_slice_mut(staged), self.line_bytes() / size_of::<T>());
        let image: &[T::Source] = &cast_slice(input)[image * height * width * channels..];
        let (top, count) = (outputs.start * rows.stride, rows.reach(outputs.len()));
        let skips_rows = rows.stride > rows.span();
        if step == 1
            && length == width
            && self.phases[0].before + rows.before + rows.after == 0
            && top + count <= height
            && !skips_rows
        {
            // The last group of pixels may lack some.
            let source = &image[top * line..];
            return convert(simd, source, source.len().min(count * line), staged);
        }
        let lane: i32 = bytemuck::pod_read_unaligned(&cast_slice(&[self.blank; 4])[..4]);
        let (blank, staged) =
            (S::i32s::splat(simd, lane), staged[..count * line + SLACK / size_of::<T>()].as_mut_ptr());
        for index in (0..count).filter(|index| !skips_rows || index % rows.stride < rows.span()) {
            let y = (top + index).wrapping_sub(rows.before);
            // SAFETY: a line is `length` pixels of each phase, and the slice above has the slack after the last line.
            unsafe {
                let mut target = staged.add(index * line);
                if y >= height {
                    fill::<S, T>(blank, target, line);
                    continue;
                }
                for &Phase { before, first, count } in &self.phases {
                    let (source, pixels) = (&image[(y * width + first) * channels..], target.add(before * channels));
                    fill::<S, T>(blank, target, before * channels);
                    if step == 1 {
                        convert_runs(simd, source, [1, count * channels, 0], None, pixels);
                    } else {
                        convert_runs(simd, source, [count, channels, step * channels], self.picks.as_ref(), pixels);
                    }
                    fill::<S, T>(blank, pixels.add(count * channels), (length - before - count) * channels);
                    target = target.add(length * channels);
                }
            }
        }
    }
}

/// Cuts `rows` of a stack of images into bands of at most `most` rows, and gives each one's image and its rows there.
pub(super) fn bands(mut rows: Range<usize>, height: usize, most: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    std::iter::from_fn(move || {
        let (image, first) = (rows.start / height, rows.start % height);
        let len = most.min(height - first).min(rows.len());
        rows.start += len;
        (len > 0).then_some((image, first..first + len))
    })
}

/// May overwrite [`SLACK`] bytes more.
#[inline(always)]
pub(super) fn convert<S: Lanes, T: Operand>(simd: S, source: &[T::Source], len: usize, target: &mut [T]) {
    // SAFETY: the slice has the elements and the slack.
    unsafe { convert_runs(simd, source, [1, len, 0], None, target[..len + SLACK / size_of::<T>()].as_mut_ptr()) }
}

/// # Safety
/// `target` must be writable for `len` elements and [`SLACK`] bytes.
#[inline(always)]
unsafe fn fill<S: Lanes, T>(blank: S::i32s, target: *mut T, len: usize) {
    simd::steps(
        len,
        4 * S::LANES / size_of::<T>(),
        #[inline(always)]
        |at| {
            // SAFETY: the caller vouches for a vector after each element.
            unsafe { target.add(at).cast::<S::i32s>().write_unaligned(blank) }
        },
    );
}

/// Converts `count` runs of `len` elements that start `apart` in the source, and joins them.
///
/// # Safety
/// `target` must be writable for those elements and [`SLACK`] bytes.
#[inline(always)]
unsafe fn convert_runs<S: Lanes, T: Operand>(
    simd: S,
    source: &[T::Source],
    [count, len, apart]: [usize; 3],
    picks: Option<&Picks>,
    target: *mut T,
) {
    let chunk = 4 * S::LANES / size_of::<T::Source>();
    let put = simd::inlined(
        #[inline(always)]
        |at: usize, bytes: S::i8s| {
            let target = target.wrapping_add(at).cast::<S::i8s>();
            // SAFETY: the caller vouches for two vectors after each element.
            unsafe {
                if size_of::<T>() == size_of::<T::Source>() {
                    return target.write_unaligned(bytes ^ T::OFFSET as i8);
                }
                let (low, high) = bytes.widen();
                target.cast::<[S::i16s; 2]>().write_unaligned([low, high]);
            }
        },
    );
    let whole = simd::inlined(
        #[inline(always)]
        |at: usize| -> S::i8s {
            // SAFETY: it is used only within `inner` runs.
            unsafe { simd::read_vectors::<S, 1>(simd, source.as_ptr().add(at).cast())[0].bitcast() }
        },
    );
    // Runs with two whole vectors after them need no checks.
    let room = source.len().saturating_sub(len + 2 * chunk);
    let inner = if count * apart < room { count } else { room.div_ceil(apart.max(1)).min(count) };
    if let Some((together, picks)) = picks.filter(|_| S::LOOKS_UP_VECTORS) {
        let picks = S::u8s::from_slice(simd, &picks[..4 * S::LANES]);
        simd::steps(
            inner,
            *together,
            #[inline(always)]
            |run| put(run * len, whole(run * apart).concat_swizzle_dyn(whole(run * apart + chunk), picks)),
        );
    } else {
        let (mut from, mut to) = (0, 0);
        while to < inner * len {
            simd::steps(
                len,
                chunk,
                #[inline(always)]
                |at| put(to + at, whole(from + at)),
            );
            (from, to) = (from + apart, to + len);
        }
    }
    for run in inner..count {
        simd::steps(
            len,
            chunk,
            #[inline(always)]
            |at| put(run * len + at, simd::load(simd, cast_slice(&source[run * apart + at..]))),
        );
    }
}
