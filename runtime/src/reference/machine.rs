//! Regions, control flow and variables.

use std::sync::Arc;

use foldhash::HashMap;
use tensor::{MAX_TENSOR_BYTES, Tensor};
use tosa_ir::verify::Level;
use tosa_ir::{Graph, Op, Operator, Region, RegionId, ValueId};

use crate::plan::IterationBudget;
use crate::session::Interface;
use crate::{LoadError, Options, Port, RunError};

/// A graph that is known to be valid and within limits.
pub(crate) struct Machine {
    pub graph: Arc<Graph>,
    /// By region: its operators in an order to run them in.
    pub schedules: Vec<Vec<usize>>,
    /// Each variable's position, by name.
    variables: HashMap<String, usize>,
    pub options: Arc<Options>,
}

impl Machine {
    pub fn new(graph: Arc<Graph>, options: &Options) -> Result<Self, LoadError> {
        graph.verify()?;
        Level::None.check(&graph)?;
        for region in &graph.regions {
            if let Some(value) = region.values.iter().find(|value| value.ty.bytes() > MAX_TENSOR_BYTES) {
                let what = format!("tensor {:?}", value.name);
                return Err(LoadError::TooLarge { what, bytes: value.ty.bytes(), limit: MAX_TENSOR_BYTES });
            }
            for operator in &region.operators {
                if let Op::Custom(custom) = &operator.op
                    && options.custom(custom).is_none()
                {
                    let (domain, name) = (custom.domain_name.clone(), custom.operator_name.clone());
                    return Err(LoadError::UnknownCustom { place: region.describe(operator), domain, name });
                }
            }
        }
        Ok(Self {
            schedules: graph
                .regions
                .iter()
                .map(|region| region.schedule().expect("verified to have no cycle"))
                .collect(),
            variables: graph.variables().into_iter().map(|(variable, _)| variable.name.clone()).zip(0..).collect(),
            options: Arc::new(options.clone()),
            graph,
        })
    }

    pub fn interface(&self) -> Interface {
        let main = self.graph.main();
        let variables = self.graph.variables().into_iter();
        Interface {
            inputs: Port::of_tosa(main, &main.inputs),
            outputs: Port::of_tosa(main, &main.outputs),
            variables: variables
                .map(|(v, ty)| (Port { name: v.name.clone(), ty: ty.clone() }, v.initial.clone()))
                .collect(),
        }
    }

    /// The most that the computed tensors of any one region take at a time.
    pub fn peak_bytes(&self) -> usize {
        let mut peak = 0;
        for (region, schedule) in self.graph.regions.iter().zip(&self.schedules) {
            let (mut reads, mut held, mut live) = (reads(region), vec![0; region.values.len()], 0);
            let operators = schedule.iter().map(|&index| &region.operators[index]);
            for operator in operators.filter(|operator| !matches!(operator.op, Op::Const(_))) {
                for &result in &operator.outputs {
                    held[result.index()] = region[result].ty.bytes();
                    live += held[result.index()];
                }
                peak = peak.max(live);
                operator.inputs.iter().for_each(|value| reads[value.index()] -= 1);
                for value in operator.inputs.iter().chain(&operator.outputs).filter(|value| reads[value.index()] == 0) {
                    live -= std::mem::take(&mut held[value.index()]);
                }
            }
        }
        peak
    }

    /// The position among the variables of the one that a value stands for, if it does.
    pub fn variable_index(&self, region: &Region, value: ValueId) -> Option<usize> {
        let variable = region[value].variable.as_ref()?;
        self.variables.get(&variable.name).copied()
    }

    /// Changes `state` only if it succeeds.
    pub fn run(&self, inputs: &[Tensor], state: &mut Vec<Option<Tensor>>) -> Result<Vec<Tensor>, RunError> {
        let mut run = Run { machine: self, state: state.clone(), budget: self.options.max_iterations.into() };
        let outputs = run.call(RegionId::MAIN, inputs.to_vec())?;
        *state = run.state;
        Ok(outputs)
    }
}

/// How often each value is read.
fn reads(region: &Region) -> Vec<usize> {
    let mut reads = vec![0; region.values.len()];
    let operands = region.operators.iter().flat_map(|operator| &operator.inputs);
    operands.chain(&region.outputs).for_each(|value| reads[value.index()] += 1);
    reads
}

struct Run<'a> {
    machine: &'a Machine,
    state: Vec<Option<Tensor>>,
    budget: IterationBudget,
}

/// The values of one call of a region.
struct Frame<'a> {
    region: &'a Region,
    values: Vec<Option<Tensor>>,
    /// How often each value is still to be read; it is dropped after the last time.
    reads: Vec<usize>,
}

impl Run<'_> {
    fn call(&mut self, id: RegionId, inputs: Vec<Tensor>) -> Result<Vec<Tensor>, RunError> {
        let region = &self.machine.graph[id];
        let mut frame = Frame { region, values: vec![None; region.values.len()], reads: reads(region) };
        self.write(&mut frame, &region.inputs, inputs);
        for operator in self.machine.schedules[id.index()].iter().map(|&index| &region.operators[index]) {
            let place = || region.describe(operator);
            let inputs = self.read(&mut frame, &operator.inputs, &place)?;
            let outputs = self.operator(region, operator, inputs, &place)?;
            self.write(&mut frame, &operator.outputs, outputs);
        }
        self.read(&mut frame, &region.outputs, &|| format!("the end of region {:?}", region.name))
    }

    fn operator(
        &mut self,
        region: &Region,
        operator: &Operator,
        mut inputs: Vec<Tensor>,
        place: &dyn Fn() -> String,
    ) -> Result<Vec<Tensor>, RunError> {
        let is_true = |condition: &Tensor| condition.ints() == [1];
        match operator.op {
            Op::Variable => Ok(Vec::new()),
            Op::CondIf { then_region, else_region } => {
                let branch = if is_true(&inputs.remove(0)) { then_region } else { else_region };
                self.call(branch, inputs)
            }
            Op::WhileLoop { condition, body } => {
                while is_true(&self.call(condition, inputs.clone())?[0]) {
                    self.budget.spend(place)?;
                    inputs = self.call(body, inputs)?;
                }
                Ok(inputs)
            }
            _ => super::evaluate(&operator.op, &inputs, &region.types(&operator.outputs), &self.machine.options, place),
        }
    }

    fn read(&self, frame: &mut Frame, values: &[ValueId], place: &dyn Fn() -> String) -> Result<Vec<Tensor>, RunError> {
        let read = |&value: &ValueId| {
            frame.reads[value.index()] -= 1;
            let tensor = match self.machine.variable_index(frame.region, value) {
                Some(variable) => self.state[variable].clone(),
                None if frame.reads[value.index()] == 0 => frame.values[value.index()].take(),
                None => frame.values[value.index()].clone(),
            };
            tensor.ok_or_else(|| RunError::Unpredictable {
                place: place(),
                detail: format!("variable {:?} must be written before it is read", frame.region[value].name),
            })
        };
        values.iter().map(read).collect()
    }

    fn write(&mut self, frame: &mut Frame, values: &[ValueId], tensors: Vec<Tensor>) {
        for (&value, tensor) in values.iter().zip(tensors) {
            match self.machine.variable_index(frame.region, value) {
                Some(variable) => self.state[variable] = Some(tensor),
                None => frame.values[value.index()] = Some(tensor).filter(|_| frame.reads[value.index()] > 0),
            }
        }
    }
}
