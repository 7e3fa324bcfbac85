//! Layers that are defined by simpler ones: those with channels first, plumbing, and the edge cases of a few more.
//! A backend walks the expansion in the layer's place, and so never meets them.

use tensor::{DType, Number, Shape, Tensor, TensorType, Window};

use crate::*;

impl Layer<'_> {
    /// A graph with the layer's inputs and outputs, if the layer is defined by one. Its last layer has this one's name.
    pub fn expansion(&self) -> Result<Option<Graph>, Reason> {
        let mut parts = Parts { layer: self, builder: Builder::default() };
        let Some(outputs) = parts.expand()? else { return Ok(None) };
        outputs.into_iter().for_each(|output| parts.builder.output(output));
        Ok(Some(parts.builder.finish()))
    }
}

struct Parts<'a> {
    layer: &'a Layer<'a>,
    builder: Builder,
}

type Added = Result<Slot, Reason>;

impl Parts<'_> {
    fn expand(&mut self) -> Result<Option<Vec<Slot>>, Reason> {
        let layer = self.layer;
        let output = match layer.kind {
            kind if kind.with_channels_last().is_some() => self.transposed()?,
            LayerKind::Map | LayerKind::Unmap => return self.inputs().map(|_| Some(Vec::new())),
            LayerKind::Switch => return Ok(Some(vec![self.inputs()?[0]; 2])),
            LayerKind::Debug | LayerKind::MemCopy | LayerKind::MemImport => self.inputs()?[0],
            LayerKind::ConvertFp16ToFp32 | LayerKind::ConvertFp32ToFp16 => {
                self.inputs().and_then(|inputs| self.last(LayerKind::Cast, &inputs))?
            }
            LayerKind::Merge => {
                let inputs = self.inputs()?;
                let predicate = self.add(LayerKind::Reshape { shape: Shape::default() }, &inputs[2..])?;
                let condition = self.builder.add(self.part(LayerKind::Cast).encoded(DType::Bool), &[predicate])?;
                self.last(LayerKind::Select, &[condition, inputs[1], inputs[0]])?
            }
            LayerKind::Rank | LayerKind::Shape => {
                let shape = &self.inputs().map(|_| layer.input(0))?.shape;
                let values = if *layer.kind == LayerKind::Rank { &[shape.rank()] } else { &shape[..] };
                self.last(
                    LayerKind::Constant(Tensor::from_ints(layer.output().ty(), values.iter().map(|&n| n as i64))),
                    &[],
                )?
            }
            LayerKind::Fill { shape, value } => {
                let TensorInfo { dtype, quantization, .. } = layer.output().clone();
                let value = self.constant(Tensor::from_floats(TensorType::new(dtype, []), [value.0]), quantization)?;
                self.last(LayerKind::BroadcastTo { shape: shape.clone() }, &[value])?
            }
            &LayerKind::FakeQuantization { min, max } => {
                let codes = Encoding::quantized(DType::U8, (max - min) / 255.0, (-min * 255.0 / (max - min)) as i32);
                let inputs = self.inputs()?;
                let codes = self.builder.add(self.part(LayerKind::Quantize).encoded(codes), &inputs)?;
                self.last(LayerKind::Cast, &[codes])?
            }
            LayerKind::Fused => {
                ensure!(!layer.output().is_quantized(), "it has no scales for its sum and its product");
                let inputs = self.inputs()?;
                let sum = self.add(LayerKind::Addition, &inputs[..2])?;
                let product = self.add(LayerKind::Multiplication, &[sum, inputs[2]])?;
                self.last(LayerKind::Addition, &[product, inputs[3]])?
            }
            &LayerKind::BatchNormalization { epsilon, .. } if layer.input(0).is_quantized() => {
                self.depthwise(epsilon)?
            }
            LayerKind::Pooling2d(pooling) if !is_plain(pooling) => self.pooling(pooling, LayerKind::Pooling2d)?,
            LayerKind::Pooling3d(pooling) if !is_plain(pooling) => self.pooling(pooling, LayerKind::Pooling3d)?,
            _ => return Ok(None),
        };
        Ok(Some(vec![output]))
    }

    /// An input that is a constant stays one.
    fn inputs(&mut self) -> Result<Vec<Slot>, Reason> {
        let layer = self.layer;
        let input = |index: usize| {
            let input = self.builder.input("", layer.input(index).clone())?;
            layer.parameter(index).map_or(Ok(input), |constant| self.constant(constant.tensor, constant.quantization))
        };
        (0..layer.inputs.len()).map(input).collect()
    }

    fn part(&self, kind: LayerKind) -> NewLayer {
        NewLayer::part_of(self.layer.name, kind)
    }

    /// A part that has the layer's quantization and activation.
    fn core(&self, kind: LayerKind) -> NewLayer {
        self.part(kind).clamped(self.layer.bounds).encoded(self.layer.output().encoding())
    }

    fn add(&mut self, kind: LayerKind, inputs: &[Slot]) -> Added {
        Ok(self.builder.add(self.part(kind), inputs)?)
    }

    fn constant(&mut self, tensor: Tensor, quantization: Quantization) -> Added {
        Ok(self.builder.constant(&format!("{}/Constant", self.layer.name), tensor, quantization)?)
    }

    fn last(&mut self, kind: LayerKind, inputs: &[Slot]) -> Added {
        Ok(self.builder.add(NewLayer { kind, ..self.layer.to_new() }, inputs)?)
    }

    /// A last part that only moves what the core computed.
    fn tail(&mut self, kind: LayerKind, input: Slot) -> Added {
        Ok(self.builder.add(NewLayer::new(self.layer.name, kind), &[input])?)
    }

    fn transposed(&mut self) -> Added {
        let ((kind, moved), mut inputs) =
            (self.layer.kind.with_channels_last().expect("channels come first"), self.inputs()?);
        for (index, input) in inputs.iter_mut().enumerate().take(moved) {
            let info = self.layer.input(index);
            let sources = Layout::ChannelsLast.sources(info.shape.rank());
            let turned = info.permuted(&sources);
            *input = match self.layer.parameter(index) {
                Ok(constant) => self.constant(constant.tensor.transposed(&sources), turned.quantization)?,
                Err(_) => self
                    .builder
                    .add(self.part(LayerKind::Transpose { sources }).encoded(turned.encoding()), &[*input])?,
            };
        }
        let result = self.builder.add(self.core(kind), &inputs)?;
        self.tail(
            LayerKind::Transpose { sources: Layout::ChannelsFirst.sources(self.layer.output().shape.rank()) },
            result,
        )
    }

    /// A quantized batch normalization, as a convolution whose weights' scales hold the factors.
    fn depthwise(&mut self, epsilon: f32) -> Added {
        let ([factors, offsets], input) = (self.layer.batch_normalization_terms(epsilon)?, self.layer.input(0));
        let (channels, step) = (factors.len(), f64::from(input.working_affine()?.scale));
        // A factor that is tiny beside its offset takes a smaller weight, so that the bias fits.
        let scale = |channel: usize| {
            (factors[channel].abs() / 127.0).max(offsets[channel].abs() / step / 1e9).max(1e-30) as f32
        };
        let weights = (0..channels).map(|channel| factors[channel] / f64::from(scale(channel)));
        let biases = (0..channels).map(|channel| offsets[channel] / step / f64::from(scale(channel)));
        let affines = (0..channels).map(|channel| Affine { scale: scale(channel), zero_point: 0 }).collect();
        let x = self.inputs()?[0];
        let operands = [
            self.add(LayerKind::Reshape { shape: [1, input.shape.count() / channels, 1, channels].into() }, &[x])?,
            self.constant(
                Tensor::from_floats(TensorType::new(DType::I8, [1, 1, 1, channels]), weights),
                Quantization::PerAxis { axis: 3, channels: affines },
            )?,
            self.constant(Tensor::from_floats(TensorType::new(DType::I32, [channels]), biases), Quantization::None)?,
        ];
        let result =
            self.builder.add(self.core(LayerKind::DepthwiseConvolution2d(Convolution::default())), &operands)?;
        self.tail(LayerKind::Reshape { shape: input.shape.clone() }, result)
    }

    /// Padding that counts becomes a Pad before, and windows that hold no element become a Pad of zeros after.
    fn pooling<const N: usize>(
        &mut self,
        pooling: &Pooling<[Window; N]>,
        kind: fn(Pooling<[Window; N]>) -> LayerKind,
    ) -> Added {
        let (input, output) = (self.layer.input(0), self.layer.output());
        let counts_padding = pooling.counts_padding && pooling.algorithm != PoolingAlgorithm::Max;
        let (mut windows, mut read) = (pooling.windows, Region { origin: vec![0; N + 2], size: input.shape.clone() });
        let (mut padding, mut empty) = (vec![[0; 2]; N + 2], vec![[0; 2]; N + 2]);
        for (window, axis) in windows.iter_mut().zip(1..) {
            let (own, outputs) = (*window, output.shape[axis]);
            if counts_padding {
                padding[axis] = [own.before, own.after];
                (read.size[axis], window.before) = (own.before + input.shape[axis] + own.after, 0);
            }
            let mut occupied = (0..outputs).filter(|&output| !window.sources(output, read.size[axis]).is_empty());
            let Some(first) = occupied.next() else { refuse!("every window lies in the padding") };
            let last = occupied.next_back().unwrap_or(first);
            empty[axis] = [first, outputs - 1 - last];
            read.origin[axis] = (first * own.stride).saturating_sub(window.before);
            read.size[axis] -= read.origin[axis];
            window.before = window.before.saturating_sub(first * own.stride);
            window.after = own.reach(last + 1 - first).saturating_sub(window.before + read.size[axis]);
            read.size[axis] = read.size[axis].min(own.reach(last + 1 - first) - window.before);
        }
        let zeros = |sides, info: &TensorInfo| {
            LayerKind::Pad(Pad { sides, mode: PadMode::Constant(Number(info.zero().into())) })
        };
        let inputs = self.inputs()?;
        let padded = self.add(zeros(padding, input), &inputs)?;
        let read = self.add(LayerKind::Slice(read), &[padded])?;
        let plain = kind(Pooling::new(pooling.algorithm, windows));
        if empty.iter().all(|&sides| sides == [0, 0]) {
            return self.last(plain, &[read]);
        }
        let pooled = self.builder.add(self.core(plain), &[read])?;
        self.last(zeros(empty, output), &[pooled])
    }
}

/// Whether TFLite could state it.
fn is_plain<const N: usize>(pooling: &Pooling<[Window; N]>) -> bool {
    let is_plain =
        |window: &Window| window.before.max(window.after) < if pooling.counts_padding { 1 } else { window.size };
    !pooling.rounds_up && pooling.windows.iter().all(is_plain)
}
