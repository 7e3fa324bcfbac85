//! A model's inputs and outputs.

use schemas::tflite as fb;
use tensor::Shape;

use super::subgraph::{Importer, Value};
use super::{Error, Options, tensors};
use crate::{Evaluator, Graph, Reason, TensorInfo, ensure, refuse};

pub(super) fn import(file: &[u8], model: fb::Model, options: &Options, evaluate: Evaluator) -> Result<Graph, Error> {
    let signature = options.signature.as_deref().map(|key| signature(model, key)).transpose()?;
    let mut importer = Importer::new(
        file,
        model,
        signature.map_or(0, |signature| signature.subgraph() as i32),
        options.limits,
        evaluate,
    )?;
    let [inputs, outputs]: [Vec<i32>; 2] = match signature {
        Some(signature) => [signature.inputs(), signature.outputs()]
            .map(|ports| ports.into_iter().flatten().map(|port| port.tensor() as i32).collect()),
        None => [importer.subgraph().inputs(), importer.subgraph().outputs()]
            .map(|list| list.into_iter().flatten().collect()),
    };
    add_inputs(&mut importer, &inputs, options)?;
    importer.import_operators()?;
    for index in outputs {
        let slot = importer.slot(index)?;
        importer.builder.output(slot);
    }
    Ok(importer.builder.finish())
}

fn signature<'a>(model: fb::Model<'a>, key: &str) -> Result<fb::Signature<'a>, Reason> {
    let signatures = || model.signatures().into_iter().flatten();
    let keys: Vec<&str> = signatures().filter_map(|signature| signature.key()).collect();
    signatures()
        .find(|signature| signature.key() == Some(key))
        .ok_or_else(|| Reason(format!("there is no signature {key:?}; the model has {keys:?}")))
}

fn add_inputs(importer: &mut Importer, inputs: &[i32], options: &Options) -> Result<(), Error> {
    let mut names = Vec::new();
    for &index in inputs {
        let tensor = importer.tensor(index)?;
        let name = tensors::name(tensor);
        let given = options.shapes.iter().rev().find(|(input, _)| input == name).map(|(_, shape)| shape);
        let shape = input_shape(tensor, given);
        names.push((name, shape.as_ref().err().cloned()));
        if let Ok(shape) = shape {
            let slot = importer.builder.input(name, TensorInfo::new(tensors::encoding(tensor)?, shape))?;
            importer.define(index, Value::Tensor(slot));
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
