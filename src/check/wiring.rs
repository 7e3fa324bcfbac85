//! How the operators of a TOSA graph's main region connect, and the graphs that can be cut from it.

use std::collections::{HashMap, HashSet};

use tosa_ir::{Builder, Graph, Op, Operator, Region, Value, ValueId};

pub(crate) struct Wiring<'a> {
    pub graph: &'a Graph,
    pub main: &'a Region,
    /// In an order to run them in. Positions in it stand for operators.
    pub operators: Vec<&'a Operator>,
    /// By value.
    links: Vec<Links>,
}

#[derive(Clone)]
struct Links {
    /// Variables have none.
    producer: Option<usize>,
    readers: Vec<usize>,
    root: ValueId,
    dependence: Dependence,
}

/// What a value changes with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dependence {
    Nothing,
    State,
    Inputs,
}

impl<'a> Wiring<'a> {
    /// The graph must be valid.
    pub fn new(graph: &'a Graph) -> Self {
        let main = graph.main();
        let schedule = main.schedule().expect("a valid graph has no cycle");
        let operators: Vec<&Operator> = schedule.into_iter().map(|index| &main.operators[index]).collect();
        let unlinked = |root| Links { producer: None, readers: Vec::new(), root, dependence: Dependence::State };
        let mut links: Vec<Links> = main.value_ids().map(unlinked).collect();
        main.inputs.iter().for_each(|input| links[input.index()].dependence = Dependence::Inputs);
        for (position, Operator { op, inputs, outputs, .. }) in operators.iter().enumerate() {
            inputs.iter().for_each(|input| links[input.index()].readers.push(position));
            let least = if op.regions().is_empty() { Dependence::Nothing } else { Dependence::State };
            let dependence = inputs.iter().map(|input| links[input.index()].dependence).fold(least, Ord::max);
            let is_view = matches!(op, Op::Reshape | Op::Identity) && main[inputs[0]].variable.is_none();
            for &output in outputs.iter().filter(|&&output| main[output].variable.is_none()) {
                let root = if is_view { links[inputs[0].index()].root } else { output };
                links[output.index()] = Links { producer: Some(position), readers: Vec::new(), root, dependence };
            }
        }
        Self { graph, main, operators, links }
    }

    /// The value whose elements this one has, through any RESHAPE and IDENTITY. Producers join reshapes, so only a
    /// root is sure to be what the next layer reads.
    pub fn root(&self, value: ValueId) -> ValueId {
        self.links[value.index()].root
    }

    pub fn producer(&self, value: ValueId) -> Option<&'a Operator> {
        self.links[value.index()].producer.map(|position| self.operators[position])
    }

    pub(super) fn readers(&self, value: ValueId) -> impl Iterator<Item = &'a Operator> {
        self.links[value.index()].readers.iter().map(|&position| self.operators[position])
    }

    pub(super) fn dependence(&self, value: ValueId) -> Dependence {
        self.links[value.index()].dependence
    }

    pub fn is_constant(&self, value: ValueId) -> bool {
        self.dependence(value) == Dependence::Nothing
    }

    /// The positions, in order, of the operators that compute `targets` from known values.
    pub(super) fn leading_to(&self, targets: &[ValueId], is_known: impl Fn(ValueId) -> bool) -> Vec<usize> {
        let (mut seen, mut open) = (HashSet::new(), targets.to_vec());
        while let Some(value) = open.pop() {
            if let Some(position) = self.links[value.index()].producer.filter(|_| !is_known(value))
                && seen.insert(position)
            {
                open.extend(&self.operators[position].inputs);
            }
        }
        let mut positions: Vec<usize> = seen.into_iter().collect();
        positions.sort_unstable();
        positions
    }

    /// The graph with `observed` after its outputs.
    pub fn observing(&self, observed: impl IntoIterator<Item = ValueId>) -> Graph {
        let mut graph = self.graph.clone();
        graph.regions[0].outputs.extend(observed);
        graph
    }

    /// Gives each of `cuts` a new input of the graph, which its readers take instead.
    pub(super) fn cut(mut graph: Graph, cuts: &[ValueId]) -> Graph {
        let main = &mut graph.regions[0];
        let taken: HashSet<String> = main.values.iter().map(|value| value.name.clone()).collect();
        let names = (0..).map(|number| format!("given{number}")).filter(|name| !taken.contains(name));
        let mut given = HashMap::new();
        for (&cut, name) in cuts.iter().zip(names) {
            let input = ValueId::new(main.values.len());
            main.values.push(Value { name, ty: main[cut].ty.clone(), variable: None });
            main.inputs.push(input);
            given.insert(cut, input);
        }
        for operand in main.operators.iter_mut().flat_map(|operator| &mut operator.inputs) {
            *operand = *given.get(operand).unwrap_or(operand);
        }
        graph
    }

    /// Copies the operators that compute `targets` from constants and from the values that have `copies` already.
    /// Fails if they need anything else.
    pub(super) fn copy(
        &self,
        builder: &mut Builder,
        mut copies: HashMap<ValueId, ValueId>,
        targets: &[ValueId],
    ) -> Option<Vec<ValueId>> {
        let copies_of = |copies: &HashMap<_, _>, values: &[ValueId]| -> Option<Vec<ValueId>> {
            values.iter().map(|value| copies.get(value).copied()).collect()
        };
        for position in self.leading_to(targets, |value| copies.contains_key(&value)) {
            let Operator { op, inputs, outputs, location } = self.operators[position];
            location.iter().for_each(|location| builder.locate(location));
            let results = match op {
                Op::Const(tensor) => vec![builder.constant(tensor.clone())],
                _ => builder.push_declared(op.clone(), &copies_of(&copies, inputs)?, &self.main.types(outputs)).ok()?,
            };
            for (&output, result) in outputs.iter().zip(results) {
                builder.name(result, &self.main[output].name);
                copies.entry(output).or_insert(result);
            }
        }
        copies_of(&copies, targets)
    }

    /// The graph of a region that operators were copied to.
    pub(super) fn with_main(&self, main: Region) -> Graph {
        let calls = main.operators.iter().any(|operator| !operator.op.regions().is_empty());
        let callees = self.graph.regions[1..].iter().filter(|_| calls).cloned();
        let main = Region { name: self.main.name.clone(), ..main };
        Graph { regions: std::iter::once(main).chain(callees).collect() }
    }
}
