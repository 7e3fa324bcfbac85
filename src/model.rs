use std::borrow::Cow;
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use layer_graph::{LayerKind, armnn, json, tflite};
use runtime::{Options, Port, native};
use tensor::Tensor;
use tosa_ir::verify::Target;
use tosa_ir::{flatbuffer, text};

use crate::{CheckOptions, CheckReport, Engine, Error, ImportOptions, LowerOptions, Runner, check, seeded};

/// A network, as layers or already in TOSA.
#[derive(Clone, Debug)]
pub enum Model {
    /// From a `.tflite`, `.armnn` or JSON file, or from a [`Builder`](layer_graph::Builder).
    Layers(layer_graph::Graph),
    /// It has no layers, so it can be neither checked nor run natively.
    Tosa(Arc<tosa_ir::Graph>),
}

impl Model {
    /// Reads a `.tflite`, `.armnn`, layer-graph JSON, `.tosa` or TOSA text file. The format is told from the content.
    pub fn open(path: impl AsRef<Path>, options: &ImportOptions) -> Result<Self, Error> {
        let read = || Self::parse(std::fs::read(&path)?.into(), options);
        read().map_err(|error| Error::in_file(path.as_ref(), error))
    }

    /// Like [`open`](Self::open), for the contents of a file.
    pub fn from_bytes(file: &[u8], options: &ImportOptions) -> Result<Self, Error> {
        Self::parse(file.into(), options)
    }

    fn parse(contents: Cow<[u8]>, options: &ImportOptions) -> Result<Self, Error> {
        let file = &*contents;
        let is_tflite = tflite::is_tflite(file);
        let model = if is_tflite {
            tflite::import(file, options, native::evaluate)?.into()
        } else if flatbuffer::is_tosa(file) {
            flatbuffer::read_owned(contents.into_owned())?.into()
        } else if text::is_text(file) {
            text::read(file)?.into()
        } else if json::is_json(file) {
            json::read(file)?.into()
        } else if armnn::is_armnn(file) {
            armnn::import(file)?.into()
        } else {
            return Err(Error::UnknownFormat(tensor::stand_in(file).unwrap_or_else(|| other_format(file))));
        };
        if !is_tflite && (!options.shapes.is_empty() || options.signature.is_some()) {
            return Err(Error::Usage(
                "only a .tflite model has open shapes and signatures; leave out --shape and --signature".into(),
            ));
        }
        if let Self::Layers(graph) = &model {
            options.limits.check(graph).map_err(|reason| Error::Usage(reason.to_string()))?;
        }
        Ok(model)
    }

    /// What a run takes, in order.
    pub fn inputs(&self) -> Vec<Port> {
        match self {
            Self::Layers(graph) => Port::of_layers(graph, &graph.inputs()),
            Self::Tosa(graph) => Port::of_tosa(graph.main(), &graph.main().inputs),
        }
    }

    /// What a run gives, in order.
    pub fn outputs(&self) -> Vec<Port> {
        match self {
            Self::Layers(graph) => Port::of_layers(graph, &graph.outputs()),
            Self::Tosa(graph) => Port::of_tosa(graph.main(), &graph.main().outputs),
        }
    }

    /// The model as it is lowered and run: see [`Graph::optimized`](layer_graph::Graph::optimized).
    pub fn optimized(&self) -> Self {
        match self {
            Self::Layers(graph) => Self::Layers(graph.optimized(native::evaluate)),
            tosa => tosa.clone(),
        }
    }

    /// The network in TOSA. Fails with every layer that cannot be lowered exactly.
    pub fn lower(&self) -> Result<Arc<tosa_ir::Graph>, Error> {
        self.lower_with(LowerOptions::default())
    }

    /// The lowering that is run: its stand-ins become CUSTOM operators if each has a function.
    pub(crate) fn lower_to_run(&self, target: Option<Target>, options: &Options) -> Result<Arc<tosa_ir::Graph>, Error> {
        let lacks_function = |layer: layer_graph::Layer| matches!(layer.kind, LayerKind::StandIn(own) if !options.is_registered(&own.domain, &own.operator));
        let mut lowering = LowerOptions::default();
        lowering.custom_operators = matches!(self, Self::Layers(graph) if !graph.layers().any(lacks_function));
        lowering.target = target;
        self.lower_with(lowering)
    }

    /// Like [`lower`](Self::lower), for a target or with CUSTOM operators.
    pub fn lower_with(&self, options: LowerOptions) -> Result<Arc<tosa_ir::Graph>, Error> {
        let graph = match self {
            Self::Layers(layers) => Arc::new(match lowering::lower(&layers.optimized(native::evaluate), options) {
                Ok(graph) => located_in(layers, graph),
                // Refusals name the layers that the user knows.
                Err(_) => lowering::lower(layers, options)?,
            }),
            Self::Tosa(graph) => graph.clone(),
        };
        let (bytes, limit) = (graph.constant_bytes(), flatbuffer::MAX_CONSTANT_BYTES);
        if bytes > limit {
            return Err(runtime::LoadError::TooLarge { what: "the graph's data".into(), bytes, limit }.into());
        }
        if let Some(target) = options.target {
            target.check(&graph).map_err(|faults| Error::BeyondTarget { target, faults })?;
        }
        Ok(graph)
    }

