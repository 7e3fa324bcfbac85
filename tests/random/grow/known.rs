//! A graph is grown on inputs that are known, so each step can be tried before it is kept.
//!
//! That is what lets floats be compared without false alarms. Each value carries an estimate of how far two right
//! engines may be apart on it. A step is tried again with its operands shaken by that much, and is dropped if it turns
//! the noise into another integer, or into more than a third of the tolerance.

use fastrand::Rng;
use tosakit::{DType, Tensor};

/// What floats are held to, as a share of the largest magnitude in their tensor.
const TOLERANCE: f64 = 1e-4;
/// How many times its estimate an error may be.
const MARGIN: f64 = 3.0;

#[derive(Clone)]
pub struct Known {
    pub tensor: Tensor,
    /// Zero if every right engine gives the same elements.
    pub error: f64,
}

/// Why a step has no results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// It is valid, but these operands break a REQUIRE.
    Unpredictable,
    /// It is invalid, too large, or too sensitive.
    Unfit,
}

impl Known {
    pub fn exact(tensor: Tensor) -> Self {
        Self { tensor, error: 0.0 }
    }

    pub fn magnitude(&self) -> f64 {
        self.tensor.floats().into_iter().map(f64::abs).fold(0.0, f64::max)
    }

    /// How far apart two engines' elements may be. Short floats cannot meet the tolerance.
    pub fn slack(&self) -> f64 {
        if self.error == 0.0 { 0.0 } else { (TOLERANCE * self.magnitude()).max(MARGIN * self.error) }
    }

    /// At least the last place of any element.
    fn ulp(&self) -> f64 {
        precision(self.tensor.dtype()) * self.magnitude()
    }

    /// Two tensors whose elements are moved in opposite directions, so that one of them crosses any nearby step.
    fn shaken(&self, rng: &mut Rng, noise: f64) -> [Tensor; 2] {
        if noise == 0.0 {
            return [self.tensor.clone(), self.tensor.clone()];
        }
        let values = self.tensor.floats();
        let moves: Vec<f64> = values.iter().map(|_| noise * (1.0 + rng.f64()).copysign(rng.f64() - 0.5)).collect();
        let moved = |sign: f64| values.iter().zip(&moves).map(move |(value, by)| value + sign * by);
        [1.0, -1.0].map(|sign| Tensor::from_floats(self.tensor.ty().clone(), moved(sign)))
    }
}

/// The results of one step. It is `approximate` if engines may give different floats for the same operands.
pub fn try_step(
    rng: &mut Rng,
    operands: &[Known],
    approximate: bool,
    evaluate: impl Fn(Vec<Tensor>) -> Result<Vec<Tensor>, Failure>,
) -> Result<Vec<Known>, Failure> {
    let results = evaluate(operands.iter().map(|operand| operand.tensor.clone()).collect());
    if results.as_ref().is_err_and(|&failure| failure == Failure::Unfit) {
        return Err(Failure::Unfit);
    }
    // The errors within a step, such as those of a sum that cancels, are like errors in its operands.
    let noise = |operand: &Known| operand.error.max(if approximate { operand.ulp() } else { 0.0 });
    let mut others = Vec::new();
    if operands.iter().any(|operand| noise(operand) > 0.0) {
        let (up, down) = operands.iter().map(|operand| operand.shaken(rng, noise(operand)).into()).unzip();
        others = vec![evaluate(up), evaluate(down)];
    }
    if others.iter().any(|other| other.is_ok() != results.is_ok()) {
        return Err(Failure::Unfit);
    }
    let is_exact = others.is_empty() && !approximate;
    let settle = |(index, tensor): (usize, Tensor)| {
        let (precision, mut known) = (precision(tensor.dtype()), Known::exact(tensor));
        let gaps = others.iter().flatten().flat_map(|other| gaps(&known.tensor, &other[index]));
        known.error = gaps.fold(0.0, f64::max) + if is_exact { 0.0 } else { known.ulp() };
        let allowed = if precision > 0.0 { (TOLERANCE / MARGIN).max(6.0 * precision) } else { 0.0 };
        // Engines may differ in where a sum overflows, and in what they make of subnormals.
        let is_moderate = is_exact || precision == 0.0 || (1e-3..1e4).contains(&known.magnitude());
        let is_finite = known.tensor.floats().iter().all(|value| value.is_finite());
        (is_finite && is_moderate && known.error <= allowed * known.magnitude()).then_some(known).ok_or(Failure::Unfit)
    };
    results?.into_iter().enumerate().map(settle).collect()
}

/// The absolute differences. A NaN equals a NaN, and is infinitely far from any number.
pub fn gaps(a: &Tensor, b: &Tensor) -> impl Iterator<Item = f64> + use<> {
    a.floats().into_iter().zip(b.floats()).map(|(a, b)| match (a - b).abs() {
        _ if a == b || (a.is_nan() && b.is_nan()) => 0.0,
        gap if gap.is_nan() => f64::INFINITY,
        gap => gap,
    })
}

/// The distance from 1 to the next float, or zero for integers.
fn precision(dtype: DType) -> f64 {
    0.5f64.powi(match dtype {
        DType::F32 => 23,
        DType::F16 => 10,
        DType::BF16 => 7,
        DType::F8E4M3 => 3,
        DType::F8E5M2 => 2,
        _ => return 0.0,
    })
}
