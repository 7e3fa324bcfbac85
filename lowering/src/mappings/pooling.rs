use layer_graph::{Pooling2d, PoolingAlgorithm};
use tensor::DType;
use tosa_ir::{NanMode, Op, Pool};

use super::Mapping;
use crate::emit::Lowered;

impl Mapping<'_> {
    /// Works on codes and ignores any change of quantization, as LiteRT does.
    pub(super) fn pooling(&mut self, pooling: &Pooling2d) -> Lowered {
        let dtype = self.dtype();
        if !matches!(dtype, DType::I8 | DType::I16 | DType::F32) {
            return self.unsupported();
        }
        let (x, slide) = self.emit.fit(self.inputs[0], &pooling.windows)?;
        let pool = Pool { kernel: slide.kernel, stride: slide.stride, pad: slide.pad };
        match pooling.algorithm {
            PoolingAlgorithm::Max => self.emit.push(Op::MaxPool2d { pool, nan_mode: NanMode::Propagate }, &[x]),
            PoolingAlgorithm::Average => {
                // LiteRT rounds halves away from the stored zero and TOSA away from the zero point, so those must be one.
                let zero = self.emit.scalar(dtype, self.layer.input(0).working_offset());
                let acc_type = if dtype == DType::F32 { DType::F32 } else { DType::I32 };
                self.emit.push(Op::AvgPool2d { pool, acc_type }, &[x, zero, zero])
            }
            PoolingAlgorithm::L2 => self.unsupported(),
        }
    }
}
