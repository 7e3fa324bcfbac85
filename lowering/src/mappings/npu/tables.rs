//! Layers that are a function of one int8 tensor, such as swish or a sum with a scalar. A whole run of them is one
//! TABLE, which costs nothing after another operator.

use layer_graph::{BinaryOperation, Codes, LayerKind, Reason};
use tensor::DType;
use tensor::fixed_point::Rounding;
use tosa_ir::ValueId;

use super::{Form, Mapping};

/// An operand for each code of `source`, from -128 up. A scalar has no source.
struct Column {
    source: Option<ValueId>,
    codes: Vec<i32>,
}

type Function = Box<dyn Fn(&[i32]) -> i64>;

impl Mapping<'_> {
    /// The first output, after any fused activation.
    pub(in crate::mappings) fn as_table(&mut self) -> Form {
        let layer = self.layer;
        let is_elementwise =
            matches!(layer.kind, LayerKind::Activation(_) | LayerKind::ElementwiseUnary(_) | LayerKind::Prelu)
                || layer.kind.binary_operation().is_some();
        let mut infos = (0..self.inputs.len()).map(|input| layer.input(input)).chain(layer.outputs);
        if !is_elementwise || !infos.all(|info| info.working_dtype() == DType::I8 && info.is_quantized()) {
            return Ok(None);
        }
        let Some((source, columns)) = self.common_source() else { return Ok(None) };
        let Some(function) = self.function_of_codes()? else { return Ok(None) };
        let [lowest, highest] = layer.bounds.on(layer.output())?.unwrap_or([-128.0, 127.0]).map(|bound| bound as i64);
        let entry = |code: i32| {
            let operands: Vec<i32> = columns.iter().map(|column| column.codes[(code + 128) as usize]).collect();
            function(&operands).clamp(lowest, highest)
        };
        self.emit.tabulate(source, entry).map(Some)
    }

    /// The one tensor that every input is a function of, and those functions.
    fn common_source(&self) -> Option<(ValueId, Vec<Column>)> {
        let columns: Vec<Column> = (0..self.inputs.len()).map(|input| self.column(input)).collect();
        let mut sources = columns.iter().filter_map(|column| column.source);
        let source = sources.next()?;
        sources.all(|other| other == source).then_some((source, columns))
    }

    fn column(&self, input: usize) -> Column {
        let x = self.inputs[input];
        let narrow = |codes: Vec<i64>| codes.into_iter().map(|code| code as i32).collect::<Vec<_>>();
        let constant = self.emit.builder.contents(x).map(|tensor| narrow(tensor.ints()));
        // A table that others read too has to be there anyway, and its input is best left with one reader.
        let is_private = self.layer.graph.readers(self.layer.inputs[input]).all(|reader| reader == self.layer.id);
        match (constant.as_deref(), self.emit.tabulated(x).filter(|_| is_private)) {
            (Some(&[code]), _) => Column { source: None, codes: vec![code; 256] },
            (_, Some((source, table))) => Column { source: Some(source), codes: narrow(table.ints()) },
            _ => Column { source: Some(x), codes: (-128..128).collect() },
        }
    }

    /// The output's code for those of the inputs, before saturation.
    fn function_of_codes(&self) -> Result<Option<Function>, Reason> {
        use BinaryOperation::*;
        if self.inputs.len() == 1 {
            let table = Codes::of(self.layer).and_then(Codes::table).ok();
            return Ok(table.map(|table| Box::new(move |x: &[i32]| table[(x[0] + 128) as usize].into()) as _));
        }
        let (a, b, zero) = (self.affine(0)?, self.affine(1)?, i64::from(self.output_affine()?.zero_point));
        let of_product = self.output_multiplier(f64::from(a.scale) * f64::from(b.scale))?;
        let of_steps = self.output_multiplier(a.scale.into())?;
        let product =
            move |x: &[i32]| of_product.apply((x[0] - a.zero_point) * (x[1] - b.zero_point), Rounding::Double) + zero;
        Ok(match self.layer.kind.binary_operation() {
            Some(operation @ (Add | Sub | SqDiff)) => {
                let sum = self.sum(operation)?;
                sum.is_valid().then(|| Box::new(move |x: &[i32]| sum.of_codes([x[0], x[1]])) as _)
            }
            Some(Maximum) => Some(Box::new(|x| x[0].max(x[1]).into())),
            Some(Minimum) => Some(Box::new(|x| x[0].min(x[1]).into())),
            Some(Mul) if of_product.is_valid() => Some(Box::new(product)),
            None if of_product.is_valid() && of_steps.is_valid() => Some(Box::new(move |x| {
                if x[0] < a.zero_point {
                    product(x)
                } else {
                    of_steps.apply(x[0] - a.zero_point, Rounding::Double) + zero
                }
            })),
            _ => None,
        })
    }
}
