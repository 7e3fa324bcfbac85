//! One HTML file that needs nothing else. The graphs are drawn here; `assets/page.js` makes them respond.

use std::collections::HashMap;

use serde::Serialize;

use crate::diagram::Node;
use crate::layout::Rectangle;
use crate::svg::{Drawing, STYLE, escaped};
use crate::{Diagram, Mark, Overlay, Tone, TooLarge};

const TEMPLATE: &str = include_str!("../assets/page.html");

/// A model's layers beside their TOSA.
pub struct Page {
    layers: Option<Diagram>,
    /// Or why there is none.
    tosa: Result<Diagram, String>,
}

#[derive(Serialize)]
struct Data<'a> {
    title: &'a str,
    panes: Vec<Pane<'a>>,
    /// Why there is no TOSA.
    refusal: Option<&'a String>,
    /// Or `None` if the marks are only the sizes of results.
    overlay: Option<&'a Overlay>,
    /// Along the network's depth.
    marks: Vec<&'a Mark>,
    /// One of the marks.
    focus: Option<usize>,
}

#[derive(Serialize)]
struct Pane<'a> {
    id: &'static str,
    size: [i32; 2],
    nodes: Vec<Placed<'a>>,
    edges: Vec<[usize; 2]>,
    /// Each with its first node.
    frames: Vec<(Rectangle, usize)>,
}

#[derive(Serialize)]
struct Placed<'a> {
    #[serde(flatten)]
    node: &'a Node,
    #[serde(flatten)]
    place: Rectangle,
    /// The first node of its part, from which the sources of its inputs count.
    base: usize,
    mark: Option<usize>,
}

impl Page {
    pub fn new(layers: Option<Diagram>, tosa: Result<Diagram, String>) -> Result<Self, TooLarge> {
        layers.iter().chain(&tosa).try_for_each(Diagram::check_size)?;
        Ok(Self { layers, tosa })
    }

    /// Without an overlay, the plot is of the size of each result.
    pub fn html(&self, title: &str, overlay: Option<&Overlay>) -> String {
        let diagrams = [("layers", self.layers.as_ref()), ("tosa", self.tosa.as_ref().ok())];
        let diagrams: Vec<_> = diagrams.into_iter().filter_map(|(id, diagram)| Some((id, diagram?))).collect();
        let sizes = diagrams.first().map(|(_, diagram)| sizes(diagram)).unwrap_or_default();
        let mut marks = Marks::new(overlay.map_or(&sizes, |overlay| &overlay.marks));
        let (mut panes, mut markup) = (Vec::new(), String::new());
        for (id, diagram) in diagrams {
            let drawing = Drawing::new(diagram);
            markup += &format!("<template id=\"{id}-drawing\"><svg><g>\n{}</g></svg></template>\n", drawing.markup);
            panes.push(pane(id, diagram, &drawing, &mut marks));
        }
        let focus = overlay.and_then(|overlay| marks.places.get(overlay.focus.as_deref()?).copied());
        let data = Data { title, panes, refusal: self.tosa.as_ref().err(), overlay, marks: marks.used, focus };
        // Nothing in a script element may look like a tag or a comment.
        let data = serde_json::to_string(&data).expect("the data has only plain fields").replace('<', "\\u003c");

        // Every other piece of the template names a slot, so what fills one is never searched for another.
        let piece = |(index, piece): (usize, &str)| match (index % 2, piece) {
            (0, text) => text.to_owned(),
            (_, "title") => escaped(title),
            (_, "style") => [STYLE, include_str!("../assets/page.css")].concat(),
            (_, "drawings") => markup.clone(),
            (_, "data") => data.clone(),
            (_, "script") => [include_str!("../assets/pane.js"), include_str!("../assets/page.js")].concat(),
            (_, other) => unreachable!("the template has no slot {other}"),
        };
        TEMPLATE.split("@@").enumerate().map(piece).collect()
    }
}

/// Puts marks in the order of the nodes that they belong to.
struct Marks<'a> {
    all: HashMap<&'a str, &'a Mark>,
    used: Vec<&'a Mark>,
    places: HashMap<&'a str, usize>,
}

impl<'a> Marks<'a> {
    fn new(marks: &'a [Mark]) -> Self {
        let all = marks.iter().map(|mark| (mark.layer.as_str(), mark)).collect();
        Self { all, used: Vec::new(), places: HashMap::new() }
    }

    fn place(&mut self, layer: &str) -> Option<usize> {
        let mark = *self.all.get(layer)?;
        Some(*self.places.entry(&mark.layer).or_insert_with(|| {
            self.used.push(mark);
            self.used.len() - 1
        }))
    }
}

fn pane<'a>(id: &'static str, diagram: &'a Diagram, drawing: &Drawing, marks: &mut Marks) -> Pane<'a> {
    let mut pane = Pane { id, size: drawing.size, nodes: Vec::new(), edges: Vec::new(), frames: Vec::new() };
    for (part, &([x, y], ref layout)) in diagram.parts.iter().zip(&drawing.layouts) {
        let (base, moved) = (pane.nodes.len(), |own: &Rectangle| Rectangle { x: own.x + x, y: own.y + y, ..*own });
        for (node, place) in part.nodes.iter().zip(&layout.nodes) {
            // A layer that a rewrite replaced may have been measured itself, or only as a part of its heir.
            let own = (id == "layers" && base == 0).then(|| marks.place(&node.name)).flatten();
            let mark = own.or_else(|| marks.place(&node.link)).filter(|_| !node.is_output());
            pane.nodes.push(Placed { node, place: moved(place), base, mark });
        }
        pane.edges.extend(part.edges.iter().map(|edge| edge.map(|node| base + node)));
        let first_nodes = part.frames.iter().map(|frame| base + frame.nodes.start);
        pane.frames.extend(layout.frames.iter().map(moved).zip(first_nodes));
    }
    pane
}

/// Of the last result of each layer.
fn sizes(diagram: &Diagram) -> Vec<Mark> {
    let mark = |node: &Node| {
        let (value, layer) = (node.bytes as f64, node.link.clone());
        let label = match node.bytes {
            ..10_000 => format!("{value} B"),
            10_000..10_000_000 => format!("{:.0} kB", value / 1e3),
            _ => format!("{:.0} MB", value / 1e6),
        };
        Mark { layer, value, label, tone: Tone::Cool, facts: Vec::new() }
    };
    diagram.parts[0].nodes.iter().filter(|node| !node.is_output()).map(mark).collect()
}
