//! Each [`Fold`](super::Fold) of each element type, on vectors.

use fearless_simd::prelude::*;
use tensor::fixed_point::Scale;

use crate::Nan;
use crate::simd::{self, LaneElement, Lanes};

pub(super) trait Folder<S: Lanes>: Copy {
    type Element: bytemuck::Pod;
    type Result: bytemuck::Pod;
    type Vector: SimdBase<S, Element: bytemuck::Pod>;

    fn identity(self) -> <Self::Vector as SimdBase<S>>::Element;
    fn load(self, simd: S, source: &[Self::Element]) -> Self::Vector;
    fn combine(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Stores the fold of `count` elements in each lane.
    fn finish(self, folded: Self::Vector, count: usize, target: &mut [Self::Result]);
}

/// A fold whose result is its vector's element. `$load` makes that vector of the input's elements.
macro_rules! plain_folder {
    ($name:ident$(($field:ty))?, $load:ident $element:ty => $result:ty, $vector:ident, $identity:expr, |$this:ident, $a:ident, $b:ident| $combine:expr) => {
        #[derive(Clone, Copy)]
        pub(super) struct $name$((pub $field))?;

        impl<S: Lanes> Folder<S> for $name {
            type Element = $element;
            type Result = $result;
            type Vector = S::$vector;

            #[inline(always)]
            fn identity(self) -> $result {
                let $this = self;
                $identity
            }

            #[inline(always)]
            fn load(self, simd: S, source: &[$element]) -> S::$vector {
                simd::$load(simd, source)
            }

            #[inline(always)]
            fn combine(self, $a: S::$vector, $b: S::$vector) -> S::$vector {
                let $this = self;
                $combine
            }

            #[inline(always)]
            fn finish(self, folded: S::$vector, _: usize, target: &mut [$result]) {
                simd::store(folded, target);
            }
        }
    };
}

plain_folder!(MaxI8, load i8 => i8, i8s, i8::MIN, |_this, a, b| a.max(b));
plain_folder!(MinI8, load i8 => i8, i8s, i8::MAX, |_this, a, b| a.min(b));
plain_folder!(MaxI16, load i16 => i16, i16s, i16::MIN, |_this, a, b| a.max(b));
plain_folder!(MinI16, load i16 => i16, i16s, i16::MAX, |_this, a, b| a.min(b));
plain_folder!(MaxI32, load i32 => i32, i32s, i32::MIN, |_this, a, b| a.max(b));
plain_folder!(MinI32, load i32 => i32, i32s, i32::MAX, |_this, a, b| a.min(b));
plain_folder!(SumI8, load_lanes i8 => i32, i32s, 0, |_this, a, b| a + b);
plain_folder!(SumI16, load_lanes i16 => i32, i32s, 0, |_this, a, b| a + b);
plain_folder!(SumI32, load i32 => i32, i32s, 0, |_this, a, b| a + b);
plain_folder!(ProductI32, load i32 => i32, i32s, 1, |_this, a, b| a * b);
plain_folder!(SumF32, load f32 => f32, f32s, 0.0, |_this, a, b| a + b);
plain_folder!(ProductF32, load f32 => f32, f32s, 1.0, |_this, a, b| a * b);
plain_folder!(MaxF32(Nan), load f32 => f32, f32s, loser(f32::NEG_INFINITY, this.0), |this, a, b| simd::maximum::<S>(a, b, this.0));
plain_folder!(MinF32(Nan), load f32 => f32, f32s, loser(f32::INFINITY, this.0), |this, a, b| simd::minimum::<S>(a, b, this.0));

/// The float that loses every comparison.
fn loser(infinity: f32, nan: Nan) -> f32 {
    if nan == Nan::Loses { f32::NAN } else { infinity }
}

#[derive(Clone, Copy)]
pub(super) struct MeanF32;

impl<S: Lanes> Folder<S> for MeanF32 {
    type Element = f32;
    type Result = f32;
    type Vector = S::f32s;

