//! Compares two TOSA graphs by structure.
//!
//! Each region's operators are put in an order that only the flow of data decides, and the two orders are lined up:
//! first the operators that are alike, then between those the ones of one kind. Graphs are the same if all are alike
//! and connected alike.

pub(crate) mod align;
mod flow;

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

use flow::{Flow, Program, Source};
use serde::Serialize;
use tensor::Tensor;
use tosa_ir::{Graph, Region, RegionId, ValueId, text};

/// An operator, or a part of a graph's interface, that is not the same in two graphs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// `None` if only the second graph has it.
    pub before: Option<Statement>,
    /// `None` if only the first graph has it.
    pub after: Option<Statement>,
    /// What the two statements may not show.
    pub notes: Vec<String>,
}

/// A line of TOSA text, and where it is.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Statement {
    /// The region's name.
    pub region: String,
    /// The layer, in a graph that tosakit lowered.
    pub location: Option<String>,
    /// The line itself.
    pub text: String,
}

/// How two verified graphs differ, other than in names, locations, the order of operators, the sharing of constants, and
/// operators that have no effect. Inputs, outputs and variables are compared in order.
pub fn diff(before: &Graph, after: &Graph) -> Vec<Change> {
    let (programs, mut changes) = ([before, after].map(Program::new), variables([before, after]));
    let mut waiting = vec![[RegionId::MAIN; 2]];
    let mut seen = HashSet::new();
    while let Some(regions) = waiting.pop() {
        if seen.insert(regions) {
            let pairing = Pairing::new([0, 1].map(|side| programs[side].flow(regions[side])));
            changes.extend(pairing.changes());
            waiting.extend(pairing.callees().into_iter().rev());
        }
    }
    changes
}

fn variables(graphs: [&Graph; 2]) -> Vec<Change> {
    let lists = graphs.map(Graph::variables);
    let change = |index: usize| {
        let pair = lists.each_ref().map(|list| list.get(index));
        let [a, b] = pair.map(|entry| entry.map(|(variable, ty)| (ty, &variable.initial)));
        let [before, after] = [0, 1].map(|side| {
            let (variable, ty) = pair[side]?;
            let initial = variable.initial.as_ref().map(|tensor| format!(" = {}", text::constant(tensor)));
            let text = format!("variable {:?}: {ty}{}", variable.name, initial.unwrap_or_default());
            Some(statement(graphs[side].main(), None, text))
        });
        (a != b).then_some(Change { before, after, notes: Vec::new() })
    };
    (0..lists[0].len().max(lists[1].len())).filter_map(change).collect()
}

/// The steps of two regions, lined up.
struct Pairing<'a> {
    flows: [Flow<'a>; 2],
    /// A step of either flow, or of both.
    rows: Vec<[Option<usize>; 2]>,
    /// By side and step: its partner.
    partners: [Vec<Option<usize>>; 2],
}

