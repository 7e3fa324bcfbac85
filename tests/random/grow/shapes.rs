//! The random shapes, windows and elements that both kinds of graph use.

use fastrand::Rng;
use tensor::Window;
use tosakit::{DType, Shape, Tensor, TensorType};

use crate::grow::support::draw::{pick, random, random_in};

/// How large the tensors of one graph are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Small,
    /// Channels enough for Winograd.
    Deep,
    /// Rows enough for several threads.
    Wide,
}

impl Size {
    pub fn of(seed: u64) -> Self {
        match seed % 100 {
            1 => Self::Deep,
            2 => Self::Wide,
            _ => Self::Small,
        }
    }

    pub fn allows(self, shape: &Shape) -> bool {
        shape.rank() <= 6 && shape.count() <= if self == Self::Small { 2000 } else { 50_000 }
    }

    pub fn first_input(self, rng: &mut Rng) -> Shape {
        match self {
            Self::Deep => [1, rng.usize(14..=17), rng.usize(11..=13), pick(rng, [64, 64, 67, 96])].into(),
            Self::Wide => [rng.usize(1..=2), rng.usize(20..=40), rng.usize(20..=40), pick(rng, [1, 3, 8, 16])].into(),
            Self::Small if rng.u8(..4) == 0 => (0..rng.usize(..=5)).map(|_| pick(rng, [1, 2, 3, 4])).collect(),
            Self::Small => [pick(rng, [1, 1, 1, 2, 3]), rng.usize(1..=5), rng.usize(1..=6), channels(rng)].into(),
        }
    }

    /// The windows and output channels of a convolution. The first of a large graph reaches the special kernels.
    pub fn convolution(self, rng: &mut Rng, step: usize) -> ([Window; 2], usize) {
        let plain = |rng: &mut Rng| Window { before: rng.usize(..2), after: 1, ..Window::dense(3) };
        match (self, step) {
            (Self::Deep, 0) => ([plain(rng), plain(rng)], pick(rng, [9, 17, 20])),
            (Self::Wide, 0) => ([plain(rng), plain(rng)], pick(rng, [8, 13, 16])),
            (Self::Small, _) => (windows(rng), channels(rng)),
            _ => (windows(rng), rng.usize(1..=4)),
        }
    }
}

/// Few, or around the width of a vector.
pub fn channels(rng: &mut Rng) -> usize {
    pick(rng, [1, 1, 2, 3, 3, 4, 4, 5, 7, 8, 8, 12, 16, 17, 19, 33])
}

pub fn windows(rng: &mut Rng) -> [Window; 2] {
    let window = |rng: &mut Rng| {
        let size = pick(rng, [1, 1, 2, 3, 3, 5]);
        let [stride, dilation] = [pick(rng, [1, 1, 1, 2, 2, 3]), pick(rng, [1, 1, 1, 1, 2])];
        Window { size, stride, dilation, before: rng.usize(..size), after: rng.usize(..size) }
    };
    let rows = window(rng);
    [rows, if rng.bool() { rows } else { window(rng) }]
}

/// Integers with their extremes, though wide ones mostly leave room for arithmetic; floats sometimes with ties.
pub fn elements(rng: &mut Rng, dtype: DType, shape: impl Into<Shape>) -> Tensor {
    match dtype {
        DType::I32 | DType::I48 | DType::I64 if dtype != DType::I32 || rng.u8(..8) > 0 => {
            let most = pick(rng, [7, 300, 40_000]);
            let least = pick(rng, [0, -most, -most]);
            random_in(rng, dtype, shape, least..=most)
        }
        _ if dtype.is_float() && rng.u8(..4) == 0 => {
            let ty = TensorType::new(dtype, shape);
            Tensor::from_floats(ty.clone(), (0..ty.shape.count()).map(|_| f64::from(rng.i8(-10..=10)) / 4.0))
        }
        _ => random(rng, dtype, shape),
    }
}

pub fn axis(rng: &mut Rng, shape: &Shape) -> Option<usize> {
    let last = shape.rank().checked_sub(1)?;
    Some(if rng.bool() { last } else { rng.usize(..=last) })
}

/// As many elements along `rank` axes, which often still end in the same channels.
pub fn reshaped(rng: &mut Rng, shape: &Shape, rank: usize) -> Shape {
    let (mut extents, mut left) = (vec![1; rank.max(1)], shape.count());
    if let Some(&channels) = shape.last().filter(|_| rank > 1 && rng.bool()) {
        (extents[rank - 1], left) = (channels, left / channels);
    }
    let free = extents.len() - usize::from(left < shape.count());
    while let Some(factor) = (2..=left).find(|&factor| left.is_multiple_of(factor)) {
        extents[rng.usize(..free)] *= factor;
        left /= factor;
    }
    extents.into()
}

/// A shape of the same rank that broadcasts with `shape`: the same, a scalar, the channels, or any mixture.
pub fn broadcasting(rng: &mut Rng, shape: &Shape) -> Shape {
    let form = rng.u8(..5);
    let extent = |(axis, &extent): (usize, &usize)| match form {
        0 | 1 => extent,
        2 if axis + 1 == shape.rank() => extent,
        3 if rng.bool() => pick(rng, [extent, extent.max(2)]),
        _ => 1,
    };
    shape.iter().enumerate().map(extent).collect()
}

/// An axis to concatenate along. Half of the time the parts are contiguous.
pub fn joining_axis(rng: &mut Rng, shape: &Shape) -> Option<usize> {
    let outermost = shape.iter().position(|&extent| extent > 1).unwrap_or(0);
    axis(rng, shape).map(|any| if rng.bool() { any } else { rng.usize(..=outermost) })
}

/// The origin and size of a slice. Many are contiguous, or keep all channels.
pub fn region(rng: &mut Rng, shape: &Shape) -> (Vec<usize>, Vec<usize>) {
    let only = rng.bool().then(|| shape.iter().position(|&extent| extent > 1)).flatten();
    let along = |(axis, &extent): (usize, &usize)| {
        let size = if only.map_or(rng.bool(), |only| only == axis) { rng.usize(1..=extent) } else { extent };
        (rng.usize(..=extent - size), size)
    };
    shape.iter().enumerate().map(along).unzip()
}

/// Padding, often of height and width only.
pub fn sides(rng: &mut Rng, rank: usize) -> Vec<[usize; 2]> {
    let is_spatial = rng.bool();
    let along = |axis| [(); 2].map(|()| if is_spatial && !matches!(axis, 1 | 2) { 0 } else { pick(rng, [0, 0, 1, 2]) });
    (0..rank).map(along).collect()
}

pub fn multiples(rng: &mut Rng, rank: usize) -> Vec<usize> {
    (0..rank).map(|_| pick(rng, [1, 1, 1, 2, 3])).collect()
}

/// Half of them leave the channels last.
pub fn permutation(rng: &mut Rng, rank: usize) -> Vec<usize> {
    let (mut axes, moved): (Vec<_>, _) = ((0..rank).collect(), rank.saturating_sub(rng.usize(..2)));
    rng.shuffle(&mut axes[..moved]);
    axes
}
