//! Writes `.tflite` files.

use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, Vector, WIPOffset};
use schemas::tflite::{self as fb, Builtin};
use tosakit::{DType, Tensor};

/// Scales, the zero point, and the axis of the scales.
pub type Quantization<'a> = (&'a [f32], i64, i32);
pub type Options = (fb::Options, WIPOffset<UnionWIPOffset>);

#[derive(Default)]
pub struct Writer {
    pub builder: FlatBufferBuilder<'static>,
    tensors: Vec<WIPOffset<fb::Tensor<'static>>>,
    buffers: Vec<WIPOffset<fb::Buffer<'static>>>,
    codes: Vec<WIPOffset<fb::OperatorCode<'static>>>,
    operators: Vec<WIPOffset<fb::Operator<'static>>>,
    subgraphs: Vec<WIPOffset<fb::Subgraph<'static>>>,
    signatures: Vec<WIPOffset<fb::Signature<'static>>>,
    /// How the next tensor is stored.
    pub sparsity: Option<WIPOffset<fb::Sparsity<'static>>>,
    /// Of the next operator.
    pub custom_options: Option<WIPOffset<Vector<'static, u8>>>,
    is_variable: bool,
}

/// `options!(writer, Member, Table, TableArgs { field: value })`
#[macro_export]
macro_rules! options {
    ($writer:expr, $member:ident, $table:ident, $args:ident { $($field:ident: $value:expr),* }) => {{
        use schemas::tflite as fb;
        #[allow(clippy::needless_update)]
        let args = fb::$args { $($field: $value,)* ..Default::default() };
        Some((fb::Options::$member, fb::$table::create(&mut $writer.builder, &args).as_union_value()))
    }};
}

impl Writer {
    /// An extent of -1 is open.
    pub fn tensor(&mut self, name: &str, dtype: DType, shape: &[i32], quantization: Option<Quantization>) -> i32 {
        self.declare(name, dtype, shape, quantization, 0)
    }

    /// Floats that outlive a run.
    pub fn variable(&mut self, name: &str, shape: &[i32]) -> i32 {
        self.is_variable = true;
        self.tensor(name, DType::F32, shape, None)
    }

    pub fn constant(&mut self, name: &str, tensor: &Tensor, quantization: Option<Quantization>) -> i32 {
        let shape: Vec<i32> = tensor.shape().iter().map(|&extent| extent as i32).collect();
        self.stored(name, tensor, &shape, quantization)
    }

    /// A constant whose shape need not be that of its data.
    pub fn stored(&mut self, name: &str, tensor: &Tensor, shape: &[i32], quantization: Option<Quantization>) -> i32 {
        let data = Some(self.builder.create_vector(tensor.bytes()));
        self.buffers.push(fb::Buffer::create(&mut self.builder, &fb::BufferArgs { data, ..Default::default() }));
        self.declare(name, tensor.dtype(), shape, quantization, self.buffers.len() as u32)
    }

    pub fn operator(&mut self, builtin: Builtin, inputs: &[i32], output: i32, options: Option<Options>) -> i32 {
        self.operator_with_code(builtin, None, inputs, &[output], options);
        output
    }

    /// An operator with any number of outputs.
    pub fn statement(&mut self, builtin: Builtin, inputs: &[i32], outputs: &[i32], options: Option<Options>) {
        self.operator_with_code(builtin, None, inputs, outputs, options);
    }

    pub fn custom(&mut self, code: &str, inputs: &[i32], output: i32) -> i32 {
        self.operator_with_code(Builtin::CUSTOM, Some(code), inputs, &[output], None);
        output
    }

    /// Ends a subgraph other than the first, and returns its number.
    pub fn subgraph(&mut self, inputs: &[i32], outputs: &[i32]) -> i32 {
        let b = &mut self.builder;
        let args = fb::SubgraphArgs {
            tensors: Some(b.create_vector(&std::mem::take(&mut self.tensors))),
            inputs: Some(b.create_vector(inputs)),
            outputs: Some(b.create_vector(outputs)),
            operators: Some(b.create_vector(&std::mem::take(&mut self.operators))),
            name: None,
        };
        self.subgraphs.push(fb::Subgraph::create(b, &args));
        self.subgraphs.len() as i32
    }

