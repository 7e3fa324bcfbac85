//! FFT2D and RFFT2D, as the sums that define them.

use tensor::{Tensor, TensorType};

/// Sums `term(offset of the input, cosine, sine)` over each image for every output, giving real and imaginary parts.
fn transform(input: &Tensor, result: &TensorType, term: impl Fn(usize, f64, f64) -> [f64; 2]) -> Vec<Tensor> {
    let [_, height, width] = input.shape().dims();
    // Both extents are powers of two, so every angle is a whole number of these parts of a turn.
    let parts = height.max(width);
    let circle: Vec<(f64, f64)> = (0..parts).map(|part| point_on_circle(part, parts)).collect();
    let sums = result.shape.map_indices(|index| {
        let mut sum = [0.0; 2];
        for y in 0..height {
            for x in 0..width {
                let (cos, sin) =
                    circle[(y * index[1] * (parts / height) + x * index[2] * (parts / width)) & (parts - 1)];
                let [real, imaginary] = term((index[0] * height + y) * width + x, cos, sin);
                sum = [sum[0] + real, sum[1] + imaginary];
            }
        }
        sum
    });
    [0, 1].map(|part| Tensor::from_floats(result.clone(), sums.iter().map(|sum| sum[part]))).into()
}

/// The cosine and sine of `part / parts` of a turn. The sine of a half turn is exactly zero.
pub(crate) fn point_on_circle(part: usize, parts: usize) -> (f64, f64) {
    let (sin, cos) = libm::sincos(std::f64::consts::TAU * part as f64 / parts as f64);
    (cos, if (2 * part).is_multiple_of(parts) { 0.0 } else { sin })
}

pub(super) fn complex(inputs: &[Tensor], inverse: bool, result: &TensorType) -> Vec<Tensor> {
    let (real, imaginary, sign) = (inputs[0].floats(), inputs[1].floats(), if inverse { -1.0 } else { 1.0 });
    transform(&inputs[0], result, |at, cos, sin| {
        [real[at] * cos + imaginary[at] * sign * sin, -real[at] * sign * sin + imaginary[at] * cos]
    })
}

pub(super) fn real(input: &Tensor, result: &TensorType) -> Vec<Tensor> {
    let values = input.floats();
    transform(input, result, |at, cos, sin| [values[at] * cos, if sin == 0.0 { 0.0 } else { -values[at] * sin }])
}
