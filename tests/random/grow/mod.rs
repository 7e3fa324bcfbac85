//! Grows valid graphs from a seed, one step at a time.

pub mod known;
pub mod layers;
pub mod pool;
pub mod shapes;
#[path = "../../../runtime/tests/support/mod.rs"]
pub mod support;
pub mod tosa;
