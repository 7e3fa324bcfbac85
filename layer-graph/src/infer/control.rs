//! Branches, loops and variables.

use tensor::DType;

use super::Site;
use crate::{Graph, LayerKind, Reason, Slot, TensorInfo, ensure};

impl Site<'_> {
    pub fn control(&self, kind: &LayerKind) -> Result<Vec<TensorInfo>, Reason> {
        let inputs: Vec<TensorInfo> = self.inputs.iter().copied().cloned().collect();
        match kind {
            LayerKind::ReadVariable(variable) => self.arity(0..=0).map(|()| vec![variable.initial.info()]),
            LayerKind::AssignVariable(variable) => {
                same_types("the variable holds", &[variable.initial.info()], &inputs).map(|()| Vec::new())
            }
            LayerKind::Switch => {
                self.arity(2..=2)?;
                ensure!(inputs[1].shape.count() == 1, "the predicate must be one element, found {}", inputs[1].ty());
                Ok(vec![inputs[0].clone(); 2])
            }
            LayerKind::Merge => {
                self.arity(3..=3)?;
                let fits = inputs[0] == inputs[1] && inputs[2].shape.count() == 1;
                ensure!(fits, "cannot choose between {} and {} by {}", inputs[0], inputs[1], inputs[2].ty());
                Ok(vec![inputs[0].clone()])
            }
            LayerKind::If(branches) => {
                self.arity(1..=usize::MAX)?;
                is_condition(&inputs[..1])?;
                let outputs = call("the then branch takes", &branches.then_graph, &inputs[1..])?;
                same_types(
                    "the else branch gives",
                    &call("the else branch takes", &branches.else_graph, &inputs[1..])?,
                    &outputs,
                )?;
                Ok(outputs)
            }
            LayerKind::While(repeated) => {
                is_condition(&call("the condition takes", &repeated.condition, &inputs)?)?;
                same_types("the body gives", &call("the body takes", &repeated.body, &inputs)?, &inputs)?;
                Ok(inputs)
            }
            _ => unreachable!("the layer is one of control"),
        }
    }
}

/// The outputs of a graph that is given `inputs`.
fn call(subject: &str, graph: &Graph, inputs: &[TensorInfo]) -> Result<Vec<TensorInfo>, Reason> {
    let infos = |slots: Vec<Slot>| slots.into_iter().map(|slot| graph.info(slot).clone()).collect::<Vec<_>>();
    same_types(subject, &infos(graph.inputs()), inputs).map(|()| infos(graph.outputs()))
}

fn same_types(subject: &str, own: &[TensorInfo], other: &[TensorInfo]) -> Result<(), Reason> {
    let [own, other] = [own, other].map(|infos| infos.iter().map(TensorInfo::ty).collect::<Vec<_>>());
    ensure!(own == other, "{subject} {own:?}, not {other:?}, and shapes cannot change during a run");
    Ok(())
}

fn is_condition(infos: &[TensorInfo]) -> Result<(), Reason> {
    let types: Vec<_> = infos.iter().map(TensorInfo::ty).collect();
    ensure!(
        matches!(&types[..], [ty] if ty.dtype == DType::Bool && ty.shape.count() == 1),
        "a condition must be one bool, found {types:?}"
    );
    Ok(())
}
