use std::ops::Index;

use tensor::{Tensor, TensorType};

use crate::Op;

/// A value of one [`Region`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(u32);

/// A region of a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegionId(u32);

impl ValueId {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl RegionId {
    pub const MAIN: Self = Self(0);

    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A TOSA program: the entry region, then the regions that control-flow operators call.
#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    pub regions: Vec<Region>,
}

/// A function from tensors to tensors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region {
    pub name: String,
    pub values: Vec<Value>,
    pub operators: Vec<Operator>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
}

/// A tensor or a shape. Each is defined once, unless it stands for a variable.
#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub name: String,
    pub ty: TensorType,
    pub variable: Option<Variable>,
}

/// State that outlives a run. Values of any region that give the same name are the same variable; operators read
/// and write it in the order they are listed.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub initial: Option<Tensor>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operator {
    pub op: Op,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    /// Where the operator came from. A lowering puts the layer's name here.
    pub location: Option<String>,
}

impl Graph {
    pub fn new(main: Region) -> Self {
        Self { regions: vec![main] }
    }

    pub fn main(&self) -> &Region {
        &self[RegionId::MAIN]
    }

    /// One value for each variable, in order of first mention. It is one with the initial value if any has it.
    pub fn variables(&self) -> Vec<(&Variable, &TensorType)> {
        let mut variables: Vec<(&Variable, &TensorType)> = Vec::new();
        let mut positions = foldhash::HashMap::default();
        for value in self.regions.iter().flat_map(|region| &region.values) {
            let Some(variable) = &value.variable else { continue };
            let position = *positions.entry(&variable.name).or_insert(variables.len());
            match variables.get_mut(position) {
                Some((known, _)) if known.initial.is_none() => *known = variable,
                Some(_) => {}
                None => variables.push((variable, &value.ty)),
            }
        }
        variables
    }
}

impl Region {
    pub fn value_ids(&self) -> impl Iterator<Item = ValueId> + use<> {
        (0..self.values.len()).map(ValueId::new)
    }

    pub fn types(&self, values: &[ValueId]) -> Vec<TensorType> {
        values.iter().map(|&value| self[value].ty.clone()).collect()
    }

    /// The contents of each value that a CONST or CONST_SHAPE defines, by [`ValueId::index`].
    pub fn constants(&self) -> Vec<Option<&Tensor>> {
        let mut constants = vec![None; self.values.len()];
        for operator in &self.operators {
            if let (Op::Const(tensor), &[value]) = (&operator.op, &operator.outputs[..]) {
                constants[value.index()] = Some(tensor).filter(|_| self[value].variable.is_none());
            }
        }
        constants
    }

    /// The operators' indices, in the listed order except that a producer comes before its first user.
    /// Fails with an operator that lies on a cycle.
    pub fn schedule(&self) -> Result<Vec<usize>, usize> {
        #[derive(Clone, Copy, PartialEq)]
        enum State {
            Unseen,
            Waiting,
            Scheduled,
        }
        let mut producers = vec![None; self.values.len()];
        for (index, operator) in self.operators.iter().enumerate() {
            for &value in operator.outputs.iter().filter(|&&value| self[value].variable.is_none()) {
                producers[value.index()] = Some(index);
            }
        }

        let mut states = vec![State::Unseen; self.operators.len()];
        let mut order = Vec::with_capacity(self.operators.len());
        let mut stack: Vec<usize> = (0..self.operators.len()).rev().collect();
        while let Some(index) = stack.pop() {
            match states[index] {
                State::Scheduled => {}
                State::Waiting => {
                    states[index] = State::Scheduled;
                    order.push(index);
                }
                State::Unseen => {
                    states[index] = State::Waiting;
                    stack.push(index);
                    for producer in self.operators[index].inputs.iter().rev().filter_map(|v| producers[v.index()]) {
                        match states[producer] {
                            State::Unseen => stack.push(producer),
                            State::Waiting => return Err(producer),
                            State::Scheduled => {}
                        }
                    }
                }
            }
        }
        Ok(order)
    }

    /// How messages name an operator: `CONV2D "result"`, with its location if that says more.
    pub fn describe(&self, operator: &Operator) -> String {
        let result = operator.outputs.first().map(|&value| &self[value].name);
        let mut description = operator.op.name().to_owned();
        if let Some(result) = result {
            description += &format!(" {result:?}");
        }
        match &operator.location {
            Some(location) if Some(location) != result => format!("{description} at {location:?}"),
            _ => description,
        }
    }
}

impl Index<ValueId> for Region {
    type Output = Value;

    fn index(&self, value: ValueId) -> &Value {
        &self.values[value.index()]
    }
}

impl Index<RegionId> for Graph {
    type Output = Region;

    fn index(&self, region: RegionId) -> &Region {
        &self.regions[region.index()]
    }
}
