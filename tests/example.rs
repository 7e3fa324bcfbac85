//! Generates `examples/tiny_int8.tflite`: a small MobileNet-like classifier with random weights.
//!
//! `TOSAKIT_BLESS=1 cargo test --test example` rewrites the file.

mod support;

use schemas::tflite::{Activation, Builtin};
use support::tflite::Writer;
use tosakit::{DType, Engine, Isa, Model, Options, Shape, Tensor, TensorType};

const PATH: &str = "examples/tiny_int8.tflite";

/// A tensor's number and its scale.
type Activations = (i32, f32);

struct Generator {
    writer: Writer,
    state: u32,
}

impl Generator {
    /// A xorshift of our own, so that no library update changes the file.
    fn random(&mut self, limit: i64) -> i64 {
        self.state ^= self.state << 13;
        self.state ^= self.state >> 17;
        self.state ^= self.state << 5;
        i64::from(self.state) % (2 * limit + 1) - limit
    }

    fn values(&mut self, dtype: DType, shape: &Shape, limit: i64) -> Tensor {
        let values: Vec<i64> = (0..shape.count()).map(|_| self.random(limit)).collect();
        Tensor::from_ints(TensorType::new(dtype, shape), values)
    }

    fn activations(&mut self, name: &str, shape: &[i32], scale: f32, zero_point: i64) -> Activations {
        (self.writer.tensor(name, DType::I8, shape, Some((&[scale], zero_point, 0))), scale)
    }

    /// The input, weights and bias of a layer whose output channels lie along `axis` of the weights.
    fn weighted(
        &mut self,
        name: &str,
        (input, input_scale): Activations,
        shape: impl Into<Shape>,
        axis: usize,
    ) -> [i32; 3] {
        let shape = shape.into();
        let typical = 0.018 / ((shape.count() / shape[axis]) as f32).sqrt();
        let scales: Vec<f32> = (0..shape[axis]).map(|_| typical * (1.0 + self.random(30) as f32 / 100.0)).collect();
        let bias_scales: Vec<f32> = scales.iter().map(|scale| scale * input_scale).collect();
        let (weights, bias) =
            (self.values(DType::I8, &shape, 127), self.values(DType::I32, &[shape[axis]].into(), 2000));
        let weights = self.writer.constant(&format!("{name}/weights"), &weights, Some((&scales, 0, axis as i32)));
        [input, weights, self.writer.constant(&format!("{name}/bias"), &bias, Some((&bias_scales, 0, 0)))]
    }

    fn convolution(
        &mut self,
        name: &str,
        x: Activations,
        weights: [usize; 4],
        stride: i32,
        activation: Activation,
    ) -> Activations {
        let inputs = self.weighted(name, x, weights, 0);
        let (scale, zero_point) = if activation == Activation::NONE { (0.03, 5) } else { (0.012, -128) };
        let output = self.activations(name, &[1, 8, 8, weights[0] as i32], scale, zero_point);
        let options = options!(
            self.writer,
            Conv2d,
            Conv2dOptions,
            Conv2dOptionsArgs { stride_w: stride, stride_h: stride, activation: activation }
        );
        self.writer.operator(Builtin::CONV_2D, &inputs, output.0, options);
        output
    }
}

fn generate() -> Vec<u8> {
    let mut g = Generator { writer: Writer::default(), state: 2027 };
    let image = g.activations("image", &[1, 16, 16, 3], 1.0 / 128.0, 0);
    let stem = g.convolution("stem", image, [8, 3, 3, 3], 2, Activation::RELU6);
    let expanded = g.convolution("expand", stem, [24, 1, 1, 8], 1, Activation::RELU6);

    let (inputs, filtered) =
        (g.weighted("depthwise", expanded, [1, 3, 3, 24], 3), g.activations("depthwise", &[1, 8, 8, 24], 0.012, -128));
    let options = options!(
        g.writer,
        Depthwise,
        DepthwiseOptions,
        DepthwiseOptionsArgs { stride_w: 1, stride_h: 1, depth_multiplier: 1, activation: Activation::RELU6 }
    );
    g.writer.operator(Builtin::DEPTHWISE_CONV_2D, &inputs, filtered.0, options);

    let projected = g.convolution("project", filtered, [8, 1, 1, 24], 1, Activation::NONE);
    let (residual, options) = (
        g.activations("residual", &[1, 8, 8, 8], 0.035, -10),
        options!(g.writer, Add, ArithmeticOptions, ArithmeticOptionsArgs {}),
    );
    g.writer.operator(Builtin::ADD, &[stem.0, projected.0], residual.0, options);

    let (axes, pooled) =
        (g.writer.constant("axes", &Tensor::new([2], &[1, 2]), None), g.activations("pool", &[1, 8], 0.015, -20));
    let options = options!(g.writer, Reducer, ReducerOptions, ReducerOptionsArgs {});
    g.writer.operator(Builtin::MEAN, &[residual.0, axes], pooled.0, options);

    let (inputs, logits) = (g.weighted("logits", pooled, [10, 8], 0), g.activations("logits", &[1, 10], 0.025, 3));
    let options = options!(g.writer, FullyConnected, FullyConnectedOptions, FullyConnectedOptionsArgs {});
    g.writer.operator(Builtin::FULLY_CONNECTED, &inputs, logits.0, options);

    let (scores, options) = (
        g.activations("scores", &[1, 10], 1.0 / 256.0, -128),
        options!(g.writer, Softmax, SoftmaxOptions, SoftmaxOptionsArgs { beta: 1.0 }),
    );
    g.writer.operator(Builtin::SOFTMAX, &[logits.0], scores.0, options);
    g.writer.finish(&[image.0], &[scores.0])
}

#[test]
fn the_shipped_file_is_the_generated_one() {
    if std::env::var_os("TOSAKIT_BLESS").is_some() {
        std::fs::write(PATH, generate()).unwrap();
    }
    assert!(std::fs::read(PATH).unwrap() == generate(), "{PATH} is out of date");
}

#[test]
fn every_engine_gives_the_scores_of_litert() {
    // From LiteRT 2.4.1's reference kernels.
    let expected = Tensor::new([1, 10], &[-115i8, -105, -106, -103, -90, -114, -110, -94, -79, -109]);
    let image = Tensor::from_ints(TensorType::new(DType::I8, [1, 16, 16, 3]), (0..768).map(|at| at * at / 7));
    let model = Model::from_bytes(&generate(), &Default::default()).unwrap();
    for isa in Isa::available() {
        for engine in [Engine::Interpreter, Engine::Reference, Engine::Native] {
            let mut options = Options::default();
            options.isa = isa;
            let scores = model.load(engine, &options).unwrap().run(std::slice::from_ref(&image)).unwrap();
            assert_eq!(scores[0], expected, "{engine:?} on {isa}");
        }
    }
}

#[test]
fn each_convolution_is_one_kernel() {
    let model = Model::from_bytes(&generate(), &Default::default()).unwrap();
    for engine in [Engine::Interpreter, Engine::Native] {
        let kernels = model.load(engine, &Options::default()).unwrap().kernels();
        assert_eq!(kernels[..5], ["convolution", "convolution", "depthwise", "convolution", "linear"], "{engine:?}");
    }
}
