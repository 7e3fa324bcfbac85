use serde::{Deserialize, Serialize};

use crate::{Graph, Parameter, TensorInfo};

/// Holds the place of an operator that could not be imported. A graph that has any is refused with all of them
/// named, unless they are to become TOSA's CUSTOM.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StandIn {
    pub domain: String,
    pub operator: String,
    /// The operator's parameters, as its file holds them.
    #[serde(default)]
    pub attributes: Vec<u8>,
    /// Why it could not be imported, if that is more than being unknown.
    pub reason: Option<String>,
    pub outputs: Vec<TensorInfo>,
}

impl StandIn {
    pub(crate) const UNKNOWN: &str = "this operator is not supported";

    pub fn refusal(&self) -> crate::Reason {
        crate::Reason(self.reason.clone().unwrap_or(Self::UNKNOWN.into()))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Branches {
    pub then_graph: Graph,
    pub else_graph: Graph,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Loop {
    pub condition: Graph,
    pub body: Graph,
}

/// State that outlives a run. Layers that give the same name share it, and act on it in graph order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    pub name: String,
    pub initial: Parameter,
}
