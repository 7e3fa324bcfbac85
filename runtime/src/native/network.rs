//! The walk over a graph, and over the graphs that its branches and loops call.

use std::collections::HashMap;
use std::sync::Arc;

use kernels::LaneOp;
use layer_graph::{Graph, Layer, LayerKind, Reason, Slot, TensorInfo, Variable, Visitor};
use tensor::{DType, TensorType};

use super::{Probes, Workload};
use crate::plan::{Draft, NodeId, Plan, Routine};
use crate::{LoadError, Options};

/// Gives each tensor the node that holds its working form. Every plan takes all variables after its inputs, and gives
/// them back after its outputs.
pub(super) struct Network<'a> {
    draft: Draft,
    options: &'a Options,
    /// The graph of the plan, as opposed to an expansion.
    graph: &'a Graph,
    variables: &'a [&'a Variable],
    /// Among them, by name.
    positions: HashMap<&'a str, usize>,
    /// The present value of each variable.
    state: Vec<NodeId>,
    computed: HashMap<Slot, NodeId>,
    substitutes: HashMap<Slot, NodeId>,
}

impl<'a> Network<'a> {
    /// With probes, the plan is a run's, and takes and gives the graph's own types.
    pub fn plan(
        graph: &'a Graph,
        probes: Option<&Probes>,
        variables: &'a [&'a Variable],
        options: &'a Options,
    ) -> Result<Plan, LoadError> {
        let (draft, no_probes) = (Draft::new(options.isa), Probes::default());
        let mut network = Self {
            draft,
            options,
            graph,
            variables,
            positions: variables.iter().map(|variable| variable.name.as_str()).zip(0..).collect(),
            state: Vec::new(),
            computed: HashMap::new(),
            substitutes: HashMap::new(),
        };
        let (is_main, Probes { observed, substituted }) = (probes.is_some(), probes.unwrap_or(&no_probes));
        network.draft.runs_once = options.runs_once && is_main;
        let inputs: Vec<_> = graph.inputs().into_iter().map(|slot| network.enter(slot, is_main)).collect();
        network.computed.extend(graph.inputs().into_iter().zip(inputs.iter().copied()));
        network.substitutes = substituted.iter().map(|&slot| (slot, network.enter(slot, is_main))).collect();
        network.state =
            variables.iter().map(|variable| network.draft.input(variable.initial.info().working_type())).collect();

        graph.walk(&mut network, &inputs)?;
        let mut results: Vec<_> =
            graph.outputs().iter().chain(observed).map(|&slot| network.leave(slot, is_main)).collect();
        results.extend(network.state.iter().map(|&node| (node, network.draft.ty(node).clone())));
        network.draft.compile(results, options)
    }

    fn enter(&mut self, slot: Slot, is_main: bool) -> NodeId {
        let info = self.graph.info(slot);
        let node = self.draft.input(if is_main && info.dtype == DType::I64 { info.ty() } else { info.working_type() });
        if is_main && info.dtype == DType::U8 {
            self.flip_sign(node)
        } else {
            self.draft.convert(node, info.working_dtype())
        }
    }

    fn leave(&mut self, slot: Slot, is_main: bool) -> (NodeId, TensorType) {
        match (self.computed[&slot], self.graph.info(slot)) {
            (node, info) if !is_main => (node, info.working_type()),
            (node, info) if info.dtype == DType::U8 => (self.flip_sign(node), info.ty()),
            (node, info) => (self.draft.convert(node, info.dtype), info.ty()),
        }
    }

    /// Between the bits of a uint8 and its working form.
    fn flip_sign(&mut self, node: NodeId) -> NodeId {
        let sign = self.draft.int(-128);
        self.draft.map(LaneOp::Xor, &[node, sign], DType::I8)
    }

    fn state_of(&mut self, variable: &Variable) -> Result<&mut NodeId, Reason> {
        variable.initial.working_form()?;
        Ok(&mut self.state[self.positions[variable.name.as_str()]])
    }

    fn callee(&self, role: &str, graph: &Graph) -> Result<Arc<Plan>, Reason> {
        Network::plan(graph, None, self.variables, self.options).map(Arc::new).map_err(|error| match error {
            LoadError::Unsupported(refusals) => refusals.within(role),
            other => Reason(other.to_string()),
        })
    }

    fn call(&mut self, routine: Routine, layer: &Layer, inputs: Vec<NodeId>) -> Vec<NodeId> {
        let state_types = self.state.iter().map(|&node| self.draft.ty(node).clone());
        let types = layer.outputs.iter().map(TensorInfo::working_type).chain(state_types).collect();
        let mut results = self.draft.routine(routine, &[inputs, self.state.clone()].concat(), types);
        self.state = results.split_off(layer.outputs.len());
        results
    }

    fn build(&mut self, layer: &Layer, inputs: Vec<NodeId>) -> Result<Vec<NodeId>, Reason> {
        Ok(match layer.kind {
            LayerKind::ReadVariable(variable) => vec![*self.state_of(variable)?],
            LayerKind::AssignVariable(variable) => {
                *self.state_of(variable)? = inputs[0];
                Vec::new()
            }
            LayerKind::If(branches) => {
                let plans = [self.callee("then", &branches.then_graph)?, self.callee("else", &branches.else_graph)?];
                self.call(Routine::Branch(plans), layer, inputs)
            }
            LayerKind::While(repeated) => {
                let (condition, body) =
                    (self.callee("condition", &repeated.condition)?, self.callee("body", &repeated.body)?);
                self.call(Routine::Loop { condition, body }, layer, inputs)
            }
            _ => match layer.expansion()? {
                Some(parts) => parts.walk(self, &inputs)?,
                None => Workload { draft: &mut self.draft, options: self.options, layer, inputs }.build()?,
            },
        })
    }
}

impl Visitor for Network<'_> {
    type Value = NodeId;

    fn visit(&mut self, layer: &Layer, inputs: Vec<NodeId>) -> Result<Vec<NodeId>, Reason> {
        if !std::ptr::eq(layer.graph, self.graph) {
            return self.build(layer, inputs);
        }
        self.draft.locate(&format!("layer {:?}", layer.name), layer.name);
        let nodes = self.build(layer, inputs)?;
        self.computed.extend(layer.slots().zip(nodes.iter().copied()));
        Ok(layer.slots().zip(nodes).map(|(slot, node)| *self.substitutes.get(&slot).unwrap_or(&node)).collect())
    }

    fn placeholder(&mut self, info: &TensorInfo) -> NodeId {
        self.draft.input(info.working_type())
    }
}