    #[inline(always)]
    fn identity(self) -> f32 {
        0.0
    }

    #[inline(always)]
    fn load(self, simd: S, source: &[f32]) -> S::f32s {
        simd::load(simd, source)
    }

    #[inline(always)]
    fn combine(self, a: S::f32s, b: S::f32s) -> S::f32s {
        a + b
    }

    #[inline(always)]
    fn finish(self, sums: S::f32s, count: usize, target: &mut [f32]) {
        simd::store(sums / count as f32, target);
    }
}

#[derive(Clone, Copy)]
pub(super) struct IntegerMean<T> {
    pub zero_points: [i32; 2],
    pub limits: [T; 2],
}

impl<S: Lanes, T: LaneElement> Folder<S> for IntegerMean<T> {
    type Element = T;
    type Result = T;
    type Vector = S::i32s;

    #[inline(always)]
    fn identity(self) -> i32 {
        0
    }

    #[inline(always)]
    fn load(self, simd: S, source: &[T]) -> S::i32s {
        simd::load_lanes(simd, source)
    }

    #[inline(always)]
    fn combine(self, a: S::i32s, b: S::i32s) -> S::i32s {
        a + b
    }

    #[inline(always)]
    fn finish(self, sums: S::i32s, count: usize, target: &mut [T]) {
        let (simd, scale) = (sums.token(), Scale::reciprocal(count as u32));
        let (multiplier, shift) = (S::i32s::splat(simd, scale.multiplier), S::i32s::splat(simd, scale.shift));
        let means = simd::rescale(simd, sums - self.zero_points[0] * count as i32, multiplier, shift, 0);
        let codes = (means + self.zero_points[1]).clamp(self.limits[0].to_lane(), self.limits[1].to_lane());
        simd::store_lanes::<S, T>(codes, target);
    }
}

/// Evaluates `$body` with `$folder` the [`Folder`] of a fold and an element type.
macro_rules! with_folder {
    ($fold:expr, $dtype:expr, $folder:ident => $body:expr) => {
        with_folder!(@cases ($fold, $dtype), $folder, $body, {
            (Fold::Max(_), DType::Bool | DType::I8) => MaxI8,
            (Fold::Min(_), DType::Bool | DType::I8) => MinI8,
            (Fold::Max(_), DType::I16) => MaxI16,
            (Fold::Min(_), DType::I16) => MinI16,
            (Fold::Max(_), DType::I32) => MaxI32,
            (Fold::Min(_), DType::I32) => MinI32,
            (Fold::Max(nan), DType::F32) => MaxF32(nan),
            (Fold::Min(nan), DType::F32) => MinF32(nan),
            (Fold::Sum, DType::I8) => SumI8,
            (Fold::Sum, DType::I16) => SumI16,
            (Fold::Sum, DType::I32) => SumI32,
            (Fold::Sum, DType::F32) => SumF32,
            (Fold::Product, DType::I32) => ProductI32,
            (Fold::Product, DType::F32) => ProductF32,
            (Fold::Mean { .. }, DType::F32) => MeanF32,
            (Fold::Mean { input_zero_point, output_zero_point }, DType::I8) =>
                IntegerMean { zero_points: [input_zero_point, output_zero_point], limits: [i8::MIN, i8::MAX] },
            (Fold::Mean { input_zero_point, output_zero_point }, DType::I16) =>
                IntegerMean { zero_points: [input_zero_point, output_zero_point], limits: [i16::MIN, i16::MAX] },
        })
    };
    (@cases $key:expr, $folder:ident, $body:expr, { $($case:pat => $value:expr,)* }) => {
        match $key {
            $($case => {
                let $folder = $value;
                $body
            })*
            (fold, dtype) => panic!("{fold:?} is not defined on {dtype}"),
        }
    };
}
pub(super) use with_folder;
