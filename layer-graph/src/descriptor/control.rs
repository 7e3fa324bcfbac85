use tensor::Tensor;

use crate::{Graph, Reason, TensorInfo};

/// Holds the place of an operator that could not be imported, so that a graph can name all of them.
#[derive(Clone, Debug, PartialEq)]
pub struct StandIn {
    pub operator: String,
    pub reason: Reason,
    pub outputs: Vec<TensorInfo>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Branches {
    pub then_graph: Graph,
    pub else_graph: Graph,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub condition: Graph,
    pub body: Graph,
}

/// State that outlives a run. Layers that give the same name share it, and act on it in graph order.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub info: TensorInfo,
    pub initial: Tensor,
}
