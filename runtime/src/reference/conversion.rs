//! CAST and RESCALE.

use tensor::fixed_point::Scale;
use tensor::{DType, Tensor, TensorType};
use tosa_ir::Rescale;

use super::number::{Number, Outcome, apply_scale_16, apply_scale_32, generate, require};

pub(super) fn cast(input: &Tensor, dtype: DType) -> Outcome<Tensor> {
    if input.dtype().is_float() && !dtype.is_float() {
        let nan = input.floats().into_iter().position(f64::is_nan);
        require!(nan.is_none(), "a NaN has no integer, but element number {} is one", nan.unwrap_or_default());
    }
    Ok(input.cast(dtype))
}

pub(super) fn rescale(inputs: &[Tensor], rescale: &Rescale, result: &TensorType) -> Outcome<Tensor> {
    let extend = |tensor: &Tensor, unsigned: bool| -> Vec<i64> {
        let mask = if unsigned { (1 << tensor.dtype().bits()) - 1 } else { -1 };
        tensor.ints().into_iter().map(|value| value & mask).collect()
    };
    let (values, input_zp) =
        (extend(&inputs[0], rescale.input_unsigned), extend(&inputs[3], rescale.input_unsigned)[0]);
    let (multipliers, shifts, output_zp) =
        (inputs[1].ints(), inputs[2].ints(), extend(&inputs[4], rescale.output_unsigned)[0]);
    generate(result, |index| {
        let value = values[result.shape.offset(index)] - input_zp;
        let c = if rescale.per_channel { index[index.len() - 1] } else { 0 };
        let scale = Scale { multiplier: multipliers[c] as i32, shift: shifts[c] as i32 };
        let scaled = if rescale.scale32 {
            apply_scale_32(value, scale, rescale.rounding_mode.arithmetic())?
        } else {
            apply_scale_16(value, scale)?
        };
        let shifted = scaled.add(output_zp, DType::I32)?;
        Ok(if rescale.output_unsigned {
            shifted.clamp(0, (1 << result.dtype.bits()) - 1)
        } else {
            result.dtype.saturate(shifted)
        })
    })
}
