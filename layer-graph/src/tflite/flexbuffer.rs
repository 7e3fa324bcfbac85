//! The options of a custom operator, which are a FlexBuffers map. That format's own reader trusts its offsets, and has
//! no verifier.

use std::collections::HashMap;

const INT: u8 = 1;
const UINT: u8 = 2;
const FLOAT: u8 = 3;
/// Added to one of those three, for a number that is stored apart.
const INDIRECT: u8 = 5;
const MAP: u8 = 9;
const BOOL: u8 = 26;

/// The numbers and booleans of a map, by key, unless it is damaged.
pub(super) fn numbers(bytes: &[u8]) -> Option<HashMap<&[u8], f64>> {
    let (rest, &[root_type, root_width]) = bytes.split_last_chunk()?;
    let root = Field { bytes, at: rest.len().checked_sub(root_width.into())?, width: root_width.into() };
    let (MAP, width) = unpack(root_type) else { return None };

    // Before the values come the offset of the keys, their width and their count. After them come their types.
    let values = root.follow(width)?;
    let (keys, count) = (values.step(-3)?.follow(values.step(-2)?.size()?)?, values.step(-1)?.size()?);
    let types = bytes.get(values.step(count.try_into().ok()?)?.at..)?.get(..count)?;
    let mut numbers = HashMap::new();
    for (index, &ty) in (0..).zip(types) {
        let (key, value) = (&bytes[keys.step(index)?.follow(1)?.at..], values.step(index)?);
        let number = match unpack(ty) {
            (kind @ (INT | UINT | FLOAT | BOOL), _) => value.number(kind)?,
            (kind, width) if (INT + INDIRECT..=FLOAT + INDIRECT).contains(&kind) => {
                value.follow(width)?.number(kind - INDIRECT)?
            }
            _ => continue,
        };
        // No key that is looked up is longer, and a file cannot make each one as long as itself.
        numbers.insert(key[..key.len().min(64)].split(|&byte| byte == 0).next()?, number);
    }
    Some(numbers)
}

/// A type byte's kind, and the width of what the value points to.
fn unpack(ty: u8) -> (u8, usize) {
    (ty >> 2, 1 << (ty & 3))
}

/// A little-endian word, which may lie outside `bytes`.
#[derive(Clone, Copy)]
struct Field<'a> {
    bytes: &'a [u8],
    at: usize,
    width: usize,
}

impl Field<'_> {
    fn bits(self) -> Option<u64> {
        let bytes = self.bytes.get(self.at..)?.get(..self.width).filter(|_| matches!(self.width, 1 | 2 | 4 | 8))?;
        Some(bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    fn size(self) -> Option<usize> {
        self.bits()?.try_into().ok()
    }

    fn number(self, kind: u8) -> Option<f64> {
        let (bits, unused) = (self.bits()?, 64 - 8 * self.width);
        Some(match (kind, self.width) {
            (FLOAT, 4) => f32::from_bits(bits as u32).into(),
            (FLOAT, 8) => f64::from_bits(bits),
            (FLOAT, _) => return None,
            (INT, _) => ((bits << unused) as i64 >> unused) as f64,
            _ => bits as f64,
        })
    }

    /// Offsets point backwards.
    fn follow(self, width: usize) -> Option<Self> {
        Some(Self { at: self.at.checked_sub(self.size()?)?, width, ..self })
    }

    fn step(self, fields: isize) -> Option<Self> {
        Some(Self { at: self.at.checked_add_signed(fields.checked_mul(self.width.try_into().ok()?)?)?, ..self })
    }
}
