//! What is drawn, whichever kind of graph it comes from.

mod layers;
mod tosa;

use std::ops::Range;

use serde::Serialize;
use tensor::Tensor;
use unicode_width::UnicodeWidthChar;

use crate::{MAX_NODES, TooLarge};

/// The nodes and edges of a graph, and of the graphs that it calls.
pub struct Diagram {
    noun: &'static str,
    pub(crate) parts: Vec<Part>,
}

/// One graph or region.
#[derive(Default)]
pub(crate) struct Part {
    /// Empty for the main one.
    pub title: String,
    pub nodes: Vec<Node>,
    /// Each leads to a later node.
    pub edges: Vec<[usize; 2]>,
    /// In order, and without overlap.
    pub frames: Vec<Frame>,
}

/// The operators of one layer.
pub(crate) struct Frame {
    pub label: String,
    pub nodes: Range<usize>,
}

#[derive(Default, Serialize)]
pub(crate) struct Node {
    pub kind: String,
    pub name: String,
    /// Equal for a layer and the operators that are made from it.
    pub link: String,
    /// The size of its results.
    #[serde(skip)]
    pub bytes: usize,
    #[serde(skip)]
    pub family: Family,
    /// Whether the name means something to a reader, and so is drawn.
    #[serde(skip)]
    pub is_named: bool,
    /// Of its first result.
    #[serde(skip)]
    pub ty: String,
    pub parameters: Vec<(String, String)>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

/// A tensor that a node reads or writes.
#[derive(Serialize)]
pub(crate) struct Port {
    pub name: String,
    /// Its type, then its quantization and a constant's elements.
    pub facts: Vec<String>,
    /// The node of the same part that an input comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Family {
    #[default]
    Boundary,
    Product,
    Reduction,
    Elementwise,
    Conversion,
    Movement,
    Control,
}

impl Family {
    pub fn colour(self) -> &'static str {
        match self {
            Self::Boundary => "#64748b",
            Self::Product => "#2f6fed",
            Self::Reduction => "#0e9aa7",
            Self::Elementwise => "#2f9e55",
            Self::Conversion => "#9560e0",
            Self::Movement => "#b5893a",
            Self::Control => "#dc4c82",
        }
    }
}

impl Diagram {
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.parts.iter().flat_map(|part| &part.nodes)
    }

    /// Whether it is small enough to be laid out.
    pub fn check_size(&self) -> Result<(), TooLarge> {
        let count = self.nodes().count();
        if count > MAX_NODES { Err(TooLarge { count, noun: self.noun }) } else { Ok(()) }
    }
}

impl Part {
    /// Adds a node, with an edge from the source of each input.
    fn push(&mut self, node: Node) -> usize {
        let mut sources: Vec<usize> = node.inputs.iter().filter_map(|input| input.source).collect();
        sources.sort_unstable();
        sources.dedup();
        self.edges.extend(sources.into_iter().map(|source| [source, self.nodes.len()]));
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}

impl Node {
    /// Whether it only marks another node's result as an output.
    pub fn is_output(&self) -> bool {
        self.family == Family::Boundary && self.outputs.is_empty()
    }

    /// What is drawn in its box, each with its CSS class.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let name = self.is_named.then(|| ("name", short(&self.name, NAME_COLUMNS)));
        let lines = [Some(("kind", short(&self.kind, 32))), name, Some(("type", short(&self.ty, 40)))];
        lines.into_iter().flatten().collect()
    }
}

pub(crate) const NAME_COLUMNS: usize = 26;

/// A name on one line of at most `columns`. Converters join the names of fused layers with `;`, and each is a path
/// whose end says most.
pub(crate) fn short(name: &str, columns: usize) -> String {
    let printable = |c: char| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { '\u{fffd}' } else { c };
    let name = if width(name) > columns { name.split(';').next().unwrap_or(name) } else { name };
    let mut room = if width(name) > columns { columns - 1 } else { columns };
    let fits = |&(_, c): &(usize, char)| room.checked_sub(column_width(c)).inspect(|&rest| room = rest).is_some();
    let start = name.char_indices().rev().take_while(fits).last().map_or(name.len(), |(at, _)| at);
    (start > 0).then_some('…').into_iter().chain(name[start..].chars().map(printable)).collect()
}

/// In columns of a fixed-width font.
pub(crate) fn width(text: &str) -> usize {
    text.chars().map(column_width).sum()
}

fn column_width(c: char) -> usize {
    c.width().unwrap_or(1)
}

/// The start of the links within the `index`th graph that a node calls, where names may repeat those outside.
fn scope_within(link: &str, index: usize) -> String {
    format!("{link}\0{index}\0")
}

/// A constant's elements if they are few or all equal, and else their range.
fn elements(tensor: &Tensor) -> String {
    let written = tosa_ir::text::constant(tensor);
    if !written.starts_with('#') {
        return format!("= {written}");
    }
    let extremes = |[least, most]: [f64; 2], value: f64| [least.min(value), most.max(value)];
    let [least, most] = tensor.floats().into_iter().fold([f64::NAN; 2], extremes);
    match tensor.dtype().is_float() {
        true => format!("constant, from {:?} to {:?}", least as f32, most as f32),
        false => format!("constant, from {least} to {most}"),
    }
}

#[cfg(test)]
mod tests {
    use super::short;

    #[test]
    fn long_names_keep_their_end() {
        assert_eq!(short("a;b", 8), "a;b");
        assert_eq!(short("model/conv/Relu;model/conv/BiasAdd", 10), "…conv/Relu");
        assert_eq!(short("畳み込み層", 6), "…み層");
        assert_eq!(short("two\nlines", 9), "two\u{fffd}lines");
    }
}
