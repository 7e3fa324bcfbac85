use crate::{DataError, TensorType};

/// What the constants of one graph may take together. A flatbuffer holds less than 2 GiB.
pub const MAX_CONSTANT_BYTES: usize = 2000 << 20;

/// Counts a graph's constants before they are made, since a few bytes of a file can stand for a large one.
#[derive(Debug, Default)]
pub struct ConstantBudget {
    spent: usize,
}

impl ConstantBudget {
    pub fn spend(&mut self, ty: &TensorType) -> Result<(), DataError> {
        let spent = Some(self.spent.saturating_add(ty.bytes())).filter(|&spent| spent <= MAX_CONSTANT_BYTES);
        self.spent = spent.ok_or_else(|| DataError::OverBudget(ty.clone()))?;
        Ok(())
    }
}
