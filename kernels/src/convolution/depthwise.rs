//! A depthwise convolution of any shape.
//!
//! A staged row is taken as one flat run of elements, so that few channels leave no lanes idle. A tile is four vectors of
//! that run. It gathers its inputs into *groups* of as many as a lane multiplies at once. In integers it has two rows, which
//! share those groups: each has zero weights for the inputs of only the other.

use std::ops::Range;

use bytemuck::{Zeroable, cast_slice_mut};
use tensor::{Buffer, DType};

use super::epilogue::{Finish, each_sum};
use super::staging::{self, Stager};
use super::{Convolution, weights};
use crate::simd::{self, Lanes, Product, Vector, Vectors, read_vectors};
use crate::{Footprint, Kernel, Task, Violation};

/// What a band's inputs may take.
const BAND_BYTES: usize = 24 << 10;
/// Fewer rows than this would be staged several times over.
const MIN_BAND_ROWS: usize = 4;

pub(super) struct Depthwise<P: Product> {
    product: P,
    stager: Stager<P::Narrow>,
    /// The rows of a tile.
    together: usize,
    output_height: usize,
    band_rows: usize,
    row_bytes: usize,
    /// Staged bytes from one output row's inputs to the next's.
    pitch: usize,
    /// A row repeats its weights after a *period* of pixels, and has this many.
    periods: usize,
    /// Those of a band, for each `together` rows.
    places: Vec<Place>,
    panels: Vec<Panel>,
    multiplies: usize,
}

/// Where a period starts, in bytes.
#[derive(Clone, Copy)]
struct Place {
    input: usize,
    output: usize,
    /// From there to the end of the output's row.
    room: usize,
}

/// The constants of up to four vectors of a period, in the order of the tile's lanes.
struct Panel {
    /// Its bytes in a period of the output.
    output: Range<usize>,
    /// For each input of each group, its staged bytes from the start of the period.
    groups: Vec<[u32; 4]>,
    last_input: usize,
    /// Four vectors for each row of each group.
    weights: Buffer,
    biases: Buffer,
    finish: Finish,
}

/// The fewest pixels that nearly fill whole tiles of `width` elements.
fn period(channels: usize, pixels: usize, width: usize) -> usize {
    let tiles = |period: usize| {
        pixels / period * (period * channels).div_ceil(width) + (pixels % period * channels).div_ceil(width)
    };
    (1..=pixels.min(width)).min_by_key(|&period| tiles(period) * (64 + period)).unwrap_or(1)
}

