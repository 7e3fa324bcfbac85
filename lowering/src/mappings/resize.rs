//! Resizing. LiteRT computes the bilinear kind in three ways: f32 in f32, uint8 in f32 too, and the others on 10-bit
//! coordinates. TOSA's RESIZE serves wherever it gives the same result and its limits allow; otherwise the four
//! neighbours are gathered and weighed explicitly.

use layer_graph::{Reason, Resize, ResizeMethod, ensure};
use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Shape, Tensor, TensorType};
use tosa_ir::verify::Npu;
use tosa_ir::{Op, ResizeMode, Unary, ValueId};

use super::Mapping;
use super::npu::Blend;
use crate::emit::{Emitter, Lowered, Rescaling};

impl Mapping<'_> {
    pub(super) fn resize(&mut self, resize: &Resize) -> Lowered {
        let (x, input) = (self.inputs[0], self.layer.input(0));
        let axes =
            [0, 1].map(|axis| Axis { resize, input: input.shape[axis + 1] as i64, output: resize.size[axis] as i64 });
        // With both, even a resize to the same size takes each pixel from the next.
        if input.shape[1..3] == resize.size && !(resize.align_corners && resize.half_pixel_centers) {
            return Ok(x);
        }
        if input.shape[1..3] == [1, 1] {
            return self.emit.tile(x, &[1, resize.size[0], resize.size[1], 1]);
        }
        match input.dtype {
            _ if resize.method == ResizeMethod::NearestNeighbor => self.resize_nearest(resize),
            DType::F32 => match axes.map(Axis::exact_grid) {
                grids if grids.iter().all(Grid::fits_resize) => self.resize_operator(x, ResizeMode::Bilinear, grids),
                _ => self.weigh_neighbours(x, axes.map(Axis::float_samples)),
            },
            DType::U8 => self.resize_unsigned(axes),
            DType::I8 => {
                let grids = [axes[0].ten_bit_grid()?, axes[1].ten_bit_grid()?];
                // A multiplier just over a power of two takes halves away from zero.
                self.blend(grids, Scale { multiplier: (1 << 30) + 1, ..Grid::unscaling(grids) })
            }
            DType::I16 => self.resize_shorts([axes[0].ten_bit_grid()?, axes[1].ten_bit_grid()?]),
            _ => self.unsupported(),
        }
    }

    /// A whole factor is a RESIZE, which an NPU prefers. Anything else gathers the positions that LiteRT finds in f32.
    fn resize_nearest(&mut self, resize: &Resize) -> Lowered {
        let (x, shape) = (self.inputs[0], &self.layer.input(0).shape);
        let sources = [0, 1].map(|axis| resize.nearest_sources(axis, shape[axis + 1]));
        let grid = |axis: usize| {
            let (extent, outputs) = (shape[axis + 1], resize.size[axis]);
            let factor = outputs / extent;
            let repeats =
                factor > 0 && sources[axis].iter().enumerate().all(|(output, &source)| source == output / factor);
            let grid = Grid {
                first: 1 - factor as i64,
                step: 2,
                unit: 2 * factor as i64,
                extent: extent as i64,
                outputs: outputs as i64,
            };
            (repeats && grid.fits_resize()).then_some(grid)
        };
        match (grid(0), grid(1), self.dtype()) {
            (Some(y), Some(x), DType::I8 | DType::I16 | DType::F32) => {
                let factors = [y, x].map(|grid| (grid.unit / 2) as usize);
                let resized = self.resize_operator(self.inputs[0], ResizeMode::Nearest, [y, x]);
                // Only some factors are within the Ethos-U55.
                resized.or_else(|_| self.repeat_pixels(factors))
            }
            _ => (0..2).try_fold(x, |x, axis| self.emit.pick(x, axis + 1, &sources[axis])),
        }
    }

    /// When every coordinate is a short binary fraction, f32 makes no error and integers give the same result.
    fn resize_unsigned(&mut self, axes: [Axis; 2]) -> Lowered {
        let grids = axes.map(Axis::exact_grid);
        let is_short = |grid: &Grid| (grid.unit as u64).is_power_of_two() && grid.extent * grid.unit < 1 << 23;
        if grids.iter().all(is_short) && grids[0].unit * grids[1].unit <= 1 << 15 {
            return self.blend(grids, Grid::unscaling(grids));
        }
        let floats = self.emit.cast(self.inputs[0], DType::F32)?;
        let stored = self.emit.add(floats, 128)?;
        let blended = self.weigh_neighbours(stored, axes.map(Axis::float_samples))?;
        let raised = self.emit.add(blended, 0.5)?;
        let floor = self.emit.unary(Unary::Floor, raised)?;
        let working = self.emit.sub(floor, 128)?;
        self.emit.cast(working, DType::I8)
    }

    /// The sums of int16s need over 32 bits, which no operator rounds away from zero, so each byte is resized apart.
    fn resize_shorts(&mut self, grids: [Grid; 2]) -> Lowered {
        let ([high, low], factor) =
            (self.emit.split_bytes(self.inputs[0])?, ((1 << 20) / (grids[0].unit * grids[1].unit)) as i32);
        let (high, low, e) = (self.integer_sums(high, grids)?, self.integer_sums(low, grids)?, &mut *self.emit);
        let (high, low) = (e.mul(high, factor)?, e.mul(low, factor).and_then(|low| e.add(low, 128 << 20))?);
        let join = |e: &mut Emitter, low| e.shift_right(low, 8).and_then(|carry| e.add(high, carry));
        let sign = join(e, low).and_then(|sums| e.shift_right(sums, 31))?;
        let nudged = e.add(low, sign).and_then(|low| join(e, low))?;
        e.shift_right_rounding(nudged, 12).and_then(|codes| e.cast(codes, DType::I16))
    }

    /// The int8 codes of the blends, which `scale` divides by the grids' units.
    fn blend(&mut self, grids: [Grid; 2], scale: Scale) -> Lowered {
        if let ([Some(rows), Some(columns)], Some(Npu::EthosU55)) = (grids.map(Grid::phases), self.emit.npu())
            && let Some(codes) = self.blend_by_phases([rows, columns], scale)?
        {
            return Ok(codes);
        }
        let mut sums = self.integer_sums(self.inputs[0], grids)?;
        // An NPU's RESIZE takes only a power of two along. Any other scale is a pass of its own, best on 16 bits.
        if self.emit.npu().is_some() && scale != Grid::unscaling(grids) && grids[0].unit * grids[1].unit <= 256 {
            sums = self.emit.narrowed(sums, DType::I16)?;
        }
        self.emit.rescale(sums, Rescaling::by(scale, Rounding::Single), DType::I8)
    }

    /// The blends of int8s in int32, scaled up by both grids' units.
    fn integer_sums(&mut self, x: ValueId, grids: [Grid; 2]) -> Lowered {
        if grids.iter().all(Grid::fits_resize) {
            return self.resize_operator(x, ResizeMode::Bilinear, grids);
        }
        let wide = self.emit.cast(x, DType::I32)?;
        self.weigh_neighbours(wide, grids.map(Grid::samples))
    }

    fn resize_operator(&mut self, image: ValueId, mode: ResizeMode, [y, x]: [Grid; 2]) -> Lowered {
        let operands = [
            image,
            self.emit.extents([y.unit, y.step, x.unit, x.step]),
            self.emit.extents([y.first, x.first]),
            self.emit.extents([y.border(), x.border()]),
        ];
        self.emit.push(Op::Resize(mode), &operands)
    }

    /// Multiplies and adds in LiteRT's order, so that floats round as they do there.
    fn weigh_neighbours(&mut self, x: ValueId, samples: [Vec<Sample>; 2]) -> Lowered {
        let e = &mut *self.emit;
        let mut weigh = |x: ValueId, axis: usize, side: usize| {
            let samples = &samples[axis - 1];
            let picked = e.pick(x, axis, &samples.iter().map(|sample| sample[side].0).collect::<Vec<_>>())?;
            let ty = TensorType::new(e.dtype(x), Shape::from([1; 4]).with(axis, samples.len()));
            let weights = e.constant(Tensor::from_floats(ty, samples.iter().map(|sample| sample[side].1)));
            e.mul(picked, weights)
        };
        let (top, bottom) = (weigh(x, 1, 0)?, weigh(x, 1, 1)?);
        let corners = [weigh(top, 2, 0)?, weigh(bottom, 2, 0)?, weigh(top, 2, 1)?, weigh(bottom, 2, 1)?];
        corners[1..].iter().try_fold(corners[0], |sum, &corner| e.add(sum, corner))
    }
}

