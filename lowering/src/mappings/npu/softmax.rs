//! The 8-bit softmax. Its exponentials have 31 bits, which is more than any one TABLE gives.

use layer_graph::{Reason, Softmax};
use tensor::DType;
use tosa_ir::verify::Npu;
use tosa_ir::{NanMode, Reduction, ValueId};

use super::{Form, Mapping};
use crate::emit::{Emitter, Lowered, Rescaling};
use crate::mappings::softmax::{ratios, shares};

/// From this many rows up, the Ethos-U85 finds their maxima faster side by side in its channels.
const MANY_ROWS: usize = 16;

/// A number for each depth of a code below the largest one.
type ByDepth = [i64; 256];

impl Mapping<'_> {
    pub(super) fn softmax_by_parts(&mut self, softmax: &Softmax) -> Form {
        let (DType::I8, dtype @ (DType::I8 | DType::I16)) = (self.dtype(), self.layer.output().working_dtype()) else {
            return Ok(None);
        };
        let (table, axis, x) = (self.powers(softmax)?.map(i64::from), softmax.axis, self.inputs[0]);
        let [powers, terms] = if self.emit.npu() == Some(Npu::EthosU85) {
            by_interpolation(self.emit, x, axis, &table)?
        } else {
            self.keys(axis).and_then(|keys| by_bytes(self.emit, keys, &table))?
        };
        let e = &mut *self.emit;
        let (ratios, headroom) = e.reduce(terms, Reduction::Sum, axis).and_then(|sum| ratios(e, powers, sum))?;
        // A term is at most 2^19, so the headroom of a short row's sum keeps the whole shift within 31.
        let (whole, least_headroom) = (42 - dtype.bits() as i32, 11 - e.shape(x)[axis].ilog2().min(11) as i32);
        if whole - least_headroom > 31 {
            return shares(e, ratios, headroom, dtype).map(Some);
        }
        let shares = e.sub(whole, headroom).and_then(|shift| e.shift_right_rounding(ratios, shift))?;
        e.rescale(shares, Rescaling::unit().to(dtype.lowest() as i32), dtype).map(Some)
    }
}

/// The powers and the terms of their sum, from one int16 TABLE for the terms and one for what they round away.
fn by_interpolation(e: &mut Emitter, x: ValueId, axis: usize, table: &ByDepth) -> Result<[ValueId; 2], Reason> {
    let (largest, [terms, rests]) = (maxima(e, x, axis)?, split(table, 12));
    let (terms, rests) = (look_up_long(e, [x, largest], &terms)?, look_up_long(e, [x, largest], &rests)?);
    Ok([e.mul(terms, -1 << 12).and_then(|negated| e.sub(rests, negated))?, terms])
}

/// The same from four int8 TABLEs, since the Ethos-U55 needs three passes for the int32 result of an int16 one.
fn by_bytes(e: &mut Emitter, keys: ValueId, table: &ByDepth) -> Result<[ValueId; 2], Reason> {
    let [highs, lows] = split(table, 16);
    let (negated, lows) = (look_up_short(e, keys, &highs.map(|high| -high))?, look_up_short(e, keys, &lows)?);
    let powers = e.mul(negated, 1 << 16).and_then(|negated| e.sub(lows, negated))?;
    Ok([powers, e.shift_right_rounding(powers, 12)?])
}

/// Each number as `high * 2^bits + low`, with `high` rounded to nearest. That can make the first term 2^31, which
/// only fits an int32 negated.
fn split(table: &ByDepth, bits: u32) -> [ByDepth; 2] {
    let highs = table.map(|number| (number + (1 << (bits - 1))) >> bits);
    [highs, std::array::from_fn(|depth| table[depth] - (highs[depth] << bits))]
}

fn maxima(e: &mut Emitter, x: ValueId, axis: usize) -> Lowered {
    let (shape, maximum) = (e.shape(x), Reduction::Max(NanMode::Propagate));
    if axis + 1 < shape.rank() || shape.count() / shape[axis] < MANY_ROWS {
        return e.reduce(x, maximum, axis);
    }
    let (mut sources, first) = (Vec::from_iter(0..shape.rank()), shape.rank().saturating_sub(3));
    sources[first..].rotate_right(1);
    let largest = e.transpose(x, &sources).and_then(|turned| e.reduce(turned, maximum, first))?;
    e.reshape(largest, shape.with(axis, 1))
}

/// Entries of up to 22 bits. Each key lies one step past a corner of its own, where a TABLE gives 128 times that
/// corner plus the rise to the next.
fn look_up_long(e: &mut Emitter, [x, largest]: [ValueId; 2], table: &ByDepth) -> Lowered {
    let pair = |&entry: &i64| [entry >> 7, (entry >> 7) + (entry & 127)].map(|corner| corner as i16);
    let corners: Vec<i16> = table.iter().rev().flat_map(pair).chain([0]).collect();
    let (x, largest) = (e.raised(x, -127, 8)?, e.raised(largest, 0, 8)?);
    let keys = e.sub(x, largest).and_then(|on_corners| e.add(on_corners, 1))?;
    e.narrowed(keys, DType::I16).and_then(|keys| e.interpolate(keys, &corners))
}

/// Entries of 16 bits, as int32s. The bytes are joined in int16, which takes one pass.
fn look_up_short(e: &mut Emitter, keys: ValueId, table: &ByDepth) -> Lowered {
    let entry = |key: i32| table[(127 - key) as usize];
    let (high, low) = (e.tabulate(keys, |key| entry(key) >> 8)?, e.tabulate(keys, |key| (entry(key) & 0xff) - 128)?);
    let (high, low) = (e.raised(high, 0, 8)?, e.centre(low, -128)?);
    let entries = e.add(high, low).and_then(|entries| e.narrowed(entries, DType::I16))?;
    e.centre(entries, 0)
}