    /// For a subgraph from its tensor 0 to its tensor 1.
    pub fn signature(&mut self, key: &str, subgraph: i32) {
        let [inputs, outputs] = [0, 1].map(|tensor| {
            let port = fb::Port::create(&mut self.builder, &fb::PortArgs { name: None, tensor });
            Some(self.builder.create_vector(&[port]))
        });
        let key = Some(self.builder.create_string(key));
        let args = fb::SignatureArgs { inputs, outputs, key, subgraph: subgraph as u32 };
        self.signatures.push(fb::Signature::create(&mut self.builder, &args));
    }

    /// Ends the first subgraph, and the file.
    pub fn finish(mut self, inputs: &[i32], outputs: &[i32]) -> Vec<u8> {
        self.subgraph(inputs, outputs);
        self.subgraphs.rotate_right(1);
        let b = &mut self.builder;
        self.buffers.insert(0, fb::Buffer::create(b, &Default::default()));
        let args = fb::ModelArgs {
            version: 3,
            operator_codes: Some(b.create_vector(&self.codes)),
            subgraphs: Some(b.create_vector(&self.subgraphs)),
            buffers: Some(b.create_vector(&self.buffers)),
            signatures: (!self.signatures.is_empty()).then(|| b.create_vector(&self.signatures)),
            ..Default::default()
        };
        let model = fb::Model::create(b, &args);
        fb::finish_model_buffer(b, model);
        b.finished_data().to_vec()
    }

    fn declare(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[i32],
        quantization: Option<Quantization>,
        buffer: u32,
    ) -> i32 {
        let b = &mut self.builder;
        let quantization = quantization.map(|(scales, zero_point, quantized_dimension)| {
            let (scale, zero_point) =
                (Some(b.create_vector(scales)), Some(b.create_vector(&vec![zero_point; scales.len()])));
            fb::Quantization::create(
                b,
                &fb::QuantizationArgs { scale, zero_point, quantized_dimension, details_kind: 0 },
            )
        });
        let args = fb::TensorArgs {
            name: Some(b.create_string(name)),
            dtype: match dtype {
                DType::I8 => fb::TensorType::INT8,
                DType::U8 => fb::TensorType::UINT8,
                DType::Bool => fb::TensorType::BOOL,
                DType::I16 => fb::TensorType::INT16,
                DType::I32 => fb::TensorType::INT32,
                DType::I64 => fb::TensorType::INT64,
                _ => fb::TensorType::FLOAT32,
            },
            shape: Some(b.create_vector_from_iter(shape.iter().map(|extent| extent.abs()))),
            shape_signature: shape.contains(&-1).then(|| b.create_vector(shape)),
            quantization,
            sparsity: self.sparsity.take(),
            is_variable: std::mem::take(&mut self.is_variable),
            buffer,
            ..Default::default()
        };
        self.tensors.push(fb::Tensor::create(b, &args));
        self.tensors.len() as i32 - 1
    }

    pub fn operator_with_code(
        &mut self,
        builtin: Builtin,
        custom: Option<&str>,
        inputs: &[i32],
        outputs: &[i32],
        options: Option<Options>,
    ) {
        let b = &mut self.builder;
        let (custom_code, short_builtin) = (custom.map(|code| b.create_string(code)), builtin.0.min(127) as i8);
        self.codes.push(fb::OperatorCode::create(
            b,
            &fb::OperatorCodeArgs { short_builtin, custom_code, version: 1, builtin },
        ));
        let args = fb::OperatorArgs {
            opcode_index: self.codes.len() as u32 - 1,
            inputs: Some(b.create_vector(inputs)),
            outputs: Some(b.create_vector(outputs)),
            options_type: options.map_or(fb::Options::NONE, |options| options.0),
            options: options.map(|options| options.1),
            custom_options: self.custom_options.take(),
            ..Default::default()
        };
        self.operators.push(fb::Operator::create(b, &args));
    }
}
