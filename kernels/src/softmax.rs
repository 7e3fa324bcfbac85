use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;

use crate::elementwise::exp;
use crate::isa::Portable;
use crate::simd::{self, Lanes};
use crate::{Footprint, Isa, Kernel, Task, Violation};

/// `exp(x - max(x))` over its sum along each row of f32, where `x` is the input times `factor`.
#[derive(Clone, Copy, Debug)]
pub struct Softmax {
    pub rows: usize,
    pub length: usize,
    pub factor: f32,
}

impl Softmax {
    pub fn compile(self, isa: Isa) -> Box<dyn Kernel> {
        isa.bind(self)
    }
}

impl Portable for Softmax {
    fn footprint(&self) -> Footprint {
        Footprint { name: "softmax", row_bytes: 4 * self.length, scratch_bytes: 0, work: 100 * self.rows * self.length }
    }

    /// A NaN makes its row's sum one, so the maximum need not care for it.
    #[inline(always)]
    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation> {
        let (Self { length, factor, .. }, input): (_, &[f32]) = (*self, cast_slice(task.inputs[0]));
        let (whole, lowest) = (length - length % S::LANES, S::f32s::splat(simd, f32::NEG_INFINITY));
        let in_tail = S::mask32s::from_bitmask(simd, (1 << (length % S::LANES)) - 1);
        let scaled = simd::inlined(
            #[inline(always)]
            |row: &[f32]| simd::load::<S, S::f32s>(simd, row) * factor,
        );
        let outputs = cast_slice_mut::<_, f32>(task.output).chunks_mut(S::LANES * length);
        for (input, output) in input[task.rows.start * length..].chunks(S::LANES * length).zip(outputs) {
            let count = output.len() / length;
            let largest = simd::fold_each(
                simd,
                #[inline(always)]
                |row| {
                    let Some(row) = input[..count * length].get(row * length..(row + 1) * length) else {
                        return lowest;
                    };
                    let mut largest =
                        if whole < length { in_tail.select(scaled(&row[whole..]), lowest) } else { lowest };
                    for vector in row.chunks_exact(S::LANES) {
                        largest = largest.max(scaled(vector));
                    }
                    largest
                },
                #[inline(always)]
                |a, b| a.max(b),
            );
            let sums = simd::fold_each(
                simd,
                #[inline(always)]
                |row| {
                    let (mut sum, largest, place) =
                        (S::f32s::splat(simd, 0.0), largest[row], row * length..(row + 1) * length);
                    let Some(powers) = output.get_mut(place.clone()) else { return sum };
                    let row = &input[place];
                    for (vector, powers) in row.chunks_exact(S::LANES).zip(powers.chunks_exact_mut(S::LANES)) {
                        let power = exp(simd, scaled(vector) - largest);
                        power.store_slice(powers);
                        sum += power;
                    }
                    if whole < length {
                        let power = exp(simd, scaled(&row[whole..]) - largest);
                        simd::store(power, &mut powers[whole..]);
                        sum = in_tail.select(sum + power, sum);
                    }
                    sum
                },
                #[inline(always)]
                |a, b| a + b,
            );
            let reciprocals = S::f32s::splat(simd, 1.0) / sums;
            for (row, &reciprocal) in output.chunks_exact_mut(length).zip(reciprocals.as_slice()) {
                simd::steps(
                    length,
                    S::LANES,
                    #[inline(always)]
                    |at| simd::store(simd::load::<S, S::f32s>(simd, &row[at..]) * reciprocal, &mut row[at..]),
                );
            }
        }
        Ok(())
    }
}
