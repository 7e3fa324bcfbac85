use std::fmt;

/// Why a layer is invalid or unsupported, in words that follow its name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Reason(pub String);

/// Returns a [`Reason`] built like a `format!` string.
#[macro_export]
macro_rules! refuse {
    ($($reason:tt)+) => {
        return Err($crate::Reason(format!($($reason)+)).into())
    };
}

/// Returns a [`Reason`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::refuse!($($reason)+);
        }
    };
}

/// A layer that cannot be built, lowered or run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{layer:?} ({}): {reason}", kind.escape_debug())]
pub struct Refusal {
    pub layer: String,
    /// The layer's type, or the operator that it stands for.
    pub kind: String,
    pub reason: Reason,
}

/// Every refused layer of a graph.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Refusals(pub Vec<Refusal>);

impl fmt::Display for Refusals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.0.len();
        write!(f, "{count} unsupported layer{}:", if count == 1 { "" } else { "s" })?;
        self.0.iter().try_for_each(|refusal| write!(f, "\n  {refusal}"))
    }
}

impl Refusals {
    /// Why a layer that calls the refused graph is refused.
    pub fn within(self, role: &str) -> Reason {
        Reason(format!("in its {role}: {}", self.0.iter().map(Refusal::to_string).collect::<Vec<_>>().join("; ")))
    }
}

impl From<Refusal> for Reason {
    fn from(refusal: Refusal) -> Self {
        refusal.reason
    }
}

/// For the parts of one layer, whose names mean nothing to its user.
impl From<Refusals> for Reason {
    fn from(mut refusals: Refusals) -> Self {
        refusals.0.swap_remove(0).reason
    }
}
