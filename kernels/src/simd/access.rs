//! Loads, stores and copies that run past the end of a short row where they may.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;

use super::{Lanes, steps};

/// A vector of the full width, of any element.
pub(crate) trait Full<S: Simd>: SimdBase<S, ByteVector = S::u8s, Element: Pod> {}

impl<S: Simd, V: SimdBase<S, ByteVector = S::u8s, Element: Pod>> Full<S> for V {}

/// An element that fills a 32-bit lane: an integer by its value, a float by its bits.
pub(crate) trait LaneElement: Pod {
    fn to_lane(self) -> i32;
    /// Keeps the low bits.
    fn from_lane(lane: i32) -> Self;
}

macro_rules! lane_integers {
    ($($integer:ty),*) => {$(
        impl LaneElement for $integer {
            #[inline(always)]
            fn to_lane(self) -> i32 {
                self as i32
            }

            #[inline(always)]
            fn from_lane(lane: i32) -> Self {
                lane as Self
            }
        }
    )*};
}

lane_integers!(i8, i16, i32, i64);

/// Evaluates `$body` with `$element` the type that stores `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $element:ident => $body:expr) => {
        match $dtype.size() {
            1 => with_element!(@as i8, $element => $body),
            2 => with_element!(@as i16, $element => $body),
            4 => with_element!(@as i32, $element => $body),
            _ => with_element!(@as i64, $element => $body),
        }
    };
    (@as $integer:ty, $element:ident => $body:expr) => {{
        type $element = $integer;
        $body
    }};
}
pub(crate) use with_element;

/// The vector at the start of `source`, filled up with zeros where `source` ends.
#[inline(always)]
pub(crate) fn load<S: Lanes, V: Full<S>>(simd: S, source: &[V::Element]) -> V {
    match source.get(..V::LEN) {
        Some(whole) => V::from_slice(simd, whole),
        None => V::from_bytes(simd.load_part(cast_slice(source))),
    }
}

/// Writes as much of `vector` as fits at the start of `target`.
///
/// Kernels store whole vectors past the end of a short row, and rely on the next row to overwrite the excess.
#[inline(always)]
pub(crate) fn store<S: Lanes, V: Full<S>>(vector: V, target: &mut [V::Element]) {
    match target.get_mut(..V::LEN) {
        Some(whole) => vector.store_slice(whole),
        None => vector.token().store_part(vector.to_bytes(), cast_slice_mut(target)),
    }
}

/// Like [`load`], widening each element to a lane.
#[inline(always)]
pub(crate) fn load_lanes<S: Lanes, T: LaneElement>(simd: S, source: &[T]) -> S::i32s {
    let mut lanes = S::i32s::splat(simd, 0);
    let part;
    let whole = match source.get(..S::LANES) {
        Some(whole) => whole,
        None => {
            part = simd.load_part(cast_slice(source));
            &cast_slice(part.as_slice())[..S::LANES]
        }
    };
    widen::<T>(whole, lanes.as_mut_slice());
    lanes
}

/// Like [`store`], narrowing each lane to an element.
#[inline(always)]
pub(crate) fn store_lanes<S: Lanes, T: LaneElement>(lanes: S::i32s, target: &mut [T]) {
    match target.get_mut(..S::LANES) {
        Some(whole) => narrow(lanes.as_slice(), whole),
        None => {
            let mut bytes = S::u8s::splat(lanes.token(), 0);
            narrow::<T>(lanes.as_slice(), cast_slice_mut(bytes.as_mut_slice()));
            lanes.token().store_part(bytes, cast_slice_mut(target));
        }
    }
}

#[inline(always)]
pub(crate) fn widen<T: LaneElement>(source: &[T], lanes: &mut [i32]) {
    for (lane, element) in lanes.iter_mut().zip(source) {
        *lane = element.to_lane();
    }
}

#[inline(always)]
pub(crate) fn narrow<T: LaneElement>(lanes: &[i32], target: &mut [T]) {
    for (element, &lane) in target.iter_mut().zip(lanes) {
        *element = T::from_lane(lane);
    }
}

/// Copies `len` elements through `convert`, and a few more where both slices have them.
#[inline(always)]
pub(crate) fn copy_over<const CHUNK: usize, T: Copy, U: Copy>(
    source: &[T],
    len: usize,
    target: &mut [U],
    convert: impl Fn(T) -> U,
) {
    if len + CHUNK > source.len().min(target.len())
        && (!len.is_multiple_of(CHUNK) || len > source.len().min(target.len()))
    {
        return target[..len].iter_mut().zip(&source[..len]).for_each(|(to, &from)| *to = convert(from));
    }
    steps(
        len,
        CHUNK,
        #[inline(always)]
        |at| {
            // SAFETY: both slices have whole chunks up to `len`.
            let (from, to) = unsafe {
                (
                    source.as_ptr().add(at).cast::<[T; CHUNK]>().read(),
                    &mut *target.as_mut_ptr().add(at).cast::<[U; CHUNK]>(),
                )
            };
            for index in 0..CHUNK {
                to[index] = convert(from[index]);
            }
        },
    );
}

/// Fills `len` elements, and a few more where the slice has them.
#[inline(always)]
pub(crate) fn fill_over<const CHUNK: usize, T: Copy>(value: T, len: usize, target: &mut [T]) {
    steps(
        len,
        CHUNK,
        #[inline(always)]
        |at| match target[at..].first_chunk_mut() {
            Some(chunk) => *chunk = [value; CHUNK],
            None => target[at..].fill(value),
        },
    );
}
