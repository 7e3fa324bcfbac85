use tensor::Shape;

use super::Site;
use super::spatial::slide;
use crate::{
    BatchMatMul, Convolution2d, Convolution3d, FullyConnected, MatrixForm, Reason, TensorInfo, TransposeConvolution2d,
    ensure, refuse,
};

/// Beyond this order, an adjoint made of matrix products loses too many bits.
const MAX_ADJOINT: usize = 8;

impl Site<'_> {
    pub fn convolution(&self, convolution: &Convolution2d) -> Result<TensorInfo, Reason> {
        self.arity(2..=3)?;
        let (channels, [outputs, _, _, depth]) = (self.dims::<4>(0)?[3], self.dims(1)?);
        let fits = channels.is_multiple_of(depth) && outputs.is_multiple_of(channels / depth);
        ensure!(fits, "weights {} do not fit {channels} input channels", self.inputs[1].shape);
        self.convolved(convolution, outputs)
    }

    pub fn depthwise_convolution(&self, convolution: &Convolution2d) -> Result<TensorInfo, Reason> {
        self.arity(2..=3)?;
        let (channels, [one, _, _, outputs]) = (self.dims::<4>(0)?[3], self.dims(1)?);
        let fits = one == 1 && outputs.is_multiple_of(channels);
        ensure!(fits, "weights {} do not fit {channels} input channels", self.inputs[1].shape);
        self.convolved(convolution, outputs)
    }

    pub fn convolution_3d(&self, convolution: &Convolution3d) -> Result<TensorInfo, Reason> {
        self.arity(2..=3)?;
        let ([n, d, h, w, channels], weights @ [.., depth, outputs]) = (self.dims(0)?, self.dims::<5>(1)?);
        ensure!(depth == channels, "weights {} do not fit {channels} input channels", self.inputs[1].shape);
        self.bias(outputs)?;
        let [frames, rows, columns] = convolution.windows(&weights);
        self.same_type([n, slide(frames, d)?, slide(rows, h)?, slide(columns, w)?, outputs].into())
    }

    pub fn fully_connected(&self, descriptor: &FullyConnected) -> Result<TensorInfo, Reason> {
        self.arity(2..=3)?;
        let [rows, columns] = self.dims(1)?;
        let (outputs, depth) = if descriptor.transposed_weights { (rows, columns) } else { (columns, rows) };
        self.bias(outputs)?;
        let input = &self.inputs[0].shape;
        let fits =
            if descriptor.keep_dims { input.last() == Some(&depth) } else { input.count().is_multiple_of(depth) };
        ensure!(fits, "input {input} does not divide into rows of {depth}");
        let shape = if descriptor.keep_dims {
            input.with(input.rank() - 1, outputs)
        } else {
            [input.count() / depth, outputs].into()
        };
        Ok(self.output(shape))
    }

    pub fn transposed_convolution(&self, descriptor: &TransposeConvolution2d) -> Result<TensorInfo, Reason> {
        self.arity(2..=3)?;
        let ([n, h, w, channels], [outputs, _, _, depth]) = (self.dims::<4>(0)?, self.dims(1)?);
        ensure!(depth == channels, "weights {} do not fit {channels} input channels", self.inputs[1].shape);
        self.bias(outputs)?;
        // It is the transpose of the convolution that gives its input from its output.
        let windows = descriptor.convolution.windows(&self.inputs[1].shape);
        for ((window, output), input) in windows.into_iter().zip(descriptor.size).zip([h, w]) {
            let fits = window.dilation == 1 && window.before < window.size && slide(window, output)? == input;
            ensure!(fits, "an input extent of {input} cannot give an output extent of {output}");
        }
        self.same_type([n, descriptor.size[0], descriptor.size[1], outputs].into())
    }

    pub fn batch_matmul(&self, descriptor: &BatchMatMul) -> Result<TensorInfo, Reason> {
        self.arity(2..=2)?;
        let matrices = |input: usize| {
            let shape = &self.inputs[input].shape;
            let Some((batch, &[rows, columns])) = shape.split_last_chunk() else { refuse!("{shape} is not a matrix") };
            match descriptor.forms[input] {
                MatrixForm::Plain => Ok::<_, Reason>((Shape::from(batch), [rows, columns])),
                MatrixForm::Transposed => Ok((batch.into(), [columns, rows])),
                MatrixForm::Adjoint if rows == columns && rows <= MAX_ADJOINT => Ok((batch.into(), [rows, columns])),
                MatrixForm::Adjoint => {
                    refuse!("an adjoint needs square matrices of at most {MAX_ADJOINT} rows, found {shape}")
                }
            }
        };
        let ((a, [rows, depth]), (b, [b_depth, columns])) = (matrices(0)?, matrices(1)?);
        let Some(batch) = a.broadcast(&b).filter(|_| depth == b_depth) else {
            refuse!("{} and {} cannot be multiplied", self.inputs[0].shape, self.inputs[1].shape)
        };
        self.same_type([&batch[..], &[rows, columns]].concat().into())
    }

    fn convolved(&self, convolution: &Convolution2d, channels: usize) -> Result<TensorInfo, Reason> {
        self.bias(channels)?;
        let [n, h, w, _] = self.dims::<4>(0)?;
        let [rows, columns] = convolution.windows(&self.inputs[1].shape);
        self.same_type([n, slide(rows, h)?, slide(columns, w)?, channels].into())
    }

    fn bias(&self, channels: usize) -> Result<(), Reason> {
        let count = self.inputs.get(2).map_or(channels, |bias| bias.shape.count());
        ensure!(count == channels, "{count} biases do not fit {channels} output channels");
        Ok(())
    }
}
