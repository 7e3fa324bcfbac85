//! A whole program from one int8 tensor to bytes is a table.

use super::machine::BLOCK;
use super::tabulate::Table;
use super::{Lane, Node, Program};
use crate::isa::Portable;
use crate::simd::{self, Lanes};
use crate::{Footprint, Isa, Kernel, Task, Violation};

/// A function of one int8 input.
struct Lookup {
    input: usize,
    /// By the input's bits.
    table: [u8; 256],
    count: usize,
}

pub(super) fn table(
    program: &Program,
    tables: &[Option<Table>],
    isa: Isa,
    result: Lane,
    count: usize,
) -> Option<Box<dyn Kernel>> {
    let Table { key, entries, .. } = tables[result.0].as_ref()?;
    let Node::Input { index: input, ref view, .. } = program.nodes[key.as_ref()?.0] else { return None };
    let table = std::array::from_fn(|bits| entries[bits ^ 0x80] as u8);
    view.is_identity().then(|| isa.bind(Lookup { input, table, count }))
}

impl Portable for Lookup {
    fn footprint(&self) -> Footprint {
        Footprint { name: "lookup", row_bytes: BLOCK, scratch_bytes: 0, work: 4 * self.count }
    }

    #[inline(always)]
    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation> {
        let (input, table) = (&task.inputs[self.input][task.rows.start * BLOCK..], self.table);
        for at in (0..task.output.len()).step_by(4 * S::LANES) {
            simd::store(simd.look_up(&table, simd::load(simd, &input[at..])), &mut task.output[at..]);
        }
        Ok(())
    }
}
