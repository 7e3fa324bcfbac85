//! Copies inputs into the form that the tile reads.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use fearless_simd::prelude::*;
use tensor::Window;

use crate::simd::{Lanes, Operand, Product, Vector};

/// Bytes after staged data that whole-vector stores may overwrite and whole-vector loads may read.
pub(super) const SLACK: usize = 4 * crate::simd::MAX_VECTOR_BYTES;

/// One image of a batch, and the part of each padded row that is staged.
pub(super) struct Image<'a, P: Product> {
    pub elements: &'a [P::Source],
    /// Elements in a row.
    pub width: usize,
    /// More than a row of the input's zero point.
    pub blank_row: &'a [P::Source],
    pub rows: Window,
    pub line: Line,
}

/// A stretch of a padded row, in elements: padding, then a part of the row, then padding.
#[derive(Clone, Copy)]
pub(super) struct Line {
    before: usize,
    first: usize,
    count: usize,
    after: usize,
}

impl Line {
    /// `len` elements from `start`, of a row of `width` that has `margin` before it.
    pub fn new(start: usize, len: usize, margin: usize, width: usize) -> Self {
        let (before, first) = (margin.saturating_sub(start).min(len), start.saturating_sub(margin).min(width));
        let count = (width - first).min(len - before);
        Self { before, first, count, after: len - before - count }
    }
}

impl<P: Product> Image<'_, P> {
    /// The line's part of a row of the padded image. The slice goes on past it where it can.
    #[inline(always)]
    fn row(&self, padded: usize) -> &[P::Source] {
        let start = padded.wrapping_sub(self.rows.before).saturating_mul(self.width);
        if start < self.elements.len() { &self.elements[start + self.line.first..] } else { self.blank_row }
    }

    /// A vector of staged padding.
    #[inline(always)]
    fn blank(&self, product: P) -> <P::Simd as Simd>::u8s {
        let lane: i32 =
            bytemuck::pod_read_unaligned(&bytemuck::cast_slice(&[P::Input::from_source(self.blank_row[0]); 4])[..4]);
        Vector::<P>::splat(product.simd(), lane).bitcast()
    }

    /// The padded rows that `outputs` read, one after the other.
    #[inline(always)]
    pub fn stage_rows(&self, product: P, outputs: Range<usize>, staged: &mut [u8]) {
        let (staged, Line { before, count, after, .. }): (&mut [P::Input], _) = (cast_slice_mut(staged), self.line);
        let rows = outputs.start * self.rows.stride..outputs.start * self.rows.stride + self.rows.reach(outputs.len());
        let skips_rows = self.rows.stride > self.rows.span();
        if before + after + self.rows.before + self.rows.after == 0 && count == self.width && !skips_rows {
            let source = &self.elements[rows.start * count..];
            return convert::<P>(source, source.len().min(rows.len() * count), staged);
        }
        let blank = self.blank(product);
        for (index, row) in
            rows.enumerate().filter(|(index, _)| !skips_rows || index % self.rows.stride < self.rows.span())
        {
            let target = &mut staged[index * (before + count + after)..];
            fill_over::<P::Simd, _>(blank, before, target);
            convert::<P>(self.row(row), count, &mut target[before..]);
            fill_over::<P::Simd, _>(blank, after, &mut target[before + count..]);
        }
    }

    /// For each of `outputs` and each group of `DEPTH` kernel rows, a padded row in which every element is a lane
    /// that holds its value in all those rows.
    #[inline(always)]
    pub fn stage_row_groups(&self, product: P, outputs: Range<usize>, staged: &mut [u8]) {
        let (mut staged, Line { before, count, after, .. }): (&mut [i32], _) = (cast_slice_mut(staged), self.line);
        let blank = self.blank(product);
        for output in outputs {
            for first_tap in (0..self.rows.size).step_by(P::DEPTH) {
                // Taps past the kernel's end have zero weights, so any row will do for them.
                let row = |tap: usize| {
                    self.row(output * self.rows.stride + (first_tap + tap).min(self.rows.size - 1) * self.rows.dilation)
                };
                fill_over::<P::Simd, _>(blank, before, staged);
                interleave::<P, true>(product, [row(0), row(1), row(2), row(3)], count, &mut staged[before..]);
                fill_over::<P::Simd, _>(blank, after, &mut staged[before + count..]);
                staged = &mut staged[before + count + after..];
            }
        }
    }
}

/// Writes `len` elements of padding, and more up to a whole vector.
#[inline(always)]
fn fill_over<S: Lanes, T: bytemuck::Pod>(blank: S::u8s, len: usize, target: &mut [T]) {
    for at in (0..len * size_of::<T>()).step_by(4 * S::LANES) {
        // Hiding the address keeps the compiler from turning this loop into scatters.
        blank.store_slice(&mut std::hint::black_box(&mut cast_slice_mut(target)[at..])[..4 * S::LANES]);
    }
}

/// May overwrite [`SLACK`] bytes more.
#[inline(always)]
pub(super) fn convert<P: Product>(source: &[P::Source], len: usize, target: &mut [P::Input]) {
    crate::simd::copy_over::<64, _, _>(source, len, target, P::Input::from_source);
}

/// Fills `len` lanes with the first `DEPTH` rows, as inputs or as weights. May overwrite [`SLACK`] bytes more.
#[inline(always)]
pub(super) fn interleave<P: Product, const INPUTS: bool>(
    product: P,
    rows: [&[P::Source]; 4],
    len: usize,
    lanes: &mut [i32],
) {
    let flip = if INPUTS && P::Input::OFFSET != 0 { 0x8080_8080u32 as i32 } else { 0 };
    let chunk = P::DEPTH * P::Simd::LANES;
    let (loaded, shortest) =
        (4 * P::Simd::LANES / size_of::<P::Source>(), rows.iter().fold(usize::MAX, |len, row| len.min(row.len())));
    let [a, b, c, d] = rows;
    macro_rules! store {
        ($rows:expr, $target:expr) => {
            for (vector, target) in product.interleave($rows).into_iter().zip($target.chunks_exact_mut(P::Simd::LANES))
            {
                (vector ^ flip).store_slice(target);
            }
        };
    }
    let (whole, mut at) = ([&a[..shortest], &b[..shortest], &c[..shortest], &d[..shortest]], 0);
    while at < len && at + loaded <= shortest {
        let [a, b, c, d] = whole;
        store!([&a[at..][..loaded], &b[at..][..loaded], &c[at..][..loaded], &d[at..][..loaded]], lanes[at..at + chunk]);
        at += chunk;
    }
    for at in (at..len).step_by(chunk) {
        store!([&a[at..], &b[at..], &c[at..], &d[at..]], lanes[at..at + chunk]);
    }
}
