//! The rules of the specification, written once for the builder, the reader and the validator.

mod level;
mod npu;
mod requirements;
mod rule;
mod shapes;
mod structure;
mod target;
mod types;
mod windows;

pub use level::Level;
pub use npu::Npu;
pub use requirements::{Extension, Profile, Requirements};
pub(crate) use rule::rule;
pub use rule::{Fault, Faults, Rule};
pub use target::{Target, UnknownTarget};
use tensor::{DType, Tensor, TensorType};

use crate::{Graph, Op, Operator, Region, ValueId};

/// What the rules know of an operand.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub ty: &'a TensorType,
    /// Rules on an operand's elements wait until they are known, which for a dynamic operand is during a run.
    pub value: Option<&'a Tensor>,
}

impl<'a> Operand<'a> {
    /// `constants` are the region's.
    fn of(operator: &Operator, region: &'a Region, constants: &[Option<&'a Tensor>]) -> Vec<Self> {
        let operand = |&value: &ValueId| Self { ty: &region[value].ty, value: constants[value.index()] };
        operator.inputs.iter().map(operand).collect()
    }
}

impl Graph {
    /// Checks every rule but the limits of a [`Level`].
    pub fn verify(&self) -> Result<(), Faults> {
        let mut faults = Faults::default();
        structure::graph(self, &mut faults);
        faults.into_result()
    }
}

/// Checks one operator against the types of its results.
pub fn operator(op: &Op, inputs: &[Operand], results: &[TensorType]) -> Result<(), Faults> {
    let mut faults = Faults::default();
    check_operator(op, inputs, results, &mut faults);
    faults.into_result()
}

fn check_operator(op: &Op, inputs: &[Operand], results: &[TensorType], faults: &mut Faults) -> Option<()> {
    types::check_arity(op, inputs.len(), results.len(), faults)?;
    if op.is_opaque() || *op == Op::Variable {
        // These take their types from a region, a variable or the user.
        return Some(());
    }
    results.iter().for_each(|result| types::check(op, inputs, result.dtype, faults));
    let shape = shapes::infer(op, inputs, results[0].dtype, faults)?;
    for result in results {
        rule!(faults, result.shape == shape, ResultShape, "the result is declared {}, but is {shape}", result.shape);
    }
    Some(())
}

/// The type of the one result of an operator. Without `dtype`, it is the narrowest that the operator can give.
pub(crate) fn infer(op: &Op, inputs: &[Operand], dtype: Option<DType>) -> Result<TensorType, Faults> {
    let mut faults = Faults::default();
    let ty = types::check_arity(op, inputs.len(), 1, &mut faults).and_then(|()| {
        let dtype = dtype.unwrap_or_else(|| types::narrowest_result(op, inputs));
        types::check(op, inputs, dtype, &mut faults);
        Some(TensorType::new(dtype, shapes::infer(op, inputs, dtype, &mut faults)?))
    });
    if faults.0.is_empty() {
        rule!(faults, ty.is_some(), ResultShape, "the result's shape does not follow from the operands; declare it");
    }
    ty.filter(|_| faults.0.is_empty()).ok_or(faults)
}
