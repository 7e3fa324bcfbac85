//! The nodes that each operator becomes.

use kernels::{ArgExtreme, Blend, Convolution, Epilogue, Fold, MatMul, Mixing, Nan, Scatter};
use tensor::{DType, Tensor, TensorType};
use tosa_ir::verify::{self, Operand};
use tosa_ir::{NanMode, Op, Reduction, ResizeMode};

use super::elementwise;
use crate::plan::{Draft, NodeId};
use crate::reference::{Sample, resize_samples};

/// `None` leaves the operator to the reference. The node may still need reshaping to `result`.
pub(super) fn translate(draft: &mut Draft, op: &Op, inputs: &[NodeId], result: &TensorType) -> Option<NodeId> {
    // Folding may have made an operand known whose rules were left for the run.
    let operands: Vec<_> =
        inputs.iter().map(|&node| Operand { ty: draft.ty(node), value: draft.contents(node) }).collect();
    verify::operator(op, &operands, std::slice::from_ref(result)).ok()?;

    if let Some(moved) = (Site { draft, inputs, result }).movement(op) {
        return Some(moved);
    }
    // Shorter floats are computed in f32, which has the bits to round them only once. An int32 would be rounded twice.
    if *op == Op::Cast && (draft.dtype(inputs[0]), result.dtype) == (DType::I32, DType::BF16) {
        return None;
    }
    let inputs: Vec<NodeId> = inputs.iter().map(|&input| draft.widen(input)).collect();
    let wide = TensorType::new(if result.dtype.is_float() { DType::F32 } else { result.dtype }, &result.shape);
    let node = Site { draft, inputs: &inputs, result: &wide }.computation(op)?;
    Some(draft.narrow(node, result.dtype))
}

/// One operator's operands and result.
pub(super) struct Site<'a> {
    pub draft: &'a mut Draft,
    pub inputs: &'a [NodeId],
    pub result: &'a TensorType,
}

pub(super) fn nan(mode: NanMode) -> Nan {
    if mode == NanMode::Propagate { Nan::Wins } else { Nan::Loses }
}

