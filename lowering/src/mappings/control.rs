//! Branches, loops, variables and stand-ins.

use layer_graph::{Branches, Graph, Loop, Reason, StandIn, TensorInfo, Variable, ensure};
use tensor::{DType, Tensor, TensorType};
use tosa_ir::verify::Extension;
use tosa_ir::{Custom, Op, Reduction, RegionId, ValueId};

use super::Mapping;
use crate::emit::{Lowered, beyond_tosa};

type Results = Result<Vec<ValueId>, Reason>;

impl Mapping<'_> {
    pub(super) fn stand_in(&mut self, stand_in: &StandIn) -> Results {
        // One with a reason is a known operator, whose parameters a CUSTOM would lose.
        if !self.emit.options.custom_operators || stand_in.reason.is_some() {
            return Err(stand_in.refusal());
        }
        let StandIn { domain, operator, attributes, .. } = stand_in.clone();
        self.call(Op::Custom(Custom { operator_name: operator, domain_name: domain, implementation_attrs: attributes }))
    }

    pub(super) fn branch(&mut self, branches: &Branches) -> Results {
        let (then_region, else_region) =
            (self.region("then", &branches.then_graph)?, self.region("else", &branches.else_graph)?);
        self.inputs[0] = self.emit.reshape(self.inputs[0], [])?;
        self.call(Op::CondIf { then_region, else_region })
    }

    pub(super) fn repeat(&mut self, repeated: &Loop) -> Results {
        let (condition, body) = (self.region("condition", &repeated.condition)?, self.region("body", &repeated.body)?);
        self.call(Op::WhileLoop { condition, body })
    }

    fn region(&mut self, role: &str, graph: &Graph) -> Result<RegionId, Reason> {
        self.emit.region(role, |emit| crate::lower_region(emit, graph, false)).map_err(|refusals| refusals.within(role))
    }

    fn call(&mut self, op: Op) -> Results {
        let results: Vec<_> = self.layer.outputs.iter().map(TensorInfo::working_type).collect();
        self.emit.builder.push_declared(op, &self.inputs, &results).map_err(beyond_tosa)
    }

    pub(super) fn read_variable(&mut self, variable: &Variable) -> Lowered {
        let (stored, dtype) = (self.variable(variable)?, self.layer.output().working_dtype());
        let e = &mut *self.emit;
        let value = e.push(Op::Identity, &[stored])?;
        if !matches!(dtype, DType::I16 | DType::I32) {
            return e.cast(value, dtype);
        }
        let masks = e.vector(DType::I32, (1..=dtype.size()).map(|byte| if byte < dtype.size() { 255.0 } else { -1.0 }));
        let (bytes, shifts) =
            (e.cast(value, DType::I32).and_then(|bytes| e.mask(bytes, masks))?, self.byte_shifts(dtype));
        let e = &mut *self.emit;
        let joined = e.shift_left(bytes, shifts).and_then(|terms| e.reduce(terms, Reduction::Sum, 1))?;
        e.cast(joined, dtype)
    }

    pub(super) fn assign_variable(&mut self, variable: &Variable) -> Result<(), Reason> {
        let (stored, dtype, mut value) = (self.variable(variable)?, self.dtype(), self.inputs[0]);
        if matches!(dtype, DType::I16 | DType::I32) {
            let (shifts, e) = (self.byte_shifts(dtype), &mut *self.emit);
            let column = e.reshape(value, [e.shape(value).count(), 1]).and_then(|column| e.cast(column, DType::I32))?;
            value = e.shift_right(column, shifts)?;
        }
        let value = self.emit.cast(value, self.emit.dtype(stored))?;
        self.emit.builder.assign(stored, value).map_err(beyond_tosa)
    }

    /// TOSA's variables hold no integers but int8, so a wider one is a row of its bytes, lowest first.
    fn variable(&mut self, Variable { name, initial }: &Variable) -> Lowered {
        ensure!(self.emit.may_use(Extension::Variable), "beyond the target: state needs {}", Extension::Variable);
        let initial = initial.working_form()?;
        let stored = match initial.dtype() {
            DType::F16 | DType::F32 | DType::I8 => initial,
            DType::Bool => initial.cast(DType::I8),
            DType::I16 | DType::I32 => {
                let ty = TensorType::new(DType::I8, [initial.shape().count(), initial.dtype().size()]);
                Tensor::from_bytes(ty, initial.bytes()).expect("the bytes are the same")
            }
            _ => return self.unsupported(),
        };
        let builder = &mut self.emit.builder;
        Ok(*self
            .emit
            .variables
            .entry(name.clone())
            .or_insert_with(|| builder.variable(name, stored.ty().clone(), Some(stored))))
    }

    fn byte_shifts(&mut self, dtype: DType) -> ValueId {
        self.emit.vector(DType::I32, (0..dtype.size()).map(|byte| 8.0 * byte as f64))
    }
}
