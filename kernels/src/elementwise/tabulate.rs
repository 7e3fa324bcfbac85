//! Whatever depends on one int8 value and constants alone has only 256 results, which are computed when planning.

use std::sync::Arc;

use super::{Lane, LaneOp, Node, Program};
use crate::Isa;
use crate::isa::with_lanes;

/// A node's result for each value of the int8 node that it depends on, or for any when it is a constant.
#[derive(Clone)]
pub(super) struct Table {
    pub key: Option<Lane>,
    pub entries: Arc<[i32; 256]>,
    /// Of computing the node from the key without a table.
    cost: usize,
}

/// Folds constants, and turns each chain that costs more than a lookup into one. Returns every node's table.
pub(super) fn replace_chains(program: &mut Program, isa: Isa) -> Vec<Option<Table>> {
    let codes = Arc::new(std::array::from_fn(|index| index as i32 - 128));
    let mut tables: Vec<Option<Table>> = Vec::new();
    for (index, node) in program.nodes.iter_mut().enumerate() {
        let table = match node {
            Node::Input { .. } => None,
            Node::Constant(bits) => Some(Table { key: None, entries: Arc::new([*bits; 256]), cost: 0 }),
            Node::Apply { op, operands } => tabulate(isa, op, operands, &tables),
        };
        if let Some(table) = &table {
            let lookup = LaneOp::Table(table.entries.clone());
            match table.key {
                None => *node = Node::Constant(table.entries[0]),
                Some(key) if table.cost > lookup.cost() => *node = Node::Apply { op: lookup, operands: vec![key] },
                Some(_) => {}
            }
        }
        let as_key = program.is_byte[index].then(|| Table { key: Some(Lane(index)), entries: codes.clone(), cost: 0 });
        tables.push(table.or(as_key));
    }
    tables
}

/// Fails when the operands have no common key, and when some value of the key would be a violation: that must
/// then be found at run time.
fn tabulate(isa: Isa, op: &LaneOp, operands: &[Lane], tables: &[Option<Table>]) -> Option<Table> {
    let operands: Vec<&Table> = operands.iter().map(|operand| tables[operand.0].as_ref()).collect::<Option<_>>()?;
    let key = operands.iter().find_map(|table| table.key);
    if operands.iter().any(|table| table.key.is_some() && table.key != key) {
        return None;
    }
    let mut entries = [0; 256];
    let columns = [0, 1, 2].map(|at| &operands[at.min(operands.len() - 1)].entries[..]);
    with_lanes!(isa, simd => op.apply(simd, columns, &mut entries)).ok()?;
    let cost = operands.iter().fold(op.cost(), |cost, table| cost.saturating_add(table.cost));
    Some(Table { key, entries: Arc::new(entries), cost: if key.is_some() { cost } else { 0 } })
}
