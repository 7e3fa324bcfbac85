//! ScatterNd. SCATTER forbids repeated indices, so the updates of one row are combined first, and all but the last of
//! them go to spare rows.

use layer_graph::ScatterOperation;
use tensor::DType;
use tosa_ir::{Binary, NanMode, Op, Reduction, ValueId};

use super::Mapping;
use crate::emit::{Emitter, Lowered, MAXIMUM, MINIMUM};

impl Mapping<'_> {
    pub(super) fn scatter(&mut self, operation: ScatterOperation) -> Lowered {
        let (dtype, offset) = (self.dtype(), self.layer.input(0).working_offset());
        let is_arithmetic = matches!(operation, ScatterOperation::Add | ScatterOperation::Sub | ScatterOperation::Mul);
        if !matches!(dtype, DType::Bool | DType::I8 | DType::I16 | DType::I32 | DType::F32)
            || (dtype == DType::Bool && is_arithmetic)
        {
            return self.unsupported();
        }
        let ((rows, positions), e) = (self.indexed_rows()?, &mut *self.emit);
        let ([_, count, width], picks) = (e.shape(rows).dims(), e.shape(positions)[1]);
        let updates = e.reshape(self.inputs[2], [1, picks, width])?;
        let mut stored = |x| {
            if offset != 0 {
                e.centre(x, offset)
            } else {
                e.cast(x, if dtype == DType::F32 { dtype } else { DType::I32 })
            }
        };
        let (rows, updates) = (stored(rows)?, stored(updates)?);

        let (column, row) = (e.reshape(positions, [picks, 1, 1])?, e.reshape(positions, [1, picks, 1])?);
        let (is_same, numbers) = (e.equal(column, row)?, e.positions(picks, 1, 3));
        let last =
            e.select(is_same, numbers, 0).and_then(|same| e.reduce(same, Reduction::Max(NanMode::Propagate), 1))?;
        let (last, numbers) = (e.reshape(last, [1, picks])?, e.positions(picks, 1, 2));
        let (is_last, spares) = (e.equal(last, numbers)?, e.add(numbers, count as i32)?);
        let targets = e.select(is_last, positions, spares)?;

        let values = e.gather(rows, positions).and_then(|old| combine(e, operation, old, updates, is_same))?;
        let padded = e.pad_along(rows, 1, [0, picks], 0.0)?;
        let result = e.push(Op::Scatter, &[padded, targets, values]).and_then(|all| e.slice_along(all, 1, 0, count))?;
        let working = if offset != 0 { e.add(result, offset)? } else { result };
        e.cast(working, dtype)
    }
}

/// For each update, what its row is after all the updates that `is_same[picks, picks, 1]` marks.
fn combine(e: &mut Emitter, operation: ScatterOperation, old: ValueId, updates: ValueId, is_same: ValueId) -> Lowered {
    let (reduction, neutral) = match operation {
        ScatterOperation::Update => return Ok(updates),
        ScatterOperation::Add | ScatterOperation::Sub => (Reduction::Sum, 0.0),
        ScatterOperation::Mul => (Reduction::Product, 1.0),
        ScatterOperation::Max => (Reduction::Max(NanMode::Propagate), f32::NEG_INFINITY),
        ScatterOperation::Min => (Reduction::Min(NanMode::Propagate), f32::INFINITY),
    };
    let folded = e.select(is_same, updates, neutral).and_then(|own| e.reduce(own, reduction, 1))?;
    let folded = e.reshape(folded, e.shape(old))?;
    let op = match operation {
        ScatterOperation::Add => Binary::Add,
        ScatterOperation::Sub => Binary::Sub,
        ScatterOperation::Max => MAXIMUM,
        ScatterOperation::Min => MINIMUM,
        _ => return e.mul(old, folded),
    };
    e.binary(op, old, folded)
}
