//! Access to the operands of one TFLite operator.

use schemas::tflite as fb;
use tensor::{DType, Shape, Tensor};

use super::subgraph::Importer;
use super::{entry, tensors};
use crate::{Bounds, LayerKind, NewLayer, Quantization, Reason, Slot, TensorInfo, ensure, refuse};

/// An operator that is being imported.
pub(super) struct Operator<'i, 'a> {
    importer: &'i mut Importer<'a>,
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
            fb::Builtin::CUSTOM => format!("CUSTOM {:?}", self.code.custom_code().unwrap_or_default()),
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

    fn required(&self, input: usize) -> Result<i32, Reason> {
        self.tensor_index(input).ok_or_else(|| Reason(format!("input {input} is missing")))
    }

    pub fn slot(&mut self, input: usize) -> Result<Slot, Reason> {
        self.importer.slot(self.required(input)?)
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
        if tensors::shape(self.importer.tensor(self.required(input)?)?)?.count() == 0 {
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

    /// Like [`add`](Self::add), where `inputs` are the positions of the data, the weights and any bias. Float data
    /// makes quantized weights float too.
    pub fn add_weighted(&mut self, kind: LayerKind, inputs: &[usize]) -> Outputs {
        let is_float = self.info(inputs[0])?.dtype == DType::F32;
        let weights = match is_float.then(|| self.real_constant(inputs[1])).transpose()?.flatten() {
            Some(real) => self.add_part(LayerKind::Constant(real), &[])?,
            None => self.slot(inputs[1])?,
        };
        let mut slots = vec![self.slot(inputs[0])?, weights];
        if let Some(&bias) = inputs.get(2).filter(|&&bias| self.has(bias)) {
            slots.push(self.slot(bias)?);
        }
        self.add_on(kind, &slots)
    }

    /// Adds the layer that gives the operator's outputs.
    pub fn add_on(&mut self, kind: LayerKind, inputs: &[Slot]) -> Outputs {
        let encodings = (0..self.output_count())
            .map(|output| Ok(self.declared(output)?.encoding()))
            .collect::<Result<_, Reason>>()?;
        let layer = NewLayer { name: self.name.clone(), kind, bounds: self.bounds, encodings };
        self.importer.builder.add_all(layer, inputs).map_err(|refusal| refusal.reason)
    }

    /// Adds a layer that prepares an input.
    pub fn add_part(&mut self, kind: LayerKind, inputs: &[Slot]) -> Result<Slot, Reason> {
        let layer = NewLayer::new(&format!("{}/{}", self.name, kind.name()), kind);
        self.importer.builder.add(layer, inputs).map_err(|refusal| refusal.reason)
    }

    /// The values of an input in f32, if it is a constant that is stored quantized or as fp16.
    pub fn real_constant(&self, input: usize) -> Result<Option<Tensor>, Reason> {
        let index = self.required(input)?;
        let encoding = tensors::encoding(self.importer.tensor(index)?)?;
        if encoding.dtype != DType::F16 && encoding.quantization == Quantization::None {
            return Ok(None);
        }
        let Some(data) = self.importer.data(index)? else { return Ok(None) };
        let info = TensorInfo::new(encoding, data.shape());
        info.check()?;
        let (channels, run) = match &info.quantization {
            Quantization::None => return Ok(Some(data.cast(DType::F32))),
            Quantization::PerTensor(affine) => (std::slice::from_ref(affine), 1),
            Quantization::PerAxis { axis, channels } => (&channels[..], info.shape.around(*axis)[2]),
        };
        let real = |(at, code): (usize, i64)| channels[at / run % channels.len()].dequantize(code);
        Ok(Some(Tensor::new(data.shape(), &data.ints().into_iter().enumerate().map(real).collect::<Vec<f32>>())))
    }

    pub fn output_count(&self) -> usize {
        self.table.outputs().map_or(0, |outputs| outputs.len())
    }
}

pub(super) type Outputs = Result<Vec<Slot>, Reason>;

/// One of `rank` axes, which may count from the end.
pub(super) fn axis_among(rank: usize, axis: impl Into<i64>) -> Result<usize, Reason> {
    let (axis, rank) = (axis.into(), rank as i64);
    ensure!((-rank..rank).contains(&axis), "axis {axis} is not one of {rank} axes");
    Ok(axis.rem_euclid(rank) as usize)
}

pub(super) fn size(value: impl Into<i64>) -> Result<usize, Reason> {
    let value = value.into();
    ensure!((0..=i32::MAX.into()).contains(&value), "{value} is not a size");
    Ok(value as usize)
}

/// The options table of an operator that cannot do without it.
pub(super) fn options<T>(table: Option<T>) -> Result<T, Reason> {
    table.ok_or_else(|| Reason("its options are missing".into()))
}
