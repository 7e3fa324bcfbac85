use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use kernels::Isa;
use tensor::{Tensor, TensorType};

/// The function behind a CUSTOM operator. It gets the operands, the operator's `implementation_attrs`, and the
/// types that its results must have.
pub type CustomOperator = dyn Fn(&[Tensor], &[u8], &[TensorType]) -> Result<Vec<Tensor>, String> + Send + Sync;

/// How a graph is prepared and run.
#[derive(Clone)]
pub struct Options {
    pub isa: Isa,
    pub threads: NonZeroUsize,
    /// The iterations that all loops together may take in one run.
    pub max_iterations: u64,
    /// The bytes that a graph's intermediate tensors may take.
    pub max_memory: usize,
    /// Says that there will be only one run. That run then packs each layer's weights as it comes to them, which takes less
    /// memory and less time than packing all beforehand.
    pub runs_once: bool,
    custom: HashMap<(String, String), Arc<CustomOperator>>,
}

impl Options {
    /// Makes `function` run each CUSTOM operator with this domain and name.
    pub fn register(
        &mut self,
        domain: &str,
        name: &str,
        function: impl Fn(&[Tensor], &[u8], &[TensorType]) -> Result<Vec<Tensor>, String> + Send + Sync + 'static,
    ) {
        self.custom.insert((domain.into(), name.into()), Arc::new(function));
    }

    pub fn is_registered(&self, domain: &str, name: &str) -> bool {
        self.custom.contains_key(&(domain.into(), name.into()))
    }

    pub(crate) fn custom(&self, operator: &tosa_ir::Custom) -> Option<&Arc<CustomOperator>> {
        self.custom.get(&(operator.domain_name.clone(), operator.operator_name.clone()))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            isa: Isa::best(),
            threads: NonZeroUsize::MIN,
            max_iterations: 1_000_000,
            max_memory: 8usize.saturating_mul(1 << 30),
            runs_once: false,
            custom: HashMap::new(),
        }
    }
}
