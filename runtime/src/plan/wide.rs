//! Products of int16 with int48 sums, from products of their bytes.

use kernels::{Convolution, LaneOp, MatMul, WideFactor, WideScale, WideSum};
use tensor::{DType, Tensor, TensorType};

use super::{Draft, NodeId};

/// A byte of each int16, with its zero point and its place.
type Plane = (NodeId, i32, u32);

impl Draft {
    /// The high bytes, and the low ones less 128.
    pub fn split_bytes(&mut self, node: NodeId) -> [NodeId; 2] {
        let ([eight, limit, lowest], low) =
            ([8, 15, -128].map(|value| self.int(value)), self.with_ints(LaneOp::And, node, &[255]));
        [
            self.map(LaneOp::ShiftRight, &[node, eight, limit], DType::I8),
            self.map(LaneOp::WrappingAdd, &[low, lowest], DType::I8),
        ]
    }

    fn planes(&mut self, node: NodeId) -> [Plane; 2] {
        let [high, low] = self.split_bytes(node);
        [(high, 0, 8), (low, -128, 0)]
    }

    /// Runs a kind of convolution on each byte of an int16 input, which has no zero point.
    pub(super) fn convolve_bytes(
        &mut self,
        input: NodeId,
        whole: Convolution,
        convolve: impl Fn(&mut Self, NodeId, Convolution) -> Option<NodeId>,
    ) -> Option<NodeId> {
        let (bias, planes) = (Tensor::zeros(TensorType::new(DType::I32, whole.bias.shape())), self.planes(input));
        let term = |(bytes, input_zero_point, shift)| {
            Some((convolve(self, bytes, Convolution { input_zero_point, bias: bias.clone(), ..whole.clone() })?, shift))
        };
        let terms = planes.into_iter().map(term).collect::<Option<_>>()?;
        Some(self.wide_sum(terms, whole.bias.ints()))
    }

    /// A matrix product, unless its sums might overflow. Those of int16 have no zero points.
    pub fn checked_matmul(&mut self, a: NodeId, b: NodeId, matmul: MatMul) -> Option<NodeId> {
        if matmul.dtype != DType::I16 {
            return (matmul.dtype == DType::F32 || matmul.sum_bound() <= i32::MAX.into())
                .then(|| self.matmul(a, b, matmul));
        }
        let (a, b, mut terms) = (self.planes(a), self.planes(b), Vec::new());
        for (a, b) in a.into_iter().flat_map(|a| b.map(|b| (a, b))) {
            terms.push((
                self.checked_matmul(a.0, b.0, MatMul { dtype: DType::I8, zero_points: [a.1, b.1], ..matmul.clone() })?,
                a.2 + b.2,
            ));
        }
        Some(self.wide_sum(terms, vec![0; matmul.columns]))
    }

    fn wide_sum(&mut self, terms: Vec<(NodeId, u32)>, biases: Vec<i64>) -> NodeId {
        let (shape, (terms, shifts)): (_, (Vec<_>, _)) = (self.shape(terms[0].0), terms.into_iter().unzip());
        let kernel = WideSum { shifts, rows: shape.count() / biases.len(), biases };
        self.kernel(kernel.compile(self.isa), &terms, TensorType::new(DType::I48, shape))
    }

    /// From int48 to int32, by one factor or by one for each index of the last axis.
    pub fn scale_wide(&mut self, node: NodeId, factors: &[impl WideFactor]) -> NodeId {
        let shape = self.shape(node);
        let factors: Vec<_> = factors.iter().copied().cycle().take(shape.last().copied().unwrap_or(1)).collect();
        let kernel = WideScale { rows: shape.count() / factors.len(), factors };
        self.kernel(kernel.compile(self.isa), &[node], TensorType::new(DType::I32, shape))
    }
}