/// The input positions before and after an output position, each with its weight.
type Sample = [(usize, f64); 2];

/// One axis of a resize.
#[derive(Clone, Copy)]
struct Axis<'a> {
    resize: &'a Resize,
    input: i64,
    output: i64,
}

/// Output position `o` lies at `(first + o * step) / unit` in an input of `extent` positions.
#[derive(Clone, Copy)]
struct Grid {
    first: i64,
    step: i64,
    unit: i64,
    extent: i64,
    outputs: i64,
}

impl Axis<'_> {
    /// The distance between samples, as a fraction.
    fn ratio(self) -> (i64, i64) {
        let ends = i64::from(self.resize.align_corners && self.output > 1);
        (self.input - ends, self.output - ends)
    }

    fn exact_grid(self) -> Grid {
        let (n, d) = self.ratio();
        self.grid(if self.resize.half_pixel_centers { n - d } else { 0 }, 2 * n, 2 * d)
    }

    fn ten_bit_grid(self) -> Result<Grid, Reason> {
        let (n, d) = self.ratio();
        let step = ((n << 10) + d / 2) / d;
        let first = if self.resize.half_pixel_centers { step / 2 - 512 } else { 0 };
        let last = (first + (self.output - 1) * step) >> 10;
        ensure!(last < self.input, "LiteRT's 10-bit coordinates run past the input's {} positions", self.input);
        Ok(self.grid(first, step, 1024))
    }

    /// In lowest terms.
    fn grid(self, first: i64, step: i64, unit: i64) -> Grid {
        let gcd = |mut a: i64, mut b: i64| {
            while b != 0 {
                (a, b) = (b, a % b);
            }
            a.abs()
        };
        let common = gcd(gcd(unit, step), first);
        Grid {
            first: first / common,
            step: step / common,
            unit: unit / common,
            extent: self.input,
            outputs: self.output,
        }
    }

    fn float_samples(self) -> Vec<Sample> {
        let (n, d) = self.ratio();
        let (step, centre) = (n as f32 / d as f32, if self.resize.half_pixel_centers { 0.5 } else { 0.0 });
        let sample = |output: i64| {
            let position = (output as f32 + centre) * step - centre;
            let [before, after] =
                [position.floor(), position.ceil()].map(|at| (at as i64).clamp(0, self.input - 1) as usize);
            let fraction = position - before as f32;
            [(before, (1.0 - fraction).into()), (after, fraction.into())]
        };
        (0..self.output).map(sample).collect()
    }
}

