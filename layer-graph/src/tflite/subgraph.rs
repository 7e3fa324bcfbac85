//! The walk over a subgraph's operators, and over the subgraphs that those call.

use std::cell::RefCell;
use std::collections::HashMap;

use schemas::tflite as fb;
use tensor::{ConstantBudget, DType, Tensor, TensorType};

use super::operator::Operator;
use super::{entry, tensors};
use crate::*;

/// The elements that a layer of shape arithmetic may add to its inputs'.
const FOLDING_GROWTH: usize = 64;
const MAX_NESTING: usize = 32;

/// What a tensor of the file stands for.
#[derive(Clone)]
pub(super) enum Value {
    Tensor(Slot),
    /// It has no elements, so the layer graph cannot hold it.
    Empty,
    /// The handle of the variable with this name.
    Resource(String),
}

impl Value {
    pub fn slot(&self) -> Option<Slot> {
        if let Self::Tensor(slot) = *self { Some(slot) } else { None }
    }
}

/// One call of a subgraph.
struct Frame<'a> {
    index: i32,
    subgraph: fb::Subgraph<'a>,
    /// By their number in the file.
    values: HashMap<i32, Value>,
    depth: usize,
}

pub(super) struct Importer<'a> {
    file: &'a [u8],
    pub model: fb::Model<'a>,
    evaluate: Evaluator,
    pub builder: Builder,
    frame: Frame<'a>,
    pub limits: Limits,
    /// In all calls of all subgraphs.
    operators: usize,
    /// By subgraph and tensor, so that every call of a subgraph shares them.
    constants: RefCell<HashMap<[i32; 2], Tensor>>,
    budget: RefCell<ConstantBudget>,
    /// The subgraph and tensor that each name was given to.
    variable_tensors: HashMap<String, [i32; 2]>,
    pub initial_values: HashMap<String, Parameter>,
    /// Assignments set initial values instead.
    pub is_initializing: bool,
}

impl<'a> Importer<'a> {
    pub fn new(
        file: &'a [u8],
        model: fb::Model<'a>,
        index: i32,
        limits: Limits,
        evaluate: Evaluator,
    ) -> Result<Self, Reason> {
        Ok(Self {
            file,
            model,
            evaluate,
            builder: Builder::folding(evaluate, FOLDING_GROWTH),
            frame: Frame {
                index,
                subgraph: entry(model.subgraphs(), index, "subgraph")?,
                values: HashMap::new(),
                depth: 0,
            },
            limits,
            operators: 0,
            constants: RefCell::default(),
            budget: RefCell::default(),
            variable_tensors: HashMap::new(),
            initial_values: HashMap::new(),
            is_initializing: false,
        })
    }

