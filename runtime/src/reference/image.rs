//! RESIZE.

use tensor::{Tensor, TensorType};
use tosa_ir::ResizeMode;

/// Where an output position lies in the input, along one axis.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    /// The input positions before and after it.
    pub sources: [usize; 2],
    /// How far it is past the first, in `1 / unit`.
    pub remainder: i64,
    pub unit: i64,
}

impl Sample {
    pub fn nearest(self) -> usize {
        self.sources[usize::from(2 * self.remainder >= self.unit)]
    }

    /// Integers are weighted in `1 / unit`, which leaves the result scaled up.
    pub fn weights(self, is_float: bool) -> [f64; 2] {
        [self.unit - self.remainder, self.remainder]
            .map(|weight| weight as f64 / if is_float { self.unit as f64 } else { 1.0 })
    }
}

/// The samples of the rows and the columns, for RESIZE's `scale` and `offset` and two NHWC shapes.
pub(crate) fn samples(scale: &[i64], offset: &[i64], input: &[usize], output: &[usize]) -> [Vec<Sample>; 2] {
    [0, 1].map(|axis| {
        let (unit, step, last) = (scale[2 * axis], scale[2 * axis + 1], input[axis + 1] as i64 - 1);
        let sample = |position: i64| {
            let before = position.div_euclid(unit);
            Sample {
                sources: [before, before + 1].map(|i| i.clamp(0, last) as usize),
                remainder: position.rem_euclid(unit),
                unit,
            }
        };
        (0..output[axis + 1] as i64).map(|o| sample(o * step + offset[axis])).collect()
    })
}

pub(super) fn resize(inputs: &[Tensor], mode: ResizeMode, result: &TensorType) -> Tensor {
    let (input, shape) = (&inputs[0], inputs[0].shape());
    let [rows, columns] = samples(&inputs[1].ints(), &inputs[2].ints(), shape, &result.shape);
    if mode == ResizeMode::Nearest {
        let source = |i: &[usize]| shape.offset(&[i[0], rows[i[1]].nearest(), columns[i[2]].nearest(), i[3]]);
        return Tensor::assemble(result.shape.clone(), &[input], |index| (0, source(index)));
    }
    // Integer sums have at most 39 bits, so f64 holds them exactly.
    let (values, is_float) = (input.floats(), input.dtype().is_float());
    let blend = |index: &[usize]| {
        let (y, x) = (rows[index[1]], columns[index[2]]);
        let corner = |[i, j]: [usize; 2]| {
            values[shape.offset(&[index[0], y.sources[i], x.sources[j], index[3]])]
                * y.weights(is_float)[i]
                * x.weights(is_float)[j]
        };
        corner([0, 0]) + corner([0, 1]) + corner([1, 0]) + corner([1, 1])
    };
    Tensor::from_floats(result.clone(), result.shape.map_indices(blend))
}
