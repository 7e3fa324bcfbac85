//! A node for each operator that is not a constant, with a frame around those of one layer.

use std::collections::HashSet;

use tosa_ir::{Graph, Op, Operator, Region, RegionId, ValueId, text};

use super::{Diagram, Family, Frame, Node, Part, Port, elements, scope_within};

impl Diagram {
    /// The graph must be verified.
    pub fn of_tosa(graph: &Graph) -> Self {
        let (mut parts, mut regions) = (Vec::new(), vec![(RegionId::MAIN, String::new())]);
        let mut seen = HashSet::new();
        while let Some((id, scope)) = regions.get(parts.len()).cloned() {
            let region = &graph[id];
            let mut drawing = Drawing::new(region, scope);
            drawing.part.title = if id == RegionId::MAIN { String::new() } else { region.name.clone() };
            let states = region.value_ids().filter(|&value| region[value].variable.is_some());
            region.inputs.iter().for_each(|&value| drawing.boundary("input", value));
            states.for_each(|value| drawing.boundary("variable", value));
            for index in region.schedule().expect("the graph is verified") {
                let operator = &region.operators[index];
                let Some(link) = drawing.operator(graph, operator) else { continue };
                let callees = operator.op.regions().into_iter().enumerate().filter(|&(_, callee)| seen.insert(callee));
                regions.extend(callees.map(|(index, callee)| (callee, scope_within(link, index))));
            }
            region.outputs.iter().for_each(|&value| drawing.boundary("output", value));
            parts.push(drawing.part);
        }
        Self { noun: "TOSA operators", parts }
    }
}

struct Drawing<'a> {
    region: &'a Region,
    scope: String,
    part: Part,
    /// By value: the node that last wrote it.
    sources: Vec<Option<usize>>,
    /// By value.
    constants: Vec<Option<String>>,
}

impl<'a> Drawing<'a> {
    fn new(region: &'a Region, scope: String) -> Self {
        let constants = region.constants().into_iter().map(|constant| constant.map(elements)).collect();
        Self { region, scope, part: Part::default(), sources: vec![None; region.values.len()], constants }
    }

    fn boundary(&mut self, kind: &str, value: ValueId) {
        let (name, ty, is_output) = (&self.region[value].name, &self.region[value].ty, kind == "output");
        let (port, link) = (vec![self.port(value, None)], format!("{}{name}", self.scope));
        let (inputs, outputs) = if is_output { (port, Vec::new()) } else { (Vec::new(), port) };
        let node = self.part.push(Node {
            kind: kind.into(),
            name: name.clone(),
            link,
            bytes: if is_output { 0 } else { ty.bytes() },
            family: Family::Boundary,
            is_named: true,
            ty: ty.to_string(),
            parameters: Vec::new(),
            inputs,
            outputs,
        });
        if !is_output {
            self.sources[value.index()] = Some(node);
        }
    }

    /// The link of the operator's node, if it gets one.
    fn operator(&mut self, graph: &Graph, operator: &Operator) -> Option<&str> {
        let (Operator { op, inputs, outputs, location }, region) = (operator, self.region);
        let first = outputs.first().map(|&value| &region[value]);
        if *op == Op::Variable || outputs.iter().any(|value| self.constants[value.index()].is_some()) {
            return None;
        }
        let attribute = |text: String| match text.split_once('=') {
            Some((name, value)) => (name.into(), value.into()),
            None => (text, "true".into()),
        };
        let roles = operand_names(op);
        let node = self.part.push(Node {
            kind: op.name().to_lowercase(),
            name: first.map(|value| value.name.clone()).unwrap_or_default(),
            link: self.scope.clone() + &location.clone().unwrap_or_else(|| region.describe(operator)),
            bytes: outputs.iter().fold(0, |bytes, &value| region[value].ty.bytes().saturating_add(bytes)),
            family: family(op),
            is_named: first.is_some_and(|value| value.variable.is_some()),
            ty: first.map(|value| value.ty.to_string()).unwrap_or_default(),
            parameters: text::attributes(graph, region, operator).into_iter().map(attribute).collect(),
            inputs: inputs.iter().enumerate().map(|(at, &value)| self.port(value, roles.get(at).copied())).collect(),
            outputs: outputs.iter().map(|&value| Port { source: None, ..self.port(value, None) }).collect(),
        });
        outputs.iter().for_each(|value| self.sources[value.index()] = Some(node));
        match (self.part.frames.last_mut(), location) {
            (Some(frame), Some(label)) if frame.label == *label && frame.nodes.end == node => frame.nodes.end += 1,
            (_, Some(label)) => self.part.frames.push(Frame { label: label.clone(), nodes: node..node + 1 }),
            (_, None) => {}
        }
        Some(&self.part.nodes[node].link)
    }

    /// A constant goes by its role, which says more than its name.
    fn port(&self, value: ValueId, role: Option<&str>) -> Port {
        let (own, constant) = (&self.region[value], &self.constants[value.index()]);
        let name = role.filter(|_| constant.is_some()).unwrap_or(&own.name).into();
        Port {
            name,
            facts: [own.ty.to_string()].into_iter().chain(constant.clone()).collect(),
            source: self.sources[value.index()],
        }
    }
}

fn operand_names(op: &Op) -> &'static [&'static str] {
    match op {
        Op::Conv2d(_) | Op::Conv3d(_) | Op::DepthwiseConv2d(_) | Op::TransposeConv2d(_) => {
            &["input", "weight", "bias", "input_zp", "weight_zp"]
        }
        Op::AvgPool2d { .. } | Op::Negate => &["input", "input_zp", "output_zp"],
        Op::MatMul => &["A", "B", "A_zp", "B_zp"],
        Op::Binary(_) | Op::Mul => &["input1", "input2", "shift"],
        Op::Table => &["input", "table"],
        Op::Pad => &["input", "padding", "pad_const"],
        Op::Reshape => &["input", "shape"],
        Op::Slice => &["input", "start", "size"],
        Op::Tile => &["input", "multiples"],
        Op::Gather | Op::Scatter => &["values", "indices", "input"],
        Op::Resize(_) => &["input", "scale", "offset", "border"],
        Op::Rescale(_) => &["input", "multiplier", "shift", "input_zp", "output_zp"],
        _ => &[],
    }
}

#[rustfmt::skip]
fn family(op: &Op) -> Family {
    use Op::*;
    match op {
        Conv2d(_) | Conv3d(_) | DepthwiseConv2d(_) | TransposeConv2d(_) | MatMul | Fft2d { .. } | Rfft2d { .. } => {
            Family::Product
        }
        ArgMax { .. } | AvgPool2d { .. } | MaxPool2d { .. } | Reduce { .. } => Family::Reduction,
        Clamp { .. } | Unary(_) | Binary(_) | Mul | Table | Negate | Select => Family::Elementwise,
        Cast | Rescale(_) => Family::Conversion,
        Concat { .. } | Pad | Reshape | Reverse { .. } | Slice | Tile | Transpose { .. } | Gather | Scatter | Resize(_)
        | Const(_) | Identity => Family::Movement,
        Custom(_) | CondIf { .. } | WhileLoop { .. } | Variable | VariableWrite | VariableRead => Family::Control,
    }
}
