//! FFT2D and RFFT2D by halving, in f64.

use tensor::{Tensor, TensorType};

use crate::reference::point_on_circle;

/// The real and the imaginary parts, unless an input is not finite: then the order of the sums would matter.
pub(super) fn transform(inputs: &[Tensor], inverse: bool, result: &TensorType) -> Option<Vec<Tensor>> {
    let ([_, height, width], real) = (inputs[0].shape().dims(), inputs[0].floats());
    let imaginary = inputs.get(1).map_or_else(|| vec![0.0; real.len()], Tensor::floats);
    let mut points: Vec<[f64; 2]> = real.into_iter().zip(imaginary).map(<[f64; 2]>::from).collect();
    points.as_flattened().iter().all(|part| part.is_finite()).then_some(())?;
    for (length, inner) in [(width, 1), (height, width)] {
        let turn = |part| point_on_circle(part, length);
        let circle: Vec<_> =
            (0..length / 2).map(turn).map(|(cos, sin)| [cos, if inverse { sin } else { -sin }]).collect();
        let mut spare = vec![[0.0; 2]; length * inner];
        points.chunks_mut(length * inner).for_each(|block| along_axis(block, &mut spare, &circle, inner));
    }
    let kept = || points.chunks(width).flat_map(|row| &row[..result.shape[2]]);
    Some([0, 1].map(|part| Tensor::from_floats(result.clone(), kept().map(|point| point[part]))).into())
}

/// Transforms the outer axis of `[length, inner]` in Stockham's order, which leaves nothing to sort.
fn along_axis(block: &mut [[f64; 2]], spare: &mut [[f64; 2]], circle: &[[f64; 2]], inner: usize) {
    for stride in (0..(block.len() / inner).ilog2()).map(|level| 1 << level) {
        let (run, (low, high)) = (stride * inner, block.split_at(block.len() / 2));
        let halves = low.chunks(run).zip(high.chunks(run)).zip(circle.iter().step_by(stride));
        for (((low, high), [cos, sin]), target) in halves.zip(spare.chunks_mut(2 * run)) {
            let (sums, differences) = target.split_at_mut(run);
            for (((a, b), sum), difference) in low.iter().zip(high).zip(sums).zip(differences) {
                let [real, imaginary] = [a[0] - b[0], a[1] - b[1]];
                (*sum, *difference) =
                    ([a[0] + b[0], a[1] + b[1]], [real * cos - imaginary * sin, real * sin + imaginary * cos]);
            }
        }
        block.copy_from_slice(spare);
    }
}