impl<P: Product> Depthwise<P> {
    pub fn new(product: P, convolution: Convolution) -> Self {
        let ([_, output_height, output_width, channels], [rows, columns]) = (convolution.output(), convolution.windows);
        let (width, element_bytes) = (4 * P::Simd::LANES, convolution.epilogue.element_bytes());
        let (period, together) = (
            period(channels, output_width, width),
            if P::IS_FLOAT || rows.stride > rows.span() { 1 } else { output_height.min(2) },
        );
        let stager = Stager::new(&convolution, output_width, columns.stride);

        let mut lines: Vec<usize> =
            (0..together).flat_map(|row| (0..rows.size).map(move |y| row * rows.stride + y * rows.dilation)).collect();
        lines.sort_unstable();
        lines.dedup();
        // Each input of a tile, with the tap that it is for each row.
        let input = |line: usize, x: usize| {
            let y = |row: usize| {
                line.checked_sub(row * rows.stride).filter(|at| at % rows.dilation == 0 && *at < rows.span())
            };
            (
                stager.offset(line, x * columns.dilation),
                [0, 1].map(|row| Some(y(row)? / rows.dilation * columns.size + x)),
            )
        };
        let inputs: Vec<_> = lines.iter().flat_map(|&line| (0..columns.size).map(move |x| input(line, x))).collect();

        let (parts, biases) =
            (weights::parts::<P::Weight>(product.simd(), &convolution), weights::biases::<P::Narrow>(&convolution));
        let panel = |start: usize| {
            let end = (start + width).min(period * channels);
            let element = |lane: usize| if P::IS_FLOAT { lane } else { simd::byte_of_lane(lane, P::Simd::LANES) };
            let elements: Vec<usize> = (0..channels).cycle().skip(start % channels).take(end - start).collect();
            let order: Vec<usize> = (0..width).map(|lane| elements[element(lane).min(end - start - 1)]).collect();
            // For each part and tap, the weights of the lanes.
            let in_order = |tap: &[P::Weight]| order.iter().map(|&channel| tap[channel]).collect::<Vec<_>>();
            let parts: Vec<Vec<_>> = parts.iter().map(|part| part.chunks(channels).map(in_order).collect()).collect();
            let mut terms = Vec::new();
            for (index, part) in parts.iter().enumerate() {
                // Only the first part is sure to matter.
                let needed = inputs
                    .iter()
                    .filter(|(_, taps)| index == 0 || taps.iter().flatten().any(|&tap| weights::is_set(&part[tap])));
                terms.extend(needed.map(|(offset, taps)| (offset + start * size_of::<P::Narrow>(), taps, part)));
            }
            let mut weights = Buffer::zeroed(terms.len().div_ceil(P::DEPTH) * together * 4 * width);
            let zeros = vec![P::Weight::zeroed(); width];
            let rows = terms.chunks(P::DEPTH).flat_map(|terms| (0..together).map(move |row| (terms, row)));
            for ((terms, row), packed) in rows.zip(cast_slice_mut(&mut weights).chunks_exact_mut(width * P::DEPTH)) {
                let of =
                    |at: usize| terms.get(at).and_then(|(_, taps, part)| Some(&part[taps[row]?])).unwrap_or(&zeros);
                let [a, b, c, d] = [0, 1, 2, 3].map(of);
                for ((((lane, &a), &b), &c), &d) in packed.chunks_exact_mut(P::DEPTH).zip(a).zip(b).zip(c).zip(d) {
                    lane.copy_from_slice(&[a, b, c, d][..P::DEPTH]);
                }
            }
            let group = |terms: &[(usize, _, _)]| std::array::from_fn(|at| terms[at.min(terms.len() - 1)].0 as u32);
            Panel {
                output: start * element_bytes..end * element_bytes,
                groups: terms.chunks(P::DEPTH).map(group).collect(),
                last_input: terms.iter().map(|term| term.0).max().unwrap_or(0),
                weights,
                biases: Buffer::copy_of(&order.iter().map(|&channel| biases[channel]).collect::<Vec<_>>()),
                finish: Finish::new(&convolution.epilogue, order.iter().copied(), Vectors::of::<P::Simd>()),
            }
        };
        let pitch = rows.stride * stager.line_bytes();
        let bands = output_height.div_ceil((BAND_BYTES / pitch).max(MIN_BAND_ROWS / rows.stride).max(1));
        let (band_rows, row_bytes) =
            (output_height.div_ceil(bands).next_multiple_of(together), output_width * channels * element_bytes);
        let place = |y: usize, x: usize| Place {
            input: y * pitch + x * channels * size_of::<P::Narrow>(),
            output: y * row_bytes + x * channels * element_bytes,
            room: row_bytes - x * channels * element_bytes,
        };
        let row = |y: usize| (0..output_width).step_by(period).map(move |x| place(y, x));
        Self {
            product,
            together,
            output_height,
            band_rows,
            row_bytes,
            pitch,
            periods: output_width.div_ceil(period),
            places: (0..band_rows).step_by(together).flat_map(row).collect(),
            panels: (0..period * channels).step_by(width).map(panel).collect(),
            stager,
            multiplies: convolution.multiplies(),
        }
    }

