use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use tensor::{DType, TensorType};

use super::{Level, Operand};
use crate::{Binary, Graph, Op, RoundingMode};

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

impl Profile {
    pub const ALL: [Self; 2] = [Self::Int, Self::Fp];
}

impl Extension {
    pub const ALL: [Self; 11] = {
        use Extension::*;
        [Int16, Int4, Bf16, Fp8E4M3, Fp8E5M2, Fft, Variable, ControlFlow, Dynamic, DoubleRound, InexactRound]
    };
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
        let mut all = Self { profiles: BTreeSet::new(), extensions: BTreeSet::new(), level };
        graph.variables().into_iter().for_each(|(_, ty)| all.add(Needs::of_variable(ty)));
        for region in &graph.regions {
            let constants = region.constants();
            for operator in &region.operators {
                let inputs = Operand::of(operator, region, &constants);
                all.add(Needs::of_operator(&operator.op, &inputs, &region.types(&operator.outputs)));
            }
        }
        all
    }

    fn add(&mut self, needs: Needs) {
        self.profiles.extend(needs.profile);
        self.extensions.extend(needs.extensions);
    }
}

/// The requirements of one operator or variable.
pub(super) struct Needs {
    /// None when either will do.
    pub profile: Option<Profile>,
    pub extensions: Vec<Extension>,
}

impl Needs {
    pub fn of_variable(ty: &TensorType) -> Self {
        let profile = if ty.dtype.is_float() { Profile::Fp } else { Profile::Int };
        Self { profile: Some(profile), extensions: vec![Extension::Variable] }
    }

    /// An extension of a type stands for the profile that it extends, too.
    pub fn of_operator(op: &Op, inputs: &[Operand], results: &[TensorType]) -> Self {
        let takes_any_type = op.is_opaque();
        let types = inputs.iter().map(|input| input.ty).chain(results).filter(|_| !takes_any_type);
        let dtypes: Vec<DType> = types.map(|ty| ty.dtype).collect();
        let mut extensions: Vec<Extension> = dtypes.iter().filter_map(|&dtype| type_extension(op, dtype)).collect();
        let profile = if dtypes.iter().any(|dtype| dtype.is_float()) {
            Some(Profile::Fp)
        } else {
            (!extensions.is_empty() || !is_in_both_profiles(op, &dtypes)).then_some(Profile::Int)
        };
        let is_dynamic = compile_time_operands(op, inputs).iter().any(|operand| operand.value.is_none());
        extensions.extend(own_extension(op).into_iter().chain(is_dynamic.then_some(Extension::Dynamic)));
        Self { profile, extensions }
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
fn compile_time_operands<'a>(op: &Op, inputs: &'a [Operand<'a>]) -> &'a [Operand<'a>] {
    let first = match op {
        Op::Conv2d(_) | Op::Conv3d(_) | Op::DepthwiseConv2d(_) | Op::TransposeConv2d(_) => 3,
        Op::MatMul | Op::Mul => 2,
        Op::AvgPool2d { .. } | Op::Table | Op::Negate | Op::Rescale(_) => 1,
        Op::Pad | Op::Reshape | Op::Slice | Op::Tile | Op::Resize(_) => 1,
        _ => inputs.len(),
    };
    &inputs[first..]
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