    pub fn subgraph(&self) -> fb::Subgraph<'a> {
        self.frame.subgraph
    }

    /// Counts a constant that is about to be made.
    pub fn spend(&self, ty: &TensorType) -> Result<(), Reason> {
        self.budget.borrow_mut().spend(ty).map_err(|error| Reason(error.to_string()))
    }

    pub fn define(&mut self, index: i32, value: Value) {
        self.frame.values.insert(index, value);
    }

    /// Adds the current subgraph's operators. One that cannot be imported becomes a stand-in at the top level, and is an
    /// error further down.
    pub fn import_operators(&mut self) -> Result<(), Reason> {
        for table in self.frame.subgraph.operators().into_iter().flatten() {
            self.operators += 1;
            self.limits.check_operators(self.operators)?;
            let outputs: Vec<i32> = table.outputs().into_iter().flatten().collect();
            let mut operator = Operator::new(self, table)?;
            let imported = operator.import().and_then(|values| {
                ensure!(values.len() == outputs.len(), "has {} outputs, found {}", values.len(), outputs.len());
                Ok(values)
            });
            let (layer, kind) = (operator.name.clone(), operator.spelling());
            let values = match imported {
                Ok(values) => values,
                Err(reason) if self.frame.depth > 0 => {
                    refuse!("in subgraph {}: {}", self.frame.index, Refusal { layer, kind, reason })
                }
                Err(reason) => self.stand_in(table, Refusal { layer, kind, reason })?,
            };
            self.frame.values.extend(outputs.into_iter().zip(values));
        }
        Ok(())
    }

    /// Adds the layers of a subgraph to the current graph, and returns its results.
    pub fn inline(&mut self, index: i32, arguments: &[Value]) -> Result<Vec<Value>, Reason> {
        let (subgraph, depth) = (entry(self.model.subgraphs(), index, "subgraph")?, self.frame.depth + 1);
        let inputs: Vec<i32> = subgraph.inputs().into_iter().flatten().collect();
        ensure!(
            inputs.len() == arguments.len(),
            "subgraph {index} takes {} inputs, found {}",
            inputs.len(),
            arguments.len()
        );
        ensure!(depth <= MAX_NESTING, "subgraphs are nested over {MAX_NESTING} deep");
        let values = inputs.into_iter().zip(arguments.iter().cloned()).collect();
        let caller = std::mem::replace(&mut self.frame, Frame { index, subgraph, values, depth });
        let results = self
            .import_operators()
            .and_then(|()| subgraph.outputs().into_iter().flatten().map(|output| self.value(output)).collect());
        self.frame = caller;
        results
    }

    /// A subgraph as a graph of its own. The arguments that are not passed are known within it. It gives the results
    /// that `is_returned` marks, or all.
    pub fn nest(
        &mut self,
        index: i32,
        arguments: &[Value],
        is_passed: &[bool],
        is_returned: Option<&[bool]>,
    ) -> Result<Graph, Reason> {
        let outer = std::mem::replace(&mut self.builder, Builder::folding(self.evaluate, FOLDING_GROWTH));
        let mut enter = |(value, &is_passed): (&Value, &bool)| {
            let Some(slot) = value.slot() else { return Ok(value.clone()) };
            let (name, info) = (outer.graph().name(slot), outer.graph().info(slot).clone());
            let entered = match outer.graph().constant(slot).filter(|_| !is_passed) {
                Some(tensor) => self.builder.constant(&name, tensor.clone(), info.quantization),
                None => self.builder.input(&name, info),
            };
            Ok(Value::Tensor(entered?))
        };
        let entered: Result<Vec<Value>, Reason> = arguments.iter().zip(is_passed).map(&mut enter).collect();
        let results = entered.and_then(|arguments| self.inline(index, &arguments));
        let mut inner = std::mem::replace(&mut self.builder, outer);
        for (position, result) in results?.into_iter().enumerate() {
            if is_returned.is_none_or(|is_returned| is_returned.get(position) != Some(&false)) {
                inner.output(
                    result
                        .slot()
                        .ok_or_else(|| Reason(format!("result {position} of subgraph {index} is not a tensor")))?,
                );
            }
        }
        Ok(inner.finish())
    }

    /// Whether a subgraph's result at `position` is its input there.
    pub fn hands_on(&self, index: i32, position: usize) -> bool {
        let tensors = entry(self.model.subgraphs(), index, "subgraph")
            .map(|subgraph| [subgraph.inputs(), subgraph.outputs()].map(|list| entry(list, position as i64, "")));
        tensors.is_ok_and(|[input, output]| input == output)
    }

    /// Takes the initial values of variables from the subgraph that is to run once.
    pub fn initialize(&mut self, index: i32) -> Result<(), Reason> {
        let outer = std::mem::replace(&mut self.builder, Builder::folding(self.evaluate, 1 << 24));
        self.is_initializing = true;
        let results = self.inline(index, &[]);
        (self.builder, self.is_initializing) = (outer, false);
        results.map(drop)
    }

    /// A variable that has no initial value starts as zeros of `info`.
    pub fn variable(&mut self, name: String, info: &TensorInfo) -> Result<Variable, Reason> {
        info.check()?;
        if !self.initial_values.contains_key(&name) {
            self.budget.get_mut().spend(&info.ty()).map_err(|error| Reason(format!("variable {name:?}: {error}")))?;
        }
        Ok(Variable {
            initial: self.initial_values.entry(name.clone()).or_insert_with(|| Parameter::zeros(info)).clone(),
            name,
        })
    }

    /// Named after the tensor, with its number if another has that name.
    pub fn variable_tensor(&mut self, index: i32, info: &TensorInfo) -> Result<Variable, Reason> {
        let (name, place) = (tensors::name(self.tensor(index)?), [self.frame.index, index]);
        let is_first = !name.is_empty() && *self.variable_tensors.entry(name.into()).or_insert(place) == place;
        self.variable(if is_first { name.into() } else { format!("{name}#{}.{index}", place[0]) }, info)
    }

    pub fn tensor(&self, index: i32) -> Result<fb::Tensor<'a>, Reason> {
        entry(self.frame.subgraph.tensors(), index, "tensor")
    }

    pub fn is_empty(&self, index: i32) -> Result<bool, Reason> {
        match self.frame.values.get(&index) {
            Some(value) => Ok(matches!(value, Value::Empty)),
            None => Ok(tensors::shape(self.tensor(index)?)?.count() == 0),
        }
    }

    /// The elements of a tensor, if they are known.
    pub fn data(&self, index: i32) -> Result<Option<Tensor>, Reason> {
        if let Some(value) = self.frame.values.get(&index) {
            return Ok(value.slot().and_then(|slot| self.builder.graph().constant(slot).cloned()));
        }
        let (place, mut constants) = ([self.frame.index, index], self.constants.borrow_mut());
        if !constants.contains_key(&place) {
            let data = tensors::data(self.file, self.model, self.tensor(index)?, &mut self.budget.borrow_mut())?;
            constants.extend(data.map(|data| (place, data)));
        }
        Ok(constants.get(&place).cloned())
    }

    /// A constant is added to the graph when it is first needed.
    pub fn value(&mut self, index: i32) -> Result<Value, Reason> {
        if let Some(value) = self.frame.values.get(&index) {
            return Ok(value.clone());
        }
        if self.is_empty(index)? {
            return Ok(Value::Empty);
        }
        let tensor = self.tensor(index)?;
        let (name, encoding) = (tensors::name(tensor), tensors::encoding(tensor)?);
        if tensor.is_variable() {
            let variable = self.variable_tensor(index, &TensorInfo::new(encoding, tensors::shape(tensor)?))?;
            return Ok(Value::Tensor(self.builder.add(NewLayer::new(name, LayerKind::ReadVariable(variable)), &[])?));
        }
        let Some(data) = self.data(index)? else { refuse!("tensor {name:?} is read before anything gives it a value") };
        let added = self.builder.constant(name, data, encoding.quantization);
        let value = Value::Tensor(added.map_err(|refusal| Reason(format!("tensor {name:?}: {}", refusal.reason)))?);
        self.define(index, value.clone());
        Ok(value)
    }

    pub fn slot(&mut self, index: i32) -> Result<Slot, Reason> {
        let name = tensors::name(self.tensor(index)?);
        self.value(index)?
            .slot()
            .ok_or_else(|| Reason(format!("tensor {name:?} has no elements, which TOSA does not allow")))
    }

    /// The outputs get the types that the file declares, so that the layers after them can still be judged.
    fn stand_in(&mut self, table: fb::Operator, refusal: Refusal) -> Result<Vec<Value>, Reason> {
        let declared = |index: i32| {
            let tensor = self.tensor(index).ok()?;
            let info = TensorInfo::new(tensors::encoding(tensor).ok()?, tensors::shape(tensor).ok()?);
            info.check().ok().map(|()| info)
        };
        let stand_in = StandIn {
            domain: "tflite".into(),
            operator: refusal.kind,
            attributes: table.custom_options().into_iter().flatten().collect(),
            reason: Some(refusal.reason.0).filter(|reason| reason != StandIn::UNKNOWN),
            outputs: table
                .outputs()
                .into_iter()
                .flatten()
                .map(|index| declared(index).unwrap_or(TensorInfo::new(DType::F32, [])))
                .collect(),
        };
        let inputs: Vec<Slot> =
            table.inputs().into_iter().flatten().filter_map(|index| self.slot(index).ok()).collect();
        let outputs = self.builder.add_all(NewLayer::new(&refusal.layer, LayerKind::StandIn(stand_in)), &inputs)?;
        Ok(outputs.into_iter().map(Value::Tensor).collect())
    }
}