impl<'a> Pairing<'a> {
    fn new(flows: [Flow<'a>; 2]) -> Self {
        let apart = |[left, right]: [Range<usize>; 2]| {
            left.map(|step| [Some(step), None]).chain(right.map(|step| [None, Some(step)])).collect()
        };
        let by_kind = |ranges: [Range<usize>; 2]| {
            let [left, right] =
                [0, 1].map(|side| flows[side].steps[ranges[side].clone()].iter().map(|step| step.operator.op.name()));
            align::rows(ranges, align::hunks(left, right), apart)
        };
        let [left, right] = flows.each_ref().map(|flow| flow.steps.iter().map(|step| flow.signature(step)));
        let rows = align::rows(flows.each_ref().map(|flow| 0..flow.steps.len()), align::hunks(left, right), by_kind);
        let partners =
            [0, 1].map(|side| rows.iter().filter(|row| row[side].is_some()).map(|row| row[1 - side]).collect());
        Self { flows, rows, partners }
    }

    fn changes(&self) -> Vec<Change> {
        let regions = self.flows.each_ref().map(|flow| flow.region);
        let interface = |keyword: &str, values: fn(&Region) -> &[ValueId], notes: Vec<String>| {
            let [a, b] = regions.map(|region| region.types(values(region)));
            let [before, after] = regions.map(|region| {
                let typed = |&value: &ValueId| format!("{:?}: {}", region[value].name, region[value].ty);
                let list: Vec<_> = values(region).iter().map(typed).collect();
                Some(statement(region, None, format!("{keyword} {}", list.join(", "))))
            });
            (a != b || !notes.is_empty()).then_some(Change { before, after, notes })
        };
        let inputs = interface("inputs", |region| &region.inputs, Vec::new());
        let ends = self.notes("output", regions[0].outputs.len(), self.flows.each_ref().map(|flow| &flow.ends[..]));
        let outputs = interface("outputs", |region| &region.outputs, ends);
        inputs.into_iter().chain(self.rows.iter().filter_map(|&row| self.change(row))).chain(outputs).collect()
    }

    fn change(&self, row: [Option<usize>; 2]) -> Option<Change> {
        let steps = [0, 1].map(|side| Some(&self.flows[side].steps[row[side]?]));
        let mut notes = Vec::new();
        if let [Some(a), Some(b)] = steps {
            notes = self.notes("operand", a.operator.inputs.len(), [&a.sources, &b.sources]);
            if notes.is_empty() && self.flows[0].signature(a) == self.flows[1].signature(b) {
                return None;
            }
        }
        let [before, after] = [0, 1].map(|side| {
            let (flow, operator) = (&self.flows[side], steps[side]?.operator);
            Some(statement(flow.region, operator.location.clone(), flow.line(operator)))
        });
        Some(Change { before, after, notes })
    }

    /// On each source that differs. The first `count` are called `role`, and the rest are variables.
    fn notes(&self, role: &str, count: usize, [before, after]: [&[Source]; 2]) -> Vec<String> {
        let is_unpaired = |side: usize, source: Source| matches!(source, Source::Result(step, _) if self.partners[side][step].is_none());
        let note = |(index, (&a, &b)): (usize, (&Source, &Source))| {
            let remark = match (a, b) {
                // An operator that only one graph has is a change already.
                _ if is_unpaired(0, a) || is_unpaired(1, b) => return None,
                _ if a.with_step(|step| self.partners[0][step].unwrap_or(step)) == b => return None,
                (Source::Constant(a), Source::Constant(b)) => elements(a, b),
                _ => "comes from elsewhere".into(),
            };
            Some(if index < count { format!("{role} {index} {remark}") } else { format!("a variable {remark}") })
        };
        before.iter().zip(after).enumerate().filter_map(note).collect()
    }

    fn callees(&self) -> Vec<[RegionId; 2]> {
        let regions = |side: usize, step: Option<usize>| {
            step.map(|step| self.flows[side].steps[step].operator.op.regions()).unwrap_or_default()
        };
        self.rows.iter().flat_map(|&[a, b]| regions(0, a).into_iter().zip(regions(1, b)).map(Into::into)).collect()
    }
}

fn statement(region: &Region, location: Option<String>, text: String) -> Statement {
    Statement { region: region.name.clone(), location, text }
}

/// How two unequal constants differ.
fn elements(before: &Tensor, after: &Tensor) -> String {
    if before.ty() != after.ty() {
        return format!("was {} and is {}", before.ty(), after.ty());
    }
    let pairs = before.bytes().chunks(before.dtype().size()).zip(after.bytes().chunks(after.dtype().size()));
    let mut differing = pairs.enumerate().filter(|(_, (a, b))| a != b).map(|(at, _)| at);
    let (first, count) = (differing.next().unwrap_or_default(), 1 + differing.count());
    let [a, b] = [before, after].map(|tensor| text::constant(&Tensor::assemble([].into(), &[tensor], |_| (0, first))));
    match before.shape().count() {
        1 => format!("was {a} and is {b}"),
        all => format!("differs in {count} of {all} elements; element {first} was {a} and is {b}"),
    }
}

impl Change {
    /// `at "layer" in region "body"`, by the second graph unless only the first has a location.
    pub fn place(&self) -> String {
        match self.after.iter().chain(&self.before).min_by_key(|statement| statement.location.is_none()) {
            Some(Statement { region, location: Some(layer), .. }) if region == "main" => format!("at {layer:?}"),
            Some(Statement { region, location: Some(layer), .. }) => format!("at {layer:?} in region {region:?}"),
            Some(Statement { region, .. }) => format!("in region {region:?}"),
            None => String::new(),
        }
    }
}

/// A line for each side, marked `-` and `+`, and one for each note.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.before.iter().try_for_each(|before| writeln!(f, "- {}", before.text))?;
        self.after.iter().try_for_each(|after| writeln!(f, "+ {}", after.text))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "  {note}"))
    }
}
