use kernels::LaneOp::{FloatAdd, FloatDiv, FloatMul, FloatSub, Pow};
use kernels::{Fold, View};
use layer_graph::Normalization;
use tensor::fixed_point::{self, Rounding, Scale};
use tensor::{DType, Window};

use super::{Built, Workload};
use crate::plan::{Draft, NodeId};

impl Workload<'_> {
    pub fn batch_normalization(&mut self, epsilon: f32) -> Built {
        let x = self.float_input()?;
        let mut vector =
            |input| self.real(input).map(|node| self.draft.reshape(node, [self.layer.input(input).shape.count()]));
        let ([mean, variance, beta, gamma], d) = ([vector(1)?, vector(2)?, vector(3)?, vector(4)?], &mut *self.draft);
        let factor = d.scalar_floats(&[gamma, variance], move |gamma, variance| gamma / (variance + epsilon).sqrt());
        // As in Arm NN, the mean goes into the offset. The order shows once a product overflows.
        let [scaled, scaled_mean] = [x, mean].map(|node| d.floats(FloatMul, &[node, factor]));
        let offset = d.floats(FloatSub, &[beta, scaled_mean]);
        Ok(d.floats(FloatAdd, &[scaled, offset]))
    }

    pub fn instance_normalization(&mut self, [gamma, beta, epsilon]: [f32; 3]) -> Built {
        let (x, d) = (self.float_input()?, &mut *self.draft);
        let standard = standardize(d, x, &[1, 2], epsilon);
        let scaled = d.with_floats(FloatMul, standard, &[gamma]);
        Ok(d.with_floats(FloatAdd, scaled, &[beta]))
    }

    pub fn l2_normalization(&mut self, epsilon: f32) -> Built {
        let input = self.layer.input(0);
        if self.dtype() != DType::I8 {
            let (x, d) = (self.float_input()?, &mut *self.draft);
            let squares = d.floats(FloatMul, &[x, x]);
            let sum = d.reduce(squares, Fold::Sum, input.shape.rank() - 1);
            let norm = d.scalar_floats(&[sum], move |sum, _| sum.max(epsilon).sqrt());
            return Ok(d.floats(FloatDiv, &[x, norm]));
        }
        // The factor of 128 goes to the value for uint8, and to the shift for int8.
        let (factor, exponent) = if input.dtype == DType::U8 { (128, 0) } else { (1, 7) };
        let centred = self.centred(0)?.0;
        let codes = self.draft.map_rows(centred, input.shape[input.shape.rank() - 1], move |row: &[i32], codes| {
            let root = fixed_point::inverse_root(row.iter().try_fold(0i32, |sum, x| sum.checked_add(x * x))?);
            let scale = Scale { shift: root.shift - exponent, ..root };
            codes.iter_mut().zip(row).for_each(|(code, x)| *code = scale.apply(x * factor, Rounding::Double) as i32);
            Some(())
        });
        Ok(self.draft.saturate(codes, DType::I8))
    }

    pub fn local_response(
        &mut self,
        Normalization { across_channels, size, alpha, beta, k, .. }: Normalization,
    ) -> Built {
        let (x, shape, d) = (self.float_input()?, &self.layer.input(0).shape, &mut *self.draft);
        let window = Window { before: size / 2, after: (size - 1) / 2, ..Window::dense(size) };
        let mut squares = d.floats(FloatMul, &[x, x]);
        if across_channels {
            // Channels as rows, so that vectors run along the pixels.
            let rows = [shape.count() / shape[3], shape[3]].into();
            squares = d.rearrange(squares, View::transposed(&rows, &[1, 0]), [1, shape[3], 1, rows[0]]);
        }
        let mut sums = d.pool(squares, Fold::Sum, [window, if across_channels { Window::POINT } else { window }]);
        if across_channels {
            sums = d.rearrange(sums, View::transposed(&d.shape(sums), &[0, 3, 2, 1]), shape);
        }
        let steps = [(FloatMul, alpha), (FloatAdd, k), (Pow, -beta)];
        let factors = steps.into_iter().fold(sums, |node, (op, constant)| d.with_floats(op, node, &[constant]));
        Ok(d.floats(FloatMul, &[x, factors]))
    }

    fn float_input(&self) -> Built {
        if self.dtype() == DType::F32 { Ok(self.inputs[0]) } else { self.unsupported() }
    }
}

/// Gives floats a mean of 0 and a variance of 1 along some axes.
pub fn standardize(d: &mut Draft, x: NodeId, axes: &[usize], epsilon: f32) -> NodeId {
    let mean = |d: &mut Draft, x| {
        axes.iter().fold(x, |x, &axis| d.reduce(x, Fold::Mean { input_zero_point: 0, output_zero_point: 0 }, axis))
    };
    let centre = mean(d, x);
    let centred = d.floats(FloatSub, &[x, centre]);
    let squares = d.floats(FloatMul, &[centred; 2]);
    let variance = mean(d, squares);
    let deviation = d.scalar_floats(&[variance], move |variance, _| (variance + epsilon).sqrt());
    d.floats(FloatDiv, &[centred, deviation])
}
