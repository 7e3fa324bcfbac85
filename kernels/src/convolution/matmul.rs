//! Matrix products whose operands are both computed, so that packing is part of each run.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use tensor::{Buffer, DType};

use super::staging::{self, SLACK};
use super::tile::{self, Coefficients, Panel};
use super::walk::{Origins, Pixels, Taps};
use super::{Epilogue, largest_distance, with_product};
use crate::simd::{self, Lanes, Operand, Product, Vector};
use crate::{Footprint, Isa, Kernel, Task, Violation};

/// `a[batches, rows, depth]` times `b[batches, depth, columns]`, in int8 or f32.
#[derive(Clone, Debug)]
pub struct MatMul {
    pub dtype: DType,
    pub batches: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// Of `a` and `b`.
    pub zero_points: [i32; 2],
    /// Integer sums wrap: the caller proves from [`sum_bound`](Self::sum_bound) that they need not.
    pub epilogue: Epilogue,
}

impl MatMul {
    /// A bound on the magnitude of every sum and partial sum of an int8 product.
    pub fn sum_bound(&self) -> i64 {
        self.depth as i64 * largest_distance(self.zero_points[0]) * largest_distance(self.zero_points[1])
    }

    pub fn compile(self, isa: Isa) -> Box<dyn Kernel> {
        with_product!(isa, self.dtype, true, product => Box::new(Multiplier::new(product, self)))
    }
}

/// Rows of `a` that are staged at a time.
const BAND_ROWS: usize = 48;

struct Multiplier<P> {
    product: P,
    shape: MatMul,
    panels: Vec<Panel>,
    origins: Origins,
    taps: Taps,
    /// A row of zeros, which fills up the last group of `b`'s rows.
    zeros: Buffer,
    /// `b`'s zero point for each input of a row, unless it is 0.
    zero_point_factors: Option<Buffer>,
}

impl<P: Product> Multiplier<P> {
    fn new(product: P, shape: MatMul) -> Self {
        let MatMul { depth, columns, zero_points: [_, b_zero_point], .. } = shape;
        Self {
            product,
            panels: Panel::cover::<P>(columns, &shape.epilogue),
            origins: Origins::new((0..BAND_ROWS.min(shape.rows)).map(|row| row * depth * size_of::<P::Input>())),
            taps: Taps::new(vec![0], depth.div_ceil(P::DEPTH)),
            zeros: Buffer::zeroed(columns * size_of::<P::Source>()),
            zero_point_factors: (b_zero_point != 0).then(|| zero_point_factors::<P>(b_zero_point, depth)),
            shape,
        }
    }

    /// Lanes in a packed group of `b`'s rows.
    fn width(&self) -> usize {
        self.shape.columns.next_multiple_of(P::Simd::LANES)
    }

    /// Whether `b` needs no packing.
    fn reads_in_place(&self) -> bool {
        P::IS_FLOAT && self.width() == self.shape.columns
    }

    fn steps(&self) -> usize {
        self.shape.depth.div_ceil(P::DEPTH)
    }

    /// Bytes of packed `b`, of biases, of staged `a` and of corrections.
    fn scratch_parts(&self) -> [usize; 4] {
        let staged = BAND_ROWS.min(self.shape.rows) * self.shape.depth * size_of::<P::Input>();
        [4 * self.steps() * self.width() + SLACK, 4 * self.width(), staged + SLACK, 4 * BAND_ROWS]
            .map(|bytes| bytes.next_multiple_of(Buffer::ALIGNMENT))
    }

    /// Packs one matrix of `b`, and computes the biases that take `a`'s zero point off.
    #[inline(always)]
    fn pack(&self, b: &[P::Source], packed: &mut [i32], biases: &mut [i32]) {
        let (product, simd, lanes) = (self.product, self.product.simd(), P::Simd::LANES);
        let MatMul { depth, columns, zero_points: [a_zero_point, b_zero_point], .. } = self.shape;
        let row = |index: usize| if index < depth { &b[index * columns..] } else { cast_slice(&self.zeros) };
        for step in (0..self.steps()).filter(|_| !self.reads_in_place()) {
            let first = step * P::DEPTH;
            let rows = [row(first), row(first + 1), row(first + 2), row(first + 3)];
            interleave(product, rows, columns, &mut packed[step * self.width()..]);
        }
        if P::IS_FLOAT {
            return biases.fill(0);
        }
        let offset = a_zero_point + P::Input::OFFSET;
        let group = bytemuck::pod_read_unaligned(&cast_slice(&[P::Input::from_integer(offset); 4])[..4]);
        let constant = Vector::<P>::splat(simd, offset.wrapping_mul(b_zero_point).wrapping_mul(depth as i32));
        for at in (0..self.width()).step_by(lanes) {
            let mut sums = Vector::<P>::splat(simd, 0);
            for step in 0..self.steps() {
                let weights = Vector::<P>::from_slice(simd, &packed[step * self.width() + at..][..lanes]);
                sums = product.multiply_add(sums, Vector::<P>::splat(simd, group), weights);
            }
            (constant - sums).store_slice(&mut biases[at..][..lanes]);
        }
    }
}

