//! Plain Rust as a part of a plan, for arithmetic that is too rare to have a kernel.

use std::marker::PhantomData;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use kernels::{Footprint, Kernel, LaneOp, ScalarOp, Task, Violation};
use tensor::DType;

use super::{Draft, NodeId};

impl Draft {
    /// A function of up to three integers that broadcast. `None` is a violation.
    pub fn scalar(
        &mut self,
        operands: &[NodeId],
        dtype: DType,
        function: impl Fn(i32, i32, i32) -> Option<i32> + Send + Sync + 'static,
    ) -> NodeId {
        self.map(LaneOp::Scalar(ScalarOp::new(function)), operands, dtype)
    }

    /// A function of one or two floats that broadcast.
    pub fn scalar_floats(
        &mut self,
        operands: &[NodeId],
        function: impl Fn(f32, f32) -> f32 + Send + Sync + 'static,
    ) -> NodeId {
        let float = |bits: i32| f32::from_bits(bits as u32);
        self.scalar(operands, DType::F32, move |a, b, _| Some(function(float(a), float(b)).to_bits() as i32))
    }

    /// Replaces each row along the last axis by `width` elements of the same type. `None` is a violation.
    pub fn map_rows<T: Pod + Send + Sync>(
        &mut self,
        node: NodeId,
        width: usize,
        function: impl Fn(&[T], &mut [T]) -> Option<()> + Send + Sync + 'static,
    ) -> NodeId {
        let mut ty = self.ty(node).clone();
        let (work, last) = (16 * ty.shape.count(), ty.shape.last_mut().expect("rows have an axis"));
        let widths = [std::mem::replace(last, width), width];
        self.kernel(Box::new(Rows { function, widths, work, element: PhantomData }), &[node], ty)
    }
}

struct Rows<T, F> {
    function: F,
    /// Of the input's rows and of the output's.
    widths: [usize; 2],
    work: usize,
    element: PhantomData<T>,
}

impl<T: Pod + Send + Sync, F: Fn(&[T], &mut [T]) -> Option<()> + Send + Sync> Kernel for Rows<T, F> {
    fn footprint(&self) -> Footprint {
        Footprint { name: "rows", row_bytes: self.widths[1] * size_of::<T>(), scratch_bytes: 0, work: self.work }
    }

    fn run(&self, task: Task) -> Result<(), Violation> {
        let rows = cast_slice(task.inputs[0]).chunks_exact(self.widths[0]).skip(task.rows.start);
        let mut pairs = rows.zip(cast_slice_mut(task.output).chunks_exact_mut(self.widths[1]));
        pairs.try_for_each(|(row, result)| (self.function)(row, result)).ok_or(Violation)
    }
}
