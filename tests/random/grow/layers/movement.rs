//! Steps that only move elements.

use tensor::Number;
use tosakit::DType::I32;
use tosakit::Shape;
use tosakit::layers::{LayerKind as Kind, *};

use super::Grower;
use crate::grow::shapes;
use crate::grow::support::draw::{pick, random_in};

impl Grower {
    /// The moves that may share their input's memory, and that the rewrites merge.
    pub fn view(&mut self, x: Slot) -> Option<Slot> {
        let (shape, rng) = (self.info(x).shape, self.rng());
        let region = |rng: &mut _| {
            let (origin, size) = shapes::region(rng, &shape);
            Region { origin, size: size.into() }
        };
        let kind = match rng.u8(..14) {
            0..3 => {
                let rank = rng.usize(1..=5);
                Kind::Reshape { shape: shapes::reshaped(rng, &shape, rank) }
            }
            3 | 4 => Kind::Slice(region(rng)),
            5 => Kind::Splitter { views: vec![region(rng), region(rng)], removed: None },
            6 => {
                let Region { mut origin, mut size } = region(rng);
                let steps: Vec<isize> = shape.iter().map(|_| pick(rng, [1, 1, 2, -1, -2])).collect();
                for (axis, step) in steps.iter().enumerate() {
                    origin[axis] += if *step < 0 { size[axis] - 1 } else { 0 };
                    size[axis] = size[axis].div_ceil(step.unsigned_abs());
                }
                Kind::StridedSlice(StridedSlice { shape: size.clone(), region: Region { origin, size }, steps })
            }
            7..10 => Kind::Transpose { sources: shapes::permutation(rng, shape.rank()) },
            10 => Kind::Permute { destinations: shapes::permutation(rng, shape.rank()) },
            11 => Kind::ReverseV2 { axes: vec![shapes::axis(rng, &shape)?] },
            12 => Kind::Tile { multiples: shapes::multiples(rng, shape.rank()) },
            _ => Kind::BroadcastTo { shape: shape.iter().map(|&extent| extent.max(rng.usize(1..=2))).collect() },
        };
        self.apply(kind, &[x])
    }

    pub fn shuffle(&mut self, x: Slot) -> Option<Slot> {
        let (shape, layout, rng) = (self.info(x).shape, self.layout(), self.rng());
        let axis = shapes::axis(rng, &shape)?;
        let blocks = Blocks { block: vec![rng.usize(1..=2), rng.usize(1..=3)], sides: shapes::sides(rng, 2), layout };
        let kind = match rng.u8(..7) {
            0 => Kind::SpaceToDepth { block_size: 2, layout },
            1 => Kind::DepthToSpace { block_size: 2, layout },
            2 => Kind::SpaceToBatchNd(blocks),
            3 => Kind::BatchToSpaceNd(blocks),
            4 => Kind::ChannelShuffle { groups: 2, axis },
            _ => {
                let (picks, last) = (rng.usize(1..=4), shape[axis] - usize::from(rng.u8(..8) > 0));
                let indices = random_in(rng, I32, [picks], 0..=last as i64);
                let indices = self.given(indices, I32.into());
                return self.apply(Kind::Gather { axis, batch_dims: 0 }, &[x, indices]);
            }
        };
        self.apply(kind, &[x])
    }

    pub fn join(&mut self, x: Slot) -> Option<Slot> {
        let shape = self.info(x).shape;
        let (axis, stacks) = (shapes::joining_axis(self.rng(), &shape)?, self.rng().u8(..6) == 0);
        let fits = |other: &Shape| {
            *other == shape || (!stacks && other.rank() == shape.rank() && other.with(axis, shape[axis]) == shape)
        };
        let mut parts = vec![x];
        for _ in 0..self.rng().usize(1..=2) {
            let extent = if stacks { shape[axis] } else { self.rng().usize(1..=3) };
            // Only parts that are computed can be written in place.
            let part = self.operand(x, shape.with(axis, extent), fits);
            parts.push(self.perhaps(2, Self::activation, part));
        }
        self.rng().shuffle(&mut parts);
        self.apply(if stacks { Kind::Stack { axis } } else { Kind::Concat { axis } }, &parts)
    }

    /// Often with a value and a reader that let the padding be folded.
    pub fn pad(&mut self, x: Slot) -> Option<Slot> {
        let (info, rng) = (self.info(x), self.rng());
        let any = shapes::elements(rng, info.dtype, [1]).floats()[0];
        let [zero, any] = [info.zero().into(), any].map(|value| PadMode::Constant(Number(value)));
        let mode = pick(rng, [zero, zero, any, any, PadMode::Reflect, PadMode::Symmetric]);
        let (sides, reader) =
            (shapes::sides(rng, info.shape.rank()), pick(rng, [Self::convolution as super::Step, Self::pooling]));
        let padded = self.apply(Kind::Pad(Pad { sides, mode }), &[x])?;
        Some(self.perhaps(2, reader, padded))
    }

    /// `x` itself if it has that rank.
    pub fn with_rank(&mut self, x: Slot, rank: usize) -> Option<Slot> {
        let shape = self.info(x).shape;
        let kind = Kind::Reshape { shape: shapes::reshaped(self.rng(), &shape, rank) };
        if shape.rank() == rank { Some(x) } else { self.apply(kind, &[x]) }
    }
}
