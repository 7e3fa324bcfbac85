//! How briefly each value can be written, such that the parser still makes the same graph.

use std::collections::HashSet;

use tensor::Tensor;

use crate::{Operator, Region, ValueId};

#[derive(Clone, Copy)]
pub(super) enum Spelling<'a> {
    /// `%name`
    Name,
    /// `%0`. Numbers start over at each location, so a change in one layer renumbers no other.
    Number(usize),
    /// A constant that is written where it is used, and has no line.
    Inline(&'a Tensor),
}

/// By value.
pub(super) fn spellings(region: &Region) -> Vec<Spelling<'_>> {
    let mut spellings = vec![Spelling::Name; region.values.len()];
    let (mut first_uses, mut last_uses) = (vec![usize::MAX; spellings.len()], vec![0; spellings.len()]);
    let mut is_temporary = vec![false; spellings.len()];
    for (index, operator) in region.operators.iter().enumerate() {
        for value in &operator.inputs {
            first_uses[value.index()] = index.min(first_uses[value.index()]);
            last_uses[value.index()] = index;
        }
        for &value in &operator.outputs {
            is_temporary[value.index()] = first_uses[value.index()] > index
                && region[value].variable.is_none()
                && region[value].name != location(operator);
        }
    }
    region.outputs.iter().for_each(|value| is_temporary[value.index()] = false);
    let unnamed = region.serially_named(|value| is_temporary[value.index()]);

    // The parser puts an operator's new constants just before it, in order, and makes equal ones one value.
    let (constants, mut inlined) = (region.constants(), HashSet::new());
    for (index, operator) in region.operators.iter().enumerate() {
        let mut seen = HashSet::new();
        let is_new = |value: &&ValueId| first_uses[value.index()] == index && seen.insert(**value);
        let new: Vec<_> = operator.inputs.iter().filter(is_new).collect();
        let mut before = region.operators[..index].iter().rev().peekable();
        for &value in new.into_iter().rev().filter(|value| unnamed.contains(value)) {
            if let Some(tensor) = constants[value.index()]
                && before.peek().is_some_and(|last| last.outputs == [value] && location(last).is_empty())
                && inlined.insert(tensor)
            {
                spellings[value.index()] = Spelling::Inline(tensor);
                before.next();
            }
        }
    }

    // The last use of each number that is taken.
    let (mut taken, mut current) = (Vec::new(), "");
    for (index, operator) in region.operators.iter().enumerate() {
        if !has_line(operator, &spellings) {
            continue;
        }
        if std::mem::replace(&mut current, location(operator)) != current {
            while taken.pop_if(|last_use| *last_use < index).is_some() {}
        }
        for value in operator.outputs.iter().filter(|value| unnamed.contains(value)) {
            spellings[value.index()] = Spelling::Number(taken.len());
            taken.push(last_uses[value.index()]);
        }
    }
    spellings
}

/// Gives up the names and places of constants, other than outputs.
pub(super) fn brief_spellings(region: &Region) -> Vec<Spelling<'_>> {
    let mut constants = region.constants();
    region.outputs.iter().for_each(|value| constants[value.index()] = None);
    spellings(region)
        .into_iter()
        .zip(constants)
        .map(|(exact, constant)| constant.map_or(exact, Spelling::Inline))
        .collect()
}

pub(super) fn has_line(operator: &Operator, spellings: &[Spelling]) -> bool {
    !matches!(operator.outputs[..], [value] if matches!(spellings[value.index()], Spelling::Inline(_)))
}

pub(super) fn location(operator: &Operator) -> &str {
    operator.location.as_deref().unwrap_or_default()
}
