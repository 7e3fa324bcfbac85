//! The forms that an NPU runs faster than the general ones, or that it has the operators for. All give the same results.
//!
//! Its compiler makes one pass over memory of a convolution or an 8- or 16-bit elementwise operator, the RESCALEs
//! around it and a TABLE after it. Every int32 tensor that is left costs a pass of its own, at four bytes an element.

mod elementwise;
mod phases;
mod softmax;
mod tables;
mod windows;

use layer_graph::{Activation, LayerKind, Reason};
pub(super) use phases::Blend;
use tosa_ir::ValueId;
use tosa_ir::verify::Npu;

use super::Mapping;

/// A layer's result, if the form applies to it.
type Form = Result<Option<ValueId>, Reason>;

impl Mapping<'_> {
    /// The first output, before any fused activation.
    pub(super) fn for_npu(&mut self, npu: Npu) -> Form {
        match self.layer.kind {
            LayerKind::Convolution2d(convolution) if npu == Npu::EthosU85 => self.subsampled_convolution(convolution),
            LayerKind::DepthwiseConvolution2d(convolution) => self.widened_depthwise(convolution),
            LayerKind::TransposeConvolution2d(descriptor) => self.transposed_by_phases(descriptor),
            LayerKind::StridedSlice(slice) => self.slice_by_pooling(slice),
            LayerKind::Softmax(softmax) => self.softmax_by_parts(softmax),
            LayerKind::Prelu => self.prelu_by_sides(),
            &LayerKind::Activation(Activation::LeakyRelu { alpha }) => self.leaky_relu_by_sides(alpha),
            kind => kind.binary_operation().map_or(Ok(None), |operation| self.fusable_binary(operation)),
        }
    }
}
