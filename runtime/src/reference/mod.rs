//! TOSA 1.0.2, one element at a time, to be read beside the specification's pseudocode.
//!
//! Integers are computed in `i64` and floats in `f64`, rounded once to the result's type. The ERROR_IF rules are
//! [`tosa_ir::verify`]'s; the REQUIRE rules are here.

mod conversion;
mod elementwise;
mod fourier;
mod image;
mod layout;
mod machine;
mod number;
mod products;
mod reduction;

use std::sync::Arc;

pub(crate) use fourier::point_on_circle;
pub(crate) use image::{Sample, samples as resize_samples};
pub(crate) use machine::Machine;
use number::{Outcome, by_number};
use tensor::{Tensor, TensorType};
use tosa_ir::verify::{self, Operand};
use tosa_ir::{Faults, Graph, Op};

use crate::session::Engine;
use crate::{Executable, LoadError, Options, RunError};

/// Prepares a graph to be run by the reference.
pub fn load(graph: Arc<Graph>, options: &Options) -> Result<Executable, LoadError> {
    let machine = Machine::new(graph, options)?;
    let (bytes, limit) = (machine.peak_bytes(), options.max_memory);
    if bytes > limit {
        return Err(LoadError::TooLarge { what: "the graph".into(), bytes, limit });
    }
    Ok(Executable::new(machine.interface(), Engine::Reference(machine), options))
}

/// Computes an operator other than control flow. `place` names it in errors.
pub(crate) fn evaluate(
    op: &Op,
    inputs: &[Tensor],
    results: &[TensorType],
    options: &Options,
    place: &dyn Fn() -> String,
) -> Result<Vec<Tensor>, RunError> {
    if let Op::Custom(custom) = op {
        let function = options.custom(custom).expect("checked when loading");
        let outputs = function(inputs, &custom.implementation_attrs, results).and_then(|outputs| {
            let types: Vec<_> = outputs.iter().map(|output| output.ty().clone()).collect();
            if types == results { Ok(outputs) } else { Err(format!("it must give {results:?}, but gave {types:?}")) }
        });
        return outputs.map_err(|detail| RunError::Custom { place: place(), detail });
    }
    // Dynamic operands could not be judged until now.
    let operands: Vec<_> = inputs.iter().map(|input| Operand { ty: input.ty(), value: Some(input) }).collect();
    verify::operator(op, &operands, results).map_err(|Faults(mut faults)| {
        faults.iter_mut().for_each(|fault| fault.place = place());
        RunError::Invalid(Faults(faults))
    })?;
    let outputs = match op {
        Op::Fft2d { inverse, .. } => Ok(fourier::complex(inputs, *inverse, &results[0])),
        Op::Rfft2d { .. } => Ok(fourier::real(&inputs[0], &results[0])),
        _ => single_result(op, inputs, &results[0]).map(|output| vec![output]),
    };
    outputs.map_err(|failed| RunError::Unpredictable { place: place(), detail: failed.0 })
}

fn single_result(op: &Op, inputs: &[Tensor], result: &TensorType) -> Outcome<Tensor> {
    let dtype = inputs.first().map_or(result.dtype, Tensor::dtype);
    match op {
        Op::ArgMax { axis, nan_mode } => {
            by_number!(dtype, reduction::arg_max(&inputs[0], *axis as usize, *nan_mode, result))
        }
        Op::AvgPool2d { pool, acc_type } => by_number!(dtype, reduction::average_pool(inputs, pool, *acc_type, result)),
        Op::MaxPool2d { pool, nan_mode } => by_number!(dtype, reduction::max_pool(&inputs[0], pool, *nan_mode, result)),
        Op::Reduce { reduction, axis } => {
            by_number!(dtype, reduction::reduce(&inputs[0], *reduction, *axis as usize, result))
        }
        Op::Conv2d(c) | Op::Conv3d(c) => by_number!(dtype, products::convolution(inputs, c, result)),
        Op::DepthwiseConv2d(c) => by_number!(dtype, products::depthwise_convolution(inputs, c, result)),
        Op::TransposeConv2d(c) => by_number!(dtype, products::transposed_convolution(inputs, c, result)),
        Op::MatMul => by_number!(dtype, products::matmul(inputs, result)),
        Op::Clamp { min, max, nan_mode } => Ok(elementwise::clamp(&inputs[0], [*min, *max], *nan_mode)),
        Op::Unary(unary) => elementwise::unary(*unary, &inputs[0]),
        Op::Binary(binary) => elementwise::binary(*binary, inputs, result),
        Op::Mul => elementwise::multiply(inputs, result),
        Op::Table => elementwise::table(inputs, result),
        Op::Negate => elementwise::negate(inputs),
        Op::Select => Ok(layout::select(inputs, result)),
        Op::Concat { axis } => Ok(layout::concat(inputs, *axis as usize, result)),
        Op::Pad => Ok(layout::pad(inputs, result)),
        Op::Reshape => Ok(inputs[0].reshaped(&result.shape)),
        Op::Reverse { axis } => Ok(layout::reverse(&inputs[0], *axis as usize)),
        Op::Slice => Ok(layout::slice(inputs, result)),
        Op::Tile => Ok(layout::tile(&inputs[0], result)),
        Op::Transpose { perms } => {
            Ok(inputs[0].transposed(&perms.iter().map(|&axis| axis as usize).collect::<Vec<_>>()))
        }
        Op::Gather => layout::gather(inputs, result),
        Op::Scatter => layout::scatter(inputs),
        Op::Resize(mode) => Ok(image::resize(inputs, *mode, result)),
        Op::Cast => conversion::cast(&inputs[0], result.dtype),
        Op::Rescale(rescale) => conversion::rescale(inputs, rescale, result),
        Op::Const(values) => Ok(values.clone()),
        Op::Identity | Op::VariableWrite | Op::VariableRead => Ok(inputs[0].clone()),
        Op::Fft2d { .. }
        | Op::Rfft2d { .. }
        | Op::Custom(_)
        | Op::CondIf { .. }
        | Op::WhileLoop { .. }
        | Op::Variable => {
            unreachable!("{} is run by the caller", op.name())
        }
    }
}
