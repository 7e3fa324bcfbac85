//! The walk over one subgraph's inputs, operators and outputs.

use std::collections::HashMap;

use schemas::tflite as fb;
use tensor::{DType, Shape, Tensor};

use super::operator::Operator;
use super::{Error, Options, entry, tensors};
use crate::{Builder, Graph, LayerKind, NewLayer, Reason, Slot, StandIn, TensorInfo, ensure, refuse};

pub(super) struct Importer<'a> {
    file: &'a [u8],
    pub model: fb::Model<'a>,
    subgraph: fb::Subgraph<'a>,
    pub builder: Builder,
    /// The tensors that the graph has so far, by their number in the file.
    slots: HashMap<i32, Slot>,
}

impl<'a> Importer<'a> {
    pub fn new(file: &'a [u8], model: fb::Model<'a>, subgraph: i32) -> Result<Self, Reason> {
        let subgraph = entry(model.subgraphs(), subgraph, "subgraph")?;
        Ok(Self { file, model, subgraph, builder: Builder::default(), slots: HashMap::new() })
    }

    pub fn import(mut self, options: &Options) -> Result<Graph, Error> {
        self.inputs(options)?;
        for operator in self.subgraph.operators().into_iter().flatten() {
            let outputs: Vec<i32> = operator.outputs().into_iter().flatten().collect();
            let mut operator = Operator::new(&mut self, operator)?;
            let (name, spelling) = (operator.name.clone(), operator.spelling());
            let slots = match operator.import() {
                Ok(slots) if slots.len() == outputs.len() => slots,
                Ok(slots) => {
                    let reason = Reason(format!("has {} outputs, found {}", slots.len(), outputs.len()));
                    self.stand_in(&name, spelling, reason, &outputs)?
                }
                Err(reason) => self.stand_in(&name, spelling, reason, &outputs)?,
            };
            self.slots.extend(outputs.into_iter().zip(slots));
        }
        for index in self.subgraph.outputs().into_iter().flatten() {
            let slot = self.slot(index)?;
            self.builder.output(slot);
        }
        Ok(self.builder.finish())
    }

    pub fn tensor(&self, index: i32) -> Result<fb::Tensor<'a>, Reason> {
        entry(self.subgraph.tensors(), index, "tensor")
    }

    /// The elements of a tensor, if they are known.
    pub fn data(&self, index: i32) -> Result<Option<Tensor>, Reason> {
        match self.slots.get(&index) {
            Some(&slot) => Ok(self.builder.graph().constant(slot).cloned()),
            None => tensors::data(self.file, self.model, self.tensor(index)?),
        }
    }

    /// A tensor in the graph. A constant is added when it is first needed.
    pub fn slot(&mut self, index: i32) -> Result<Slot, Reason> {
        if let Some(&slot) = self.slots.get(&index) {
            return Ok(slot);
        }
        let tensor = self.tensor(index)?;
        let name = tensors::name(tensor);
        ensure!(!tensor.is_variable(), "tensor {name:?} is state, which is not supported");
        let Some(data) = self.data(index)? else { refuse!("tensor {name:?} is read before anything gives it a value") };
        let added = self.builder.constant(name, data, tensors::encoding(tensor)?.quantization);
        let slot = added.map_err(|refusal| Reason(format!("tensor {name:?}: {}", refusal.reason)))?;
        self.slots.insert(index, slot);
        Ok(slot)
    }

    fn inputs(&mut self, options: &Options) -> Result<(), Error> {
        let mut names = Vec::new();
        for index in self.subgraph.inputs().into_iter().flatten() {
            let tensor = self.tensor(index)?;
            let name = tensors::name(tensor);
            let given = options.shapes.iter().rev().find(|(input, _)| input == name).map(|(_, shape)| shape);
            let shape = input_shape(tensor, given);
            names.push((name, shape.as_ref().err().cloned()));
            if let Ok(shape) = shape {
                let slot = self.builder.input(name, TensorInfo::new(tensors::encoding(tensor)?, shape))?;
                self.slots.insert(index, slot);
            }
        }
        // A misspelt name is the likelier cause of an open shape, so it is reported first.
        let (names, faults): (Vec<_>, Vec<_>) = names.into_iter().unzip();
        if let Some((unknown, _)) = options.shapes.iter().find(|(name, _)| !names.contains(&name.as_str())) {
            refuse!("a shape is given for {unknown:?}, but the inputs are {names:?}");
        }
        let faults: Vec<String> = faults.into_iter().flatten().map(|reason| reason.0).collect();
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        Ok(())
    }

    /// The outputs get the types that the file declares, so that the layers after them can still be judged.
    fn stand_in(&mut self, name: &str, operator: String, reason: Reason, outputs: &[i32]) -> Result<Vec<Slot>, Error> {
        let declared = |&index: &i32| {
            let tensor = self.tensor(index).ok()?;
            let info = TensorInfo::new(tensors::encoding(tensor).ok()?, tensors::shape(tensor).ok()?);
            info.check().ok().map(|()| info)
        };
        let outputs = outputs.iter().map(|index| declared(index).unwrap_or(TensorInfo::new(DType::F32, []))).collect();
        Ok(self.builder.add_all(NewLayer::new(name, LayerKind::StandIn(StandIn { operator, reason, outputs })), &[])?)
    }
}

fn input_shape(tensor: fb::Tensor, given: Option<&Shape>) -> Result<Shape, Reason> {
    let (name, stored) = (tensors::name(tensor), tensors::shape(tensor)?);
    if let Some(given) = given {
        ensure!(given.rank() == stored.rank(), "input {name:?} has rank {}, but {given} is given", stored.rank());
        return Ok(given.clone());
    }
    let signature: Vec<i32> = tensor.shape_signature().into_iter().flatten().collect();
    let open: Vec<usize> = (0..signature.len()).filter(|&axis| signature[axis] < 0).collect();
    if open.iter().any(|&axis| axis > 0) {
        let pattern: Vec<_> = signature.iter().map(|&n| if n < 0 { "?".into() } else { n.to_string() }).collect();
        refuse!("input {name:?} has open dimensions {open:?}; give them with --shape {name}={}", pattern.join("x"));
    }
    Ok(if open.is_empty() || stored.rank() == 0 { stored } else { stored.with(0, 1) })
}
