//! Kernels that move elements without looking at them.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u16x8, u64x2};
use tensor::Tensor;

use crate::isa::Portable;
use crate::simd::{self, Lanes, apart, with_element};
use crate::{Footprint, Isa, Kernel, Task, View, Violation};

/// The elements of a view of the input, in order.
#[derive(Clone, Debug)]
pub struct Rearrange {
    pub view: View,
    pub element_bytes: usize,
}

impl Rearrange {
    pub fn compile(self, isa: Isa) -> Box<dyn Kernel> {
        isa.bind(self)
    }

    /// The elements in a row of the kernel.
    fn row(&self) -> usize {
        self.view.transposition().map_or(1024, |([_, columns], _)| 16 * columns)
    }

    /// Transposes squares of as many vectors `V` as one has lanes, where the view has them. Reads the rest one by one.
    #[inline(always)]
    fn copy<S: Lanes, V: SimdBase<S, Element: Pod>>(&self, simd: S, task: Task) {
        let (source, mut output): (&[V::Element], &mut [V::Element]) =
            (cast_slice(task.inputs[0]), cast_slice_mut(task.output));
        let (mut first, side) = (task.rows.start * self.row(), V::LEN);
        let Some(([rows, columns], pitch)) =
            self.view.transposition().filter(|(extents, _)| extents.iter().all(|&extent| extent >= side))
        else {
            return self.view.read(source, first, output, |word| word);
        };
        while !output.is_empty() {
            let count = (rows - first / columns % rows).min(output.len().div_ceil(columns));
            let target = output.split_off_mut(..count * columns).expect("the output has whole rows");
            if count < side {
                self.view.read(source, first, target, |word| word);
            } else {
                let source = &source[self.view.source_of(first)..][..(columns - 1) * pitch + count];
                // The last square of each axis overlaps the one before.
                for top in (0..count).step_by(side).map(|top| top.min(count - side)) {
                    for left in (0..columns).step_by(side).map(|left| left.min(columns - side)) {
                        let mut square = [V::splat(simd, Default::default()); 16];
                        simd::unroll::<16>(
                            #[inline(always)]
                            |at| {
                                if at < side {
                                    square[at] = V::from_slice(simd, &source[(left + at) * pitch + top..][..side])
                                }
                            },
                        );
                        let square = simd::transpose(square);
                        simd::unroll::<16>(
                            #[inline(always)]
                            |at| {
                                if at < side {
                                    square[at].store_slice(&mut target[(top + at) * columns + left..][..side])
                                }
                            },
                        );
                    }
                }
            }
            first += count * columns;
        }
    }
}

impl Portable for Rearrange {
    fn footprint(&self) -> Footprint {
        Footprint {
            name: "rearrange",
            row_bytes: self.row() * self.element_bytes,
            scratch_bytes: 0,
            work: 4 * self.view.count() * self.element_bytes,
        }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation> {
        match self.element_bytes {
            1 => apart!(simd, self.copy::<S, u8x16<S>>(simd, task)),
            2 => apart!(simd, self.copy::<S, u16x8<S>>(simd, task)),
            4 => apart!(simd, self.copy::<S, S::u32s>(simd, task)),
            _ => apart!(simd, self.copy::<S, u64x2<S>>(simd, task)),
        }
        Ok(())
    }
}

/// The input, placed within an output that is filled with one value.
#[derive(Clone, Debug)]
pub struct Pad {
    /// The part of the output that the input goes to.
    pub interior: View,
    pub output_count: usize,
    /// One element.
    pub value: Tensor,
}

impl Kernel for Pad {
    fn footprint(&self) -> Footprint {
        let row_bytes = self.output_count * self.value.dtype().size();
        Footprint { name: "pad", row_bytes, scratch_bytes: 0, work: self.output_count }
    }

