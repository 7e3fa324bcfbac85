//! Shape and type inference. Code that consumes a graph relies on the conditions checked here.

mod movement;
mod spatial;
mod weighted;

use std::ops::RangeInclusive;

use tensor::{DType, Shape};

use crate::{Axes, Encoding, LayerKind, Reason, TensorInfo, ensure, refuse};

/// The largest stride, dilation, padding or window.
const MAX_STEP: usize = 1 << 24;

/// The outputs of a layer. `encodings` are those that the caller chose.
pub(crate) fn outputs(
    kind: &LayerKind,
    inputs: &[&TensorInfo],
    encodings: &[Encoding],
) -> Result<Vec<TensorInfo>, Reason> {
    let site = Site { inputs, encodings };
    let output = match kind {
        LayerKind::StandIn(stand_in) => return Ok(stand_in.outputs.clone()),
        LayerKind::Input | LayerKind::Output => refuse!("is added by the builder's method of that name"),
        LayerKind::Constant(tensor) => {
            site.arity(0..=0)?;
            site.output_of(&[tensor.dtype()], tensor.shape().clone())?
        }
        _ if kind.binary_operation().is_some() => site.same_type(site.broadcast()?)?,
        LayerKind::Floor | LayerKind::Activation(_) | LayerKind::ElementwiseUnary(_) => {
            site.same_type(site.only()?.shape.clone())?
        }
        LayerKind::Debug | LayerKind::MemCopy | LayerKind::MemImport => site.only()?.clone(),
        LayerKind::Cast => site.output(site.only()?.shape.clone()),
        LayerKind::Comparison(_) | LayerKind::LogicalBinary(_) => site.output_of(&[DType::Bool], site.broadcast()?)?,
        LayerKind::Select => site.select()?,
        LayerKind::BatchMatMul(descriptor) => site.batch_matmul(descriptor)?,
        LayerKind::TransposeConvolution2d(descriptor) => site.transposed_convolution(descriptor)?,
        LayerKind::Splitter { views, removed } => return site.split(views, *removed),
        LayerKind::Quantize => {
            site.output_of(&[DType::I8, DType::U8, DType::I16, DType::I32], site.only()?.shape.clone())?
        }
        LayerKind::Dequantize => site.output_of(&[DType::F32], site.only()?.shape.clone())?,
        LayerKind::ArgMinMax { axis, .. } => {
            site.output_of(&[DType::I32, DType::I64], site.only()?.shape.without(site.axis(*axis)?))?
        }
        LayerKind::Softmax(softmax) => {
            ensure!(softmax.beta.is_finite(), "beta is {}", softmax.beta);
            let shape = site.only()?.shape.clone();
            site.axis(softmax.axis)?;
            site.output(shape)
        }
        LayerKind::Mean(axes) | LayerKind::Reduce { axes, .. } => site.same_type(site.reduced(axes)?)?,
        LayerKind::Convolution2d(convolution) => site.convolution(convolution)?,
        LayerKind::DepthwiseConvolution2d(convolution) => site.depthwise_convolution(convolution)?,
        LayerKind::FullyConnected(descriptor) => site.fully_connected(descriptor)?,
        LayerKind::Pooling2d(pooling) => site.pooling(pooling)?,
        LayerKind::Resize(resize) => site.resize(resize)?,
        _ => site.same_type(site.moved(kind)?)?,
    };
    Ok(vec![output])
}

/// Where a layer is being added.
struct Site<'a> {
    inputs: &'a [&'a TensorInfo],
    encodings: &'a [Encoding],
}

impl Site<'_> {
    fn arity(&self, allowed: RangeInclusive<usize>) -> Result<(), Reason> {
        let (found, (least, most)) = (self.inputs.len(), allowed.into_inner());
        ensure!(found >= least, "needs {least} inputs, found {found}");
        ensure!(found <= most, "takes at most {most} inputs, found {found}");
        Ok(())
    }

    /// The input of a layer that takes one.
    fn only(&self) -> Result<&TensorInfo, Reason> {
        self.arity(1..=1)?;
        Ok(self.inputs[0])
    }

    fn dims<const N: usize>(&self, input: usize) -> Result<[usize; N], Reason> {
        let shape = &self.inputs[input].shape;
        ensure!(shape.rank() == N, "input {input} must have rank {N}, found {shape}");
        Ok(shape.dims())
    }

    fn axis(&self, axis: usize) -> Result<usize, Reason> {
        let shape = &self.inputs[0].shape;
        ensure!(axis < shape.rank(), "axis {axis} is not an axis of {shape}");
        Ok(axis)
    }

    /// An output in the chosen encoding, or else in that of input 0.
    fn output(&self, shape: Shape) -> TensorInfo {
        TensorInfo::new(self.encodings.first().cloned().unwrap_or_else(|| self.inputs[0].encoding()), shape)
    }

    /// An output that may have another quantization than input 0, but not another element type.
    fn same_type(&self, shape: Shape) -> Result<TensorInfo, Reason> {
        let (output, dtype) = (self.output(shape), self.inputs[0].dtype);
        ensure!(output.dtype == dtype, "the output must be {dtype} like the input, found {}", output.dtype);
        Ok(output)
    }

    /// An output of one of `dtypes`, by default the first.
    fn output_of(&self, dtypes: &[DType], shape: Shape) -> Result<TensorInfo, Reason> {
        let encoding = self.encodings.first().cloned().unwrap_or(dtypes[0].into());
        ensure!(dtypes.contains(&encoding.dtype), "the output cannot be {}", encoding.dtype);
        Ok(TensorInfo::new(encoding, shape))
    }

    /// The joint shape of two inputs of one element type.
    fn broadcast(&self) -> Result<Shape, Reason> {
        self.arity(2..=2)?;
        let (a, b) = (self.inputs[0], self.inputs[1]);
        ensure!(a.dtype == b.dtype, "the inputs must have one type, found {} and {}", a.dtype, b.dtype);
        a.shape.broadcast(&b.shape).ok_or_else(|| Reason(format!("{} and {} do not broadcast", a.shape, b.shape)))
    }

    fn select(&self) -> Result<TensorInfo, Reason> {
        self.arity(3..=3)?;
        let (condition, choices) = (self.inputs[0], Site { inputs: &self.inputs[1..], encodings: self.encodings });
        let shape = condition.shape.broadcast(&choices.broadcast()?).filter(|_| condition.dtype == DType::Bool);
        choices.same_type(
            shape.ok_or_else(|| Reason(format!("the condition {} does not fit the choices", condition.ty())))?,
        )
    }

    fn reduced(&self, Axes { axes, keep_dims }: &Axes) -> Result<Shape, Reason> {
        let shape = &self.only()?.shape;
        axes.iter().try_for_each(|&axis| self.axis(axis).map(drop))?;
        let kept = |(axis, &extent)| if axes.contains(&axis) { keep_dims.then_some(1) } else { Some(extent) };
        Ok(shape.iter().enumerate().filter_map(kept).collect())
    }
}
