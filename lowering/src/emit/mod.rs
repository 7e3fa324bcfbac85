//! The vocabulary that mappings are written in: TOSA operators with their boilerplate filled in.

mod fixed_point;
mod layout;
mod logic;
mod scaling;
mod sums;
mod wide;

use std::collections::HashMap;

use layer_graph::Reason;
pub(crate) use layout::Slide;
pub(crate) use scaling::Rescaling;
use tensor::{DType, Shape, Tensor, TensorType};
use tosa_ir::verify::{Extension, Npu};
use tosa_ir::{Binary, Builder, Fault, Faults, Graph, NanMode, Op, Reduction, Region, RegionId, Unary, ValueId};
pub(crate) use wide::Wide;

use crate::Options;

pub(crate) type Lowered = Result<ValueId, Reason>;

pub(crate) const MAXIMUM: Binary = Binary::Maximum(NanMode::Propagate);
pub(crate) const MINIMUM: Binary = Binary::Minimum(NanMode::Propagate);

pub(crate) struct Emitter {
    pub options: Options,
    /// Of the current region, as are the maps.
    pub builder: Builder,
    pub variables: HashMap<String, ValueId>,
    /// The input of each RESHAPE whose result has no name, and which a later one may thus read past.
    unshaped: HashMap<ValueId, ValueId>,
    /// The operands of each int8 TABLE.
    tables: HashMap<ValueId, [ValueId; 2]>,
    /// The finished regions.
    callees: Vec<Region>,
}

/// An operand of an elementwise operator: a value, or a number that takes the type of the other operands.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Value(ValueId),
    Number(f64),
}

impl From<ValueId> for Operand {
    fn from(value: ValueId) -> Self {
        Self::Value(value)
    }
}

impl From<i32> for Operand {
    fn from(number: i32) -> Self {
        Self::Number(number.into())
    }
}

impl From<f32> for Operand {
    fn from(number: f32) -> Self {
        Self::Number(number.into())
    }
}

pub(crate) fn beyond_tosa(faults: Faults) -> Reason {
    Reason(match &faults.0[0] {
        Fault { place, rule, detail } if rule.is_limit() => format!("beyond the target: {place} {detail}"),
        fault => format!("TOSA cannot express it: {fault}"),
    })
}

