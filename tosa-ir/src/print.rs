//! Graphs as text for people: one line for each operator, with constants written where they are used.

use std::fmt::{self, Display, Formatter};

use tensor::{DType, Tensor};

use crate::{Binary, Graph, NanMode, Op, Pool, Reduction, Region, ValueId};

/// Constants with more elements appear as a digest.
const MAX_PRINTED_ELEMENTS: usize = 8;

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.regions.iter().try_for_each(|region| print_region(f, self, region))
    }
}

fn print_region(f: &mut Formatter<'_>, graph: &Graph, region: &Region) -> fmt::Result {
    let constants = region.constants();
    let name = |value: ValueId| format!("%{}", identifier(&region[value].name));
    let operands = |values: &[ValueId]| list(values, |&v| constants[v.index()].map_or_else(|| name(v), constant));
    let declarations = |values: &[ValueId]| list(values, |&value| format!("{}: {}", name(value), region[value].ty));

    writeln!(f, "region {}({}) {{", identifier(&region.name), declarations(&region.inputs))?;
    for value in region.value_ids() {
        if let Some(variable) = &region[value].variable {
            let initial = variable.initial.as_ref().map(|tensor| format!(" = {}", constant(tensor)));
            writeln!(f, "  variable {} {:?}{}", declarations(&[value]), variable.name, initial.unwrap_or_default())?;
        }
    }
    let mut location = &None;
    for operator in region.operators.iter().filter(|operator| !matches!(operator.op, Op::Const(_))) {
        if let Some(text) = operator.location.as_ref().filter(|_| &operator.location != location) {
            writeln!(f, "  at {text:?}")?;
        }
        location = &operator.location;
        let op = operator.op.name().to_lowercase();
        write!(f, "    {} = {op}({})", declarations(&operator.outputs), operands(&operator.inputs))?;
        attributes(graph, &operator.op).iter().try_for_each(|attribute| write!(f, " {attribute}"))?;
        writeln!(f)?;
    }
    writeln!(f, "  return {}\n}}", operands(&region.outputs))
}

fn list<T>(items: &[T], item: impl Fn(&T) -> String) -> String {
    items.iter().map(item).collect::<Vec<_>>().join(", ")
}

fn identifier(name: &str) -> String {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.into() } else { format!("{name:?}") }
}

/// `-128:i8` for one element, which is what most constants are.
fn constant(tensor: &Tensor) -> String {
    if tensor.shape().count() > MAX_PRINTED_ELEMENTS {
        // FNV-1a, which unlike the standard hasher is the same everywhere and always.
        let step = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        return format!("#{:08x}:{}", tensor.bytes().iter().fold(0x811c_9dc5, step), tensor.ty());
    }
    let elements = if tensor.dtype().is_float() {
        list(&tensor.floats(), |&value| format!("{:?}", value as f32))
    } else {
        list(&tensor.ints(), i64::to_string)
    };
    match (tensor.dtype(), tensor.shape().count()) {
        (DType::Shape, _) => format!("[{elements}]"),
        (dtype, 1) => format!("{elements}:{dtype}"),
        _ => format!("[{elements}]:{}", tensor.ty()),
    }
}

/// Flags appear only when set.
fn attributes(graph: &Graph, op: &Op) -> Vec<String> {
    let field = |name: &str, value: &dyn fmt::Debug| vec![format!("{name}={value:?}").to_lowercase().replace(' ', "")];
    let flag = |name: &str, set: bool| if set { vec![name.to_owned()] } else { Vec::new() };
    let nan = |mode: &NanMode| flag("ignore_nan", *mode == NanMode::Ignore);
    let pooling = |p: &Pool| [field("kernel", &p.kernel), field("stride", &p.stride), field("pad", &p.pad)].concat();
    match op {
        Op::ArgMax { axis, nan_mode }
        | Op::Reduce { reduction: Reduction::Max(nan_mode) | Reduction::Min(nan_mode), axis } => {
            [field("axis", axis), nan(nan_mode)].concat()
        }
        Op::Reduce { axis, .. } | Op::Concat { axis } | Op::Reverse { axis } => field("axis", axis),
        Op::AvgPool2d { pool, acc_type } => [pooling(pool), field("acc", acc_type)].concat(),
        Op::MaxPool2d { pool, nan_mode } => [pooling(pool), nan(nan_mode)].concat(),
        Op::Conv2d(c) | Op::Conv3d(c) | Op::DepthwiseConv2d(c) | Op::TransposeConv2d(c) => {
            let dilation = if c.dilation.iter().all(|&d| d == 1) { Vec::new() } else { field("dilation", &c.dilation) };
            let arithmetic = [field("acc", &c.acc_type), flag("local_bound", c.local_bound)].concat();
            [field("pad", &c.pad), field("stride", &c.stride), dilation, arithmetic].concat()
        }
        Op::Fft2d { inverse, local_bound } => [flag("inverse", *inverse), flag("local_bound", *local_bound)].concat(),
        Op::Rfft2d { local_bound } => flag("local_bound", *local_bound),
        Op::Clamp { min, max, nan_mode } => {
            [vec![format!("min={}", *min as f32), format!("max={}", *max as f32)], nan(nan_mode)].concat()
        }
        Op::Binary(Binary::ArithmeticRightShift { round }) => flag("round", *round),
        Op::Binary(Binary::Maximum(nan_mode) | Binary::Minimum(nan_mode)) => nan(nan_mode),
        Op::Transpose { perms } => field("perms", perms),
        Op::Resize(mode) => field("mode", mode),
        Op::Rescale(r) => [
            field("rounding", &r.rounding_mode),
            flag("scale16", !r.scale32),
            flag("per_channel", r.per_channel),
            flag("input_unsigned", r.input_unsigned),
            flag("output_unsigned", r.output_unsigned),
        ]
        .concat(),
        Op::Custom(custom) => vec![format!("{:?} domain={:?}", custom.operator_name, custom.domain_name)],
        _ => op.regions().iter().map(|&region| format!("@{}", identifier(&graph[region].name))).collect(),
    }
}