    /// Computes whole rows of `output`, `HEIGHT` at a time. The registers hold `ROWS` rows, of one tile or of two.
    #[inline(always)]
    fn sweep<const HEIGHT: usize, const ROWS: usize>(&self, staged: &[u8], output: &mut [u8]) {
        let (product, simd, width) = (self.product, self.product.simd(), 4 * P::Simd::LANES);
        let (row_bytes, group_bytes) = (self.row_bytes, self.together * 4 * width);
        let places = &self.places[..output.len() / (HEIGHT * row_bytes) * self.periods];
        for panel in &self.panels {
            let (finish, Range { start, end }) = (panel.finish.ready::<P::Simd, 4>(P::IS_FLOAT), panel.output.clone());
            let (groups, weights, biases) = (&panel.groups[..], &panel.weights[..], &panel.biases[..4 * width]);
            let reach = places[places.len() - 1].input + panel.last_input + width * size_of::<P::Narrow>();
            assert!(groups.len() * group_bytes <= weights.len() && HEIGHT <= self.together && reach <= staged.len());
            for places in places.chunks(ROWS / HEIGHT) {
                let places = [places[0], places[places.len() - 1]];
                // SAFETY: the biases are four vectors.
                let mut tile = [unsafe { read_vectors::<_, 4>(simd, biases.as_ptr()) }; ROWS];
                for (index, group) in groups.iter().enumerate() {
                    // SAFETY: the assertion covers the weights, and a tile at each input of the last and farthest place.
                    unsafe {
                        let gather = simd::inlined(
                            #[inline(always)]
                            |place: Place| {
                                product.gather(group.map(|offset| staged.as_ptr().add(place.input + offset as usize)))
                            },
                        );
                        let first = gather(places[0]);
                        let lanes = [first, if ROWS > HEIGHT { gather(places[1]) } else { first }];
                        let weights = weights.as_ptr().add(index * group_bytes);
                        each_sum(
                            &mut tile,
                            #[inline(always)]
                            |sum: &mut Vector<P>, row, vector| {
                                let [weights] = read_vectors(simd, weights.add((4 * (row % HEIGHT) + vector) * width));
                                *sum = product.multiply_add(*sum, lanes[row / HEIGHT][vector], weights);
                            },
                        );
                    }
                }
                finish.store_gathered(
                    simd,
                    P::IS_FLOAT,
                    tile,
                    output,
                    #[inline(always)]
                    |row| {
                        let Place { output, room, .. } = places[row / HEIGHT];
                        output + row % HEIGHT * row_bytes + start.min(room)
                            ..output + row % HEIGHT * row_bytes + end.min(room)
                    },
                );
            }
        }
    }
}

impl<P: Product> Kernel for Depthwise<P> {
    fn footprint(&self) -> Footprint {
        Footprint {
            name: "depthwise",
            row_bytes: self.row_bytes,
            // The last period may lack some pixels, which are read all the same.
            scratch_bytes: self.stager.bytes(self.band_rows) + self.stager.line_bytes(),
            work: self.multiplies.saturating_mul(8 * size_of::<P::Source>()),
        }
    }

    fn multiplies(&self) -> Option<(DType, usize)> {
        Some((if P::IS_FLOAT { DType::F32 } else { DType::I8 }, self.multiplies))
    }

    fn run(&self, task: Task) -> Result<(), Violation> {
        let (product, staged, mut output) = (self.product, task.scratch, task.output);
        for (image, band) in staging::bands(task.rows, self.output_height, self.band_rows) {
            let paired = if self.together == 2 { band.len() / 2 * 2 } else { 0 };
            let [pairs, singles] = [paired, band.len() - paired]
                .map(|rows| output.split_off_mut(..rows * self.row_bytes).expect("the output has these rows"));
            product.enter(
                #[inline(always)]
                || self.stager.stage(product.simd(), task.inputs[0], image, band, staged),
            );
            if !P::IS_FLOAT && !pairs.is_empty() {
                product.enter(
                    #[inline(always)]
                    || {
                        if const { P::Simd::REGISTERS >= 32 } {
                            self.sweep::<2, 4>(staged, pairs)
                        } else {
                            self.sweep::<2, 2>(staged, pairs)
                        }
                    },
                );
            }
            if !singles.is_empty() {
                product.enter(
                    #[inline(always)]
                    || self.sweep::<1, 2>(&staged[paired * self.pitch..], singles),
                );
            }
        }
        Ok(())
    }
}
