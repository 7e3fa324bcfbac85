//! Lines two sequences up.

use std::hash::Hash;
use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput, Interner};

/// The stretches that differ, as a range of each sequence. The time is bounded, and the result always the same.
pub(crate) fn hunks<T: Eq + Hash>(
    before: impl Iterator<Item = T>,
    after: impl Iterator<Item = T>,
) -> Vec<[Range<usize>; 2]> {
    let mut input = InternedInput { before: Vec::new(), after: Vec::new(), interner: Interner::new(0) };
    input.update_before(before);
    input.update_after(after);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    diff.hunks().map(|hunk| [hunk.before, hunk.after].map(|range| range.start as usize..range.end as usize)).collect()
}

/// Every index of both ranges in order: two together, except within the `hunks`, which count from the ranges' starts.
pub(super) fn rows(
    [before, after]: [Range<usize>; 2],
    hunks: Vec<[Range<usize>; 2]>,
    mut within: impl FnMut([Range<usize>; 2]) -> Vec<[Option<usize>; 2]>,
) -> Vec<[Option<usize>; 2]> {
    let together = |left: Range<usize>, right: usize| left.zip(right..).map(|(left, right)| [Some(left), Some(right)]);
    let (mut rows, mut next) = (Vec::new(), [before.start, after.start]);
    for [left, right] in hunks {
        let [left, right] =
            [(left, before.start), (right, after.start)].map(|(r, start)| start + r.start..start + r.end);
        rows.extend(together(next[0]..left.start, next[1]));
        next = [left.end, right.end];
        rows.extend(within([left, right]));
    }
    rows.extend(together(next[0]..before.end, next[1]));
    rows
}
