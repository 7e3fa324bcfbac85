//! Plans a TOSA graph onto the SIMD kernels. An operator that has none for its types or operands is computed by
//! the reference, as one step of the plan.

mod elementwise;
mod fourier;
mod operators;

use std::sync::Arc;

use tensor::TensorType;
use tosa_ir::{Graph, Op, Operator, Region, RegionId, ValueId};

use crate::plan::{Draft, NodeId, Plan, Routine};
use crate::reference::{self, Machine};
use crate::session::Engine;
use crate::{Executable, LoadError, Options};

/// Prepares a graph to be run by the interpreter.
pub fn load(graph: Arc<Graph>, options: &Options) -> Result<Executable, LoadError> {
    let machine = Machine::new(graph, options)?;
    let interface = machine.interface();
    let variable_types = interface.variables.iter().map(|(port, _)| port.ty.clone()).collect();
    let mut planner = Planner { machine: &machine, variable_types, plans: vec![None; machine.graph.regions.len()] };
    let plan = planner.plan(RegionId::MAIN)?;
    Ok(Executable::new(interface, Engine::Interpreter(plan, machine), options))
}

/// Every region's plan takes all variables after its inputs, and gives them back after its outputs.
struct Planner<'a> {
    machine: &'a Machine,
    variable_types: Vec<TensorType>,
    /// By region.
    plans: Vec<Option<Arc<Plan>>>,
}

/// The nodes that hold a region's values, and the variables, at one point of the region.
struct Scope<'a> {
    machine: &'a Machine,
    region: &'a Region,
    values: Vec<Option<NodeId>>,
    variables: Vec<NodeId>,
}

impl Planner<'_> {
    fn plan(&mut self, id: RegionId) -> Result<Plan, LoadError> {
        let (machine, region) = (self.machine, &self.machine.graph[id]);
        let mut draft = Draft::new(machine.options.isa);
        draft.runs_once = machine.options.runs_once && id == RegionId::MAIN;
        let inputs = region.types(&region.inputs).into_iter().map(|ty| draft.input(ty)).collect();
        let variables = self.variable_types.iter().map(|ty| draft.input(ty.clone())).collect();
        let mut scope = Scope { machine, region, values: vec![None; region.values.len()], variables };
        scope.write(&region.inputs, inputs);
        for operator in machine.schedules[id.index()].iter().map(|&index| &region.operators[index]) {
            let results = self.operator(&mut draft, &mut scope, operator)?;
            scope.write(&operator.outputs, results);
        }
        let outputs = scope.read(&region.outputs).into_iter().chain(scope.variables);
        let outputs = outputs.map(|node| (node, draft.ty(node).clone())).collect();
        draft.compile(outputs, &machine.options)
    }

    fn operator(
        &mut self,
        draft: &mut Draft,
        scope: &mut Scope,
        operator: &Operator,
    ) -> Result<Vec<NodeId>, LoadError> {
        let (mut inputs, mut results) = (scope.read(&operator.inputs), scope.region.types(&operator.outputs));
        let control = match &operator.op {
            Op::Variable => return Ok(Vec::new()),
            Op::Const(values) => return Ok(vec![draft.constant(values.clone())]),
            &Op::CondIf { then_region, else_region } => {
                Some(Routine::Branch([self.callee(then_region)?, self.callee(else_region)?]))
            }
            &Op::WhileLoop { condition, body } => {
                Some(Routine::Loop { condition: self.callee(condition)?, body: self.callee(body)? })
            }
            _ => None,
        };
        let place = scope.region.describe(operator);
        draft.locate(&place, operator.location.as_deref().unwrap_or(&place));
        if let Some(routine) = control {
            inputs.extend(&scope.variables);
            results.extend(self.variable_types.iter().cloned());
            let mut nodes = draft.routine(routine, &inputs, results);
            scope.variables = nodes.split_off(operator.outputs.len());
            return Ok(nodes);
        }
        if let [result] = &results[..]
            && let Some(node) = operators::translate(draft, &operator.op, &inputs, result)
        {
            return Ok(vec![draft.reshape(node, &result.shape)]);
        }
        let (op, options, types) = (operator.op.clone(), self.machine.options.clone(), results.clone());
        let function = move |inputs: &[_]| {
            // A local bound on the error rules out the fast order of sums.
            let fast = match op {
                Op::Fft2d { inverse, local_bound: false } => fourier::transform(inputs, inverse, &types[0]),
                Op::Rfft2d { local_bound: false } => fourier::transform(inputs, false, &types[0]),
                _ => None,
            };
            fast.map_or_else(|| reference::evaluate(&op, inputs, &types, &options, &|| place.clone()), Ok)
        };
        Ok(draft.routine(Routine::Function(Box::new(function)), &inputs, results))
    }

    fn callee(&mut self, id: RegionId) -> Result<Arc<Plan>, LoadError> {
        if let Some(plan) = &self.plans[id.index()] {
            return Ok(plan.clone());
        }
        let plan = Arc::new(self.plan(id)?);
        Ok(self.plans[id.index()].insert(plan).clone())
    }
}

impl Scope<'_> {
    fn read(&self, values: &[ValueId]) -> Vec<NodeId> {
        let read = |&value: &ValueId| match self.machine.variable_index(self.region, value) {
            Some(variable) => self.variables[variable],
            None => self.values[value.index()].expect("verified to be defined"),
        };
        values.iter().map(read).collect()
    }

    fn write(&mut self, values: &[ValueId], nodes: Vec<NodeId>) {
        for (&value, node) in values.iter().zip(nodes) {
            match self.machine.variable_index(self.region, value) {
                Some(variable) => self.variables[variable] = node,
                None => self.values[value.index()] = Some(node),
            }
        }
    }
}