impl Site<'_> {
    pub fn constant(&self, operand: usize) -> Option<Tensor> {
        self.draft.contents(self.inputs[operand]).cloned()
    }

    /// A constant of one element, such as a zero point.
    pub fn scalar(&self, operand: usize) -> Option<i32> {
        Some(self.constant(operand)?.ints()[0] as i32)
    }

    fn sizes(&self, operand: usize) -> Option<Vec<usize>> {
        Some(self.constant(operand)?.ints().into_iter().map(|size| size as usize).collect())
    }

    /// The operators that work on any element type.
    fn movement(&mut self, op: &Op) -> Option<NodeId> {
        let (x, result) = (*self.inputs.first()?, self.result);
        Some(match op {
            Op::Identity | Op::VariableRead | Op::VariableWrite => x,
            Op::Reshape => self.constant(1).map(|_| x)?,
            Op::Concat { axis } => self.draft.concat(self.inputs, *axis as usize),
            Op::Pad => self.draft.pad(x, self.sizes(1)?.as_chunks().0, self.constant(2)?),
            Op::Reverse { axis } => self.draft.reverse(x, *axis as usize),
            Op::Slice => self.draft.slice(x, &self.sizes(1)?, &self.sizes(2)?),
            Op::Tile => self.draft.tile(x, &self.sizes(1)?),
            Op::Transpose { perms } => {
                self.draft.transpose(x, &perms.iter().map(|&axis| axis as usize).collect::<Vec<_>>())
            }
            Op::Gather => self.draft.gather(x, 1, self.inputs[1], result.shape[1]),
            Op::Scatter => {
                let ([batches, rows, channels], picks) = (result.shape.dims(), self.draft.shape(self.inputs[1])[1]);
                let kernel = Scatter { batches, rows, picks, row_bytes: channels * result.dtype.size() };
                self.draft.kernel(Box::new(kernel), self.inputs, result.clone())
            }
            Op::Resize(ResizeMode::Nearest) => {
                // Resizing the axis that shrinks more first keeps the tensor in between small.
                let (samples, input) = (self.samples()?, self.draft.shape(x));
                let axes = if result.shape[1] * input[2] < input[1] * result.shape[2] { [1, 2] } else { [2, 1] };
                axes.into_iter()
                    .fold(x, |x, axis| self.draft.pick(x, axis, samples[axis - 1].iter().map(|s| s.nearest())))
            }
            _ => return None,
        })
    }

    fn computation(&mut self, op: &Op) -> Option<NodeId> {
        let fills_a_lane = |dtype| matches!(dtype, DType::Bool | DType::I8 | DType::I16 | DType::I32 | DType::F32);
        let (x, result) = (*self.inputs.first()?, self.result);
        let (dtype, shape) = (self.draft.dtype(x), self.draft.shape(x));
        if ![dtype, result.dtype].into_iter().all(|dtype| fills_a_lane(dtype) || dtype == DType::I48) {
            return None;
        }
        match op {
            Op::Conv2d(attributes) => self.draft.checked_convolution(x, self.convolution(attributes, Mixing::Dense)?),
            Op::DepthwiseConv2d(attributes) => {
                self.draft.checked_convolution(x, self.convolution(attributes, Mixing::Depthwise)?)
            }
            Op::Conv3d(attributes) => {
                let planar = self.convolution(attributes, Mixing::Dense)?;
                self.draft.convolution_3d(x, attributes.window(0, planar.weights.shape()[1]), planar)
            }
            Op::TransposeConv2d(attributes) => {
                let (origins, size) =
                    ([0, 2].map(|side| attributes.pad[side].into()), [result.shape[1], result.shape[2]]);
                self.draft.transposed_convolution(x, self.convolution(attributes, Mixing::Dense)?, origins, size)
            }
            Op::MatMul => {
                let ([batches, rows, depth], columns) = (shape.dims(), result.shape[2]);
                let zero_points = [self.scalar(2)?, self.scalar(3)?];
                let matmul = MatMul { dtype, batches, rows, depth, columns, zero_points, epilogue: Epilogue::None };
                self.draft.checked_matmul(x, self.inputs[1], matmul)
            }
            Op::MaxPool2d { pool, nan_mode } => Some(self.draft.pool(x, Fold::Max(nan(*nan_mode)), pool.windows())),
            Op::AvgPool2d { pool, .. } => {
                let fold = Fold::Mean { input_zero_point: self.scalar(1)?, output_zero_point: self.scalar(2)? };
                let count = pool.windows()[0].size.min(shape[1]) * pool.windows()[1].size.min(shape[2]);
                (dtype == DType::F32 || count << dtype.bits() < 1 << 31)
                    .then(|| self.draft.pool(x, fold, pool.windows()))
            }
            Op::ArgMax { axis, nan_mode } => {
                let kernel =
                    ArgExtreme { least: false, nan: nan(*nan_mode), dtype, shape: shape.around(*axis as usize) };
                Some(self.draft.kernel(kernel.compile(self.draft.isa), &[x], result.clone()))
            }
            Op::Reduce { reduction, axis } => {
                let fold = match *reduction {
                    Reduction::All => Fold::Min(Nan::Wins),
                    Reduction::Any => Fold::Max(Nan::Wins),
                    Reduction::Max(nan_mode) => Fold::Max(nan(nan_mode)),
                    Reduction::Min(nan_mode) => Fold::Min(nan(nan_mode)),
                    Reduction::Product => Fold::Product,
                    Reduction::Sum => Fold::Sum,
                };
                Some(self.draft.reduce(x, fold, *axis as usize))
            }
            Op::Resize(ResizeMode::Bilinear) if dtype == DType::I16 => None,
            Op::Resize(ResizeMode::Bilinear) => {
                let blends = self.samples()?.map(|samples| {
                    let weights = |sample: &Sample| sample.weights(dtype.is_float()).map(|weight| weight as f32);
                    samples.iter().map(|sample| Blend { sources: sample.sources, weights: weights(sample) }).collect()
                });
                Some(self.draft.blend(x, blends))
            }
            _ => elementwise::translate(self, op),
        }
    }

    fn convolution(&self, attributes: &tosa_ir::Convolution, mixing: Mixing) -> Option<Convolution> {
        let (weights, bias, channels) = (self.constant(1)?, self.constant(2)?, *self.result.shape.last()?);
        // Of three spatial axes, these are the last two.
        let (input, first) = (self.draft.shape(self.inputs[0]), attributes.stride.len() - 2);
        let kernel = &weights.shape()[usize::from(mixing == Mixing::Dense)..];
        Some(Convolution {
            mixing,
            input: *input.last_chunk()?,
            windows: [first, first + 1].map(|axis| attributes.window(axis, kernel[axis])),
            weights: if weights.dtype() == DType::I4 { weights.cast(DType::I8) } else { weights.clone() },
            bias: if bias.shape()[0] == channels {
                bias
            } else {
                Tensor::assemble([channels].into(), &[&bias], |_| (0, 0))
            },
            input_zero_point: self.scalar(3)?,
            weight_zero_point: self.scalar(4)?,
            local_bound: attributes.local_bound,
            epilogue: Epilogue::None,
        })
    }

    fn samples(&self) -> Option<[Vec<Sample>; 2]> {
        let (scale, offset, _border) = (self.constant(1)?, self.constant(2)?, self.constant(3)?);
        Some(resize_samples(&scale.ints(), &offset.ints(), &self.draft.shape(self.inputs[0]), &self.result.shape))
    }
}
