//! Access to the operands of one TFLite operator.

use schemas::tflite as fb;
use tensor::{DType, Shape, Tensor};

use super::subgraph::{Importer, Value};
use super::{entry, tensors};
use crate::import::{axis_among, size};
use crate::{Bounds, Encoding, LayerKind, NewLayer, Parameter, Reason, Slot, TensorInfo, ensure, refuse};

/// An operator that is being imported.
pub(super) struct Operator<'i, 'a> {
    pub importer: &'i mut Importer<'a>,
    pub table: fb::Operator<'a>,
    code: fb::OperatorCode<'a>,
    /// That of its first output.
    pub name: String,
    /// The fused activation of the layer that [`add`](Self::add) makes.
    bounds: Bounds,
}

impl<'i, 'a> Operator<'i, 'a> {
    pub fn new(importer: &'i mut Importer<'a>, table: fb::Operator<'a>) -> Result<Self, Reason> {
        let code = entry(importer.model.operator_codes(), table.opcode_index(), "operator code")?;
        let first_output = entry(table.outputs(), 0, "output").and_then(|index| importer.tensor(index));
        let name = first_output.map_or("", tensors::name).into();
        Ok(Self { importer, table, code, name, bounds: Bounds::NONE })
    }

    pub fn builtin(&self) -> fb::Builtin {
        self.code.builtin().max(fb::Builtin(self.code.short_builtin().into()))
    }

    /// The operator's name in TFLite.
    pub fn spelling(&self) -> String {
        match self.builtin() {
            fb::Builtin::CUSTOM => self.code.custom_code().unwrap_or("CUSTOM").into(),
            builtin => format!("{builtin:?}"),
        }
    }

    pub fn input_count(&self) -> usize {
        self.table.inputs().map_or(0, |inputs| inputs.len())
    }

    /// The file's number for an input, unless it is left out.
    fn tensor_index(&self, input: usize) -> Option<i32> {
        entry(self.table.inputs(), input as i64, "input").ok().filter(|&index| index != -1)
    }

    pub fn has(&self, input: usize) -> bool {
        self.tensor_index(input).is_some()
    }

    pub fn required(&self, input: usize) -> Result<i32, Reason> {
        self.tensor_index(input).ok_or_else(|| Reason(format!("input {input} is missing")))
    }

    pub fn slot(&mut self, input: usize) -> Result<Slot, Reason> {
        self.importer.slot(self.required(input)?)
    }

    /// The inputs that have elements.
    pub fn occupied_inputs(&mut self) -> Outputs {
        let indices = (0..self.input_count()).map(|input| self.required(input)).collect::<Result<Vec<_>, _>>()?;
        let values = indices.into_iter().map(|index| self.importer.value(index)).collect::<Result<Vec<_>, _>>()?;
        Ok(values.iter().filter_map(Value::slot).collect())
    }

    pub fn info(&mut self, input: usize) -> Result<TensorInfo, Reason> {
        let slot = self.slot(input)?;
        Ok(self.importer.builder.graph().info(slot).clone())
    }

    pub fn shape(&mut self, input: usize) -> Result<Shape, Reason> {
        Ok(self.info(input)?.shape)
    }

    /// An input that becomes a part of the descriptor.
    pub fn constant(&self, input: usize) -> Result<Tensor, Reason> {
        let data = self.importer.data(self.required(input)?)?;
        data.ok_or_else(|| Reason(format!("input {input} must be a constant")))
    }

    /// Like [`constant`](Self::constant), for integers. The file stores an empty list without data.
    pub fn ints(&self, input: usize) -> Result<Vec<i64>, Reason> {
        if self.importer.is_empty(self.required(input)?)? {
            return Ok(Vec::new());
        }
        let tensor = self.constant(input)?;
        ensure!(!tensor.dtype().is_float(), "input {input} must hold integers, found {}", tensor.ty());
        Ok(tensor.ints())
    }

    /// Like [`ints`](Self::ints), for sizes.
    pub fn sizes(&self, input: usize) -> Result<Vec<usize>, Reason> {
        self.ints(input)?.into_iter().map(size).collect()
    }

    /// Like [`ints`](Self::ints), for exactly one.
    pub fn int(&self, input: usize) -> Result<i64, Reason> {
        let [value] = self.ints(input)?[..] else { refuse!("input {input} must be one integer") };
        Ok(value)
    }

    /// Like [`ints`](Self::ints), for axes of input 0.
    pub fn axes(&mut self, input: usize) -> Result<Vec<usize>, Reason> {
        self.ints(input)?.into_iter().map(|axis| self.axis(axis)).collect()
    }

    /// An axis of input 0, which may count from the end.
    pub fn axis(&mut self, axis: impl Into<i64>) -> Result<usize, Reason> {
        axis_among(self.shape(0)?.rank(), axis)
    }

    /// What the file declares of an output.
    pub fn declared(&self, output: usize) -> Result<TensorInfo, Reason> {
        let tensor = self.importer.tensor(entry(self.table.outputs(), output as i64, "output")?)?;
        Ok(TensorInfo::new(tensors::encoding(tensor)?, tensors::shape(tensor)?))
    }

