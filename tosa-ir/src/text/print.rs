//! From a graph to text.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

use base64::prelude::{BASE64_STANDARD, Engine};
use tensor::{DType, Tensor, TensorType};

use super::attributes::{Field, RESIZE_MODES, ROUNDING_MODES, fields, implied_rank};
use super::spelling::{Spelling, brief_spellings, has_line, location, spellings};
use super::{MAGIC, VERSION, elements};
use crate::{Graph, NanMode, Op, Operator, Region, ValueId};

/// A constant with more elements appears as a digest, and its elements at the end of the text.
const MAX_INLINE_ELEMENTS: usize = 8;
/// There, one with more elements is in base64.
const MAX_LISTED_ELEMENTS: usize = 2048;
const ELEMENTS_PER_LINE: usize = 16;
const BYTES_PER_LINE: usize = 84;

/// The whole of a verified graph. It reads back as a graph that has the same `.tosa` file.
pub fn write(graph: &Graph) -> String {
    let mut printer = Printer::default();
    let mut text = printer.document(graph);
    for (label, tensor) in &printer.data {
        text += &format!("\ndata {label}:{} =", tensor.ty());
        if tensor.shape().count() <= MAX_LISTED_ELEMENTS {
            let words = elements::words(tensor);
            let lines: String =
                words.chunks(ELEMENTS_PER_LINE).map(|line| format!("  {},\n", line.join(", "))).collect();
            text += &format!(" [\n{lines}]");
        } else {
            text.extend(tensor.bytes().chunks(BYTES_PER_LINE).map(|line| format!("\n  {}", encoded(line))));
        }
        text.push('\n');
    }
    text
}

/// The text without the elements of large constants, of which it has only digests.
pub fn snapshot(graph: &Graph) -> String {
    Printer::default().document(graph)
}

/// For people: the regions of a [`snapshot`], with even the constants that have names written where they are used.
impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut printer = Printer::default();
        self.regions.iter().try_for_each(|region| f.write_str(&printer.region(self, region, brief_spellings(region))))
    }
}

/// One operator for a message, with its values' own names. `constants` are those of the region.
pub fn line(graph: &Graph, region: &Region, constants: &[Option<&Tensor>], operator: &Operator) -> String {
    let spelling = |value: ValueId| constants[value.index()].map_or(Spelling::Name, Spelling::Inline);
    Printer::default().operator(graph, region, operator, spelling)
}

/// A constant's elements, or their digest, without its type.
pub fn constant(tensor: &Tensor) -> String {
    Printer::default().contents(tensor)
}

/// An operator's attributes, each as `name=value` or as a flag's name.
pub fn attributes(graph: &Graph, region: &Region, operator: &Operator) -> Vec<String> {
    fn word<T: PartialEq>(table: &[(&str, T)], value: &T) -> String {
        table.iter().find(|pair| pair.1 == *value).expect("the table is complete").0.into()
    }
    let dtype = operator.outputs.first().map_or(DType::F32, |&value| region[value].ty.dtype);
    let attribute = |(name, field): (&str, Field)| {
        let value = match field {
            Field::Flag(field, when) => return (*field == when).then(|| name.into()),
            Field::IgnoreNan(mode) => return (*mode == NanMode::Ignore).then(|| name.into()),
            Field::Dilation(values) if values.iter().all(|&value| value == 1) => return None,
            Field::Bytes(bytes) if bytes.is_empty() => return None,
            Field::Bytes(bytes) => encoded(bytes),
            Field::Int(value) => value.to_string(),
            Field::Ints(values) | Field::Dilation(values) => format!("{values:?}").replace(' ', ""),
            Field::Element(value) => constant(&Tensor::from_floats(TensorType::new(dtype, []), [*value])),
            Field::Type(dtype) => dtype.to_string(),
            Field::Rounding(mode) => word(&ROUNDING_MODES, mode),
            Field::Resize(mode) => word(&RESIZE_MODES, mode),
            Field::String(text) => quoted(text),
            Field::Region(callee) => format!("@{}", identifier(&graph[*callee].name)),
        };
        Some(format!("{name}={value}"))
    };
    fields(&mut operator.op.clone()).into_iter().filter_map(attribute).collect()
}

