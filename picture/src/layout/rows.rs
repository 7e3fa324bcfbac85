//! Which row each item is in, and the order within each row.

use std::ops::Range;

/// An item with more readers hands out the steps of an unrolled loop, which belong where they are needed.
const MAX_GATHERED_READERS: usize = 8;
/// Bounds the lanes' length for each item, and so the time. The longest edges beyond it are drawn across the picture.
const LANE_ROWS_PER_ITEM: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pin {
    Free,
    /// On the upper border, in the order given.
    Top,
    Bottom,
}

/// An item, or the place where a lane passes a row.
pub(super) struct Vertex {
    pub row: usize,
    /// Its neighbours in the next rows.
    pub above: Vec<usize>,
    pub below: Vec<usize>,
}

pub(super) struct Rows {
    /// The items, then the lanes' vertices.
    pub vertices: Vec<Vertex>,
    /// By item: the vertices of the one lane that all its long edges share.
    pub lanes: Vec<Range<usize>>,
    /// Each row from left to right. The first and the last are for pinned items.
    pub order: Vec<Vec<usize>>,
    /// By vertex: its index in its row.
    pub positions: Vec<usize>,
}

impl Rows {
    /// An edge between free items leads to a later one.
    pub fn new(items: &[Pin], edges: impl Iterator<Item = [usize; 2]>) -> Self {
        let [mut sources, mut readers] = [0; 2].map(|_| vec![Vec::new(); items.len()]);
        let mut edges = Vec::from_iter(edges);
        edges.sort_unstable();
        edges.dedup();
        for &[from, to] in &edges {
            sources[to].push(from);
            readers[from].push(to);
        }
        let (ranks, last) = ranks(items, &sources, &readers);
        let vertex = |row| Vertex { row, above: Vec::new(), below: Vec::new() };
        let mut vertices: Vec<_> = ranks.iter().copied().map(vertex).collect();

        let length = |item: usize| readers[item].iter().map(|&to| ranks[to] - ranks[item] - 1).max().unwrap_or(0);
        let (mut shortest_first, mut lanes) = (Vec::from_iter(0..items.len()), vec![0..0; items.len()]);
        shortest_first.sort_by_cached_key(|&item| length(item));
        for item in shortest_first {
            let (start, room) = (vertices.len(), (LANE_ROWS_PER_ITEM + 1) * items.len() - vertices.len());
            let length = Some(length(item)).filter(|&length| length <= room).unwrap_or(0);
            vertices.extend((1..=length).map(|step| vertex(ranks[item] + step)));
            lanes[item] = start..start + length;
            let path: Vec<usize> = [item].into_iter().chain(lanes[item].clone()).collect();
            let exits = readers[item].iter().filter_map(|&to| Some((*path.get(ranks[to] - ranks[item] - 1)?, to)));
            for (from, to) in path.iter().copied().zip(lanes[item].clone()).chain(exits) {
                vertices[from].below.push(to);
                vertices[to].above.push(from);
            }
        }

        let (mut order, mut positions) = (vec![Vec::new(); last + 1], Vec::new());
        for (index, vertex) in vertices.iter().enumerate() {
            positions.push(order[vertex.row].len());
            order[vertex.row].push(index);
        }
        let mut rows = Self { vertices, lanes, order, positions };
        for is_downwards in [true, false, true, false, true] {
            (1..=last).for_each(|row| rows.sort(if is_downwards { row } else { last + 1 - row }, is_downwards));
        }
        rows
    }

    /// The position of an edge in the row above its end.
    pub fn arrival(&self, [from, to]: [usize; 2]) -> usize {
        let mut lane = self.lanes[from].clone();
        let steps = (self.vertices[to].row - self.vertices[from].row).checked_sub(2);
        self.positions[steps.and_then(|steps| lane.nth(steps)).unwrap_or(from)]
    }

    /// Orders a row by where its vertices' neighbours are on average. A vertex without any keeps its place.
    fn sort(&mut self, row: usize, by_above: bool) {
        let centre = |&index: &usize| {
            let Vertex { above, below, .. } = &self.vertices[index];
            let neighbours = if by_above { above } else { below };
            let sum: usize = neighbours.iter().map(|&neighbour| self.positions[neighbour]).sum();
            Some(((64 * sum).checked_div(neighbours.len())?, index))
        };
        let mut movable: Vec<(usize, usize)> = self.order[row].iter().filter_map(centre).collect();
        let places: Vec<usize> = movable.iter().map(|&(_, index)| self.positions[index]).collect();
        movable.sort_by_key(|&(centre, _)| centre);
        for ((_, index), place) in movable.into_iter().zip(places) {
            (self.order[row][place], self.positions[index]) = (index, place);
        }
    }
}

/// Each item's row, and the last row. An item comes right after its sources, unless it only leads into the graph.
fn ranks(items: &[Pin], sources: &[Vec<usize>], readers: &[Vec<usize>]) -> (Vec<usize>, usize) {
    let free = || (0..items.len()).filter(|&item| items[item] == Pin::Free);
    let earliest = |ranks: &[usize], item: usize| 1 + sources[item].iter().map(|&from| ranks[from]).max().unwrap_or(0);
    let mut ranks = vec![0; items.len()];
    free().for_each(|item| ranks[item] = earliest(&ranks, item));
    let last = 1 + ranks.iter().max().unwrap_or(&0);
    (0..items.len()).filter(|&item| items[item] == Pin::Bottom).for_each(|item| ranks[item] = last);

    // As late as can be, and then back up again.
    for item in free().rev() {
        ranks[item] = readers[item].iter().map(|&to| ranks[to] - 1).min().unwrap_or(ranks[item]);
    }
    for item in free() {
        if sources[item].iter().any(|&from| readers[from].len() <= MAX_GATHERED_READERS) {
            ranks[item] = earliest(&ranks, item);
        }
    }
    (ranks, last)
}
