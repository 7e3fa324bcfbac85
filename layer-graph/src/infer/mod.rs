//! Shape and type inference. Code that consumes a graph relies on the conditions checked here.

mod control;
mod movement;
mod recurrent;
mod spatial;
mod weighted;

use std::ops::RangeInclusive;

use tensor::{DType, Number, Shape};

use crate::{Axes, CumSum, Encoding, LayerKind, Layout, Reason, TensorInfo, ensure, refuse};

/// The largest stride, dilation, padding or window.
const MAX_STEP: usize = 1 << 24;

/// The outputs of a layer. `encodings` are those that the caller chose.
pub(crate) fn outputs(
    kind: &LayerKind,
    inputs: &[&TensorInfo],
    encodings: &[Encoding],
) -> Result<Vec<TensorInfo>, Reason> {
    if let Some((kind, moved)) = kind.with_channels_last() {
        let turn = |info: &TensorInfo, layout: Layout| info.permuted(&layout.sources(info.shape.rank()));
        let turned: Vec<_> = inputs.iter().take(moved).map(|input| turn(input, Layout::ChannelsLast)).collect();
        let inputs: Vec<_> = turned.iter().chain(inputs.iter().copied().skip(moved)).collect();
        return Ok(outputs(&kind, &inputs, encodings)?
            .iter()
            .map(|output| turn(output, Layout::ChannelsFirst))
            .collect());
    }
    let site = Site { inputs, encodings };
    let output = match kind {
        LayerKind::StandIn(stand_in) => return Ok(stand_in.outputs.clone()),
        LayerKind::PreCompiled => refuse!("it is already compiled for one backend; use the original network"),
        LayerKind::Input | LayerKind::Output => refuse!("a graph lists its inputs and outputs apart from its layers"),
        LayerKind::Map | LayerKind::Unmap => return site.only().map(|_| Vec::new()),
        LayerKind::If(_)
        | LayerKind::While(_)
        | LayerKind::ReadVariable(_)
        | LayerKind::AssignVariable(_)
        | LayerKind::Switch
        | LayerKind::Merge => return site.control(kind),
        _ if kind.lstm().is_some() => return site.lstm(kind),
        LayerKind::Svdf(svdf) => return site.svdf(svdf),
        LayerKind::DetectionPostProcess(detection) => return site.detection(detection),
        LayerKind::Fill { shape, value } => {
            site.arity(0..=0)?;
            let output = TensorInfo::new(encodings.first().cloned().unwrap_or(DType::F32.into()), shape);
            is_stored_value(*value, output.dtype).map(|()| output)?
        }
        LayerKind::Rank => site.only().and(site.output_of(&[DType::I32], Shape::default()))?,
        LayerKind::Shape => site.output_of(&[DType::I32, DType::I64], [site.only()?.shape.rank()].into())?,
        LayerKind::ConvertFp16ToFp32 => site.converted(DType::F16, DType::F32)?,
        LayerKind::ConvertFp32ToFp16 => site.converted(DType::F32, DType::F16)?,
        LayerKind::FakeQuantization { min, max } => {
            ensure!(*min <= 0.0 && *max >= 0.0 && min < max, "its range from {min} to {max} must hold zero");
            site.converted(DType::F32, DType::F32)?
        }
        LayerKind::Fused | LayerKind::Prelu => {
            site.arity(if *kind == LayerKind::Fused { 4..=4 } else { 2..=2 })?;
            let joint = |shape: Shape, input: &&TensorInfo| {
                shape
                    .broadcast(&input.shape)
                    .ok_or_else(|| Reason(format!("{shape} and {} do not broadcast", input.shape)))
            };
            site.same_type(inputs.iter().try_fold(Shape::default(), joint)?)?
        }
        LayerKind::CumSum(CumSum { axis, .. }) => site.same_type(site.along(*axis)?)?,
        LayerKind::BatchNormalization { .. } => {
            site.arity(5..=5)?;
            let fits = inputs[1..].iter().all(|input| Some(&input.shape.count()) == inputs[0].shape.last());
            ensure!(fits, "needs a mean, variance, beta and gamma for each channel of {}", inputs[0].shape);
            site.same_type(inputs[0].shape.clone())?
        }
        LayerKind::L2Normalization { .. } => site.same_type(site.along(0)?)?,
        LayerKind::InstanceNormalization { .. } => {
            site.same_type(site.only().and_then(|_| site.dims::<4>(0))?.into())?
        }
        LayerKind::Normalization(normalization) => {
            ensure!((1..=MAX_STEP).contains(&normalization.size), "its size must be from 1 to {MAX_STEP}");
            site.same_type(site.only().and_then(|_| site.dims::<4>(0))?.into())?
        }
        LayerKind::Convolution3d(convolution) => site.convolution_3d(convolution)?,
        LayerKind::Pooling3d(pooling) => site.pooling(pooling)?,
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
        LayerKind::Softmax(softmax) | LayerKind::LogSoftmax(softmax) => {
            ensure!(softmax.beta.is_finite(), "beta is {}", softmax.beta);
            site.output(site.along(softmax.axis)?)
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

fn is_stored_value(Number(value): Number, dtype: DType) -> Result<(), Reason> {
    let fits = dtype.is_float() || (value.fract() == 0.0 && dtype.range().contains(&(value as i64)));
    ensure!(fits, "{value} is not a value of {dtype}");
    Ok(())
}

/// Where a layer is being added.
struct Site<'a> {
    inputs: &'a [&'a TensorInfo],
    encodings: &'a [Encoding],
}

impl Site<'_> {
    fn arity(&self, allowed: RangeInclusive<usize>) -> Result<(), Reason> {
        let (found, (least, most)) = (self.inputs.len(), allowed.into_inner());
        ensure!(found >= least, "needs {least} input{}, found {found}", if least == 1 { "" } else { "s" });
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

    /// The shape of the one input, which must have this axis.
    fn along(&self, axis: usize) -> Result<Shape, Reason> {
        let shape = self.only()?.shape.clone();
        self.axis(axis).map(|_| shape)
    }

    fn converted(&self, from: DType, to: DType) -> Result<TensorInfo, Reason> {
        let input = self.only()?;
        ensure!(input.dtype == from, "the input must be {from}, found {}", input.dtype);
        self.output_of(&[to], input.shape.clone())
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
