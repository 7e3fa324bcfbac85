use layer_graph::Extremum;
use tensor::DType;
use tosa_ir::{Binary, NanMode, Op, Reduction, Unary};

use super::Mapping;
use crate::emit::Lowered;

impl Mapping<'_> {
    /// Everything is made an ARGMAX, which gives the first index on ties.
    pub(super) fn arg_min_max(&mut self, function: Extremum, axis: usize) -> Lowered {
        let (x, least) = (self.inputs[0], function == Extremum::Min);
        let keys = match self.dtype() {
            DType::F32 if least => self.emit.negate(x)?,
            // Unlike negation, the complement reverses the order without overflow.
            DType::I8 | DType::I16 if least => self.emit.unary(Unary::BitwiseNot, x)?,
            DType::F32 | DType::I8 | DType::I16 => x,
            DType::Bool => {
                let wins = if least { self.emit.unary(Unary::LogicalNot, x)? } else { x };
                self.emit.cast(wins, DType::I8)?
            }
            // ARGMAX stops at 16 bits, so mark the extreme elements first.
            DType::I32 => {
                let reduction = if least { Reduction::Min } else { Reduction::Max };
                let extreme = self.emit.reduce(x, reduction(NanMode::Propagate), axis)?;
                let wins = self.emit.binary(Binary::Equal, x, extreme)?;
                self.emit.cast(wins, DType::I8)?
            }
            _ => return self.unsupported(),
        };
        let nan_mode = if self.dtype() == DType::F32 { NanMode::Ignore } else { NanMode::Propagate };
        self.emit.push(Op::ArgMax { axis: axis as i32, nan_mode }, &[keys])
    }
}