impl Grid {
    /// How far the last output lies past the last input.
    fn border(&self) -> i64 {
        self.first + (self.outputs - 1) * self.step - (self.extent - 1) * self.unit
    }

    /// RESIZE's own rules, and the largest scale of level 8K.
    fn fits_resize(&self) -> bool {
        let unit = self.unit;
        unit <= 2048
            && (1..16 * unit).contains(&self.step)
            && unit / self.step <= 256
            && (-unit..16 * unit).contains(&self.first)
            && (-16 * unit..unit).contains(&self.border())
            && self.extent.max(self.outputs) < 16384
    }

    /// For a whole factor, the blends of the outputs around one input position.
    fn phases(self) -> Option<Vec<Blend>> {
        let factor = self.unit / self.step.max(1);
        let blend = |phase: i64| {
            let position = self.first + phase * self.step;
            let fraction = position.rem_euclid(self.unit);
            Blend { before: usize::from(position < 0), weights: [self.unit - fraction, fraction] }
        };
        let is_whole = factor * self.step == self.unit && self.outputs <= factor * self.extent;
        (is_whole && (-self.unit..self.step).contains(&self.first)).then(|| (0..factor).map(blend).collect())
    }

    /// With weights in `1 / unit`.
    fn samples(self) -> Vec<Sample> {
        let sample = |position: i64| {
            let (before, fraction) = (position.div_euclid(self.unit), position.rem_euclid(self.unit));
            let source = |at: i64| at.clamp(0, self.extent - 1) as usize;
            [(source(before), (self.unit - fraction) as f64), (source(before + 1), fraction as f64)]
        };
        (0..self.outputs).map(|output| sample(self.first + output * self.step)).collect()
    }

    /// The scale that divides by both units, which are powers of two.
    fn unscaling([y, x]: [Self; 2]) -> Scale {
        Scale::power_of_two(-((y.unit * x.unit).ilog2() as i32))
    }
}
