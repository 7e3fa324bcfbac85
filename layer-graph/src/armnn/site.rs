//! Adds one of the file's layers to the graph.

use schemas::armnn as fb;
use tensor::{DType, Shape};

use super::{Network, tensors};
use crate::*;

pub(super) type Outputs = Result<Vec<Slot>, Reason>;

/// A layer that is being imported.
pub(super) struct Site<'n, 'a> {
    pub network: &'n mut Network,
    pub layer: fb::AnyLayer<'a>,
    pub name: &'a str,
    pub inputs: Vec<Slot>,
    /// As the file declares them. A shape may be missing.
    pub outputs: Vec<TensorInfo>,
}

impl Network {
    pub fn inputs(&mut self, base: fb::Base) -> Outputs {
        let (name, mut slots) =
            (base.name().unwrap_or_default(), base.inputs().into_iter().flatten().collect::<Vec<_>>());
        slots.sort_by_key(|slot| slot.index());
        let input = |slot: fb::InputSlot| {
            let source =
                slot.source().and_then(|source| self.outputs.get(&source.layer())?.get(source.output() as usize));
            let Some(&source) = source else {
                refuse!("input {} of layer {name:?} is not connected to an earlier layer", slot.index())
            };
            if slot.is_overridden() {
                self.reshaped(source, &tensors::info(slot.overridden())?.shape)
            } else {
                Ok(source)
            }
        };
        slots.into_iter().map(input).collect()
    }

    pub fn add(&mut self, layer: fb::AnyLayer, base: fb::Base) -> Result<(), Reason> {
        let (name, inputs) = (base.name().unwrap_or_default(), self.inputs(base)?);
        let count = base.outputs().map_or(0, |outputs| outputs.len());
        let outputs: Vec<_> = (0..count).map(|index| tensors::declared(base, index)).collect::<Result<_, _>>()?;
        let imported = Site { network: self, layer, name, inputs: inputs.clone(), outputs: outputs.clone() }
            .import()
            .and_then(|slots| {
                ensure!(slots.len() == count, "has {} outputs, found {count}", slots.len());
                // Arm NN gives a scalar one axis.
                let is_known = |index| {
                    tensors::output(base, index)
                        .is_some_and(|info| info.dimensionality() != fb::Dimensionality::Unknown)
                };
                (0..count)
                    .map(|index| {
                        if is_known(index) {
                            self.reshaped(slots[index], &outputs[index].shape)
                        } else {
                            Ok(slots[index])
                        }
                    })
                    .collect()
            });
        let slots = imported.or_else(|reason| {
            let (operator, reason) = if layer.layer_type() == fb::Layer::StandIn {
                (name.into(), None)
            } else {
                (format!("{:?}", layer.layer_type()), Some(reason.0))
            };
            let stand_in = StandIn { domain: "armnn".into(), operator, attributes: Vec::new(), reason, outputs };
            self.builder
                .add_all(NewLayer::new(name, LayerKind::StandIn(stand_in)), &inputs)
                .map_err(|refusal| Reason(refusal.to_string()))
        })?;
        self.outputs.insert(base.index(), slots);
        Ok(())
    }

    fn reshaped(&mut self, slot: Slot, shape: &Shape) -> Result<Slot, Reason> {
        let (name, own) = (self.builder.graph().name(slot), self.builder.shape(slot));
        if own == shape {
            return Ok(slot);
        }
        ensure!(own.count() == shape.count(), "{name:?} is {own}, but the file says {shape}");
        Ok(self
            .builder
            .add(NewLayer::new(&format!("{name}/Reshape"), LayerKind::Reshape { shape: shape.clone() }), &[slot])?)
    }
}

/// The descriptor of a layer that cannot do without it.
pub(super) fn described<T>(descriptor: Option<T>) -> Result<T, Reason> {
    descriptor.ok_or_else(|| Reason("its descriptor is missing".into()))
}

/// The member of an enum that the file gives by number.
pub(super) fn numbered<T: Clone>(members: &[T], number: u8) -> Result<T, Reason> {
    members.get(usize::from(number)).cloned().ok_or_else(|| Reason(format!("its operation {number} is unknown")))
}

