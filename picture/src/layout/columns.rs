//! Horizontal places. Vertices that can stand in line form columns, which then move as near to their neighbours as the
//! columns beside them allow.

use std::collections::BTreeMap;

use super::layered::Item;
use super::rows::{Rows, Vertex};

const BOX_GAP: i32 = 22;
const LANE_GAP: i32 = 12;
const RELAXATIONS: usize = 6;

#[derive(Clone, Default)]
struct Column {
    /// To the left and to the right: each column beside it, with the least distance.
    beside: [Vec<(usize, i32)>; 2],
    /// The columns that its edges lead to.
    neighbours: Vec<usize>,
}

/// The place of each vertex's axis, and the width of all.
///
/// Long columns can interlock like stairs, which widens the picture with every step. Then they are cut into bands.
pub(super) fn place(rows: &Rows, items: &[Item]) -> (Vec<i32>, i32) {
    let reach = |vertex: usize| items.get(vertex).map_or([0, 0], |item| [item.left, item.right]);
    let packed = |row: &Vec<usize>| row.iter().map(|&vertex| reach(vertex)[0] + reach(vertex)[1] + BOX_GAP).sum();
    let widest_row: i32 = rows.order.iter().map(packed).max().unwrap_or(0);
    let mut placed = place_in_bands(rows, reach, usize::MAX);
    for band in [32, 16, 8] {
        if placed.1 > 2 * widest_row {
            placed = place_in_bands(rows, reach, band);
        }
    }
    placed
}

/// `reach` is from a vertex's axis to the left and to the right.
fn place_in_bands(rows: &Rows, reach: impl Fn(usize) -> [i32; 2], band: usize) -> (Vec<i32>, i32) {
    let (column_of, count) = align(rows, band);
    let mut columns = vec![Column::default(); count];
    for pair in rows.order.iter().flat_map(|row| row.windows(2)) {
        let (boxes, [left, right]) = (reach(pair[0])[1] + reach(pair[1])[0], [0, 1].map(|at| column_of[pair[at]]));
        let distance = boxes + if boxes == 0 { LANE_GAP } else { BOX_GAP };
        columns[right].beside[0].push((left, distance));
        columns[left].beside[1].push((right, distance));
    }
    for (Vertex { above, below, .. }, &own) in rows.vertices.iter().zip(&column_of) {
        let others = above.iter().chain(below).map(|&vertex| column_of[vertex]).filter(|&other| other != own);
        columns[own].neighbours.extend(others);
    }

    let order = left_to_right(&columns);
    let least =
        |xs: &[i32], own: usize| columns[own].beside[0].iter().map(|&(left, distance)| xs[left] + distance).max();
    let most =
        |xs: &[i32], own: usize| columns[own].beside[1].iter().map(|&(right, distance)| xs[right] - distance).min();
    let [mut leftmost, mut rightmost] = [vec![0; count], vec![0; count]];
    order.iter().for_each(|&own| leftmost[own] = least(&leftmost, own).unwrap_or(0));
    order.iter().rev().for_each(|&own| rightmost[own] = most(&rightmost, own).unwrap_or(0));
    let mut xs: Vec<i32> = leftmost.iter().zip(rightmost).map(|(left, right)| (left + right).div_euclid(2)).collect();
    for &own in (0..RELAXATIONS).flat_map(|_| order.iter().chain(order.iter().rev())) {
        let mut pulls: Vec<i32> = columns[own].neighbours.iter().map(|&other| xs[other]).collect();
        pulls.sort_unstable();
        if let Some(&upper) = pulls.get(pulls.len() / 2) {
            let median = upper.midpoint(pulls[(pulls.len() - 1) / 2]);
            xs[own] = median.clamp(least(&xs, own).unwrap_or(i32::MIN), most(&xs, own).unwrap_or(i32::MAX));
        }
    }

    let spans = || column_of.iter().enumerate().map(|(vertex, &own)| (xs[own], reach(vertex)));
    let start = spans().map(|(x, [left, _])| x - left).min().unwrap_or(0);
    let end = spans().map(|(x, [_, right])| x + right).max().unwrap_or(0);
    (spans().map(|(x, _)| x - start).collect(), end - start)
}

/// Each vertex's column, and their number. Columns never cross. Lanes are straightened first, then chains of items,
/// and of several branches the middle one.
fn align(rows: &Rows, band: usize) -> (Vec<usize>, usize) {
    let Rows { vertices, positions, .. } = rows;
    let is_lane = |vertex: usize| vertex >= rows.lanes.len();
    let middle = |list: &[usize]| list.iter().map(|&vertex| 2 * positions[vertex]).sum::<usize>() / list.len().max(1);
    let middles: Vec<_> = vertices.iter().map(|vertex| [middle(&vertex.above), middle(&vertex.below)]).collect();
    let (mut column_of, mut count) = (vec![usize::MAX; vertices.len()], 0);
    for (index, row) in rows.order.iter().enumerate() {
        let mut edges: Vec<_> =
            row.iter().flat_map(|&to| vertices[to].above.iter().map(move |&from| (from, to))).collect();
        edges.sort_by_key(|&(from, to)| {
            let off_centre =
                middles[to][0].abs_diff(2 * positions[from]) + middles[from][1].abs_diff(2 * positions[to]);
            (is_lane(from) != is_lane(to), !is_lane(to), off_centre, positions[from])
        });
        // From a position above to one in this row.
        let mut straight = BTreeMap::new();
        for (from, to) in edges {
            let (upper, lower) = (positions[from], positions[to]);
            let is_clear = straight.range(..=upper).next_back().is_none_or(|(&a, &b)| a < upper && b < lower)
                && straight.range(upper..).next().is_none_or(|(_, &b)| b > lower);
            if is_clear && index % band > 0 {
                straight.insert(upper, lower);
                column_of[to] = column_of[from];
            }
        }
        for &vertex in row {
            if column_of[vertex] == usize::MAX {
                (column_of[vertex], count) = (count, count + 1);
            }
        }
    }
    (column_of, count)
}

fn left_to_right(columns: &[Column]) -> Vec<usize> {
    let mut waiting: Vec<usize> = columns.iter().map(|column| column.beside[0].len()).collect();
    let (mut order, mut done): (Vec<usize>, _) = ((0..columns.len()).filter(|&own| waiting[own] == 0).collect(), 0);
    while let Some(&own) = order.get(done) {
        for &(right, _) in &columns[own].beside[1] {
            waiting[right] -= 1;
            order.extend((waiting[right] == 0).then_some(right));
        }
        done += 1;
    }
    order
}
