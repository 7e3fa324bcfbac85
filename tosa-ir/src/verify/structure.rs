//! Rules on how values, operators and regions fit together.

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use tensor::{DType, Tensor, TensorType};

use super::{Faults, Operand, check_operator, rule};
use crate::{Graph, Op, Operator, Region, RegionId, Value};

pub(super) fn graph(graph: &Graph, faults: &mut Faults) {
    if faults.at(|| "the graph".into(), |faults| references(graph, faults)).is_none() {
        return;
    }
    let mut variables = HashMap::new();
    faults.in_each_region(graph, |region, faults| {
        values(region, &mut variables, faults);
        operators(graph, region, faults);
    });
}

/// What must hold before anything can be looked up by id or walked.
pub(super) fn references(graph: &Graph, faults: &mut Faults) -> Option<()> {
    rule!(faults, !graph.regions.is_empty(), UnknownName, "there is no region")?;
    let mut names = HashSet::new();
    for region in &graph.regions {
        let name = &region.name;
        rule!(faults, names.insert(name), DuplicateName, "two regions are named {name:?}");
        let uses = region.operators.iter().flat_map(|operator| operator.inputs.iter().chain(&operator.outputs));
        let holds = uses.chain(&region.inputs).chain(&region.outputs).all(|v| v.index() < region.values.len())
            && callees(region).all(|callee| callee.index() < graph.regions.len());
        rule!(faults, holds, UnknownName, "region {name:?} uses an id that does not exist")?;
    }
    rule!(faults, nesting(graph).is_some(), Cycle, "a region calls itself, directly or through others")
}

fn callees(region: &Region) -> impl Iterator<Item = RegionId> {
    region.operators.iter().flat_map(|operator| operator.op.regions())
}

/// How deep control flow nests below the entry region, unless regions are recursive.
pub(super) fn nesting(graph: &Graph) -> Option<usize> {
    let mut callers = vec![0; graph.regions.len()];
    graph.regions.iter().flat_map(callees).for_each(|callee| callers[callee.index()] += 1);
    let mut ready: Vec<usize> = (0..callers.len()).filter(|&region| callers[region] == 0).collect();
    let mut depths = vec![0; callers.len()];
    while let Some(region) = ready.pop() {
        for callee in callees(&graph.regions[region]).map(RegionId::index) {
            depths[callee] = depths[callee].max(depths[region] + 1);
            callers[callee] -= 1;
            if callers[callee] == 0 {
                ready.push(callee);
            }
        }
    }
    depths.into_iter().max().filter(|_| callers.iter().all(|&count| count == 0))
}

/// The type and the initial value of each, by name.
type Variables<'a> = HashMap<&'a str, (&'a TensorType, Option<&'a Tensor>)>;

fn values<'a>(region: &'a Region, variables: &mut Variables<'a>, faults: &mut Faults) {
    let (mut definitions, mut used) = (vec![0; region.values.len()], vec![false; region.values.len()]);
    let results = region.operators.iter().flat_map(|operator| &operator.outputs);
    results.chain(&region.inputs).for_each(|value| definitions[value.index()] += 1);
    let operands = region.operators.iter().flat_map(|operator| &operator.inputs);
    operands.chain(&region.outputs).for_each(|value| used[value.index()] = true);

    let mut names = HashSet::with_capacity(region.values.len());
    for ((value, definitions), used) in region.values.iter().zip(definitions).zip(used) {
        let Value { name, ty, variable } = value;
        let checks = |faults: &mut Faults| {
            rule!(faults, names.insert(name), DuplicateName, "another value has this name");
            rule!(faults, has_valid_extents(ty), Extent, "{ty} has an extent that is 0 or above 2^31 - 1");
            let Some(variable) = variable else {
                rule!(faults, definitions > 0 || !used, Undefined, "is used, but no input or operator defines it");
                rule!(faults, definitions < 2, Redefined, "is defined {definitions} times");
                return;
            };
            let allowed = matches!(ty.dtype, DType::I8 | DType::F16 | DType::F32);
            rule!(faults, allowed, Variable, "a variable holds i8, f16 or f32, found {}", ty.dtype);
            let (first, start) = variables.entry(&variable.name).or_insert((ty, None));
            rule!(faults, *first == ty, Variable, "variable {:?} is both {first} and {ty}", variable.name);
            if let Some(initial) = &variable.initial {
                rule!(faults, initial.ty() == ty, Data, "{ty} has an initial value of {}", initial.ty());
                let is_first = *start.get_or_insert(initial) == initial;
                rule!(faults, is_first, Variable, "variable {:?} has two initial values", variable.name);
            }
        };
        faults.at(|| format!("tensor {name:?}"), checks);
    }
}

