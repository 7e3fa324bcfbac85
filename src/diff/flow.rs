//! A region's flow of data, in an order that depends on neither its names nor the order of its operators.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tensor::{Tensor, TensorType};
use tosa_ir::{Graph, Op, Operator, Region, RegionId, ValueId, text};

/// Where a value comes from. Inputs and variables are known by their place in the graph's interface.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source<'a> {
    Input(usize),
    /// What a variable holds when the region starts.
    State(usize),
    Constant(&'a Tensor),
    /// One of the results of a step.
    Result(usize, usize),
}

pub(super) struct Step<'a> {
    pub operator: &'a Operator,
    /// Its operands, then the variables that its regions may read.
    pub sources: Vec<Source<'a>>,
}

/// All of a step but its names, its regions, and which other steps it reads.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Signature<'a> {
    name: &'static str,
    attributes: Vec<String>,
    sources: Vec<Source<'a>>,
    /// Each with the variable that it is.
    results: Vec<(&'a TensorType, Option<usize>)>,
}

/// A graph with its variables numbered.
pub(super) struct Program<'a> {
    pub graph: &'a Graph,
    variables: HashMap<&'a str, usize>,
    /// Those that a called region may read or write.
    shared: BTreeSet<usize>,
}

pub(super) struct Flow<'a> {
    pub program: &'a Program<'a>,
    pub region: &'a Region,
    constants: Vec<Option<&'a Tensor>>,
    /// Depth first from the outputs, without constants and without what has no effect.
    pub steps: Vec<Step<'a>>,
    /// The outputs, then what each variable that is written holds at the end.
    pub ends: Vec<Source<'a>>,
}

impl<'a> Program<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let variables: HashMap<_, _> = graph.variables().into_iter().map(|(v, _)| v.name.as_str()).zip(0..).collect();
        let callees = graph.regions[1..].iter().flat_map(|region| &region.values);
        let shared = callees.filter_map(|value| Some(variables[value.variable.as_ref()?.name.as_str()])).collect();
        Self { graph, variables, shared }
    }

    fn variable(&self, region: &Region, value: ValueId) -> Option<usize> {
        Some(self.variables[region[value].variable.as_ref()?.name.as_str()])
    }

    pub fn flow(&'a self, region: RegionId) -> Flow<'a> {
        let (region, constants) = (&self.graph[region], self.graph[region].constants());
        let mut defined: Vec<_> = constants.iter().map(|constant| constant.map(Source::Constant)).collect();
        region.inputs.iter().enumerate().for_each(|(index, value)| defined[value.index()] = Some(Source::Input(index)));
        let mut written = BTreeMap::new();
        let state =
            |written: &BTreeMap<_, _>, variable| written.get(&variable).copied().unwrap_or(Source::State(variable));
        let read = |defined: &[Option<Source<'a>>], written: &_, value: ValueId| match self.variable(region, value) {
            Some(variable) => state(written, variable),
            None => defined[value.index()].expect("the graph is verified"),
        };

        let mut steps = Vec::new();
        for operator in region.schedule().expect("the graph is verified").into_iter().map(|at| &region.operators[at]) {
            let mut sources: Vec<_> = operator.inputs.iter().map(|&value| read(&defined, &written, value)).collect();
            match &operator.op {
                Op::Variable => continue,
                Op::Const(_) if constants[operator.outputs[0].index()].is_some() => continue,
                Op::Const(tensor) => sources.push(Source::Constant(tensor)),
                Op::CondIf { .. } | Op::WhileLoop { .. } => {
                    for (&variable, index) in self.shared.iter().zip(operator.outputs.len()..) {
                        sources.push(state(&written, variable));
                        written.insert(variable, Source::Result(steps.len(), index));
                    }
                }
                _ => {}
            }
            for (index, &value) in operator.outputs.iter().enumerate() {
                defined[value.index()] = Some(Source::Result(steps.len(), index));
                written.extend(self.variable(region, value).zip(defined[value.index()]));
            }
            steps.push(Step { operator, sources });
        }
        let outputs = region.outputs.iter().map(|&value| read(&defined, &written, value));
        let ends = outputs.chain(written.values().copied()).collect();
        Flow { program: self, region, constants, steps, ends }.sorted()
    }
}

impl<'a> Flow<'a> {
    fn sorted(self) -> Self {
        let producer = |source: &Source| if let Source::Result(step, _) = *source { Some(step) } else { None };
        let may_act = |&step: &usize| self.steps[step].operator.op.is_opaque();
        let roots = self.ends.iter().filter_map(producer).chain((0..self.steps.len()).filter(may_act));
        let mut stack: Vec<(usize, bool)> = roots.rev().map(|step| (step, false)).collect();
        let (mut places, mut order) = (vec![None; self.steps.len()], Vec::new());
        while let Some((step, is_ready)) = stack.pop() {
            if is_ready {
                places[step] = Some(order.len());
                order.push(&self.steps[step]);
            } else if places[step].is_none() {
                stack.push((step, true));
                stack.extend(self.steps[step].sources.iter().rev().filter_map(producer).map(|step| (step, false)));
            }
        }
        let moved = |sources: &[Source<'a>]| {
            let place = |step: usize| places[step].expect("what is read is kept");
            sources.iter().map(|source| source.with_step(place)).collect()
        };
        let steps = order.iter().map(|step| Step { operator: step.operator, sources: moved(&step.sources) }).collect();
        Self { steps, ends: moved(&self.ends), ..self }
    }

    pub fn signature(&self, Step { operator, sources }: &Step<'a>) -> Signature<'a> {
        let Self { program, region, .. } = *self;
        let is_call = !operator.op.regions().is_empty();
        Signature {
            name: operator.op.name(),
            attributes: if is_call { Vec::new() } else { text::attributes(program.graph, region, operator) },
            sources: sources.iter().map(|source| source.with_step(|_| 0)).collect(),
            results: operator
                .outputs
                .iter()
                .map(|&value| (&region[value].ty, program.variable(region, value)))
                .collect(),
        }
    }

    pub fn line(&self, operator: &Operator) -> String {
        text::line(self.program.graph, self.region, &self.constants, operator)
    }
}

impl Source<'_> {
    pub fn with_step(self, renumber: impl Fn(usize) -> usize) -> Self {
        if let Self::Result(step, index) = self { Self::Result(renumber(step), index) } else { self }
    }
}
