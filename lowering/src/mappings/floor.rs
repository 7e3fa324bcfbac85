use tensor::DType;
use tosa_ir::Unary;

use super::Mapping;
use crate::emit::Lowered;

impl Mapping<'_> {
    pub(super) fn floor(&mut self) -> Lowered {
        match self.dtype() {
            DType::F32 => self.emit.unary(Unary::Floor, self.inputs[0]),
            _ => self.table(),
        }
    }
}