/// The shape of a scalar is a value without elements.
fn has_valid_extents(ty: &TensorType) -> bool {
    ty.dtype == DType::Shape || ty.shape.iter().all(|extent| (1..=i32::MAX as usize).contains(extent))
}

fn operators(graph: &Graph, region: &Region, faults: &mut Faults) {
    if let Err(index) = region.schedule() {
        let place = || region.describe(&region.operators[index]);
        faults.at(place, |faults| rule!(faults, false, Cycle, "depends on its own result"));
    }
    let constants = region.constants();
    for operator in &region.operators {
        let inputs = Operand::of(operator, region, &constants);
        if !inputs.iter().all(|input| has_valid_extents(input.ty)) {
            continue;
        }
        let checks = |faults: &mut Faults| {
            check_operator(&operator.op, &inputs, &region.types(&operator.outputs), faults)?;
            context(graph, region, operator, faults)
        };
        faults.at(|| region.describe(operator), checks);
    }
}

/// The rules of operators that refer to a region or a variable.
fn context(graph: &Graph, region: &Region, operator: &Operator, faults: &mut Faults) -> Option<()> {
    let Operator { op, inputs, outputs, .. } = operator;
    let takes = |faults: &mut Faults, callee: RegionId, given: &[TensorType]| {
        let (name, declared) = (&graph[callee].name, graph[callee].types(&graph[callee].inputs));
        rule!(faults, declared == given, RegionSignature, "passes {given:?} to {name:?}, which takes {declared:?}")
    };
    let gives = |faults: &mut Faults, callee: RegionId, wanted: &[TensorType]| {
        let (name, declared) = (&graph[callee].name, graph[callee].types(&graph[callee].outputs));
        rule!(faults, declared == wanted, RegionSignature, "needs {wanted:?} from {name:?}, which gives {declared:?}")
    };
    let decides = |faults: &mut Faults, found: &[TensorType]| {
        let holds = matches!(found, [ty] if ty.dtype == DType::Bool && ty.shape.count() == 1);
        rule!(faults, holds, Condition, "the condition must be one bool, found {found:?}")
    };
    match *op {
        Op::CondIf { then_region, else_region } => {
            for branch in [then_region, else_region] {
                takes(faults, branch, &region.types(&inputs[1..]));
                gives(faults, branch, &region.types(outputs));
            }
            decides(faults, &region.types(&inputs[..1]))
        }
        Op::WhileLoop { condition, body } => {
            let (carried, results) = (region.types(inputs), region.types(outputs));
            rule!(faults, carried == results, RegionSignature, "starts from {carried:?} but gives {results:?}");
            takes(faults, condition, &carried);
            takes(faults, body, &carried);
            gives(faults, body, &carried);
            decides(faults, &graph[condition].types(&graph[condition].outputs))
        }
        // A file holds both in one field.
        Op::Const(ref tensor) => {
            let initial = region[outputs[0]].variable.as_ref().and_then(|variable| variable.initial.as_ref());
            let holds = initial.is_none_or(|initial| initial == tensor);
            rule!(faults, holds, Variable, "a constant cannot change a variable; write it with IDENTITY")
        }
        Op::Variable | Op::VariableWrite | Op::VariableRead => {
            let target = &region[if *op == Op::VariableRead { inputs[0] } else { outputs[0] }];
            rule!(faults, target.variable.is_some(), Variable, "{:?} is not a variable", target.name)
        }
        _ => Some(()),
    }
}
