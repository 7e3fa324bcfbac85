//! Valid models that no converter writes, and invalid ones that look much the same.

use serde_json::{Value, json};
use tosakit::{CheckOptions, Engine, Error, ImportOptions, Limits, Model, Tensor, dump_name};

/// A model of the input `x`, whose last layer is its output.
fn document(dtype: &str, shape: &[usize], layers: Value) -> String {
    let (input, last) =
        (json!({ "name": "x", "dtype": dtype, "shape": shape }), &layers.as_array().unwrap().last().unwrap()["name"]);
    json!({ "version": 1, "inputs": [input], "layers": layers, "outputs": [last] }).to_string()
}

fn open(text: &str) -> Result<Model, Error> {
    Model::from_bytes(text.as_bytes(), &Default::default())
}

fn layer(name: &str, inputs: &[&str], kind: Value) -> Value {
    json!({ "name": name, "inputs": inputs, "layer": kind })
}

fn ones(name: &str, shape: &[usize]) -> Value {
    layer(name, &[], json!({ "Constant": { "dtype": "f32", "shape": shape, "values": [1] } }))
}

fn with(mut layer: Value, field: &str, value: Value) -> Value {
    layer[field] = value;
    layer
}

#[track_caller]
fn gives(layer: Value, input: Tensor, expected: &[f64]) {
    let model = open(&document(input.dtype().name(), input.shape(), json!([layer]))).unwrap();
    for engine in [Engine::Native, Engine::Interpreter, Engine::Reference] {
        let outputs = model.load(engine, &Default::default()).unwrap().run(std::slice::from_ref(&input)).unwrap();
        assert_eq!(outputs[0].floats(), expected, "{engine:?}");
    }
}

#[track_caller]
fn is_refused(text: &str, cause: &str) {
    let message = open(text).and_then(|model| model.lower()).unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn a_resize_to_the_same_size_may_still_move_pixels() {
    let resize =
        json!({ "method": "NearestNeighbor", "size": [1, 3], "align_corners": true, "half_pixel_centers": true });
    gives(
        layer("y", &["x"], json!({ "Resize": resize })),
        Tensor::new([1, 1, 3, 1], &[1f32, 2.0, 3.0]),
        &[2.0, 3.0, 3.0],
    );
}

#[test]
fn a_fused_activation_is_applied_or_refused() {
    let clamped = |kind| with(layer("y", &["x"], kind), "clamp", json!({ "min": 0.25, "max": 0.75 }));
    let to_half = with(clamped(json!("Cast")), "outputs", json!([{ "dtype": "f16" }]));
    gives(to_half, Tensor::new([3], &[0f32, 0.5, 1.0]), &[0.25, 0.5, 0.75]);

    let window = |before| json!({ "size": 1, "stride": 1, "dilation": 1, "before": before, "after": 0 });
    let pooling = json!({ "Pooling2d": { "algorithm": "Max", "windows": [window(0), window(1)] } });
    gives(clamped(pooling), Tensor::new([1, 1, 1, 1], &[0.5f32]), &[0.25, 0.5]);

    is_refused(&document("f32", &[1], json!([clamped(json!("MemCopy"))])), "no fused activation");
    is_refused(
        &document("f32", &[1], json!([with(ones("c", &[1]), "clamp", json!({ "max": 0 }))])),
        "no fused activation",
    );
}

#[test]
fn what_cannot_be_computed_is_refused() {
    let pad = json!({ "Pad": { "sides": [[1, 1]], "mode": { "Constant": 1e12 } } });
    is_refused(&document("i64", &[3], json!([layer("y", &["x"], pad)])), "int32");
    let resize = json!({ "Resize": { "method": "Bilinear", "size": [1, 1 << 28] } });
    is_refused(&document("f32", &[1, 1, 2, 1], json!([layer("y", &["x"], resize)])), "over the limit");
    let huge = json!({ "Constant": { "dtype": "i64", "values": [1e30] } });
    is_refused(&document("i64", &[1], json!([layer("y", &[], huge)])), "is not a value of i64");
    let split = layer("s", &[], json!({ "Splitter": { "views": [], "removed": null } }));
    is_refused(&document("f32", &[1], json!([split, ones("y", &[1])])), "no views");
}

#[test]
fn a_variable_has_one_initial_value() {
    let region =
        |statement| format!(r#"tosa_text 1 region main() {{ variable %v: i8[1] "v" = 1 {statement} return %v }}"#);
    is_refused(&region(r#"variable %w: i8[1] "v" = 2"#), "two initial values");
    is_refused(&region("%v: i8[1] = const(5)"), "a constant cannot change a variable");
}

#[test]
fn a_fault_of_a_target_names_its_region() {
    let model = open(
        "tosa_text 1 region main(%c: bool[]) { %y: i8[1] = cond_if(%c) then=@inner else=@inner return %y }
         region inner() { %y: i8[1] = cast(1:f32) return %y }",
    );
    let message = model.unwrap().lower_for("ethos-u85".parse().unwrap()).unwrap_err().to_string();
    assert!(message.contains(r#"CAST "y" in region "inner""#), "{message}");
}

#[test]
fn each_group_of_a_convolution_counts_as_an_operator() {
    let layers = json!([ones("w", &[50, 1, 1, 1]), layer("y", &["x", "w"], json!({ "Convolution2d": {} }))]);
    let open = |max_operators| {
        let options = ImportOptions { limits: Limits { max_operators, ..Default::default() }, ..Default::default() };
        Model::from_bytes(document("f32", &[1, 1, 1, 50], layers.clone()).as_bytes(), &options)
    };
    assert_eq!([49, 50].map(|limit| open(limit).is_ok()), [false, true]);
}

#[test]
fn made_up_inputs_suit_every_consumer() {
    let gather = |name, inputs: &[&str]| layer(name, inputs, json!({ "Gather": { "axis": 0 } }));
    let to_integers = || with(layer("i", &["x"], json!("Cast")), "outputs", json!([{ "dtype": "i32" }]));
    let tiled = layer("i", &["x"], json!({ "Tile": { "multiples": [2] } }));
    let (long, short, sum) = (ones("long", &[100]), ones("short", &[2]), layer("y", &["a", "b"], json!("Addition")));
    for (dtype, layers) in [
        ("i32", json!([long, short, gather("a", &["long", "x"]), gather("b", &["short", "x"]), sum])),
        ("i32", json!([short, tiled, gather("y", &["short", "i"])])),
        ("f32", json!([short, to_integers(), gather("y", &["short", "i"])])),
        ("f32", json!([to_integers(), layer("y", &["i", "i"], json!({ "ElementwiseBinary": "Div" }))])),
    ] {
        let model = open(&document(dtype, &[64], layers)).unwrap();
        assert_eq!(model.check(&CheckOptions { trials: 2, ..Default::default() }).unwrap().difference, None);
    }
}

#[test]
fn a_dump_is_matched_by_a_long_name_and_compared_in_all_its_bits() {
    let name = format!("a{}", "層".repeat(100));
    let model = open(&document("i32", &[1], json!([layer(&name, &["x", "x"], json!("Addition"))]))).unwrap();
    let differs = |sum: i64| {
        let dump = [(dump_name(0, "x"), Tensor::new([1], &[3])), (dump_name(1, &name), Tensor::new([1], &[sum]))];
        model.check_dump(&dump, &Default::default()).unwrap().difference.is_some()
    };
    assert_eq!([6, 6 + (1 << 32)].map(differs), [false, true]);
}
