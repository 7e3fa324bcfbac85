//! Building small TOSA graphs around given tensors, and running them on every engine.

#![allow(dead_code, reason = "each test crate uses a part")]

pub mod draw;

use std::sync::Arc;

use runtime::{Executable, Isa, Options, interpreter, reference};
use tensor::{DType, Tensor, TensorType};
use tosa_ir::{Builder, Graph, Op, Rescale, RoundingMode, ValueId};

/// A graph under construction, with the values of its inputs.
pub struct Case {
    pub builder: Builder,
    pub inputs: Vec<Tensor>,
}

impl Case {
    pub fn new() -> Self {
        Self { builder: Builder::new("main"), inputs: Vec::new() }
    }

    pub fn input(&mut self, tensor: Tensor) -> ValueId {
        let value = self.builder.input("", tensor.ty().clone());
        self.inputs.push(tensor);
        value
    }

    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.builder.constant(tensor)
    }

    pub fn scalar(&mut self, dtype: DType, value: i64) -> ValueId {
        self.constant(ints(dtype, &[value]))
    }

    pub fn extents(&mut self, extents: impl IntoIterator<Item = i64>) -> ValueId {
        self.constant(ints(DType::Shape, &extents.into_iter().collect::<Vec<_>>()))
    }

    #[track_caller]
    pub fn op(&mut self, op: Op, inputs: &[ValueId]) -> ValueId {
        self.builder.push(op, inputs).unwrap()
    }

    /// `scales` holds multipliers and shifts.
    #[track_caller]
    pub fn rescale(
        &mut self,
        x: ValueId,
        scales: &[[i64; 2]],
        zero_points: [i64; 2],
        mode: RoundingMode,
        out: DType,
    ) -> ValueId {
        let attributes = Rescale {
            scale32: true,
            rounding_mode: mode,
            per_channel: scales.len() > 1,
            input_unsigned: false,
            output_unsigned: false,
        };
        self.rescale_with(x, attributes, scales, zero_points, out)
    }

    #[track_caller]
    pub fn rescale_with(
        &mut self,
        x: ValueId,
        attributes: Rescale,
        scales: &[[i64; 2]],
        zero_points: [i64; 2],
        out: DType,
    ) -> ValueId {
        let column = |dtype, at: usize| ints(dtype, &scales.iter().map(|scale| scale[at]).collect::<Vec<_>>());
        let operands = [
            x,
            self.constant(column(if attributes.scale32 { DType::I32 } else { DType::I16 }, 0)),
            self.constant(column(DType::I8, 1)),
            self.scalar(self.builder.ty(x).dtype, zero_points[0]),
            self.scalar(out, zero_points[1]),
        ];
        self.builder.push_as(Op::Rescale(attributes), &operands, out).unwrap()
    }

    pub fn finish(mut self, outputs: &[ValueId]) -> (Arc<Graph>, Vec<Tensor>) {
        outputs.iter().for_each(|&output| self.builder.output(output));
        (Arc::new(Graph::new(self.builder.finish())), self.inputs)
    }
}

pub fn ints(dtype: DType, values: &[i64]) -> Tensor {
    Tensor::from_ints(TensorType::new(dtype, [values.len()]), values.iter().copied())
}

/// The interpreter on each instruction set of this CPU.
pub fn interpreters(graph: &Arc<Graph>, options: &Options) -> Vec<Executable> {
    let load = |isa| {
        let mut options = options.clone();
        options.isa = isa;
        interpreter::load(graph.clone(), &options).unwrap()
    };
    Isa::available().into_iter().map(load).collect()
}

/// The interpreters and the reference.
pub fn engines(graph: &Arc<Graph>, options: &Options) -> Vec<Executable> {
    let mut engines = interpreters(graph, options);
    engines.push(reference::load(graph.clone(), options).unwrap());
    engines
}
