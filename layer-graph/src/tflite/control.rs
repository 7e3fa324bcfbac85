//! Branches, loops and resource variables.

use schemas::tflite::Builtin;

use super::operator::{Operator, options};
use super::subgraph::Value;
use crate::*;

type Values = Result<Vec<Value>, Reason>;

impl Operator<'_, '_> {
    pub fn import(&mut self) -> Values {
        let table = self.table;
        match self.builtin() {
            Builtin::IF => {
                options(table.options_as_if()).and_then(|o| self.branch([o.then_subgraph(), o.else_subgraph()]))
            }
            Builtin::WHILE => options(table.options_as_while()).and_then(|o| self.repeat(o.condition(), o.body())),
            Builtin::CALL_ONCE => {
                self.importer.initialize(options(table.options_as_call_once())?.subgraph()).map(|()| Vec::new())
            }
            Builtin::VAR_HANDLE => {
                let o = options(table.options_as_var_handle())?;
                let parts = [o.container(), o.name()].into_iter().flatten().filter(|part| !part.is_empty());
                Ok(vec![Value::Resource(parts.collect::<Vec<_>>().join("/"))])
            }
            Builtin::READ_VARIABLE => {
                let variable = self.declared(0).and_then(|info| self.resource(&info))?;
                Ok(self.add_on(LayerKind::ReadVariable(variable), &[])?.into_iter().map(Value::Tensor).collect())
            }
            Builtin::ASSIGN_VARIABLE => self.assign().map(|()| Vec::new()),
            Builtin::SLICE if self.slice()?.size.count() == 0 => Ok(vec![Value::Empty]),
            _ => Ok(self.layers()?.into_iter().map(Value::Tensor).collect()),
        }
    }

    fn arguments(&mut self) -> Values {
        (0..self.input_count()).map(|input| self.importer.value(self.required(input)?)).collect()
    }

    fn resource_name(&mut self) -> Result<String, Reason> {
        let Value::Resource(name) = self.importer.value(self.required(0)?)? else {
            refuse!("input 0 is not a variable's handle")
        };
        Ok(name)
    }

    /// The variable of input 0, which is `info` unless it is known already.
    fn resource(&mut self, info: &TensorInfo) -> Result<Variable, Reason> {
        self.resource_name().and_then(|name| self.importer.variable(name, info))
    }

    fn assign(&mut self) -> Result<(), Reason> {
        if self.importer.is_initializing {
            let (name, initial) = (self.resource_name()?, self.parameter(1)?);
            self.importer.initial_values.insert(name, initial);
            return Ok(());
        }
        let (value, variable) = (self.slot(1)?, self.info(1).and_then(|info| self.resource(&info))?);
        self.name = variable.name.clone();
        self.importer.builder.add_all(self.part(LayerKind::AssignVariable(variable)), &[value])?;
        Ok(())
    }

    /// The truth of a condition that is a constant.
    fn decision(&self, condition: Option<&Value>) -> Option<bool> {
        Some(self.importer.builder.graph().constant(condition?.slot()?)?.ints()[0] != 0)
    }

    fn is_constant(&self, value: &Value) -> bool {
        value.slot().is_some_and(|slot| self.importer.builder.graph().constant(slot).is_some())
    }

    fn branch(&mut self, subgraphs: [i32; 2]) -> Values {
        let arguments = self.arguments()?;
        let Some((condition, arguments)) = arguments.split_first() else { refuse!("it has no condition") };
        if let Some(holds) = self.decision(Some(condition)) {
            return self.importer.inline(subgraphs[usize::from(!holds)], arguments);
        }
        let is_passed: Vec<bool> =
            arguments.iter().map(|value| value.slot().is_some() && !self.is_constant(value)).collect();
        let [then_graph, else_graph] =
            subgraphs.map(|subgraph| self.importer.nest(subgraph, arguments, &is_passed, None));
        let kind = LayerKind::If(Box::new(Branches { then_graph: then_graph?, else_graph: else_graph? }));
        let inputs = [vec![self.slot(0)?], passed(arguments, &is_passed)].concat();
        Ok(self.add_on(kind, &inputs)?.into_iter().map(Value::Tensor).collect())
    }

    /// A loop whose shapes or slices depend on its counter can still be unrolled.
    fn repeat(&mut self, condition: i32, body: i32) -> Values {
        let arguments = self.arguments()?;
        self.rolled(condition, body, &arguments).or_else(|reason| {
            let before = self.importer.builder.clone();
            self.unrolled(condition, body, arguments).map_err(|unrolled| {
                self.importer.builder = before;
                Reason(format!("{reason}; and unrolled, {unrolled}"))
            })
        })
    }

    fn rolled(&mut self, condition: i32, body: i32, arguments: &[Value]) -> Values {
        // Weights that the body hands on unchanged stay constants within it.
        let is_carried = |(position, value): (usize, &Value)| {
            value.slot().is_some() && !(self.is_constant(value) && self.importer.hands_on(body, position))
        };
        let is_carried: Vec<bool> = arguments.iter().enumerate().map(is_carried).collect();
        let condition = self.importer.nest(condition, arguments, &is_carried, None)?;
        let body = self.importer.nest(body, arguments, &is_carried, Some(&is_carried))?;
        let layer = NewLayer::new(&self.name, LayerKind::While(Box::new(Loop { condition, body })));
        let mut results = self.importer.builder.add_all(layer, &passed(arguments, &is_carried))?.into_iter();
        let result = |(value, is_carried): (&Value, bool)| {
            is_carried.then(|| results.next()).flatten().map_or_else(|| value.clone(), Value::Tensor)
        };
        Ok(arguments.iter().zip(is_carried).map(result).collect())
    }

    fn unrolled(&mut self, condition: i32, body: i32, mut values: Vec<Value>) -> Values {
        for _ in 0..=self.importer.limits.max_unrolled {
            let results = self.importer.inline(condition, &values)?;
            match self.decision(results.first()) {
                Some(false) => return Ok(values),
                Some(true) => values = self.importer.inline(body, &values)?,
                None => refuse!("its condition is not a constant"),
            }
        }
        refuse!("it {}", self.importer.limits.past_unrolling("iterations"))
    }
}

fn passed(values: &[Value], is_passed: &[bool]) -> Vec<Slot> {
    values.iter().zip(is_passed).filter(|(_, is_passed)| **is_passed).filter_map(|(value, _)| value.slot()).collect()
}