impl<P: Product> Kernel for Multiplier<P> {
    fn footprint(&self) -> Footprint {
        let MatMul { batches, rows, depth, columns, ref epilogue, .. } = self.shape;
        Footprint {
            name: "matmul",
            row_bytes: columns * epilogue.element_bytes(),
            scratch_bytes: self.scratch_parts().iter().sum(),
            work: (batches * rows * columns).saturating_mul(depth * size_of::<P::Source>()),
        }
    }

    fn multiplies(&self) -> Option<(DType, usize)> {
        let MatMul { dtype, batches, rows, depth, columns, .. } = self.shape;
        Some((dtype, (batches * rows * columns).saturating_mul(depth)))
    }

    fn run(&self, task: Task) -> Result<(), Violation> {
        let (product, MatMul { rows, depth, columns, epilogue, .. }) = (self.product, &self.shape);
        let [a, b]: [&[P::Source]; 2] = [0, 1].map(|input| cast_slice(task.inputs[input]));
        let mut rest = task.scratch;
        let [packed, biases, staged, corrections] =
            self.scratch_parts().map(|bytes| rest.split_off_mut(..bytes).expect("enough scratch"));
        let row_bytes = columns * epilogue.element_bytes();

        let mut row = task.rows.start;
        while row < task.rows.end {
            let b = &b[row / rows * depth * columns..];
            if row == task.rows.start || row.is_multiple_of(*rows) {
                product.enter(
                    #[inline(always)]
                    || self.pack(b, cast_slice_mut(packed), cast_slice_mut(biases)),
                );
            }
            let len = BAND_ROWS.min(rows - row % rows).min(task.rows.end - row);
            if !P::IS_FLOAT {
                product.enter(
                    #[inline(always)]
                    || {
                        staging::convert::<_, P::Input>(
                            product.simd(),
                            &a[row * depth..],
                            len * depth,
                            cast_slice_mut(staged),
                        )
                    },
                );
            }
            let mut pixels =
                self.origins.over(if P::IS_FLOAT { cast_slice(&a[row * depth..]) } else { staged }, len, &self.taps);
            if let Some(factors) = &self.zero_point_factors {
                let corrections = cast_slice_mut(corrections);
                product.enter(
                    #[inline(always)]
                    || weigh_pixels(product, pixels, factors, corrections),
                );
                pixels.corrections = corrections;
            }
            for panel in self.panels.iter().rev() {
                let first = panel.channels.start;
                let coefficients = Coefficients {
                    weights: &if self.reads_in_place() { cast_slice(b) } else { &*packed }[4 * first..],
                    stride: 4 * self.width(),
                    excess: None,
                    biases: &cast_slice(biases)[first..],
                    next: cast_slice(b),
                };
                let output = &mut task.output[(row - task.rows.start) * row_bytes + panel.start..];
                tile::multiply(product, panel, pixels, coefficients, row_bytes, output);
            }
            row += len;
        }
        Ok(())
    }
}

/// `zero_point` for each of `depth` inputs, then zeros up to a whole vector.
fn zero_point_factors<P: Product>(zero_point: i32, depth: usize) -> Buffer {
    let mut factors = Buffer::zeroed((depth * size_of::<P::Weight>()).next_multiple_of(4 * P::Simd::LANES));
    cast_slice_mut(&mut factors)[..depth].fill(P::Weight::from_integer(zero_point));
    factors
}

/// Fills `len` lanes with the first `DEPTH` rows. May overwrite [`SLACK`] bytes more.
#[inline(always)]
fn interleave<P: Product>(product: P, [a, b, c, d]: [&[P::Source]; 4], len: usize, lanes: &mut [i32]) {
    let chunk = P::DEPTH * P::Simd::LANES;
    for at in (0..len).step_by(chunk) {
        let vectors = product.interleave([&a[at..], &b[at..], &c[at..], &d[at..]]);
        for (vector, target) in vectors.into_iter().zip(lanes[at..at + chunk].chunks_exact_mut(P::Simd::LANES)) {
            vector.store_slice(target);
        }
    }
}

/// For each pixel, minus the dot product of its inputs with `factors`, which holds whole vectors for one run.
#[inline(always)]
fn weigh_pixels<P: Product>(product: P, pixels: Pixels, factors: &[u8], sums: &mut [i32]) {
    let (simd, vector_bytes) = (product.simd(), 4 * P::Simd::LANES);
    let vector = |bytes: &[u8]| <P::Simd as Simd>::u8s::from_slice(simd, &bytes[..vector_bytes]).bitcast();
    for (first, origins) in (0..).step_by(P::Simd::LANES).zip(pixels.origins().chunks(P::Simd::LANES)) {
        let totals = simd::fold_each(
            simd,
            #[inline(always)]
            |pixel| {
                let (origin, mut lanes) =
                    (*origins.get(pixel).unwrap_or(&origins[0]) as usize, Vector::<P>::splat(simd, 0));
                let run = &pixels.staged[origin..][..factors.len()];
                for at in (0..factors.len()).step_by(vector_bytes) {
                    lanes = product.multiply_add(lanes, vector(&run[at..]), vector(&factors[at..]));
                }
                lanes
            },
            #[inline(always)]
            |a, b| a + b,
        );
        simd::store(-totals, &mut sums[first..]);
    }
}
