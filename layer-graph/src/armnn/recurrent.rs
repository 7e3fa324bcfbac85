//! The four kinds of LSTM.

use schemas::armnn::{self as fb, Layer as Type};
use tensor::Number;

use super::site::{Outputs, Site, described};
use super::tensors;
use crate::import::LstmOperands;
use crate::*;

/// For each parameter of the file's list, its position in [`LstmOperands`].
const FLOAT_ORDER: &[usize] = &[2, 3, 4, 6, 7, 8, 13, 14, 15, 1, 5, 9, 12, 16, 17, 10, 11, 20, 21, 22, 23];
const INTEGER_ORDER: &[usize] = &[2, 3, 4, 6, 7, 8, 13, 14, 15, 1, 5, 12, 16, 17, 9, 10, 11, 20, 21, 22, 23];
const BASIC_ORDER: &[usize] = &[1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 14, 15];

impl Site<'_, '_> {
    pub fn lstm(&mut self) -> Outputs {
        let any = self.layer;
        let mut operands = LstmOperands {
            parameters: Vec::new(),
            activation: 4,
            clips: [0.0; 2],
            gate_scales: [0.0; 4],
            hidden: None,
        };
        let kind = if let Some(layer) = any.layer_as_quantized_lstm() {
            // Its cell state comes first.
            self.input(2).map(|_| self.inputs.swap(1, 2))?;
            operands.parameters = parameters(layer.parameters(), BASIC_ORDER)?;
            LayerKind::QuantizedLstm(operands.cell(&self.input(1)?)?)
        } else if let Some(layer) = any.layer_as_qlstm() {
            let d = described(layer.descriptor())?;
            operands.parameters = parameters(layer.parameters(), INTEGER_ORDER)?;
            operands.clips = [d.cell_clip(), d.projection_clip()];
            operands.gate_scales = [d.input_scale(), d.forget_scale(), d.cell_scale(), d.output_scale()];
            operands.hidden = Some(Affine { scale: d.hidden_scale(), zero_point: d.hidden_zero_point() });
            LayerKind::QLstm(operands.cell(&self.input(1)?)?)
        } else {
            let layer = described(any.layer_as_lstm().or(any.layer_as_unidirectional_sequence_lstm()))?;
            let d = described(layer.descriptor())?;
            operands.parameters = parameters(layer.parameters(), FLOAT_ORDER)?;
            (operands.activation, operands.clips) = (d.activation(), [d.cell_clip(), d.projection_clip()]);
            let cell = operands.cell(&self.input(1)?)?;
            if any.layer_type() == Type::Lstm {
                LayerKind::Lstm(cell)
            } else {
                LayerKind::UnidirectionalSequenceLstm { cell, time_major: d.time_major() }
            }
        };
        let [output, output_state, cell_state] = self.add(kind)?[..] else { unreachable!("an LSTM has three outputs") };
        Ok(match (any.layer_type(), self.outputs.len()) {
            (Type::QuantizedLstm, _) => vec![cell_state, output],
            (Type::Lstm, _) => {
                // The first output is scratch memory, whose contents mean nothing.
                let scratch = self.output()?;
                let zeros = self.add_part(
                    LayerKind::Fill { shape: scratch.shape.clone(), value: Number(0.0) },
                    &[],
                    scratch.encoding(),
                )?;
                vec![zeros, output_state, cell_state, output]
            }
            (_, 1) => vec![output],
            _ => vec![output_state, cell_state, output],
        })
    }
}

fn parameters(list: Option<fb::Parameters>, order: &[usize]) -> Result<Vec<Option<Parameter>>, Reason> {
    let p = described(list)?;
    #[rustfmt::skip]
    let constants = [
        p.p0(), p.p1(), p.p2(), p.p3(), p.p4(), p.p5(), p.p6(), p.p7(), p.p8(), p.p9(), p.p10(),
        p.p11(), p.p12(), p.p13(), p.p14(), p.p15(), p.p16(), p.p17(), p.p18(), p.p19(), p.p20(),
    ];
    let mut parameters = vec![None; LstmOperands::COUNT];
    for (constant, &position) in constants.into_iter().zip(order).filter(|(constant, _)| constant.is_some()) {
        parameters[position] = Some(tensors::constant(constant)?);
    }
    Ok(parameters)
}
