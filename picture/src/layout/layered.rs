//! Sugiyama's layered layout, in a form whose time is near linear and which does not recurse.

use super::rows::Rows;
use super::{Point, columns};

/// A box, measured from the vertical axis on which its edges meet it.
#[derive(Clone, Copy, Default)]
pub(super) struct Item {
    pub left: i32,
    pub right: i32,
    pub height: i32,
}

pub(super) struct Layered {
    rows: Rows,
    heights: Vec<i32>,
    /// By vertex.
    xs: Vec<i32>,
    /// By row: its top and its bottom.
    ys: Vec<[i32; 2]>,
    pub size: Point,
}

impl Layered {
    /// `gap` is the least between rows, and `margins` are the least above and below the free items.
    pub fn new(rows: Rows, items: &[Item], gap: i32, margins: [i32; 2]) -> Self {
        let (xs, width) = columns::place(&rows, items);
        let (mut ys, mut y) = (Vec::new(), 0);
        for (index, row) in rows.order.iter().enumerate() {
            let sideways =
                |&vertex: &usize| rows.vertices[vertex].above.iter().map(|&above| (xs[above] - xs[vertex]).abs()).max();
            // A wide bend needs height to be followed by eye.
            let bend = row.iter().filter_map(sideways).max().map_or(0, |distance| (distance / 10).min(90));
            y += bend
                + match index {
                    0 => 0,
                    1 => margins[0],
                    _ if index == rows.order.len() - 1 => margins[1],
                    _ => gap,
                };
            let height = row.iter().filter_map(|&vertex| items.get(vertex)).fold(0, |most, item| item.height.max(most));
            ys.push([y, y + height]);
            y += height;
        }
        Self { rows, heights: items.iter().map(|item| item.height).collect(), xs, ys, size: [width, y] }
    }

    /// The top of an item's axis.
    pub fn place(&self, item: usize) -> Point {
        [self.xs[item], self.ys[self.rows.vertices[item].row][0]]
    }

    /// The points of an edge between its ends, if it leaves its source at `x`.
    pub fn route(&self, edge: [usize; 2], x: i32) -> Vec<Point> {
        let [first, last] = edge.map(|item| self.rows.vertices[item].row);
        let mut points = vec![[x, self.ys[first][1]]];
        let lane = self.rows.lanes[edge[0]].clone().take(last - first - 1);
        for (vertex, &[top, bottom]) in lane.zip(&self.ys[first + 1..]) {
            match points.last_mut() {
                Some([x, y]) if *x == self.xs[vertex] => *y = bottom,
                _ => points.extend([[self.xs[vertex], top], [self.xs[vertex], bottom]]),
            }
        }
        points
    }

    /// With its ends.
    pub fn whole_route(&self, edge: [usize; 2]) -> Vec<Point> {
        let ([from, to], [x, y]) = (edge, self.place(edge[0]));
        [vec![[x, y + self.heights[from]]], self.route(edge, x), vec![self.place(to)]].concat()
    }
}
