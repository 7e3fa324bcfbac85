use std::collections::BTreeMap;
use std::ops::Range;

use tensor::Buffer;

/// Lays out tensors in one block of memory as they come to life and die. It reuses the lowest gap that fits, which
/// keeps a network's working set small enough for the cache.
#[derive(Default)]
pub(super) struct Arena {
    /// The length of each gap, by its start.
    gaps: BTreeMap<usize, usize>,
    /// Where the last living tensor ends.
    top: usize,
    pub peak: usize,
}

impl Arena {
    pub fn allocate(&mut self, bytes: usize) -> Range<usize> {
        let len = padded(bytes);
        let start = match self.gaps.iter().find(|&(_, &gap)| gap >= len).map(|(&start, &gap)| (start, gap)) {
            Some((start, gap)) => {
                self.gaps.remove(&start);
                self.gaps.extend((gap > len).then_some((start + len, gap - len)));
                start
            }
            None => {
                self.top += len;
                self.top - len
            }
        };
        self.peak = self.peak.max(self.top);
        start..start + bytes
    }

    pub fn release(&mut self, range: &Range<usize>) {
        let (mut start, mut end) = (range.start, range.start + padded(range.len()));
        end += self.gaps.remove(&end).unwrap_or(0);
        if let Some((&before, _)) =
            self.gaps.range(..start).next_back().filter(|&(&before, &gap)| before + gap == start)
        {
            self.gaps.remove(&before);
            start = before;
        }
        if end == self.top {
            self.top = start;
        } else {
            self.gaps.insert(start, end - start);
        }
    }
}

fn padded(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(Buffer::ALIGNMENT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn living_tensors_never_overlap_and_all_memory_comes_back() {
        let (mut rng, mut arena, mut living) =
            (fastrand::Rng::with_seed(1), Arena::default(), Vec::<Range<usize>>::new());
        for _ in 0..2000 {
            if living.len() > rng.usize(0..12) {
                arena.release(&living.swap_remove(rng.usize(..living.len())));
            } else {
                let new = arena.allocate(rng.usize(1..1000));
                assert!(new.start.is_multiple_of(Buffer::ALIGNMENT) && new.end <= arena.peak);
                assert!(living.iter().all(|old| old.end <= new.start || new.end <= old.start));
                living.push(new);
            }
        }
        living.iter().for_each(|range| arena.release(range));
        assert_eq!((arena.top, arena.gaps.len()), (0, 0));
        assert!(arena.peak < 16 * 1024);
    }
}
