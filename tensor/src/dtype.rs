use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// An element type of a layer graph or of TOSA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DType {
    Bool,
    /// Held one to a byte.
    I4,
    I8,
    /// Layer graphs only: TOSA's integers are signless.
    U8,
    I16,
    I32,
    /// Held in eight bytes.
    I48,
    /// Layer graphs only.
    I64,
    F8E4M3,
    F8E5M2,
    F16,
    BF16,
    F32,
    /// An entry of TOSA's `shape_t`, held as an `i64`.
    Shape,
}

impl DType {
    pub const ALL: [Self; 14] = {
        use DType::*;
        [Bool, I4, I8, U8, I16, I32, I48, I64, F8E4M3, F8E5M2, F16, BF16, F32, Shape]
    };

    /// Bytes that one element takes in a [`Tensor`](crate::Tensor).
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I4 | Self::I8 | Self::U8 | Self::F8E4M3 | Self::F8E5M2 => 1,
            Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I48 | Self::I64 | Self::Shape => 8,
        }
    }

    /// Bits that carry information.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::I4 => 4,
            Self::I48 => 48,
            _ => self.size() as u32 * 8,
        }
    }

    /// Whether every pattern of its stored bytes is a value.
    pub(crate) fn fills_its_bytes(self) -> bool {
        self.bits() as usize == 8 * self.size()
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F8E4M3 | Self::F8E5M2 | Self::F16 | Self::BF16 | Self::F32)
    }

    /// The values of an integer or boolean type.
    pub const fn range(self) -> RangeInclusive<i64> {
        self.lowest()..=self.highest()
    }

    /// The least value of an integer or boolean type.
    pub const fn lowest(self) -> i64 {
        match self {
            Self::Bool | Self::U8 => 0,
            _ => i64::MIN >> (64 - self.bits()),
        }
    }

    /// The greatest value of an integer or boolean type.
    pub const fn highest(self) -> i64 {
        match self {
            Self::Bool => 1,
            Self::U8 => 255,
            _ => i64::MAX >> (64 - self.bits()),
        }
    }

    /// The value of an integer type that is nearest to `value`.
    pub fn saturate(self, value: i64) -> i64 {
        value.clamp(self.lowest(), self.highest())
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I4 => "i4",
            Self::I8 => "i8",
            Self::U8 => "u8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I48 => "i48",
            Self::I64 => "i64",
            Self::F8E4M3 => "f8e4m3",
            Self::F8E5M2 => "f8e5m2",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::Shape => "shape",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A Rust type that holds the elements of a tensor.
pub trait Element: bytemuck::NoUninit + bytemuck::CheckedBitPattern {
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {
        $(impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        })*
    };
}

elements!(bool => Bool, i8 => I8, u8 => U8, i16 => I16, i32 => I32, i64 => I64);
elements!(half::f16 => F16, half::bf16 => BF16, f32 => F32);