    /// The network in the TOSA that `target` takes and runs fastest. Fails with every layer that does not fit.
    pub fn lower_for(&self, target: Target) -> Result<Arc<tosa_ir::Graph>, Error> {
        let mut options = LowerOptions::default();
        options.target = Some(target);
        self.lower_with(options)
    }

    /// The part between the layers named in `from` and `until`: see [`Graph::cut`](layer_graph::Graph::cut).
    pub fn cut(&self, from: &[String], until: &[String]) -> Result<Self, Error> {
        let part = self.layers("cutting out a part")?.cut(from, until);
        part.map(Self::Layers).map_err(|reason| Error::Usage(format!("{reason}; `tosakit show` lists the layers")))
    }

    /// Plans the network once, to be run any number of times.
    pub fn load(&self, engine: Engine, options: &Options) -> Result<Runner, Error> {
        self.load_for(None, engine, options)
    }

    /// Like [`load`](Self::load). A TOSA engine runs the lowering for `target`, if there is one.
    pub fn load_for(&self, target: Option<Target>, engine: Engine, options: &Options) -> Result<Runner, Error> {
        Runner::new(self, target, engine, options)
    }

    /// Compares every layer of a native run with a run of the lowered graph.
    pub fn check(&self, options: &CheckOptions) -> Result<CheckReport, Error> {
        check::check(self, options)
    }

    /// Compares a native run with the named tensors of one inference elsewhere, in the order they were computed. They
    /// are matched to layers by [name](crate::dump_name), or else by type, size, order and value. The inputs are those of
    /// `options`, or else the dump's.
    pub fn check_dump(&self, tensors: &[(String, Tensor)], options: &CheckOptions) -> Result<CheckReport, Error> {
        check::check_dump(self.layers("check")?, tensors, options)
    }

    /// What each backend says to each layer.
    pub fn support(&self) -> Result<Vec<crate::LayerSupport>, Error> {
        crate::support::of_layers(self.layers("a list of supported layers")?)
    }

    /// Random inputs that depend only on `seed`, and stay within what their consumers allow.
    pub fn seeded_inputs(&self, seed: u64) -> Vec<Tensor> {
        match self {
            Self::Layers(graph) => seeded::LayerInputs::of(graph).draw(seeded::Fill::Random, seed),
            Self::Tosa(graph) => seeded::for_tosa(graph.main(), seed),
        }
    }

    pub(crate) fn layers(&self, purpose: &str) -> Result<&layer_graph::Graph, Error> {
        match self {
            Self::Layers(graph) => Ok(graph),
            Self::Tosa(_) => Err(Error::Usage(format!(
                "{purpose} needs the model's layers, which a TOSA graph no longer has; give the model itself"
            ))),
        }
    }
}

/// What a file that holds no model of ours seems to be.
fn other_format(file: &[u8]) -> &'static str {
    match file {
        // A protocol buffer that starts with a small `ir_version`, and goes on to the producer or the graph.
        [0x08, 1..=0x20, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a, ..] => {
            "this looks like an ONNX model, which tosakit does not read"
        }
        [b'P', b'K', 3, 4, ..] => {
            "this is a zip archive, such as a .keras, .pt or .npz file, which tosakit does not read"
        }
        [0x89, b'H', b'D', b'F', ..] => "this is an HDF5 file, such as a Keras model, which tosakit does not read",
        _ => "not a .tflite, .tosa, TOSA text or layer-graph JSON file, nor a whole .armnn file",
    }
}

/// The rewrites split some layers into parts named `layer/part`, whose operators belong to that layer.
fn located_in(layers: &layer_graph::Graph, mut graph: tosa_ir::Graph) -> tosa_ir::Graph {
    let names: HashSet<&str> = layers.layers().map(|layer| layer.name).collect();
    for location in graph.regions[0].operators.iter_mut().filter_map(|operator| operator.location.as_mut()) {
        let mut ends = location.match_indices('/').map(|(at, _)| at).chain([location.len()]).rev();
        if let Some(end) = ends.find(|&end| names.contains(&location[..end])) {
            location.truncate(end);
        }
    }
    graph
}

impl From<layer_graph::Graph> for Model {
    fn from(graph: layer_graph::Graph) -> Self {
        Self::Layers(graph)
    }
}

impl From<tosa_ir::Graph> for Model {
    fn from(graph: tosa_ir::Graph) -> Self {
        Self::Tosa(Arc::new(graph))
    }
}
