//! Where nodes, frames and edges go.
//!
//! Each frame is laid out by itself, with a port at its top or bottom for each tensor that enters or leaves. The frames
//! are then laid out as if they were nodes, so TOSA takes the shape of the layers that it came from. All is in whole
//! pixels, which makes a picture the same on every platform.

mod columns;
mod layered;
mod rows;

use std::collections::HashMap;
use std::ops::Range;

use layered::{Item, Layered};
use rows::{Pin, Rows};
use serde::Serialize;

use crate::diagram::{NAME_COLUMNS, Node, Part, short, width};

/// Of the fixed-width font, rounded up.
const CHARACTER_WIDTH: i32 = 7;
pub(crate) const LINE_HEIGHT: i32 = 15;
/// Between a box and what it holds.
pub(crate) const PADDING: i32 = 10;

pub(crate) type Point = [i32; 2];

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Rectangle {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

/// In the order of the part's own lists.
pub(crate) struct Layout {
    pub nodes: Vec<Rectangle>,
    pub frames: Vec<Rectangle>,
    /// Downwards, with a bend between two points that are not in line.
    pub edges: Vec<Vec<Point>>,
    pub size: Point,
}

/// A frame's nodes, or one node that has no frame.
struct Cell {
    nodes: Range<usize>,
    /// Those nodes, then the ports.
    items: Vec<Item>,
    pins: Vec<Pin>,
    edges: Vec<[usize; 2]>,
    /// By the node that makes the tensor.
    ports: HashMap<usize, usize>,
    /// The least width of its frame, if it has one.
    frame: Option<i32>,
}

impl Cell {
    /// Adds the part of an edge that is within the cell.
    fn connect(&mut self, [from, to]: [usize; 2]) -> [usize; 2] {
        let mut end = |node: usize, pin| match self.nodes.contains(&node) {
            true => node - self.nodes.start,
            false => *self.ports.entry(from).or_insert_with(|| {
                self.items.push(Item::default());
                self.pins.push(pin);
                self.items.len() - 1
            }),
        };
        let edge = [end(from, Pin::Top), end(to, Pin::Bottom)];
        self.edges.push(edge);
        edge
    }
}

/// A cell that is laid out.
struct Block {
    inside: Option<Layered>,
    outline: Item,
    /// From the inner layout's origin to the outline's axis.
    axis: i32,
}

impl Block {
    fn new(cell: &Cell) -> Self {
        let Some(least_width) = cell.frame else { return Self { inside: None, outline: cell.items[0], axis: 0 } };
        let inside = Layered::new(Rows::new(&cell.pins, cell.edges.iter().copied()), &cell.items, 18, [30, 12]);
        let ([width, height], axis) = (inside.size, inside.place(cell.nodes.len() - 1)[0]);
        let margin = PADDING + (least_width - width).max(0) / 2;
        let outline = Item { left: axis + margin, right: width - axis + margin, height };
        Self { inside: Some(inside), outline, axis }
    }
}

pub(crate) fn layout(part: &Part) -> Layout {
    let mut cells = cells(part);
    let cell_of: Vec<usize> =
        cells.iter().zip(0..).flat_map(|(cell, index)| cell.nodes.clone().map(move |_| index)).collect();
    let ends = |edge: usize| part.edges[edge].map(|node| cell_of[node]);
    let (within, mut leaving): (Vec<usize>, Vec<usize>) =
        (0..part.edges.len()).partition(|&edge| ends(edge)[0] == ends(edge)[1]);
    let rows = Rows::new(&vec![Pin::Free; cells.len()], leaving.iter().map(|&edge| ends(edge)));

    // Each edge has a piece in its first cell, and one in its last. Ports are made in the order that edges arrive.
    leaving.sort_by_key(|&edge| rows.arrival(ends(edge)));
    let mut pieces = vec![[[0; 2]; 2]; part.edges.len()];
    for edge in leaving.into_iter().chain(within) {
        pieces[edge] = ends(edge).map(|cell| cells[cell].connect(part.edges[edge]));
    }
    let blocks: Vec<Block> = cells.iter().map(Block::new).collect();
    let outlines: Vec<Item> = blocks.iter().map(|block| block.outline).collect();
    let outer = Layered::new(rows, &outlines, if part.frames.is_empty() { 28 } else { 14 }, [0, 0]);

    let outside = |cell: usize, [x, y]: Point| [x + outer.place(cell)[0] - blocks[cell].axis, y + outer.place(cell)[1]];
    let piece = |cell: usize, edge: [usize; 2], unframed_y: i32| -> Vec<Point> {
        let points = blocks[cell].inside.as_ref().map_or(vec![[0, unframed_y]], |inside| inside.whole_route(edge));
        points.into_iter().map(|point| outside(cell, point)).collect()
    };
    let edge = |edge: usize| {
        let [first, last] = ends(edge);
        let mut points = piece(first, pieces[edge][0], outlines[first].height);
        if first != last {
            points.extend(outer.route([first, last], points[points.len() - 1][0]));
            points.extend(piece(last, pieces[edge][1], 0));
        }
        points
    };
    let node = |(node, &cell): (usize, &usize)| {
        let item = node - cells[cell].nodes.start;
        let place = blocks[cell].inside.as_ref().map_or([0, 0], |inside| inside.place(item));
        rectangle(cells[cell].items[item], outside(cell, place))
    };
    let framed = (0..cells.len()).filter(|&cell| cells[cell].frame.is_some());
    Layout {
        nodes: cell_of.iter().enumerate().map(node).collect(),
        frames: framed.map(|cell| rectangle(outlines[cell], outer.place(cell))).collect(),
        edges: (0..part.edges.len()).map(edge).collect(),
        size: outer.size,
    }
}

fn cells(part: &Part) -> Vec<Cell> {
    let (mut cells, mut frames) = (Vec::<Cell>::new(), part.frames.iter().peekable());
    while let Some(next) = Some(cells.last().map_or(0, |last| last.nodes.end)).filter(|&next| next < part.nodes.len()) {
        let frame = frames.next_if(|frame| frame.nodes.start == next);
        let nodes = frame.map_or(next..next + 1, |frame| frame.nodes.clone());
        let items = part.nodes[nodes.clone()].iter().map(item).collect();
        let frame = frame.map(|frame| CHARACTER_WIDTH * width(&short(&frame.label, NAME_COLUMNS)) as i32);
        cells.push(Cell {
            pins: vec![Pin::Free; nodes.len()],
            nodes,
            items,
            edges: Vec::new(),
            ports: HashMap::new(),
            frame,
        });
    }
    cells
}

fn item(node: &Node) -> Item {
    let lines = node.lines();
    let columns = lines.iter().map(|(_, line)| width(line)).fold(if node.is_named { 22 } else { 18 }, usize::max);
    let half = CHARACTER_WIDTH * columns as i32 / 2 + PADDING;
    Item { left: half, right: half, height: LINE_HEIGHT * lines.len() as i32 + PADDING }
}

fn rectangle(item: Item, [x, y]: Point) -> Rectangle {
    Rectangle { x: x - item.left, y, width: item.left + item.right, height: item.height }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagram::Frame;

    fn random_part(rng: &mut fastrand::Rng) -> Part {
        let node = |rng: &mut fastrand::Rng| Node {
            kind: "k".repeat(rng.usize(..40)),
            is_named: rng.bool(),
            ..Node::default()
        };
        let nodes: Vec<Node> = (0..rng.usize(1..60)).map(|_| node(rng)).collect();
        let (mut edges, mut frames, mut next) = (Vec::new(), Vec::new(), 0);
        for to in 1..nodes.len() {
            let reach = [2, 5, to][rng.usize(..3)];
            edges.extend((0..rng.usize(..4)).map(|_| [rng.usize(to.saturating_sub(reach)..to), to]));
        }
        while next < nodes.len() {
            let end = nodes.len().min(next + rng.usize(1..8));
            frames.extend(rng.bool().then(|| Frame { label: "f".repeat(rng.usize(..40)), nodes: next..end }));
            next = end;
        }
        Part { title: String::new(), nodes, edges, frames }
    }

    fn meets(a: Rectangle, b: Rectangle) -> bool {
        a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height
    }

    fn holds(outer: Rectangle, inner: Rectangle) -> bool {
        let is_before_end =
            inner.x + inner.width <= outer.x + outer.width && inner.y + inner.height <= outer.y + outer.height;
        outer.x <= inner.x && outer.y <= inner.y && is_before_end
    }

    #[test]
    fn nothing_overlaps_and_edges_pass_through_no_node() {
        for seed in 0..200 {
            let part = random_part(&mut fastrand::Rng::with_seed(seed));
            let Layout { nodes, frames, edges, size: [width, height] } = layout(&part);
            for boxes in [&nodes, &frames] {
                for (at, &a) in boxes.iter().enumerate() {
                    assert!(holds(Rectangle { x: 0, y: 0, width, height }, a), "seed {seed}");
                    assert!(boxes[..at].iter().all(|&b| !meets(a, b)), "seed {seed}");
                }
            }
            for (frame, &outline) in part.frames.iter().zip(&frames) {
                let is_placed =
                    |(node, &own)| if frame.nodes.contains(&node) { holds(outline, own) } else { !meets(outline, own) };
                assert!(nodes.iter().enumerate().all(is_placed), "seed {seed}");
            }
            for (edge, points) in part.edges.iter().zip(edges) {
                let [from, to] = edge.map(|node| nodes[node]);
                assert_eq!(points[0], [from.x + from.width / 2, from.y + from.height], "seed {seed}");
                assert_eq!(points[points.len() - 1], [to.x + to.width / 2, to.y], "seed {seed}");
                for (&[x0, y0], &[x1, y1]) in points.iter().zip(&points[1..]) {
                    let swept = Rectangle { x: x0.min(x1), y: y0, width: (x1 - x0).abs(), height: y1 - y0 };
                    assert!(y0 <= y1 && nodes.iter().all(|&node| !meets(swept, node)), "seed {seed}");
                }
            }
        }
    }

    #[test]
    fn a_repeated_cell_does_not_widen_the_picture() {
        // The steps of an LSTM: four gates, a cell state and an output.
        let width = |steps: usize| {
            let cell = [[0, 1], [0, 2], [0, 3], [0, 4], [1, 5], [2, 6], [3, 6], [5, 7], [6, 7], [7, 8], [4, 9], [8, 9]];
            let step = |first: usize| {
                cell.into_iter().chain([[9, 10], [7, 15]]).map(move |edge| edge.map(|node| first + node))
            };
            let nodes = (0..10 * steps + 6).map(|_| Node::default()).collect();
            layout(&Part {
                nodes,
                edges: (0..steps).map(|index| 10 * index).flat_map(step).collect(),
                ..Part::default()
            })
            .size[0]
        };
        assert!(width(200) <= 2 * width(2), "{} against {}", width(200), width(2));
    }

    #[test]
    fn a_chain_is_straight_and_a_shortcut_passes_beside_it() {
        let nodes = (0..5).map(|_| Node::default()).collect();
        let Layout { nodes, edges, .. } =
            layout(&Part { nodes, edges: vec![[0, 4], [0, 1], [1, 2], [2, 3], [3, 4]], ..Part::default() });
        assert!(nodes.iter().all(|node| node.x == nodes[0].x));
        assert!(edges[0].iter().any(|&[x, _]| x > nodes[0].x + nodes[0].width));
    }
}
