//! Lends a step the bytes that it writes, and all the others to read.

use std::ops::Range;

use tensor::Tensor;

use super::Place;

pub(super) struct Memory<'a> {
    pub inputs: &'a [&'a [u8]],
    pub arena: Parts<'a, u8>,
    pub outputs: Parts<'a, Tensor>,
}

/// A slice, less a part of it.
pub(super) struct Parts<'a, T> {
    below: &'a [T],
    above: &'a [T],
    /// Where `above` starts.
    resumes: usize,
}

impl<'a, T> Parts<'a, T> {
    pub fn whole(all: &'a [T]) -> Self {
        Self { below: &[], above: all, resumes: 0 }
    }

    fn around(all: &'a mut [T], part: Range<usize>) -> (&'a mut [T], Self) {
        let (below, rest) = all.split_at_mut(part.start);
        let (inner, above) = rest.split_at_mut(part.len());
        (inner, Self { below, above, resumes: part.end })
    }

    fn get(&self, range: Range<usize>) -> &'a [T] {
        match range.start.checked_sub(self.resumes) {
            Some(start) => &self.above[start..][..range.len()],
            None => &self.below[range],
        }
    }
}

impl<'a> Memory<'a> {
    #[inline]
    pub fn around(
        target: &Place,
        inputs: &'a [&'a [u8]],
        arena: &'a mut [u8],
        outputs: &'a mut [Tensor],
    ) -> (&'a mut [u8], Self) {
        match *target {
            Place::Arena(ref range) => {
                let (target, arena) = Parts::around(arena, range.clone());
                (target, Self { inputs, arena, outputs: Parts::whole(outputs) })
            }
            Place::Output(index, _) => {
                let (target, outputs) = Parts::around(outputs, index..index + 1);
                (target[0].bytes_mut(), Self { inputs, arena: Parts::whole(arena), outputs })
            }
            Place::Input(..) | Place::Constant(_) => unreachable!("only what a step writes is moved into a window"),
        }
    }

    #[inline]
    pub fn read(&self, place: &'a Place) -> &'a [u8] {
        match place {
            Place::Input(index, range) => &self.inputs[*index][range.clone()],
            Place::Constant(tensor) => tensor.bytes(),
            Place::Arena(range) => self.arena.get(range.clone()),
            Place::Output(index, range) => &self.outputs.get(*index..index + 1)[0].bytes()[range.clone()],
        }
    }
}