#[derive(Default)]
struct Printer<'a> {
    /// The large constants with their labels, in order of first mention.
    data: Vec<(String, &'a Tensor)>,
    /// Their places in `data`.
    places: HashMap<&'a Tensor, usize>,
    /// How many of them have each digest and type.
    alike: HashMap<(u32, &'a TensorType), usize>,
}

impl<'a> Printer<'a> {
    fn document(&mut self, graph: &'a Graph) -> String {
        graph
            .regions
            .iter()
            .fold(format!("{MAGIC} {VERSION}\n"), |text, region| text + &self.region(graph, region, spellings(region)))
    }

    fn region(&mut self, graph: &Graph, region: &'a Region, spellings: Vec<Spelling<'a>>) -> String {
        let spelling = |value: ValueId| spellings[value.index()];
        let inputs = list(region.inputs.iter().map(|&value| declaration(region, value, Spelling::Name)));
        let mut text = format!("region {}({inputs}) {{\n", identifier(&region.name));
        for value in region.value_ids() {
            let Some(variable) = &region[value].variable else { continue };
            let initial = variable.initial.as_ref().map(|tensor| format!(" = {}", self.contents(tensor)));
            let (declaration, name) = (declaration(region, value, Spelling::Name), quoted(&variable.name));
            text += &format!("  variable {declaration} {name}{}\n", initial.unwrap_or_default());
        }
        let mut current = "";
        for operator in region.operators.iter().filter(|operator| has_line(operator, &spellings)) {
            if std::mem::replace(&mut current, location(operator)) != current {
                text += &format!("  at {}\n", quoted(current));
            }
            text += &format!("    {}\n", self.operator(graph, region, operator, spelling));
        }
        let outputs = list(region.outputs.iter().map(|&value| reference(region, value, Spelling::Name)));
        text + format!("  return {outputs}").trim_end() + "\n}\n"
    }

    fn operator(
        &mut self,
        graph: &Graph,
        region: &Region,
        operator: &'a Operator,
        spelling: impl Fn(ValueId) -> Spelling<'a>,
    ) -> String {
        let Operator { op, inputs, outputs, .. } = operator;
        let results = list(outputs.iter().map(|&value| declaration(region, value, spelling(value))));
        let rank = outputs.first().map_or(0, |&value| region[value].ty.shape.rank());
        let operands = match op {
            Op::Const(tensor) => self.contents(tensor),
            _ => list(inputs.iter().enumerate().map(|(index, &value)| match spelling(value) {
                Spelling::Inline(tensor) => self.contents(tensor) + &suffix(tensor.ty(), implied_rank(op, index, rank)),
                spelling => reference(region, value, spelling),
            })),
        };
        let results = if results.is_empty() { "()" } else { &results };
        let call = format!("{results} = {}({operands})", op.name().to_lowercase());
        attributes(graph, region, operator).iter().fold(call, |line, attribute| line + " " + attribute)
    }

    fn contents(&mut self, tensor: &'a Tensor) -> String {
        let is_shape = tensor.dtype() == DType::Shape;
        match elements::filler(tensor) {
            Some(element) if !is_shape => elements::words(&element).concat(),
            _ if is_shape || tensor.shape().count() <= MAX_INLINE_ELEMENTS => {
                format!("[{}]", elements::words(tensor).join(", "))
            }
            _ => self.label(tensor),
        }
    }

    /// `#3cac72a6`, and `#3cac72a6_1` for other elements of the same type and digest.
    fn label(&mut self, tensor: &'a Tensor) -> String {
        let place = *self.places.entry(tensor).or_insert_with(|| {
            let digest = elements::digest(tensor);
            let alike = self.alike.entry((digest, tensor.ty())).or_default();
            self.data
                .push((if *alike == 0 { format!("#{digest:08x}") } else { format!("#{digest:08x}_{alike}") }, tensor));
            *alike += 1;
            self.data.len() - 1
        });
        self.data[place].0.clone()
    }
}

/// As much of an operand's type as does not go without saying.
fn suffix(ty: &TensorType, implied_rank: usize) -> String {
    match ty.dtype {
        DType::Shape => String::new(),
        dtype if ty.shape.count() == 1 && ty.shape.rank() == implied_rank => format!(":{dtype}"),
        _ => format!(":{ty}"),
    }
}

fn declaration(region: &Region, value: ValueId, spelling: Spelling) -> String {
    format!("{}: {}", reference(region, value, spelling), region[value].ty)
}

fn reference(region: &Region, value: ValueId, spelling: Spelling) -> String {
    match spelling {
        Spelling::Number(number) => format!("%{number}"),
        _ => format!("%{}", identifier(&region[value].name)),
    }
}

fn identifier(name: &str) -> String {
    let is_plain =
        name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_') && !name.bytes().all(|c| c.is_ascii_digit());
    if is_plain { name.into() } else { quoted(name) }
}

/// JSON's escapes, unlike Rust's, do not depend on a version of Unicode.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn encoded(bytes: &[u8]) -> String {
    format!("\"{}\"", BASE64_STANDARD.encode(bytes))
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
