use layer_graph::Extremum;
use tensor::DType;
use tosa_ir::{NanMode, Op, Reduction, Unary};

use super::Mapping;
use crate::emit::Lowered;

impl Mapping<'_> {
    /// Everything is made an ARGMAX, which gives the first index on ties.
    pub(super) fn arg_min_max(&mut self, function: Extremum, axis: usize) -> Lowered {
        let (x, least) = (self.inputs[0], function == Extremum::Min);
        let keys = match self.dtype() {
            DType::F32 if least => self.emit.negate(x)?,
            // Unlike negation, the complement reverses the order without overflow.
            DType::I8 | DType::I16 if least => self.emit.complement(x)?,
            DType::F32 | DType::I8 | DType::I16 => x,
            DType::Bool => {
                let wins = if least { self.emit.unary(Unary::LogicalNot, x)? } else { x };
                self.emit.cast(wins, DType::I8)?
            }
            // ARGMAX stops at 16 bits, so mark the extreme elements first.
            DType::I32 => {
                let reduction = if least { Reduction::Min } else { Reduction::Max };
                let extreme = self.emit.reduce(x, reduction(NanMode::Propagate), axis)?;
                let wins = self.emit.equal(x, extreme)?;
                self.emit.cast(wins, DType::I8)?
            }
            _ => return self.unsupported(),
        };
        let (is_float, e) = (self.dtype() == DType::F32, &mut *self.emit);
        let indices = e.push(
            Op::ArgMax { axis: axis as i32, nan_mode: if is_float { NanMode::Ignore } else { NanMode::Propagate } },
            &[keys],
        )?;
        if !is_float {
            return Ok(indices);
        }
        // Nothing beats a NaN that comes first.
        let first = e.slice_along(x, axis, 0, 1).and_then(|first| e.reshape(first, e.shape(indices)))?;
        e.equal(first, first).and_then(|is_number| e.select(is_number, indices, 0))
    }
}
