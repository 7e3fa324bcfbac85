//! Integers of any width, for where LiteRT computes in 64 bits or in f64.

use layer_graph::Reason;
use tensor::DType;
use tosa_ir::ValueId;

use super::{Emitter, Lowered};

/// A sum of int32 terms in columns, where column `i` counts `2^(BITS * i)`.
#[derive(Clone)]
pub(crate) struct Wide(pub Vec<Vec<ValueId>>);

impl Wide {
    /// A column can hold seven products of two digits.
    pub const BITS: i32 = 14;

    /// An int32, in as many columns as its magnitude needs.
    pub fn of(x: ValueId, columns: usize) -> Self {
        Self((0..columns).map(|column| if column == 0 { vec![x] } else { Vec::new() }).collect())
    }

    /// One digit in each column.
    pub fn of_digits(digits: &[ValueId]) -> Self {
        Self(digits.iter().map(|&digit| vec![digit]).collect())
    }

    pub fn plus(mut self, other: Self) -> Self {
        self.0.resize(self.0.len().max(other.0.len()), Vec::new());
        self.0.iter_mut().zip(other.0).for_each(|(own, terms)| own.extend(terms));
        self
    }
}

impl Emitter {
    /// The digits of one constant, or of one for each channel.
    pub fn constant_digits(&mut self, values: &[i128]) -> Vec<ValueId> {
        let bits = values.iter().map(|value| 128 - value.unsigned_abs().leading_zeros()).max().unwrap_or(0);
        let columns = bits.div_ceil(Wide::BITS as u32).max(1) as i32;
        let digit = |value: i128, column: i32| {
            (value >> (Wide::BITS * column)) & if column + 1 < columns { (1 << Wide::BITS) - 1 } else { -1 }
        };
        (0..columns)
            .map(|column| self.vector(DType::I32, values.iter().map(|&value| digit(value, column) as f64)))
            .collect()
    }

    /// Carries through the columns, lowest first. The last digit has the sign, and whatever the others cannot hold.
    pub fn digits(&mut self, Wide(columns): Wide) -> Result<Vec<ValueId>, Reason> {
        let (mut digits, mut carry) = (Vec::new(), None);
        for (index, column) in columns.iter().enumerate() {
            let mut terms = column.iter().copied().chain(carry);
            let first = terms.next().expect("the lowest column has a term");
            let total = terms.try_fold(first, |sum, term| self.add(sum, term))?;
            digits.push(if index + 1 < columns.len() { self.low_bits(total, Wide::BITS)? } else { total });
            carry = Some(self.shift_right(total, Wide::BITS)?);
        }
        Ok(digits)
    }

    pub fn wide_product(&mut self, a: &[ValueId], b: &[ValueId]) -> Result<Wide, Reason> {
        let mut columns = vec![Vec::new(); a.len() + b.len()];
        for (first, &a) in a.iter().enumerate() {
            for (column, &b) in columns[first..].iter_mut().zip(b) {
                column.push(self.mul(a, b)?);
            }
        }
        Ok(Wide(columns))
    }

    /// The int32 that digits make up. Anything from 2^30 up gives some number that is at least that.
    pub fn narrow(&mut self, digits: &[ValueId]) -> Lowered {
        let (&top, lower) = digits.split_last().expect("a number has digits");
        lower.iter().rev().try_fold(top, |higher, &digit| {
            let raised =
                self.min(higher, 1 << (30 - Wide::BITS)).and_then(|bounded| self.mul(bounded, 1 << Wide::BITS))?;
            self.add(raised, digit)
        })
    }
}