pub(super) fn layout(layout: fb::Layout) -> Layout {
    if matches!(layout, fb::Layout::NCHW | fb::Layout::NCDHW) { Layout::ChannelsFirst } else { Layout::ChannelsLast }
}

impl Site<'_, '_> {
    pub fn input(&self, index: usize) -> Result<TensorInfo, Reason> {
        let slot = self.inputs.get(index).ok_or_else(|| Reason(format!("input {index} is missing")))?;
        Ok(self.network.builder.graph().info(*slot).clone())
    }

    pub fn output(&self) -> Result<TensorInfo, Reason> {
        self.outputs.first().cloned().ok_or_else(|| Reason("it has no output".into()))
    }

    /// Removes an input that becomes a part of the descriptor, and returns its integers.
    pub fn take_ints(&mut self, index: usize) -> Result<Vec<i64>, Reason> {
        self.input(index)?;
        let constant = self.network.builder.graph().constant(self.inputs.remove(index));
        Ok(constant.ok_or_else(|| Reason(format!("input {index} must be a constant")))?.ints())
    }

    /// Appends a constant that the layer holds to its inputs.
    pub fn push(&mut self, parameter: Parameter) -> Result<(), Reason> {
        let name = format!("{}/input{}", self.name, self.inputs.len());
        self.inputs.push(self.network.builder.parameter(&name, parameter)?);
        Ok(())
    }

    pub fn add_part(&mut self, kind: LayerKind, inputs: &[Slot], encoding: Encoding) -> Result<Slot, Reason> {
        let layer = NewLayer::part_of(self.name, kind).encoded(encoding);
        Ok(self.network.builder.add(layer, inputs)?)
    }

    /// Adds the layer on all of `inputs`. Arm NN honours every tensor's quantization, so where the layer would ignore
    /// one, a Quantize makes up for it.
    pub fn add(&mut self, mut kind: LayerKind) -> Outputs {
        if let (Ok(input), Ok(output)) = (self.input(0), self.output())
            && input.is_quantized()
        {
            let fixed = |scale: f32, zero: i32| Encoding::quantized(input.dtype, scale, zero - input.working_offset());
            let is_short = input.dtype == DType::I16;
            let own = match kind {
                LayerKind::Softmax(_) if is_short => fixed(1.0 / 32768.0, 0),
                LayerKind::Softmax(_) => fixed(1.0 / 256.0, -128),
                LayerKind::LogSoftmax(_) if !is_short => fixed(1.0 / 16.0, 127),
                LayerKind::L2Normalization { .. } if !is_short => fixed(1.0 / 128.0, 0),
                LayerKind::Pooling2d(_)
                | LayerKind::Pooling3d(_)
                | LayerKind::Resize(_)
                | LayerKind::Gather { .. }
                | LayerKind::GatherNd => input.encoding(),
                LayerKind::Reduce { operation: ReduceOperation::Max | ReduceOperation::Min, .. } => input.encoding(),
                _ => output.encoding(),
            };
            if matches!(kind.binary_operation(), Some(BinaryOperation::Maximum | BinaryOperation::Minimum))
                || matches!(kind, LayerKind::Stack { .. })
            {
                for index in 0..self.inputs.len() {
                    if self.input(index)?.encoding() != own {
                        self.inputs[index] = self.add_part(LayerKind::Quantize, &[self.inputs[index]], own.clone())?;
                    }
                }
            }
            match kind {
                LayerKind::ElementwiseUnary(UnaryOperation::Neg) => {
                    kind = LayerKind::Activation(Activation::Linear { a: -1.0, b: 0.0 })
                }
                LayerKind::ScatterNd(_) => refuse!("it is not supported on quantized tensors"),
                _ if own != output.encoding() => {
                    self.inputs = vec![self.add_part(kind, &self.inputs.clone(), own)?];
                    kind = LayerKind::Quantize;
                }
                _ => {}
            }
        }
        let layer = NewLayer {
            encodings: self.outputs.iter().map(TensorInfo::encoding).collect(),
            ..NewLayer::new(self.name, kind)
        };
        Ok(self.network.builder.add_all(layer, &self.inputs)?)
    }
}
