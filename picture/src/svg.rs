//! A diagram as SVG, for a file of its own or within a page.

use crate::diagram::{NAME_COLUMNS, Node, Part, short, width};
use crate::layout::{LINE_HEIGHT, Layout, PADDING, Point, Rectangle, layout};
use crate::{Diagram, TooLarge};

pub(crate) const STYLE: &str = include_str!("../assets/graph.css");
const MARGIN: i32 = 24;
const ARROW: i32 = 6;

/// The parts of a diagram, side by side.
pub(crate) struct Drawing {
    /// A group for each part. Frames, edges, labels and nodes are each in the diagram's order.
    pub markup: String,
    /// Of each part, with its origin.
    pub layouts: Vec<(Point, Layout)>,
    pub size: Point,
}

impl Diagram {
    pub fn svg(&self) -> Result<String, TooLarge> {
        self.check_size()?;
        let Drawing { markup, size: [width, height], .. } = Drawing::new(self);
        Ok(format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n\
             <style>\n{STYLE}</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{markup}</svg>\n"
        ))
    }
}

impl Drawing {
    pub fn new(diagram: &Diagram) -> Self {
        let mut drawing = Self { markup: String::new(), layouts: Vec::new(), size: [0, 0] };
        let top = if diagram.parts.len() > 1 { 2 * MARGIN } else { MARGIN };
        for part in &diagram.parts {
            let (layout, [left, height]) = (layout(part), drawing.size);
            let (origin, title) = ([left + MARGIN, top], short(&part.title, 2 * NAME_COLUMNS));
            drawing.size = [
                left + layout.size[0].max(8 * width(&title) as i32) + 2 * MARGIN,
                height.max(top + layout.size[1] + MARGIN),
            ];
            drawing.markup += &format!("<g transform=\"translate({} {top})\">\n", origin[0]);
            if !title.is_empty() {
                drawing.markup += &format!("<text class=\"part\" y=\"-14\">{}</text>\n", escaped(&title));
            }
            drawing.markup += &(contents(part, &layout) + "</g>\n");
            drawing.layouts.push((origin, layout));
        }
        drawing
    }
}

fn contents(part: &Part, layout: &Layout) -> String {
    let frames = layout.frames.iter().map(|Rectangle { x, y, width, height }| {
        format!("<rect class=\"frame\" x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" rx=\"9\"/>\n")
    });
    let edges = layout.edges.iter().map(|points| format!("<path class=\"edge\" d=\"{}\"/>\n", path(points)));
    let labels = part.frames.iter().zip(&layout.frames).map(|(frame, Rectangle { x, y, .. })| {
        let label = escaped(&short(&frame.label, NAME_COLUMNS));
        format!("<text class=\"label\" x=\"{}\" y=\"{}\">{label}</text>\n", x + PADDING, y + LINE_HEIGHT)
    });
    frames.chain(edges).chain(labels).chain(part.nodes.iter().zip(&layout.nodes).map(node)).collect()
}

fn node((node, Rectangle { x, y, width, height }): (&Node, &Rectangle)) -> String {
    let line = |((class, text), row): ((&str, String), i32)| {
        format!("<text class=\"{class}\" x=\"{PADDING}\" y=\"{}\">{}</text>", row * LINE_HEIGHT + 1, escaped(&text))
    };
    let lines: String = node.lines().into_iter().zip(1..).map(line).collect();
    format!(
        "<g class=\"node\" color=\"{}\" transform=\"translate({x} {y})\"><rect width=\"{width}\" height=\"{height}\" rx=\"6\"/>{lines}</g>\n",
        node.family.colour()
    )
}

/// Bends are curves that leave and arrive vertically. The end has an arrowhead.
fn path(points: &[Point]) -> String {
    let ([mut x, mut y], [end_x, end_y]) = (points[0], points[points.len() - 1]);
    let mut path = format!("M{x} {y}");
    for &[next_x, next_y] in &points[1..] {
        if next_x != x {
            let arrival = next_y.min(end_y - ARROW);
            let middle = y.midpoint(arrival);
            path += &format!("V{y}C{x} {middle} {next_x} {middle} {next_x} {arrival}");
        }
        [x, y] = [next_x, next_y];
    }
    path + &format!("V{}M{} {}l3 4l3-4", end_y - 1, end_x - 3, end_y - 5)
}

/// For the contents of an element, not for an attribute.
pub(crate) fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
