use tensor::Shape;

use super::{MAX_STEP, Site};
use crate::{Pad, PadMode, Reason, TensorInfo, ensure};

impl Site<'_> {
    pub fn concat(&self, axis: usize) -> Result<TensorInfo, Reason> {
        self.arity(1..=usize::MAX)?;
        let (first, axis) = (self.inputs[0], self.axis(axis)?);
        for input in self.inputs {
            let fits = input.dtype == first.dtype
                && input.shape.rank() == first.shape.rank()
                && input.shape.without(axis) == first.shape.without(axis);
            ensure!(fits, "{} and {} do not join along axis {axis}", first.ty(), input.ty());
        }
        self.same_type(first.shape.with(axis, self.inputs.iter().map(|input| input.shape[axis]).sum()))
    }

    pub fn pad(&self, Pad { sides, mode }: &Pad) -> Result<TensorInfo, Reason> {
        let input = self.only()?;
        let fits = sides.len() == input.shape.rank() && sides.as_flattened().iter().all(|&side| side <= MAX_STEP);
        ensure!(fits, "padding {sides:?} does not fit {}", input.shape);
        if let PadMode::Constant(value) = *mode {
            let fits =
                input.dtype.is_float() || (value.fract() == 0.0 && input.dtype.range().contains(&(value as i64)));
            ensure!(fits, "{value} is not a value of {}", input.dtype);
        }
        self.same_type(input.shape.iter().zip(sides).map(|(extent, [before, after])| before + extent + after).collect())
    }

    pub fn reshape(&self, shape: &Shape) -> Result<TensorInfo, Reason> {
        let input = &self.only()?.shape;
        ensure!(input.count() == shape.count(), "{input} cannot become {shape}");
        self.same_type(shape.clone())
    }
}
