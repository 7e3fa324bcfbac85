use std::fmt;

use serde::Serialize;

use crate::{Graph, Region};

/// A condition that a valid graph meets. The specification's ERROR_IFs that say the same thing of different
/// operators are one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Rule {
    // Structure
    /// Every name that an operator or a region uses is declared.
    UnknownName,
    /// Names are unique: of regions in a graph, and of values in a region.
    DuplicateName,
    /// Every value that is used is an input, a variable or a result.
    Undefined,
    /// Only a variable has more than one definition.
    Redefined,
    /// No operator depends on its own result, and no region calls itself.
    Cycle,
    /// The data of a constant or variable fits its type.
    Data,
    /// Every extent is at least 1.
    Extent,
    /// A variable has one type, which TOSA allows, and one initial value; and variable operators are given one.
    Variable,

    // Signatures
    /// The operator has its number of operands and results.
    Arity,
    /// The element types are a combination that the operator supports.
    Types,
    /// Each operand has the rank that the operator takes.
    Rank,
    /// Operands agree on the extents that they share.
    OperandShape,
    /// The declared result has the shape that the operator gives.
    ResultShape,
    /// Each attribute is present, with its number of entries and a known value.
    Attribute,

    // Attributes and operand values
    /// The axis is one of the input's.
    Axis,
    /// Operands have one rank, and along each axis one extent or 1.
    Broadcast,
    /// Kernel extents are at least 1.
    Kernel,
    /// Strides are at least 1.
    Stride,
    /// Dilations are at least 1.
    Dilation,
    /// Padding is not negative.
    NegativePadding,
    /// A pooling pads less, and a transposed convolution crops less, than its kernel.
    PaddingSize,
    /// The stride or scale divides the padded extent exactly.
    ExactDivision,
    /// The bias has one entry, or one for each output channel.
    BiasLength,
    /// Only int8 has a free zero point; unsigned int16 may have 32768.
    ZeroPoint,
    /// A Fourier transform's height and width are powers of two.
    PowerOfTwo,
    /// The bounds of CLAMP are numbers, in order.
    ClampBounds,
    /// RESHAPE keeps the number of elements.
    ElementCount,
    /// SLICE takes at least one element, all inside the input.
    SliceBounds,
    /// TRANSPOSE names each axis once.
    Permutation,
    /// RESIZE works on extents below 16384.
    ResizeExtent,
    /// RESIZE's numerators are from 1 to 2048, and it shrinks by less than 16.
    ResizeScale,
    /// RESIZE's offsets are from -1 to under 16 input pixels.
    ResizeOffset,
    /// RESIZE's borders are from -16 to under 1 input pixel.
    ResizeBorder,
    /// int48 takes a 16-bit multiplier, and double rounding a 32-bit one.
    RescaleWidth,
    /// At most one side of RESCALE is unsigned, and then neither is wider than 16 bits.
    RescaleUnsigned,
    /// Control flow passes and receives the types that its regions declare.
    RegionSignature,
    /// A condition is one boolean.
    Condition,

    // Limits of a level
    LevelRank,
    LevelSize,
    LevelKernel,
    LevelStride,
    LevelScale,
    LevelListLength,
    LevelNesting,

    // What else a target may lack
    TargetProfile,
    TargetExtension,
    TargetNpu,
}

impl Rule {
    /// Whether a graph that breaks it is still valid, and only beyond some level or target.
    pub fn is_limit(self) -> bool {
        self as u8 >= Self::LevelRank as u8
    }
}

/// One broken rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    /// The operator, value or region at fault.
    pub place: String,
    pub rule: Rule,
    /// What was found.
    pub detail: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} [{:?}]", self.place, self.detail, self.rule)
    }
}

/// Everything that is wrong with a graph or an operator.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Faults(pub Vec<Fault>);

impl Faults {
    /// Records a fault unless the rule `holds`. The result lets `?` stop checks that build on this one.
    pub(crate) fn check(&mut self, holds: bool, rule: Rule, detail: impl FnOnce() -> String) -> Option<()> {
        if !holds {
            self.0.push(Fault { place: String::new(), rule, detail: detail() });
        }
        holds.then_some(())
    }

    /// Runs `checks` and attributes the faults that they record to `place`.
    pub(crate) fn at<T>(&mut self, place: impl FnOnce() -> String, checks: impl FnOnce(&mut Self) -> T) -> T {
        let first = self.0.len();
        let result = checks(self);
        if self.0.len() > first {
            let place = place();
            for fault in &mut self.0[first..] {
                fault.place =
                    if fault.place.is_empty() { place.clone() } else { format!("{} in {place}", fault.place) };
            }
        }
        result
    }

    /// Runs `checks` on each region, and attributes faults to it. The entry region goes without saying.
    pub(crate) fn in_each_region<'a>(&mut self, graph: &'a Graph, mut checks: impl FnMut(&'a Region, &mut Self)) {
        checks(graph.main(), self);
        for region in &graph.regions[1..] {
            self.at(|| format!("region {:?}", region.name), |faults| checks(region, faults));
        }
    }

    pub(crate) fn into_result(self) -> Result<(), Self> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }
}

/// `rule!(faults, condition, Rule, "format", ...)`: see [`Faults::check`].
macro_rules! rule {
    ($faults:expr, $holds:expr, $rule:ident, $($detail:tt)+) => {
        $faults.check($holds, $crate::Rule::$rule, || format!($($detail)+))
    };
}
pub(crate) use rule;
