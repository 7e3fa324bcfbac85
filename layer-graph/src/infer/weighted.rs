use super::Site;
use super::spatial::slide;
use crate::{Convolution2d, FullyConnected, Reason, TensorInfo, ensure};

impl Site<'_> {
    pub fn convolution(&self, convolution: &Convolution2d) -> Result<TensorInfo, Reason> {
        self.arity(2..=3)?;
        let (channels, [outputs, _, _, depth]) = (self.image(convolution.layout)?[3], self.dims(1)?);
        let fits = channels.is_multiple_of(depth) && outputs.is_multiple_of(channels / depth);
        ensure!(fits, "weights {} do not fit {channels} input channels", self.inputs[1].shape);
        self.convolved(convolution, outputs)
    }

    pub fn depthwise_convolution(&self, convolution: &Convolution2d) -> Result<TensorInfo, Reason> {
        self.arity(2..=3)?;
        let (channels, [one, _, _, outputs]) = (self.image(convolution.layout)?[3], self.dims(1)?);
        let fits = one == 1 && outputs.is_multiple_of(channels);
        ensure!(fits, "weights {} do not fit {channels} input channels", self.inputs[1].shape);
        self.convolved(convolution, outputs)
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

    fn convolved(&self, convolution: &Convolution2d, channels: usize) -> Result<TensorInfo, Reason> {
        self.bias(channels)?;
        let [n, h, w, _] = self.image(convolution.layout)?;
        let [rows, columns] = convolution.windows(&self.inputs[1].shape);
        self.same_type([n, slide(rows, h)?, slide(columns, w)?, channels].into())
    }

    fn bias(&self, channels: usize) -> Result<(), Reason> {
        let count = self.inputs.get(2).map_or(channels, |bias| bias.shape.count());
        ensure!(count == channels, "{count} biases do not fit {channels} output channels");
        Ok(())
    }
}