impl Emitter {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            builder: Builder::new("main").for_target(options.target),
            variables: HashMap::new(),
            unshaped: HashMap::new(),
            tables: HashMap::new(),
            callees: Vec::new(),
        }
    }

    pub fn finish(self) -> Graph {
        Graph { regions: std::iter::once(self.builder.finish()).chain(self.callees).collect() }
    }

    /// A region for a branch or loop to call, which `fill` builds.
    pub fn region<E>(&mut self, role: &str, fill: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<RegionId, E> {
        let mut inner = Self { callees: std::mem::take(&mut self.callees), ..Self::new(self.options) };
        let filled = fill(&mut inner);
        self.callees = inner.callees;
        let id = RegionId::new(self.callees.len() + 1);
        self.callees.push(Region { name: format!("{role}_{}", id.index()), ..inner.builder.finish() });
        filled.map(|()| id)
    }

    pub fn npu(&self) -> Option<Npu> {
        self.options.target?.npu()
    }

    /// Whether the target, if there is one, has an extension.
    pub fn may_use(&self, extension: Extension) -> bool {
        self.options.target.is_none_or(|target| target.has_extension(extension))
    }

    /// Names a layer's result, unless it is a constant or an earlier layer's too. Later layers read that very tensor.
    pub fn publish(&mut self, value: ValueId, name: &str) {
        if !self.builder.is_named(value) && self.builder.contents(value).is_none() {
            self.builder.name(value, name);
            self.unshaped.remove(&value);
        }
    }

    pub fn dtype(&self, value: ValueId) -> DType {
        self.builder.ty(value).dtype
    }

    pub fn shape(&self, value: ValueId) -> Shape {
        self.builder.ty(value).shape.clone()
    }

    pub fn push(&mut self, op: Op, inputs: &[ValueId]) -> Lowered {
        self.builder.push(op, inputs).map_err(beyond_tosa)
    }

    pub fn push_as(&mut self, op: Op, inputs: &[ValueId], dtype: DType) -> Lowered {
        self.builder.push_as(op, inputs, dtype).map_err(beyond_tosa)
    }

    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.builder.constant(tensor)
    }

    /// The bias of an int8 convolution that needs none.
    pub fn zero_bias(&mut self, channels: usize) -> ValueId {
        self.constant(Tensor::zeros(TensorType::new(DType::I32, [channels])))
    }

    /// A constant of shape `[1]`, such as a zero point.
    pub fn scalar(&mut self, dtype: DType, value: impl Into<f64>) -> ValueId {
        self.constant(Tensor::from_floats(TensorType::new(dtype, [1]), [value.into()]))
    }

    /// A constant vector.
    pub fn vector(&mut self, dtype: DType, values: impl IntoIterator<Item = f64>) -> ValueId {
        let values: Vec<f64> = values.into_iter().collect();
        self.constant(Tensor::from_floats(TensorType::new(dtype, [values.len()]), values))
    }

    /// The int32s from 0 up, along `axis` of a shape of `rank` axes.
    pub fn positions(&mut self, count: usize, axis: usize, rank: usize) -> ValueId {
        self.constant(Tensor::from_ints(
            TensorType::new(DType::I32, Shape::from(vec![1; rank]).with(axis, count)),
            0..count as i64,
        ))
    }

    /// A CONST_SHAPE.
    pub fn extents(&mut self, extents: impl IntoIterator<Item = i64>) -> ValueId {
        let extents: Vec<i64> = extents.into_iter().collect();
        self.constant(Tensor::from_ints(TensorType::new(DType::Shape, [extents.len()]), extents))
    }

    pub fn unary(&mut self, op: Unary, x: ValueId) -> Lowered {
        self.push(Op::Unary(op), &[x])
    }

    pub fn binary(&mut self, op: Binary, a: impl Into<Operand>, b: impl Into<Operand>) -> Lowered {
        let operands = self.broadcastable([a.into(), b.into()])?;
        self.push(Op::Binary(op), &operands)
    }

    pub fn add(&mut self, a: impl Into<Operand>, b: impl Into<Operand>) -> Lowered {
        self.binary(Binary::Add, a, b)
    }

    pub fn sub(&mut self, a: impl Into<Operand>, b: impl Into<Operand>) -> Lowered {
        self.binary(Binary::Sub, a, b)
    }

    pub fn mul(&mut self, a: impl Into<Operand>, b: impl Into<Operand>) -> Lowered {
        self.mul_shifted(a, b, 0)
    }

    /// `a * b / 2^shift`, with halves up.
    pub fn mul_shifted(&mut self, a: impl Into<Operand>, b: impl Into<Operand>, shift: i32) -> Lowered {
        let ([a, b], shift) = (self.broadcastable([a.into(), b.into()])?, self.scalar(DType::I8, shift));
        self.push(Op::Mul, &[a, b, shift])
    }

    pub fn min(&mut self, a: impl Into<Operand>, b: impl Into<Operand>) -> Lowered {
        self.binary(MINIMUM, a, b)
    }

    pub fn max(&mut self, a: impl Into<Operand>, b: impl Into<Operand>) -> Lowered {
        self.binary(MAXIMUM, a, b)
    }

    pub fn greater(&mut self, a: impl Into<Operand>, b: impl Into<Operand>) -> Lowered {
        self.binary(Binary::Greater, a, b)
    }

    pub fn equal(&mut self, a: impl Into<Operand>, b: impl Into<Operand>) -> Lowered {
        self.binary(Binary::Equal, a, b)
    }

    pub fn mask(&mut self, x: impl Into<Operand>, bits: impl Into<Operand>) -> Lowered {
        self.binary(Binary::BitwiseAnd, x, bits)
    }

    pub fn shift_left(&mut self, x: impl Into<Operand>, shift: impl Into<Operand>) -> Lowered {
        self.binary(Binary::LogicalLeftShift, x, shift)
    }

    /// Rounds down.
    pub fn shift_right(&mut self, x: impl Into<Operand>, shift: impl Into<Operand>) -> Lowered {
        self.binary(Binary::ArithmeticRightShift { round: false }, x, shift)
    }

    /// With halves up.
    pub fn shift_right_rounding(&mut self, x: ValueId, shift: impl Into<Operand>) -> Lowered {
        self.binary(Binary::ArithmeticRightShift { round: true }, x, shift)
    }

    pub fn negate(&mut self, x: ValueId) -> Lowered {
        let zero = self.scalar(self.dtype(x), 0);
        self.push(Op::Negate, &[x, zero, zero])
    }

    pub fn select(&mut self, condition: ValueId, if_true: impl Into<Operand>, if_false: impl Into<Operand>) -> Lowered {
        let operands = self.broadcastable([condition.into(), if_true.into(), if_false.into()])?;
        self.push(Op::Select, &operands)
    }

    pub fn cast(&mut self, x: ValueId, dtype: DType) -> Lowered {
        if self.dtype(x) == dtype { Ok(x) } else { self.push_as(Op::Cast, &[x], dtype) }
    }

    pub fn clamp(&mut self, x: ValueId, [min, max]: [f64; 2]) -> Lowered {
        if self.dtype(x) != DType::I32 {
            return self.push(Op::Clamp { min, max, nan_mode: NanMode::Propagate }, &[x]);
        }
        // CLAMP stops at 16 bits.
        let raised = if min > i32::MIN.into() { self.binary(MAXIMUM, x, min as i32)? } else { x };
        if max < i32::MAX.into() { self.binary(MINIMUM, raised, max as i32) } else { Ok(raised) }
    }

    /// Holds int32s within the range of a narrower type.
    pub fn saturate(&mut self, x: ValueId, dtype: DType) -> Lowered {
        self.clamp(x, [dtype.lowest() as f64, dtype.highest() as f64])
    }

    /// Folds one axis, which stays with extent 1.
    pub fn reduce(&mut self, x: ValueId, reduction: Reduction, axis: usize) -> Lowered {
        match (self.shape(x)[axis], reduction, self.dtype(x)) {
            (1, ..) => Ok(x),
            (_, Reduction::Product, DType::I32) => self.product_by_halves(x, axis),
            _ => self.push(Op::Reduce { reduction, axis: axis as i32 }, &[x]),
        }
    }

    /// A function from int8 to int8 as a TABLE. Its results are saturated.
    pub fn tabulate(&mut self, x: ValueId, function: impl Fn(i32) -> i64) -> Lowered {
        let entries = (-128..128).map(|code| DType::I8.saturate(function(code)));
        let table = self.constant(Tensor::from_ints(TensorType::new(DType::I8, [256]), entries));
        self.push(Op::Table, &[x, table]).inspect(|&result| _ = self.tables.insert(result, [x, table]))
    }

    /// The input and the entries of the int8 TABLE that gives `value`, if one does.
    pub fn tabulated(&self, value: ValueId) -> Option<(ValueId, &Tensor)> {
        let &[x, table] = self.tables.get(&value)?;
        Some((x, self.builder.contents(table)?))
    }

    /// A line through 513 corners, on int16. The result is an int32 that counts 128ths.
    pub fn interpolate(&mut self, x: ValueId, corners: &[i16]) -> Lowered {
        let (x, table) = (self.cast(x, DType::I16)?, self.constant(Tensor::new([513], corners)));
        self.push(Op::Table, &[x, table])
    }

    /// The entry of `table` for each int16 value, where the lowest comes first.
    pub fn look_up_shorts(&mut self, table: &Tensor, x: ValueId) -> Lowered {
        let indices = self.cast(x, DType::I32).and_then(|wide| self.add(wide, 1 << 15))?;
        self.look_up(table.clone(), indices)
    }

    /// Gives all operands one rank, as TOSA demands. Numbers take the type of the last value.
    fn broadcastable<const N: usize>(&mut self, operands: [Operand; N]) -> Result<[ValueId; N], Reason> {
        let values =
            operands.iter().filter_map(|operand| if let Operand::Value(value) = *operand { Some(value) } else { None });
        let rank = values.clone().map(|value| self.shape(value).rank()).max().unwrap_or(0);
        let dtype = self.dtype(values.clone().next_back().expect("one operand is a value"));
        let mut raised = [ValueId::new(0); N];
        for (raised, operand) in raised.iter_mut().zip(operands) {
            *raised = match operand {
                Operand::Value(value) => self.reshape(value, self.shape(value).raised_to(rank))?,
                Operand::Number(number) => {
                    self.constant(Tensor::from_floats(TensorType::new(dtype, vec![1; rank]), [number]))
                }
            };
        }
        Ok(raised)
    }
}
