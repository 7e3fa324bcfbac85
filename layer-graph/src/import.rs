//! What the importers share.

use tensor::{DType, Shape, Tensor, TensorType};

use crate::*;

/// One of `rank` axes, which may count from the end.
pub(crate) fn axis_among(rank: usize, axis: impl Into<i64>) -> Result<usize, Reason> {
    let (axis, rank) = (axis.into(), rank as i64);
    ensure!((-rank..rank).contains(&axis), "axis {axis} is not one of {rank} axes");
    Ok(axis.rem_euclid(rank) as usize)
}

pub(crate) fn size(value: impl Into<i64>) -> Result<usize, Reason> {
    let value = value.into();
    ensure!((0..=i32::MAX.into()).contains(&value), "{value} is not a size");
    Ok(value as usize)
}

/// Python's slicing: each entry is an ellipsis, a new axis, an index or a range. Unnamed last axes are kept whole.
pub(crate) struct Subscript {
    pub begins: Vec<i64>,
    pub ends: Vec<i64>,
    pub strides: Vec<i64>,
    pub begin_mask: i32,
    pub end_mask: i32,
    pub ellipsis_mask: i32,
    pub new_axis_mask: i32,
    pub shrink_axis_mask: i32,
}

impl Subscript {
    pub fn resolve(&self, input: &Shape) -> Result<StridedSlice, Reason> {
        let Self { begins, ends, strides, .. } = self;
        ensure!(
            begins.len() <= 32 && [ends.len(), strides.len()] == [begins.len(); 2],
            "its begins, ends and strides differ in length"
        );
        let is_set = |mask: i32, entry: usize| mask >> entry & 1 == 1;
        let named = (0..begins.len()).filter(|&entry| !is_set(self.ellipsis_mask | self.new_axis_mask, entry)).count();
        ensure!(named <= input.rank() && self.ellipsis_mask.count_ones() <= 1, "its entries do not fit {input}");

        // The first position, count and step along each axis of the input.
        let (mut taken, mut shape): (Vec<(usize, usize, isize)>, Vec<usize>) = (Vec::new(), Vec::new());
        let keep_whole = |taken: &mut Vec<_>, shape: &mut Vec<_>, axes: usize| {
            shape.extend(&input[taken.len()..][..axes]);
            taken.extend(input[taken.len()..][..axes].iter().map(|&extent| (0, extent, 1)));
        };
        for entry in 0..begins.len() {
            if is_set(self.ellipsis_mask, entry) {
                keep_whole(&mut taken, &mut shape, input.rank() - named);
                continue;
            }
            if is_set(self.new_axis_mask, entry) {
                shape.push(1);
                continue;
            }
            let (extent, step) = (input[taken.len()] as i64, strides[entry]);
            ensure!(step != 0, "a stride is 0");
            // A range that runs backwards ends before the first position.
            let (first, last) = if step > 0 { (0, extent) } else { (extent - 1, -1) };
            let resolve = |at: i64| (if at < 0 { at + extent } else { at }).clamp(first.min(last), first.max(last));
            let begin = if is_set(self.begin_mask, entry) { first } else { resolve(begins[entry]) };
            let end = if is_set(self.end_mask, entry) { last } else { resolve(ends[entry]) };
            let is_index = is_set(self.shrink_axis_mask, entry);
            let count = if is_index {
                1
            } else {
                (((end - begin) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs()) as usize
            };
            taken.push((begin as usize, count, if count > 1 { step as isize } else { 1 }));
            shape.extend((!is_index).then_some(count));
        }
        let rest = input.rank() - taken.len();
        keep_whole(&mut taken, &mut shape, rest);
        let region = Region {
            origin: taken.iter().map(|axis| axis.0).collect(),
            size: taken.iter().map(|axis| axis.1).collect(),
        };
        Ok(StridedSlice { region, steps: taken.iter().map(|axis| axis.2).collect(), shape: shape.into() })
    }
}

/// An LSTM as both formats list it.
pub(crate) struct LstmOperands {
    /// By their position among the inputs of TFLite's operator.
    pub parameters: Vec<Option<Parameter>>,
    /// In both formats 0 is none, 1 ReLU, 2 ReLU-1-to-1, 3 ReLU6, 4 tanh and 6 sigmoid.
    pub activation: u32,
    /// Of the cell and of the projection; 0 for none.
    pub clips: [f32; 2],
    /// Of the input, forget, cell and output gates of an integer cell.
    pub gate_scales: [f32; 4],
    /// Of an integer cell's output before any projection.
    pub hidden: Option<Affine>,
}

impl LstmOperands {
    pub const COUNT: usize = 24;

    /// A float cell makes quantized weights float too.
    pub fn cell(self, output_state: &TensorInfo) -> Result<Box<Lstm>, Reason> {
        let is_float = output_state.dtype == DType::F32;
        let optional =
            |at: usize| self.parameters[at].clone().map(|own| if is_float { own.real().into() } else { own });
        let required = |at: usize| optional(at).ok_or_else(|| Reason(format!("its parameter {at} is missing")));
        let gate = |index: usize| {
            Ok::<_, Reason>(Gate {
                input_weights: required(1 + index)?,
                recurrent_weights: required(5 + index)?,
                peephole: [Some(9), Some(10), None, Some(11)][index].and_then(optional),
                bias: required(12 + index)?.tensor,
                normalization: optional(20 + index)
                    .map(|weights| GateNormalization { weights, scale: self.gate_scales[index] }),
            })
        };
        let [cell_clip, clip] = self.clips.map(|clip| (clip > 0.0).then_some(clip));
        let projection = optional(16).map(|weights| {
            let zeros = TensorType::new(
                if is_float { DType::F32 } else { DType::I32 },
                [*weights.tensor.shape().first().unwrap_or(&1)],
            );
            Projection {
                weights,
                bias: optional(17).map_or_else(|| Tensor::zeros(zeros), |bias| bias.tensor),
                clip,
                input: self.hidden,
            }
        });
        let is_output = |hidden| output_state.quantization == Quantization::PerTensor(hidden);
        ensure!(
            projection.is_some() || self.hidden.is_none_or(is_output),
            "its hidden state is not quantized like its output state"
        );
        let activation = match self.activation {
            _ if !is_float => None,
            0 => Some(Activation::Linear { a: 1.0, b: 0.0 }),
            1 => Some(Activation::Clamp(Bounds::RELU)),
            2 => Some(Activation::Clamp(Bounds::UNIT)),
            3 => Some(Activation::Clamp(Bounds::RELU6)),
            4 => None,
            6 => Some(Activation::Sigmoid),
            other => refuse!("activation {other} is not supported"),
        };
        let input_gate = self.parameters[1].is_some().then(|| gate(0)).transpose()?;
        Ok(Box::new(Lstm {
            input_gate,
            forget_gate: gate(1)?,
            cell_gate: gate(2)?,
            output_gate: gate(3)?,
            activation,
            cell_clip,
            projection,
        }))
    }
}