    pub fn fuse(&mut self, activation: fb::Activation) -> Result<(), Reason> {
        self.bounds = match activation {
            fb::Activation::NONE => Bounds::NONE,
            fb::Activation::RELU => Bounds::RELU,
            fb::Activation::RELU6 => Bounds::RELU6,
            fb::Activation::RELU_N1_TO_1 => Bounds::UNIT,
            other => refuse!("the fused activation {other:?} is not supported"),
        };
        Ok(())
    }

    /// Adds the operator as one layer, which reads its first `inputs` inputs.
    pub fn add(&mut self, kind: LayerKind, inputs: usize) -> Outputs {
        let slots = (0..inputs).map(|input| self.slot(input)).collect::<Result<Vec<_>, _>>()?;
        self.add_on(kind, &slots)
    }

    /// Like [`add`](Self::add), where `inputs` are the positions of the data, the weights and any bias.
    pub fn add_weighted(&mut self, kind: LayerKind, inputs: &[usize]) -> Outputs {
        let is_float = self.info(inputs[0])?.dtype == DType::F32;
        let mut slots = vec![self.slot(inputs[0])?, self.weights(inputs[1], is_float)?];
        match inputs.get(2).filter(|&&bias| self.has(bias)) {
            // It may need more than the 32 bits that int64 is computed in.
            Some(&bias) if self.importer.tensor(self.required(bias)?)?.dtype() == fb::TensorType::INT64 => {
                let values = self.constant(bias)?;
                ensure!(
                    values.ints().iter().all(|value| DType::I48.range().contains(value)),
                    "a bias needs over 48 bits"
                );
                slots.push(self.add_part(LayerKind::Constant(values.cast(DType::I48)), &[])?);
            }
            Some(&bias) => slots.push(self.slot(bias)?),
            None => {}
        }
        self.add_on(kind, &slots)
    }

    /// An input, in f32 if `is_float` and it is a constant that is stored otherwise.
    pub fn weights(&mut self, input: usize, is_float: bool) -> Result<Slot, Reason> {
        match is_float.then(|| self.real_constant(input)).transpose()?.flatten() {
            Some(real) => self.add_part(LayerKind::Constant(real), &[]),
            None => self.slot(input),
        }
    }

    /// Adds the layer that gives the operator's outputs.
    pub fn add_on(&mut self, kind: LayerKind, inputs: &[Slot]) -> Outputs {
        let encodings = (0..self.output_count())
            .map(|output| Ok(self.declared(output)?.encoding()))
            .collect::<Result<_, Reason>>()?;
        let layer = NewLayer { encodings, ..NewLayer::new(&self.name, kind).clamped(self.bounds) };
        Ok(self.importer.builder.add_all(layer, inputs)?)
    }

    /// Adds a layer that prepares an input.
    pub fn add_part(&mut self, kind: LayerKind, inputs: &[Slot]) -> Result<Slot, Reason> {
        Ok(self.importer.builder.add(self.part(kind), inputs)?)
    }

    pub fn add_encoded_part(&mut self, kind: LayerKind, inputs: &[Slot], encoding: Encoding) -> Result<Slot, Reason> {
        Ok(self.importer.builder.add(self.part(kind).encoded(encoding), inputs)?)
    }

    /// The tensors, with the codes of any int16 ones read in `encoding`.
    pub fn int16_relabelled(&mut self, tensors: &[Slot], encoding: Encoding) -> Outputs {
        let relabel = |&slot: &Slot| match self.importer.builder.graph().info(slot) {
            info if info.dtype != DType::I16 || info.encoding() == encoding => Ok(slot),
            info => self.add_encoded_part(LayerKind::Reshape { shape: info.shape.clone() }, &[slot], encoding.clone()),
        };
        tensors.iter().map(relabel).collect()
    }

    pub fn part(&self, kind: LayerKind) -> NewLayer {
        NewLayer::part_of(&self.name, kind)
    }

    /// Like [`constant`](Self::constant), with its quantization.
    pub fn parameter(&self, input: usize) -> Result<Parameter, Reason> {
        let quantization = tensors::encoding(self.importer.tensor(self.required(input)?)?)?.quantization;
        let parameter = Parameter { tensor: self.constant(input)?, quantization };
        parameter.info().check().map(|()| parameter)
    }

    /// The values of an input in f32, if it is a constant that is stored quantized or as fp16.
    pub fn real_constant(&self, input: usize) -> Result<Option<Tensor>, Reason> {
        let index = self.required(input)?;
        let encoding = tensors::encoding(self.importer.tensor(index)?)?;
        let is_packed = encoding.dtype == DType::F16 || !encoding.quantization.is_none();
        (is_packed && self.importer.data(index)?.is_some()).then(|| Ok(self.parameter(input)?.real())).transpose()
    }

    pub fn output_count(&self) -> usize {
        self.table.outputs().map_or(0, |outputs| outputs.len())
    }
}

pub(super) type Outputs = Result<Vec<Slot>, Reason>;

/// The options table of an operator that cannot do without it.
pub(super) fn options<T>(table: Option<T>) -> Result<T, Reason> {
    table.ok_or_else(|| Reason("its options are missing".into()))
}
