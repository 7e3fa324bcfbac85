use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

/// The extents of a row-major tensor. A scalar has none.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape(SmallVec<[usize; 4]>);

impl Shape {
    pub fn rank(&self) -> usize {
        self.0.len()
    }

    /// The number of elements, saturating so that an absurd shape fails a size limit instead of overflowing.
    pub fn count(&self) -> usize {
        product(self)
    }

    /// Elements from one index to the next, along each axis.
    pub fn strides(&self) -> Vec<usize> {
        (0..self.rank()).map(|axis| product(&self[axis + 1..])).collect()
    }

    /// The position of `index` in row-major order.
    pub fn offset(&self, index: &[usize]) -> usize {
        self.iter().zip(index).fold(0, |offset, (extent, i)| offset * extent + i)
    }

    /// The position that `index` reads when this shape is broadcast to a larger one of the same rank.
    pub fn broadcast_offset(&self, index: &[usize]) -> usize {
        self.iter().zip(index).fold(0, |offset, (&extent, &i)| if extent == 1 { offset } else { offset * extent + i })
    }

    /// The element counts before, along and after `axis`.
    pub fn around(&self, axis: usize) -> [usize; 3] {
        [product(&self[..axis]), self[axis], product(&self[axis + 1..])]
    }

    /// The extents of a shape that is known to have rank `N`.
    #[track_caller]
    pub fn dims<const N: usize>(&self) -> [usize; N] {
        self[..].try_into().expect("the rank was verified")
    }

    pub fn with(&self, axis: usize, extent: usize) -> Self {
        let mut shape = self.clone();
        shape[axis] = extent;
        shape
    }

    pub fn without(&self, axis: usize) -> Self {
        self[..axis].iter().chain(&self[axis + 1..]).copied().collect()
    }

    /// This shape with leading ones up to `rank`.
    pub fn raised_to(&self, rank: usize) -> Self {
        std::iter::repeat_n(1, rank.saturating_sub(self.rank())).chain(self.iter().copied()).collect()
    }

    /// Axis `i` of the result is axis `sources[i]` of this shape.
    pub fn permuted(&self, sources: &[usize]) -> Self {
        sources.iter().map(|&axis| self[axis]).collect()
    }

    /// Whether [`permuted`](Self::permuted) leaves the elements in their order.
    pub fn keeps_order(&self, sources: &[usize]) -> bool {
        sources.iter().filter(|&&axis| self[axis] > 1).is_sorted()
    }

    /// The shape that both broadcast to under NumPy's rules, if there is one.
    pub fn broadcast(&self, other: &Self) -> Option<Self> {
        let rank = self.rank().max(other.rank());
        let joint = |(&a, &b): (&usize, &usize)| if a == 1 { Some(b) } else { (b == 1 || a == b).then_some(a) };
        self.raised_to(rank).iter().zip(other.raised_to(rank).iter()).map(joint).collect()
    }

    /// Calls `visit` on every index in row-major order, until it fails.
    pub fn try_for_each_index<E>(&self, mut visit: impl FnMut(&[usize]) -> Result<(), E>) -> Result<(), E> {
        let mut index = Self(smallvec![0; self.rank()]);
        for _ in 0..self.count() {
            visit(&index)?;
            for (i, &extent) in index.iter_mut().zip(self.iter()).rev() {
                *i += 1;
                if *i < extent {
                    break;
                }
                *i = 0;
            }
        }
        Ok(())
    }

    /// The results of `element` on every index, in row-major order.
    pub fn map_indices<T>(&self, mut element: impl FnMut(&[usize]) -> T) -> Vec<T> {
        let mut elements = Vec::with_capacity(self.count());
        let Ok(()) = self.try_for_each_index::<std::convert::Infallible>(|index| {
            elements.push(element(index));
            Ok(())
        });
        elements
    }
}

fn product(extents: &[usize]) -> usize {
    extents.iter().fold(1, |count, &extent| count.saturating_mul(extent))
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.0
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(extents: I) -> Self {
        Self(extents.into_iter().collect())
    }
}

impl From<Vec<usize>> for Shape {
    fn from(extents: Vec<usize>) -> Self {
        Self(extents.into())
    }
}

impl From<&[usize]> for Shape {
    fn from(extents: &[usize]) -> Self {
        Self(SmallVec::from_slice(extents))
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(extents: [usize; N]) -> Self {
        extents[..].into()
    }
}

impl From<&Shape> for Shape {
    fn from(shape: &Shape) -> Self {
        shape.clone()
    }
}

/// `[1x224x224x3]`
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.iter().map(usize::to_string).collect::<Vec<_>>().join("x"))
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn broadcasting_aligns_the_last_axes() {
        assert_eq!(Shape::from([5, 1]).broadcast(&[3, 1, 31].into()), Some([3, 5, 31].into()));
        assert_eq!(Shape::from([]).broadcast(&[2].into()), Some([2].into()));
        assert_eq!(Shape::from([2, 3]).broadcast(&[2].into()), None);
    }

    #[test]
    fn indices_come_in_row_major_order() {
        let shape = Shape::from([2, 1, 3]);
        assert_eq!(shape.map_indices(|index| shape.offset(index)), [0, 1, 2, 3, 4, 5]);
        assert_eq!(Shape::from([]).map_indices(<[usize]>::len), [0]);
    }
}
