use std::fmt;

use serde::Serialize;
use tensor::{DType, Tensor, TensorType};

use super::{Faults, Operand, rule, structure};
use crate::{Graph, Op};

/// A set of size limits that an implementation promises to cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Level {
    #[serde(rename = "8K")]
    EightK,
    #[serde(rename = "none")]
    None,
}

struct Limits {
    rank: i64,
    kernel: i64,
    stride: i64,
    scale: i64,
    log2_size: u32,
    nesting: i64,
    list_length: i64,
}

impl Level {
    fn limits(self) -> Limits {
        let any = i32::MAX.into();
        match self {
            Self::EightK => {
                Limits { rank: 6, kernel: 8192, stride: 8192, scale: 256, log2_size: 31, nesting: 6, list_length: 64 }
            }
            Self::None => Limits {
                rank: 32,
                kernel: any,
                stride: any,
                scale: 2048,
                log2_size: 63,
                nesting: 256,
                list_length: 256,
            },
        }
    }

    /// Checks the LEVEL_CHECK rules. What is too broken to be measured is left to [`Graph::verify`].
    pub fn check(self, graph: &Graph) -> Result<(), Faults> {
        if structure::references(graph, &mut Faults::default()).is_none() {
            return Ok(());
        }
        let (limits, mut faults) = (self.limits(), Faults::default());
        let (depth, limit) = (structure::nesting(graph).unwrap_or(0) as i64, limits.nesting);
        let checks =
            |faults: &mut Faults| rule!(faults, depth <= limit, LevelNesting, "nests {depth} deep, over {limit}");
        faults.at(|| "the graph".into(), checks);
        faults.in_each_region(graph, |region, faults| {
            for value in &region.values {
                faults.at(|| format!("tensor {:?}", value.name), |faults| limits.check_type(&value.ty, faults));
            }
            let constants = region.constants();
            for operator in &region.operators {
                let (inputs, results) = (Operand::of(operator, region, &constants), operator.outputs.len());
                faults.at(|| region.describe(operator), |faults| limits.check(&operator.op, &inputs, results, faults));
            }
        });
        faults.into_result()
    }

    /// Checks one operator and all its tensors.
    pub(super) fn check_operator(self, op: &Op, inputs: &[Operand], results: &[TensorType], faults: &mut Faults) {
        let limits = self.limits();
        inputs.iter().map(|input| input.ty).chain(results).for_each(|ty| limits.check_type(ty, faults));
        limits.check(op, inputs, results.len(), faults);
    }
}

impl Limits {
    fn check_type(&self, ty: &TensorType, faults: &mut Faults) {
        if ty.dtype != DType::Shape {
            let Self { rank, log2_size, .. } = *self;
            let bytes = (ty.shape.count() as u128 * u128::from(ty.dtype.bits().max(8))).div_ceil(8);
            rule!(faults, ty.shape.rank() as i64 <= rank, LevelRank, "{ty} has a rank over {rank}");
            rule!(faults, bytes >> log2_size == 0, LevelSize, "{ty} takes 2^{log2_size} bytes or more");
        }
    }

    fn check(&self, op: &Op, inputs: &[Operand], results: usize, faults: &mut Faults) {
        let largest = |values: &[i32]| values.iter().copied().max().map_or(0, i64::from);
        let mut window = |reach: i64, pad: &[i32], stride: &[i32]| {
            let (reach, stride) = (reach.max(largest(pad)), largest(stride));
            rule!(faults, reach <= self.kernel, LevelKernel, "a kernel or padding of {reach} is over {}", self.kernel);
            rule!(faults, stride <= self.stride, LevelStride, "stride {stride} is over {}", self.stride);
        };
        // The extents of an operand from an axis on.
        let extents = |operand: usize, axis: usize| {
            inputs.get(operand).into_iter().flat_map(move |input| input.ty.shape.iter().skip(axis))
        };
        match op {
            Op::AvgPool2d { pool, .. } | Op::MaxPool2d { pool, .. } => {
                window(largest(&pool.kernel), &pool.pad, &pool.stride);
            }
            Op::Conv2d(c) | Op::Conv3d(c) | Op::TransposeConv2d(c) | Op::DepthwiseConv2d(c) => {
                let kernel = extents(1, usize::from(!matches!(op, Op::DepthwiseConv2d(_))));
                let reach = c.dilation.iter().zip(kernel).map(|(&dilation, &taps)| i64::from(dilation) * taps as i64);
                window(reach.max().unwrap_or(0), &c.pad, &c.stride);
            }
            Op::Fft2d { .. } | Op::Rfft2d { .. } => window(extents(0, 1).max().map_or(0, |&n| n as i64), &[], &[]),
            Op::Resize(_) => {
                let scale = inputs.get(1).and_then(|input| input.value);
                for [n, d] in scale.map(Tensor::ints).unwrap_or_default().as_chunks().0 {
                    rule!(faults, n / d.max(&1) <= self.scale, LevelScale, "scale {n}/{d} is over {}", self.scale);
                }
            }
            Op::Concat { .. } | Op::Custom(_) | Op::CondIf { .. } | Op::WhileLoop { .. } => {
                let inputs = inputs.len().saturating_sub(matches!(op, Op::CondIf { .. }).into());
                let (len, limit) = (inputs.max(results) as i64, self.list_length);
                rule!(faults, len <= limit, LevelListLength, "a list of {len} tensors is longer than {limit}");
            }
            _ => {}
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::EightK { "8K" } else { "none" })
    }
}
