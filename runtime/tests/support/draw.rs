//! Random operands and attributes.

use fastrand::Rng;
use tensor::{DType, Shape, Tensor, TensorType};
use tosa_ir::NanMode;

/// Floats from -1 to 1, or integers of which a quarter are the extremes of their type.
pub fn random(rng: &mut Rng, dtype: DType, shape: impl Into<Shape>) -> Tensor {
    let ty = TensorType::new(dtype, shape);
    let count = ty.shape.count();
    if dtype.is_float() {
        return Tensor::from_floats(ty, (0..count).map(|_| 2.0 * rng.f64() - 1.0));
    }
    let value = |_| match rng.u8(..8) {
        0 => dtype.lowest(),
        1 => dtype.highest(),
        _ => rng.i64(dtype.range()),
    };
    Tensor::from_ints(ty, (0..count).map(value))
}

pub fn random_in(rng: &mut Rng, dtype: DType, shape: impl Into<Shape>, range: std::ops::RangeInclusive<i64>) -> Tensor {
    let ty = TensorType::new(dtype, shape);
    Tensor::from_ints(ty.clone(), (0..ty.shape.count()).map(|_| rng.i64(range.clone())))
}

pub fn pick<T: Clone, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)].clone()
}

pub fn nan_mode(rng: &mut Rng) -> NanMode {
    pick(rng, [NanMode::Propagate, NanMode::Ignore])
}

/// Free for int8, and 0 for any other type.
pub fn zero_point(rng: &mut Rng, dtype: DType) -> i64 {
    let any = rng.i64(-128..128);
    if dtype == DType::I8 { pick(rng, [0, -128, 127, any, any]) } else { 0 }
}
