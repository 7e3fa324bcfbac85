use std::collections::{HashMap, HashSet};

use tensor::{DType, Tensor, TensorType};

use crate::verify::{self, Operand, Target};
use crate::{Fault, Faults, Op, Operator, Region, Value, ValueId, Variable};

/// Builds a [`Region`], inferring each result's type and refusing an operator that breaks a rule.
#[derive(Default)]
pub struct Builder {
    region: Region,
    /// By value.
    contents: Vec<Option<Tensor>>,
    shared_constants: HashMap<Tensor, ValueId>,
    location: Option<String>,
    target: Option<Target>,
}

impl Builder {
    pub fn new(name: &str) -> Self {
        Self { region: Region { name: name.into(), ..Region::default() }, ..Self::default() }
    }

    /// Also refuses the operators that `target` does not take.
    pub fn for_target(self, target: Option<Target>) -> Self {
        Self { target, ..self }
    }

    /// Sets the location of the operators that follow.
    pub fn locate(&mut self, location: &str) {
        self.location = Some(location.into());
    }

    pub fn ty(&self, value: ValueId) -> &TensorType {
        &self.region[value].ty
    }

    /// The elements of a value that is a constant.
    pub fn contents(&self, value: ValueId) -> Option<&Tensor> {
        self.contents[value.index()].as_ref()
    }

    pub fn is_named(&self, value: ValueId) -> bool {
        !self.name_of(value).is_empty()
    }

    pub fn name_of(&self, value: ValueId) -> &str {
        &self.region[value].name
    }

    /// Names a value. [`finish`](Self::finish) numbers the others, and any whose name is taken.
    pub fn name(&mut self, value: ValueId, name: &str) {
        self.region.values[value.index()].name = name.into();
    }

    pub fn input(&mut self, name: &str, ty: TensorType) -> ValueId {
        let value = self.declare(ty);
        self.name(value, name);
        self.region.inputs.push(value);
        value
    }

    pub fn output(&mut self, value: ValueId) {
        self.region.outputs.push(value);
    }

    /// A CONST or CONST_SHAPE. Equal constants are one value.
    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        if let Some(&value) = self.shared_constants.get(&tensor) {
            return value;
        }
        let value = self.declare(tensor.ty().clone());
        self.contents[value.index()] = Some(tensor.clone());
        self.shared_constants.insert(tensor.clone(), value);
        self.append(Op::Const(tensor), &[], vec![value]);
        value
    }

    /// The variable `name`. Any operator can read it; [`assign`](Self::assign) writes it.
    pub fn variable(&mut self, name: &str, ty: TensorType, initial: Option<Tensor>) -> ValueId {
        let value = self.declare(ty);
        self.name(value, name);
        self.region.values[value.index()].variable = Some(Variable { name: name.into(), initial });
        value
    }

    pub fn assign(&mut self, variable: ValueId, value: ValueId) -> Result<(), Faults> {
        self.check(&Op::Identity, &[value], std::slice::from_ref(self.ty(variable)))?;
        self.append(Op::Identity, &[value], vec![variable]);
        Ok(())
    }

    /// Adds an operator whose operands decide the type of its one result.
    pub fn push(&mut self, op: Op, inputs: &[ValueId]) -> Result<ValueId, Faults> {
        self.push_inferred(op, inputs, None)
    }

    /// Adds an operator whose result may have several element types, such as CAST or RESCALE.
    pub fn push_as(&mut self, op: Op, inputs: &[ValueId], dtype: DType) -> Result<ValueId, Faults> {
        self.push_inferred(op, inputs, Some(dtype))
    }

    /// Adds an operator with any number of results, whose types are given.
    pub fn push_declared(
        &mut self,
        op: Op,
        inputs: &[ValueId],
        results: &[TensorType],
    ) -> Result<Vec<ValueId>, Faults> {
        self.check(&op, inputs, results)?;
        let outputs: Vec<_> = results.iter().map(|ty| self.declare(ty.clone())).collect();
        self.append(op, inputs, outputs.clone());
        Ok(outputs)
    }

    /// The region, without the operators that neither an output nor a variable depends on.
    pub fn finish(self) -> Region {
        let mut region = self.region;
        remove_dead_operators(&mut region);
        region.sink_constants();
        let mut taken = HashSet::new();
        let is_unnamed = |&value: &ValueId| region[value].name.is_empty() || !taken.insert(&region[value].name);
        let unnamed = region.value_ids().filter(is_unnamed).collect();
        region.settle(&unnamed);
        region
    }

    fn push_inferred(&mut self, op: Op, inputs: &[ValueId], dtype: Option<DType>) -> Result<ValueId, Faults> {
        let ty = verify::infer(&op, &self.operands(inputs), dtype).map_err(|faults| place(faults, &op))?;
        self.check_target(&op, inputs, std::slice::from_ref(&ty))?;
        let output = self.declare(ty);
        self.append(op, inputs, vec![output]);
        Ok(output)
    }

    fn check(&self, op: &Op, inputs: &[ValueId], results: &[TensorType]) -> Result<(), Faults> {
        verify::operator(op, &self.operands(inputs), results).map_err(|faults| place(faults, op))?;
        self.check_target(op, inputs, results)
    }

    fn check_target(&self, op: &Op, inputs: &[ValueId], results: &[TensorType]) -> Result<(), Faults> {
        let Some(target) = &self.target else { return Ok(()) };
        target.check_operator(op, &self.operands(inputs), results).map_err(|faults| place(faults, op))
    }

    fn operands(&self, inputs: &[ValueId]) -> Vec<Operand<'_>> {
        inputs.iter().map(|&value| Operand { ty: self.ty(value), value: self.contents(value) }).collect()
    }

    fn declare(&mut self, ty: TensorType) -> ValueId {
        self.region.values.push(Value { name: String::new(), ty, variable: None });
        self.contents.push(None);
        ValueId::new(self.region.values.len() - 1)
    }

    fn append(&mut self, op: Op, inputs: &[ValueId], outputs: Vec<ValueId>) {
        // A constant is shared, so it belongs to no one place.
        let location = self.location.clone().filter(|_| !matches!(op, Op::Const(_)));
        self.region.operators.push(Operator { op, inputs: inputs.to_vec(), outputs, location });
    }
}

fn place(faults: Faults, op: &Op) -> Faults {
    Faults(faults.0.into_iter().map(|fault| Fault { place: op.name().into(), ..fault }).collect())
}

fn remove_dead_operators(region: &mut Region) {
    let mut live = vec![false; region.values.len()];
    region.inputs.iter().chain(&region.outputs).for_each(|value| live[value.index()] = true);
    let mut operators = Vec::new();
    for operator in std::mem::take(&mut region.operators).into_iter().rev() {
        let has_effect = operator.op.is_opaque();
        if has_effect || operator.outputs.iter().any(|&value| live[value.index()] || region[value].variable.is_some()) {
            operator.inputs.iter().chain(&operator.outputs).for_each(|value| live[value.index()] = true);
            operators.push(operator);
        }
    }
    operators.reverse();
    region.operators = operators;
    region.renumber(&region.value_ids().filter(|value| live[value.index()]).collect::<Vec<_>>());
}
