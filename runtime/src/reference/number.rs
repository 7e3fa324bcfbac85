//! The specification's arithmetic helpers.

use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Tensor, TensorType};
use tosa_ir::NanMode;

/// A REQUIRE that failed: the rule, and the values that broke it.
pub(super) struct Failed(pub String);

pub(super) type Outcome<T> = Result<T, Failed>;

/// The specification's REQUIRE.
macro_rules! require {
    ($condition:expr, $($detail:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::reference::number::Failed(format!($($detail)+)));
        }
    };
}
pub(super) use require;

/// Calls a function that is generic over [`Number`] with the one that holds `$dtype`.
macro_rules! by_number {
    ($dtype:expr, $($function:ident)::+($($argument:expr),*)) => {
        if $dtype.is_float() { $($function)::+::<f64>($($argument),*) } else { $($function)::+::<i64>($($argument),*) }
    };
}
pub(super) use by_number;

/// What operators that take both integers and floats compute with. `dtype` is the type that a result must fit.
pub(super) trait Number: Copy + PartialOrd + From<i32> + std::ops::Mul<Output = Self> {
    fn read(tensor: &Tensor) -> Vec<Self>;
    fn write(ty: &TensorType, values: Vec<Self>) -> Tensor;
    /// `apply_add_s`
    fn add(self, other: Self, dtype: DType) -> Outcome<Self>;
    /// `apply_sub_s`
    fn sub(self, other: Self, dtype: DType) -> Outcome<Self>;
    /// The value that loses to every other in [`max`].
    fn lowest(dtype: DType, nan_mode: NanMode) -> Self;
    /// The value that loses to every other in [`min`].
    fn highest(dtype: DType, nan_mode: NanMode) -> Self;
    /// The last step of AVG_POOL2D.
    fn average(self, count: usize, zero_point: Self, dtype: DType) -> Outcome<Self>;

    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

impl Number for i64 {
    fn read(tensor: &Tensor) -> Vec<Self> {
        tensor.ints()
    }

    fn write(ty: &TensorType, values: Vec<Self>) -> Tensor {
        Tensor::from_ints(ty.clone(), values)
    }

    #[inline]
    fn add(self, other: Self, dtype: DType) -> Outcome<Self> {
        require!(dtype.range().contains(&(self + other)), "the sum must fit {dtype}, but {self} + {other} does not");
        Ok(self + other)
    }

    #[inline]
    fn sub(self, other: Self, dtype: DType) -> Outcome<Self> {
        require!(
            dtype.range().contains(&(self - other)),
            "the difference must fit {dtype}, but {self} - {other} does not"
        );
        Ok(self - other)
    }

    fn lowest(dtype: DType, _: NanMode) -> Self {
        dtype.lowest()
    }

    fn highest(dtype: DType, _: NanMode) -> Self {
        dtype.highest()
    }

    fn average(self, count: usize, zero_point: Self, dtype: DType) -> Outcome<Self> {
        let mean = apply_scale_32(self, Scale::reciprocal(count as u32), Rounding::Single)?;
        Ok(dtype.saturate(mean.add(zero_point, DType::I32)?))
    }
}

impl Number for f64 {
    fn read(tensor: &Tensor) -> Vec<Self> {
        tensor.floats()
    }

    fn write(ty: &TensorType, values: Vec<Self>) -> Tensor {
        Tensor::from_floats(ty.clone(), values)
    }

    #[inline]
    fn add(self, other: Self, _: DType) -> Outcome<Self> {
        Ok(self + other)
    }

    #[inline]
    fn sub(self, other: Self, _: DType) -> Outcome<Self> {
        Ok(self - other)
    }

    fn lowest(_: DType, nan_mode: NanMode) -> Self {
        if nan_mode == NanMode::Ignore { Self::NAN } else { Self::NEG_INFINITY }
    }

    fn highest(dtype: DType, nan_mode: NanMode) -> Self {
        -Self::lowest(dtype, nan_mode)
    }

    fn average(self, count: usize, _: Self, _: DType) -> Outcome<Self> {
        Ok(self / count as f64)
    }
}

/// `apply_max_s`
pub(super) fn max<T: Number>(a: T, b: T, nan_mode: NanMode) -> T {
    compare_nan(a, b, nan_mode).unwrap_or(if a >= b { a } else { b })
}

/// `apply_min_s`
pub(super) fn min<T: Number>(a: T, b: T, nan_mode: NanMode) -> T {
    compare_nan(a, b, nan_mode).unwrap_or(if a < b { a } else { b })
}

fn compare_nan<T: Number>(a: T, b: T, nan_mode: NanMode) -> Option<T> {
    let (nan, other) = if a.is_nan() { (a, b) } else { (b, a) };
    nan.is_nan().then_some(if nan_mode == NanMode::Propagate { nan } else { other })
}

fn require_valid(scale: Scale) -> Outcome<()> {
    require!(scale.multiplier >= 0, "the multiplier must not be negative, found {}", scale.multiplier);
    require!(Scale::SHIFTS.contains(&scale.shift), "the shift must be from 2 to 62, found {}", scale.shift);
    Ok(())
}

pub(super) fn apply_scale_32(value: i64, scale: Scale, rounding: Rounding) -> Outcome<i64> {
    require_valid(scale)?;
    require!(
        scale.domain().contains(&value),
        "with shift {} the value must be in {:?}, found {value}",
        scale.shift,
        scale.domain()
    );
    Ok(scale.apply(value as i32, rounding))
}

pub(super) fn apply_scale_16(value: i64, scale: Scale) -> Outcome<i64> {
    require_valid(scale)?;
    let result = (value * i64::from(scale.multiplier) + (1 << (scale.shift - 1))) >> scale.shift;
    require!(DType::I32.range().contains(&result), "the scaled value must fit i32, but {value} becomes {result}");
    Ok(result)
}

/// A tensor of what `element` gives for each index.
pub(super) fn generate<T: Number>(ty: &TensorType, mut element: impl FnMut(&[usize]) -> Outcome<T>) -> Outcome<Tensor> {
    let mut values = Vec::with_capacity(ty.shape.count());
    ty.shape.try_for_each_index(|index| {
        values.push(element(index).map_err(|Failed(detail)| Failed(format!("{detail}, at element {index:?}")))?);
        Ok(())
    })?;
    Ok(T::write(ty, values))
}
