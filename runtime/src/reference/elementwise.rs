//! Activations, and unary, binary and comparison operators.

use tensor::{DType, Tensor, TensorType};
use tosa_ir::{Binary, NanMode, Unary};

use super::number::{Number, Outcome, generate, max, min, require};

fn map<T: Number>(input: &Tensor, result: &TensorType, function: impl Fn(T) -> Outcome<T>) -> Outcome<Tensor> {
    let values = T::read(input);
    generate(result, |index| function(values[result.shape.offset(index)]))
}

/// Broadcasts the first two inputs.
fn zip<T: Number>(inputs: &[Tensor], result: &TensorType, function: impl Fn(T, T) -> Outcome<T>) -> Outcome<Tensor> {
    let (a, b) = (T::read(&inputs[0]), T::read(&inputs[1]));
    generate(result, |index| {
        function(a[inputs[0].shape().broadcast_offset(index)], b[inputs[1].shape().broadcast_offset(index)])
    })
}

pub(super) fn clamp(input: &Tensor, [min_val, max_val]: [f64; 2], nan_mode: NanMode) -> Tensor {
    let clip = |value| min(max(value, min_val, nan_mode), max_val, nan_mode);
    Tensor::from_floats(input.ty().clone(), input.floats().into_iter().map(clip))
}

pub(super) fn unary(unary: Unary, input: &Tensor) -> Outcome<Tensor> {
    let ints = |function: fn(i64) -> Outcome<i64>| map(input, input.ty(), function);
    let floats = |function: fn(f64) -> f64| map(input, input.ty(), |value| Ok(function(value)));
    match unary {
        Unary::Abs if input.dtype() == DType::I32 => {
            ints(|value| if value < 0 { 0.sub(value, DType::I32) } else { Ok(value) })
        }
        Unary::BitwiseNot => ints(|value| Ok(!value)),
        Unary::Clz => ints(|value| Ok((value as i32).leading_zeros().into())),
        Unary::LogicalNot => ints(|value| Ok(1 - value)),
        Unary::Abs => floats(f64::abs),
        Unary::Ceil => floats(f64::ceil),
        Unary::Cos => floats(libm::cos),
        Unary::Erf => floats(libm::erf),
        Unary::Exp => floats(libm::exp),
        Unary::Floor => floats(f64::floor),
        Unary::Log => floats(libm::log),
        Unary::Reciprocal => floats(f64::recip),
        Unary::Rsqrt => floats(|value| 1.0 / value.sqrt()),
        Unary::Sigmoid => floats(|value| 1.0 / (1.0 + libm::exp(-value))),
        Unary::Sin => floats(libm::sin),
        Unary::Tanh => floats(libm::tanh),
    }
}

pub(super) fn binary(binary: Binary, inputs: &[Tensor], result: &TensorType) -> Outcome<Tensor> {
    let dtype = inputs[0].dtype();
    if binary == Binary::Pow {
        zip(inputs, result, power)
    } else if dtype.is_float() {
        zip::<f64>(inputs, result, |a, b| arithmetic(binary, a, b, dtype).expect("verified to take floats"))
    } else {
        zip(inputs, result, |a, b| arithmetic(binary, a, b, dtype).unwrap_or_else(|| bitwise(binary, a, b, dtype)))
    }
}

/// The operators that take both integers and floats.
fn arithmetic<T: Number>(binary: Binary, a: T, b: T, dtype: DType) -> Option<Outcome<T>> {
    let boolean = |holds: bool| Ok(T::from(holds.into()));
    Some(match binary {
        Binary::Add => a.add(b, dtype),
        Binary::Sub => a.sub(b, dtype),
        Binary::Maximum(nan_mode) => Ok(max(a, b, nan_mode)),
        Binary::Minimum(nan_mode) => Ok(min(a, b, nan_mode)),
        Binary::Equal => boolean(a == b),
        Binary::Greater => boolean(a > b),
        Binary::GreaterEqual => boolean(a >= b),
        _ => return None,
    })
}

/// The operators that take only integers or booleans.
fn bitwise(binary: Binary, a: i64, b: i64, dtype: DType) -> Outcome<i64> {
    let bits = i64::from(dtype.bits());
    if matches!(binary, Binary::ArithmeticRightShift { .. } | Binary::LogicalLeftShift | Binary::LogicalRightShift) {
        require!((0..bits).contains(&b), "a shift of {dtype} must be from 0 to {}, found {b}", bits - 1);
    }
    Ok(match binary {
        Binary::ArithmeticRightShift { round } => (a >> b) + i64::from(round && b > 0 && (a >> (b - 1)) & 1 != 0),
        Binary::LogicalLeftShift => a << b,
        Binary::LogicalRightShift => (a & ((1 << bits) - 1)) >> b,
        Binary::BitwiseAnd | Binary::LogicalAnd => a & b,
        Binary::BitwiseOr | Binary::LogicalOr => a | b,
        Binary::BitwiseXor | Binary::LogicalXor => a ^ b,
        _ => {
            require!(b != 0, "the divisor must not be 0, found {a} / 0");
            require!(dtype.range().contains(&(a / b)), "the quotient must fit {dtype}, but {a} / {b} does not");
            a / b
        }
    })
}

fn power(a: f64, b: f64) -> Outcome<f64> {
    require!(a.is_finite() && b.is_finite(), "both operands must be finite, found {a} and {b}");
    require!(a >= 0.0, "the base must not be negative, found {a}");
    require!(a > 0.0 || b > 0.0, "a base of 0 needs a positive exponent, found {b}");
    Ok(libm::pow(a, b))
}

pub(super) fn multiply(inputs: &[Tensor], result: &TensorType) -> Outcome<Tensor> {
    let (dtype, shift) = (inputs[0].dtype(), inputs[2].ints()[0]);
    require!((0..=63).contains(&shift), "the shift must be from 0 to 63, found {shift}");
    require!(dtype == DType::I32 || shift == 0, "only i32 may be shifted, found {dtype} with shift {shift}");
    if dtype.is_float() {
        return zip::<f64>(inputs, result, |a, b| Ok(a * b));
    }
    zip::<i64>(inputs, result, |a, b| {
        if shift == 0 {
            // The result keeps the low 32 bits.
            return Ok(a * b);
        }
        let product = ((i128::from(a * b) + (1 << (shift - 1))) >> shift) as i64;
        require!(DType::I32.range().contains(&product), "the product must fit i32, but {a} * {b} >> {shift} does not");
        Ok(product)
    })
}

pub(super) fn table(inputs: &[Tensor], result: &TensorType) -> Outcome<Tensor> {
    let table = inputs[1].ints();
    map::<i64>(&inputs[0], result, |value| {
        if inputs[0].dtype() == DType::I8 {
            return Ok(table[(value + 128) as usize]);
        }
        let (index, fraction) = (((value + 32768) >> 7) as usize, value & 0x7f);
        let (base, next) = (table[index], table[index + 1]);
        require!(
            DType::I16.range().contains(&(next - base)),
            "a slope must fit i16, but entry {base} is followed by {next}"
        );
        Ok((base << 7) + (next - base) * fraction)
    })
}

pub(super) fn negate(inputs: &[Tensor]) -> Outcome<Tensor> {
    let ty = inputs[0].ty();
    if ty.dtype.is_float() {
        return map::<f64>(&inputs[0], ty, |value| Ok(-value));
    }
    let (input_zp, output_zp) = (inputs[1].ints()[0], inputs[2].ints()[0]);
    map::<i64>(&inputs[0], ty, |value| Ok(ty.dtype.saturate(0.sub(value - input_zp, DType::I32)? + output_zp)))
}