    fn run(&self, task: Task) -> Result<(), Violation> {
        with_element!(self.value.dtype(), Word => {
            let (input, output): (&[Word], &mut [Word]) = (cast_slice(task.inputs[0]), cast_slice_mut(task.output));
            let (value, stride, mut done) = (cast_slice(self.value.bytes())[0], self.interior.inner_stride() as usize, 0);
            self.interior.for_each_run(0..input.len(), |start, run| {
                let end = start + (run.len() - 1) * stride + 1;
                output[done..if stride == 1 { start } else { end }].fill(value);
                match stride {
                    1 => output[start..end].copy_from_slice(&input[run]),
                    _ => output[start..end].iter_mut().step_by(stride).zip(&input[run]).for_each(|(to, from)| *to = *from),
                }
                done = end;
            });
            output[done..].fill(value);
        });
        Ok(())
    }
}

/// Each row of the output is a row of every input in turn.
#[derive(Clone, Debug)]
pub struct Concat {
    pub rows: usize,
    /// The bytes in a row of each input.
    pub widths: Vec<usize>,
}

impl Concat {
    pub fn compile(self, isa: Isa) -> Box<dyn Kernel> {
        isa.bind(self)
    }
}

impl Portable for Concat {
    fn footprint(&self) -> Footprint {
        let row_bytes = self.widths.iter().sum();
        Footprint { name: "concat", row_bytes, scratch_bytes: 0, work: 8 * self.rows * row_bytes }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, _: S, task: Task) -> Result<(), Violation> {
        const PIECE: usize = 16;
        let (row_bytes, mut written) = (self.widths.iter().sum::<usize>(), 0);
        if row_bytes <= 8 * PIECE && self.widths.iter().all(|width| width.is_multiple_of(PIECE)) {
            // Rows this short are filled a column of pieces at a time, for as many rows as stay in the cache.
            for (first, rows) in task.rows.step_by(128).zip(task.output.chunks_mut(128 * row_bytes)) {
                let pieces = task
                    .inputs
                    .iter()
                    .zip(&self.widths)
                    .flat_map(|(input, &width)| (0..width).step_by(PIECE).map(move |at| (input, width, at)));
                for (column, (input, width, at)) in pieces.enumerate() {
                    for (to, from) in rows.chunks_exact_mut(row_bytes).zip(input[first * width..].chunks_exact(width)) {
                        to[column * PIECE..][..PIECE].copy_from_slice(&from[at..][..PIECE]);
                    }
                }
            }
            return Ok(());
        }

        for row in task.rows {
            for (input, &width) in task.inputs.iter().zip(&self.widths) {
                simd::copy_over::<32, _, _>(&input[row * width..], width, &mut task.output[written..], |byte| byte);
                written += width;
            }
        }
        Ok(())
    }
}

/// Rows of `values[batches, choices, ..]`, picked by int32 `indices[batches, picks]`, or by `indices[picks]` for all
/// batches alike.
#[derive(Clone, Copy, Debug)]
pub struct Gather {
    pub batches: usize,
    pub choices: usize,
    pub picks: usize,
    pub row_bytes: usize,
}

impl Gather {
    /// `BYTES` is the size of a row, or 0 if it is known only now.
    fn pick<const BYTES: usize>(&self, task: Task) -> Result<(), Violation> {
        let row_bytes = if BYTES == 0 { self.row_bytes } else { BYTES };
        let indices: &[i32] = cast_slice(task.inputs[1]);
        let (mut row, mut output) = (task.rows.start, task.output.chunks_exact_mut(row_bytes));
        while row < task.rows.end {
            let (batch, first) = (row / self.picks, row % self.picks);
            let values = &task.inputs[0][batch * self.choices * row_bytes..][..self.choices * row_bytes];
            let picks = &indices[row % indices.len()..][..(self.picks - first).min(task.rows.end - row)];
            for (&index, target) in picks.iter().zip(&mut output) {
                target.copy_from_slice(values.chunks_exact(row_bytes).nth(index as usize).ok_or(Violation)?);
            }
            row += picks.len();
        }
        Ok(())
    }
}

impl Kernel for Gather {
    fn footprint(&self) -> Footprint {
        let work = self.batches * self.picks * self.row_bytes.max(16);
        Footprint { name: "gather", row_bytes: self.row_bytes, scratch_bytes: 0, work }
    }

    fn run(&self, task: Task) -> Result<(), Violation> {
        match self.row_bytes {
            1 => self.pick::<1>(task),
            2 => self.pick::<2>(task),
            4 => self.pick::<4>(task),
            _ => self.pick::<0>(task),
        }
    }
}

/// `values[batches, rows, ..]` with rows replaced by `updates[batches, picks, ..]` at int32 `indices[batches, picks]`, which
/// are required not to repeat within a batch. The inputs are the values, the indices and the updates.
#[derive(Clone, Copy, Debug)]
pub struct Scatter {
    pub batches: usize,
    pub rows: usize,
    pub picks: usize,
    pub row_bytes: usize,
}

impl Kernel for Scatter {
    fn footprint(&self) -> Footprint {
        let row_bytes = self.rows * self.row_bytes;
        Footprint { name: "scatter", row_bytes, scratch_bytes: self.rows, work: 4 * self.batches * row_bytes }
    }

    fn run(&self, task: Task) -> Result<(), Violation> {
        let (Self { rows, picks, row_bytes, .. }, indices): (_, &[i32]) = (*self, cast_slice(task.inputs[1]));
        for (batch, output) in task.rows.zip(task.output.chunks_exact_mut(rows * row_bytes)) {
            let is_written = &mut task.scratch[..rows];
            is_written.fill(0);
            output.copy_from_slice(&task.inputs[0][batch * rows * row_bytes..][..rows * row_bytes]);
            let updates = task.inputs[2][batch * picks * row_bytes..].chunks_exact(row_bytes);
            for (&row, update) in indices[batch * picks..][..picks].iter().zip(updates) {
                *is_written.get_mut(row as usize).filter(|flag| **flag == 0).ok_or(Violation)? = 1;
                output[row as usize * row_bytes..][..row_bytes].copy_from_slice(update);
            }
        }
        Ok(())
    }
}
