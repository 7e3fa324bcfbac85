//! Copies inputs into the form that the tile reads.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use fearless_simd::prelude::*;
use tensor::Window;

use crate::simd::{Lanes, Operand, Product};

/// Bytes after staged data that whole-vector stores may overwrite and whole-vector loads may read.
pub(super) const SLACK: usize = 4 * crate::simd::MAX_VECTOR_BYTES;

/// One image of a batch, and the padding around it.
pub(super) struct Image<'a, P: Product> {
    pub elements: &'a [P::Source],
    /// A row of the input's zero point.
    pub blank_row: &'a [P::Source],
    pub rows: Window,
    /// Elements of padding before and after each row.
    pub margins: [usize; 2],
}

impl<P: Product> Image<'_, P> {
    /// A row of the padded image, without its margins. The slice goes on past the row where it can.
    #[inline(always)]
    fn row(&self, padded: usize) -> &[P::Source] {
        let start = padded.wrapping_sub(self.rows.before).saturating_mul(self.blank_row.len());
        if start < self.elements.len() { &self.elements[start..] } else { self.blank_row }
    }

    /// The padded rows that `outputs` read, one after the other.
    #[inline(always)]
    pub fn stage_rows(&self, outputs: Range<usize>, staged: &mut [u8]) {
        let staged: &mut [P::Input] = cast_slice_mut(staged);
        let (width, [before, after]) = (self.blank_row.len(), self.margins);
        let rows = outputs.start * self.rows.stride..outputs.start * self.rows.stride + self.rows.reach(outputs.len());
        if before + after == 0 && self.rows.before + self.rows.after == 0 && self.rows.stride <= self.rows.span() {
            return convert::<P>(&self.elements[rows.start * width..rows.end * width], staged);
        }
        let blank = P::Input::from_source(self.blank_row[0]);
        for (index, (row, target)) in rows.zip(staged.chunks_exact_mut(before + width + after)).enumerate() {
            if index % self.rows.stride < self.rows.span() {
                target[..before].fill(blank);
                convert::<P>(&self.row(row)[..width], &mut target[before..]);
                target[before + width..].fill(blank);
            }
        }
    }

    /// For each of `outputs` and each group of `DEPTH` kernel rows, a padded row in which every element is a lane
    /// that holds its value in all those rows.
    #[inline(always)]
    pub fn stage_row_groups(&self, product: P, outputs: Range<usize>, staged: &mut [u8]) {
        let staged: &mut [i32] = cast_slice_mut(staged);
        let (width, [before, after]) = (self.blank_row.len(), self.margins);
        let blank =
            bytemuck::pod_read_unaligned(&bytemuck::cast_slice(&[P::Input::from_source(self.blank_row[0]); 4])[..4]);
        let mut start = 0;
        for output in outputs {
            for first_tap in (0..self.rows.size).step_by(P::DEPTH) {
                // Taps past the kernel's end have zero weights, so any row will do for them.
                let row = |tap: usize| {
                    self.row(output * self.rows.stride + (first_tap + tap).min(self.rows.size - 1) * self.rows.dilation)
                };
                staged[start..][..before].fill(blank);
                interleave::<P, true>(product, [row(0), row(1), row(2), row(3)], width, &mut staged[start + before..]);
                staged[start + before + width..][..after].fill(blank);
                start += before + width + after;
            }
        }
    }
}

#[inline(always)]
pub(super) fn convert<P: Product>(source: &[P::Source], target: &mut [P::Input]) {
    for (target, &source) in target[..source.len()].iter_mut().zip(source) {
        *target = P::Input::from_source(source);
    }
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
    for (at, target) in (0..len).step_by(chunk).zip(lanes.chunks_exact_mut(chunk)) {
        let vectors = product.interleave([&rows[0][at..], &rows[1][at..], &rows[2][at..], &rows[3][at..]]);
        for (vector, target) in vectors.into_iter().zip(target.chunks_exact_mut(P::Simd::LANES)) {
            (vector ^ flip).store_slice(target);
        }
    }
}
