use layer_graph::PoolingAlgorithm;
use tensor::{DType, Shape, Tensor, TensorType, Window};
use tosa_ir::{Binary, NanMode, Op, Pool, ValueId};

use super::Mapping;
use crate::emit::Lowered;

impl Mapping<'_> {
    /// Works on codes and ignores any change of quantization, as LiteRT does.
    pub(super) fn pooling(&mut self, algorithm: PoolingAlgorithm, windows: &[Window]) -> Lowered {
        let x = self.inputs[0];
        match (algorithm, self.dtype()) {
            (PoolingAlgorithm::L2, DType::F32) => {
                let mean =
                    self.emit.mul(x, x).and_then(|squares| self.pool(squares, PoolingAlgorithm::Average, windows))?;
                super::unary::square_root(self.emit, mean)
            }
            (PoolingAlgorithm::Average, DType::I8 | DType::I16) if windows.len() > 2 => self.rounded_average(windows),
            (PoolingAlgorithm::Max | PoolingAlgorithm::Average, DType::I8 | DType::I16 | DType::F32) => {
                self.pool(x, algorithm, windows)
            }
            _ => self.unsupported(),
        }
    }

    /// A volume is pooled frame by frame, and then across its frames.
    fn pool(&mut self, x: ValueId, algorithm: PoolingAlgorithm, windows: &[Window]) -> Lowered {
        if let [frames, rows, columns] = *windows {
            let [batch, depth, height, width, channels] = self.emit.shape(x).dims();
            let images = self
                .emit
                .reshape(x, [batch * depth, height, width, channels])
                .and_then(|images| self.pool(images, algorithm, &[rows, columns]))?;
            let stacks =
                self.emit.reshape(images, [batch, depth, self.emit.shape(images)[1..3].iter().product(), channels])?;
            return self.pool(stacks, algorithm, &[frames, Window::POINT]);
        }
        let (dtype, (x, slide)) = (self.dtype(), self.emit.fit(x, windows)?);
        let pool = Pool { kernel: slide.kernel, stride: slide.stride, pad: slide.pad };
        if algorithm == PoolingAlgorithm::Max {
            return self.emit.push(Op::MaxPool2d { pool, nan_mode: NanMode::Propagate }, &[x]);
        }
        // LiteRT rounds halves away from the stored zero and TOSA away from the zero point, so those must be one.
        let zero = self.emit.scalar(dtype, self.layer.input(0).working_offset());
        let acc_type = if dtype == DType::F32 { DType::F32 } else { DType::I32 };
        self.emit.push(Op::AvgPool2d { pool, acc_type }, &[x, zero, zero])
    }

    /// Two averages in a row would round twice.
    fn rounded_average(&mut self, windows: &[Window]) -> Lowered {
        let (e, input, output) = (&mut *self.emit, self.layer.input(0), self.layer.output());
        let stored = e.centre(self.inputs[0], input.working_offset())?;
        let sums = windows.iter().zip(1..).try_fold(stored, |x, (&window, axis)| e.window_sums(x, axis, window))?;
        let shape: Shape = output.shape.with(0, 1).with(windows.len() + 1, 1);
        let count = |index: &[usize]| {
            windows
                .iter()
                .zip(1..)
                .map(|(window, axis)| window.sources(index[axis], input.shape[axis]).len() as i64)
                .product()
        };
        let counts = e.constant(Tensor::from_ints(TensorType::new(DType::I32, &shape), shape.map_indices(count)));
        let nudges = e.clamp(sums, [-1.0, 1.0]).and_then(|signs| e.mul(signs, counts))?;
        let (doubled, divisors) =
            (e.add(sums, sums).and_then(|doubled| e.add(doubled, nudges))?, e.add(counts, counts)?);
        let codes =
            e.binary(Binary::IntDiv, doubled, divisors).and_then(|means| e.add(means, input.working_offset()))?;
        e.cast(codes, output.working_dtype())
    }
}
