//! What the Python bindings take from the command, so that both do and say the same. It is no stable API.

pub use super::advice::advice;
pub use super::arguments::{LevelName, isa};
pub use super::commands::refmodel::check_level;
pub use super::commands::snapshot::{compare as compare_snapshot, ending as snapshot_ending};
pub use super::commands::validate::{report as validation, text as validation_text};
pub use super::files::{protect, write};
pub use super::findings::text as check_text;
