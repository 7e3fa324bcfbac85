use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use tensor::DType;

use super::Level;
use crate::{Binary, Graph, Op, Operator, Region, RoundingMode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Profile {
    Int,
    Fp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extension {
    Int16,
    Int4,
    Bf16,
    Fp8E4M3,
    Fp8E5M2,
    Fft,
    Variable,
    ControlFlow,
    Dynamic,
    DoubleRound,
    InexactRound,
}

/// What an implementation must support to run a graph.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Requirements {
    /// Empty when either profile will do.
    pub profiles: BTreeSet<Profile>,
    pub extensions: BTreeSet<Extension>,
    pub level: Level,
}

impl Requirements {
    /// `graph` has passed [`Graph::verify`].
    pub fn of(graph: &Graph) -> Self {
        let level = if Level::EightK.check(graph).is_ok() { Level::EightK } else { Level::None };
        let mut needs = Self { profiles: BTreeSet::new(), extensions: BTreeSet::new(), level };
        for (_, ty) in graph.variables() {
            needs.extensions.insert(Extension::Variable);
            needs.profiles.insert(if ty.dtype.is_float() { Profile::Fp } else { Profile::Int });
        }
        for region in &graph.regions {
            let constants = region.constants();
            for operator in &region.operators {
                needs.add_types(region, operator);
                needs.extensions.extend(own_extension(&operator.op));
                if compile_time_operands(operator).iter().any(|value| constants[value.index()].is_none()) {
                    needs.extensions.insert(Extension::Dynamic);
                }
            }
        }
        needs
    }

    /// An extension of a type stands for the profile that it extends, too.
    fn add_types(&mut self, region: &Region, operator: &Operator) {
        let Operator { op, inputs, outputs, .. } = operator;
        if matches!(op, Op::Custom(_) | Op::CondIf { .. } | Op::WhileLoop { .. }) {
            return;
        }
        let dtypes: Vec<DType> = inputs.iter().chain(outputs).map(|&value| region[value].ty.dtype).collect();
        let extensions: Vec<Extension> = dtypes.iter().filter_map(|&dtype| type_extension(op, dtype)).collect();
        if dtypes.iter().any(|dtype| dtype.is_float()) {
            self.profiles.insert(Profile::Fp);
        } else if !extensions.is_empty() || !is_in_both_profiles(op, &dtypes) {
            self.profiles.insert(Profile::Int);
        }
        self.extensions.extend(extensions);
    }
}

fn type_extension(op: &Op, dtype: DType) -> Option<Extension> {
    use Op::*;
    let limited_to_int8 = matches!(
        op,
        ArgMax { .. } | AvgPool2d { .. } | MaxPool2d { .. } | Clamp { .. } | Table | Concat { .. } | Resize(_)
    );
    match dtype {
        DType::I4 => Some(Extension::Int4),
        DType::I16 if limited_to_int8 => Some(Extension::Int16),
        DType::I48 => Some(Extension::Int16),
        DType::BF16 => Some(Extension::Bf16),
        DType::F8E4M3 => Some(Extension::Fp8E4M3),
        DType::F8E5M2 => Some(Extension::Fp8E5M2),
        _ => None,
    }
}

/// The integer and boolean operators that the floating-point profile has too.
fn is_in_both_profiles(op: &Op, dtypes: &[DType]) -> bool {
    use Binary::*;
    match op {
        Op::Binary(Add | Sub | IntDiv | LogicalLeftShift | LogicalRightShift) | Op::Const(_) | Op::Identity => true,
        Op::Mul => dtypes[0] == DType::I32,
        _ => dtypes.iter().all(|dtype| matches!(dtype, DType::Bool | DType::Shape)),
    }
}

fn own_extension(op: &Op) -> Option<Extension> {
    match op {
        Op::Fft2d { .. } | Op::Rfft2d { .. } => Some(Extension::Fft),
        Op::CondIf { .. } | Op::WhileLoop { .. } => Some(Extension::ControlFlow),
        Op::Rescale(rescale) if rescale.rounding_mode == RoundingMode::Double => Some(Extension::DoubleRound),
        Op::Rescale(rescale) if rescale.rounding_mode == RoundingMode::Inexact => Some(Extension::InexactRound),
        _ => None,
    }
}

/// The operands that must be constants without the dynamic extension. They are always the last ones.
fn compile_time_operands(operator: &Operator) -> &[crate::ValueId] {
    let first = match operator.op {
        Op::Conv2d(_) | Op::Conv3d(_) | Op::DepthwiseConv2d(_) | Op::TransposeConv2d(_) => 3,
        Op::MatMul | Op::Mul => 2,
        Op::AvgPool2d { .. } | Op::Table | Op::Negate | Op::Rescale(_) => 1,
        Op::Pad | Op::Reshape | Op::Slice | Op::Tile | Op::Resize(_) => 1,
        _ => operator.inputs.len(),
    };
    &operator.inputs[first..]
}

/// Writes the specification's name, such as `PRO-INT` or `EXT-DOUBLEROUND`, as text and in JSON.
macro_rules! spelled_as_specified {
    ($($kind:ty => $prefix:literal),*) => {$(
        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}-{}", $prefix, format!("{self:?}").to_uppercase())
            }
        }

        impl Serialize for $kind {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    )*};
}

spelled_as_specified!(Profile => "PRO", Extension => "EXT");
