//! The command, as a user runs it.

mod support;

use std::path::Path;

use schemas::tflite::Builtin;
use support::folder::{EXAMPLE, Folder, json};
use support::tflite::Writer;
use tosakit::tosa::{Binary, Builder, Graph, Op, flatbuffer};
use tosakit::{DType, Model, Tensor, TensorType};

#[test]
fn lower_reports_what_the_file_cannot_hold() {
    let report = Folder::new().succeeds("lower model.tflite -o model.tosa");
    assert!(report.contains("input 0 \"image\": i8[1x16x16x3], scale 0.0078125, zero point 0\n"), "{report}");
    assert!(report.contains("output 0 \"scores\": i8[1x10], scale 0.00390625, zero point -128\n"), "{report}");
}

#[test]
fn every_way_to_run_writes_the_same_file() {
    let folder = Folder::new();
    folder.succeeds("lower model.tflite -o model.tosa");
    folder.succeeds("run model.tflite --input image.npy --output-dir first");
    for way in ["model.tosa", "model.tosa --reference", "model.tflite --native", "model.tflite --threads 2 --repeat 3"]
    {
        folder.succeeds(&format!("run {way} --input image=image.npy --output-dir other/deeper"));
        assert_eq!(folder.read("other/deeper/output_0.npy"), folder.read("first/output_0.npy"), "{way}");
    }
}

#[test]
fn a_folder_of_inputs_gives_a_folder_for_each() {
    let (folder, model) = (Folder::new(), Model::open(EXAMPLE, &Default::default()).unwrap());
    std::fs::create_dir(folder.path("set")).unwrap();
    folder.fails("run model.tflite --input set", 2, &["set: holds no .npy file"]);
    (0..5).for_each(|seed| folder.write_tensor(&format!("set/image.{seed}.npy"), &model.seeded_inputs(seed)[0]));
    folder.write("set/notes.txt", "not a tensor");
    folder.succeeds("run model.tflite --input set --output-dir out");
    let mut runner = model.load(tosakit::Engine::Reference, &Default::default()).unwrap();
    for seed in 0..5 {
        folder.assert_holds(
            &format!("out/image.{seed}/output_0.npy"),
            &runner.run(&model.seeded_inputs(seed)).unwrap()[0],
        );
    }
    assert!(folder.succeeds("check model.tflite --input set").contains("on 5 inputs"));
}

#[test]
fn a_model_with_state_takes_a_folder_as_a_stream() {
    let folder = test_for_refmodel();
    std::fs::create_dir(folder.path("steps")).unwrap();
    (0..3).for_each(|step| folder.write_tensor(&format!("steps/{step}.npy"), &Tensor::new([1], &[step as f32])));
    let run = "run test/graph.tosa --input test/x.npy --input steps --output-dir out --save-state state";
    folder.succeeds(run);
    folder.assert_holds("state/state_0.npy", &Tensor::new([1], &[13f32]));
    folder.succeeds(&format!("{run} --load-state state"));
    folder.assert_holds("state/state_0.npy", &Tensor::new([1], &[16f32]));
}

#[test]
fn check_passes_on_the_example() {
    let folder = Folder::new();
    assert!(folder.succeeds("check model.tflite").starts_with("ok: TOSA equals the native run in all 8 layers"));
    assert!(json(&folder.succeeds("check model.tflite --input image.npy --json"))["first_difference"].is_null());
}

#[test]
fn check_names_the_layer_whose_bias_is_off_by_three_steps() {
    let folder = Folder::new();
    for layer in ["stem", "expand", "depthwise", "project", "logits"] {
        let mut graph = Graph::clone(&Model::open(EXAMPLE, &Default::default()).unwrap().lower().unwrap());
        let main = &mut graph.regions[0];
        let operands = |name: &str| {
            &main
                .operators
                .iter()
                .find(|o| o.location.as_deref() == Some(layer) && o.op.name().ends_with(name))
                .unwrap()
                .inputs
        };
        let (bias, constants) = (operands("CONV2D")[2], main.constants());
        let [biases, multipliers, shifts] = [bias, operands("RESCALE")[1], operands("RESCALE")[2]]
            .map(|value| constants[value.index()].unwrap().ints());
        let moved = (0..biases.len()).map(|channel| biases[channel] + (3 << shifts[channel]) / multipliers[channel]);
        let moved = Op::Const(Tensor::from_ints(main[bias].ty.clone(), moved));
        main.operators.iter_mut().find(|operator| operator.outputs == [bias]).unwrap().op = moved;
        folder.write("off.tosa", flatbuffer::write(&graph));

        let finished = folder.tosakit("check model.tflite --tosa off.tosa --json");
        assert_eq!((finished.status, json(&finished.stdout)["first_difference"].as_str()), (1, Some(layer)));
        folder.fails("check model.tflite --tosa off.tosa", 1, &[&format!("first difference in layer \"{layer}\"")]);
    }
}

#[test]
fn a_model_shown_as_json_is_the_same_model() {
    let folder = Folder::new();
    assert!(folder.succeeds("show model.tflite").contains("DepthwiseConvolution2d"));
    folder.succeeds("show model.tflite -o model.json");
    folder.write(
        "saved.json",
        format!("\u{feff}{}", String::from_utf8(folder.read("model.json")).unwrap().replace('\n', "\r\n")),
    );
    folder.succeeds("lower model.tflite -o first.tosa");
    folder.succeeds("lower saved.json -o second.tosa");
    assert_eq!(folder.read("first.tosa"), folder.read("second.tosa"));
}

#[test]
fn the_manual_has_the_table_of_layers_and_a_graph_that_checks() {
    let folder = Folder::new();
    assert!(include_str!("../docs/layers.md").contains(&folder.succeeds("support")));
    folder.write(
        "graph.json",
        include_str!("../docs/formats.md").split("```").nth(1).unwrap().trim_start_matches("json"),
    );
    folder.succeeds("check graph.json");
    folder.succeeds("support graph.json");
}

#[test]
fn bench_reports_the_median_and_the_instruction_set() {
    let report = json(&Folder::new().succeeds("bench model.tflite --iterations 3 --native --json"));
    assert!(report["median_ms"].as_f64().unwrap() > 0.0);
    assert!(report["isa"].as_str().unwrap().parse::<tosakit::Isa>().is_ok());
}

#[test]
fn a_profile_names_the_layers_of_each_kernel() {
    let folder = Folder::new();
    let report = json(&folder.succeeds("bench model.tflite --iterations 2 --profile --trace trace.json --json"));
    let (first, trace) = (&report["kernels"][0], json(std::str::from_utf8(&folder.read("trace.json")).unwrap()));
    assert_eq!((&first["layers"], &first["multiplies"]), (&json("[\"stem\"]"), &(8 * 8 * 8 * 27).into()));
    assert_eq!(&trace["traceEvents"][0]["args"], first);
    assert!(folder.succeeds("bench model.tflite --iterations 1 --profile --native").contains("[\"stem\"]"));
}

#[test]
fn every_unsupported_layer_is_listed_at_once() {
    let mut writer = Writer::default();
    let [x, a, b, c, d] = ["x", "a", "b", "c", "d"].map(|name| writer.tensor(name, DType::F32, &[4], None));
    writer.operator(Builtin::UNIQUE, &[x], a, None);
    writer.operator(Builtin::FLOOR, &[a], b, None);
    writer.custom("Mine", &[b], c);
    writer.operator(Builtin::DEQUANTIZE, &[c], d, None);
    let folder = Folder::new();
    folder.write("odd.tflite", writer.finish(&[x], &[d]));
    for command in ["lower odd.tflite -o odd.tosa", "check odd.tflite", "bench odd.tflite --native"] {
        let reasons =
            ["3 unsupported layers", "\"a\" (UNIQUE)", "\"c\" (Mine)", "\"d\" (Dequantize): types (f32) -> f32"];
        folder.fails(command, 2, &reasons);
    }
    assert!(!folder.path("odd.tosa").exists());
    folder.fails("support odd.tflite", 1, &["Dequantize", "types (f32) -> f32"]);
}

#[test]
fn open_dimensions_need_a_shape() {
    let mut writer = Writer::default();
    let [x, y] = ["x", "y"].map(|name| writer.tensor(name, DType::F32, &[-1, -1, 3], None));
    writer.operator(Builtin::FLOOR, &[x], y, None);
    let folder = Folder::new();
    folder.write("open.tflite", writer.finish(&[x], &[y]));
    folder.fails("lower open.tflite -o open.tosa", 2, &["open dimensions [0, 1]", "--shape x=?x?x3"]);
    folder.fails("lower open.tflite -o open.tosa --shape z=1x2x3", 2, &["\"z\"", "[\"x\"]"]);
    assert!(folder.succeeds("lower open.tflite -o open.tosa --shape x=2x5x3").contains("\"y\": f32[2x5x3]"));
}

#[test]
fn bad_input_is_named_and_destroys_nothing() {
    let folder = Folder::new();
    folder.write("cut.tflite", &folder.read("model.tflite")[..900]);
    folder.write("kept.tosa", "earlier");
    folder.write_tensor("floats.npy", &Tensor::zeros(TensorType::new(DType::F32, [16, 16, 3])));
    folder.fails("lower cut.tflite -o kept.tosa", 2, &["cut.tflite: damaged or truncated"]);
    folder.fails("lower image.npy -o kept.tosa", 2, &["image.npy: not a .tflite, .tosa, "]);
    folder.fails("lower absent -o kept.tosa", 2, &["absent: "]);
    folder.fails("lower model.tflite -o ./model.tflite", 2, &["would be overwritten"]);
    folder.fails("run model.tflite", 2, &["expected 1 --input, found 0", "\"image\": i8[1x16x16x3]"]);
    folder.fails("run model.tflite --input floats.npy", 2, &["floats.npy: expected i8[1x16x16x3], found f32[16x16x3]"]);
    folder.fails("run model.tflite --input picture=image.npy", 2, &["names none of the inputs"]);
    assert_eq!(
        (folder.read("kept.tosa"), folder.read("model.tflite")),
        (b"earlier".to_vec(), std::fs::read(EXAMPLE).unwrap())
    );
}

#[test]
fn a_damaged_model_is_refused_or_runs() {
    let (file, mut rng, mut refused) = (std::fs::read(EXAMPLE).unwrap(), fastrand::Rng::with_seed(1), 0);
    let mut options = tosakit::CheckOptions { trials: 1, ..Default::default() };
    options.runtime.max_memory = 1 << 24;
    for _ in 0..300 {
        let mut damaged = file.clone();
        (0..3).for_each(|_| damaged[rng.usize(..file.len())] = [0, 1, 2, 0xff, rng.u8(..)][rng.usize(..5)]);
        match Model::from_bytes(&damaged, &Default::default()).and_then(|model| model.check(&options)) {
            Ok(report) => assert_eq!(report.difference, None),
            Err(_) => refused += 1,
        }
    }
    assert!((30..270).contains(&refused), "{refused} were refused");
}

/// `sum = x + x` on int32, which has no other effect than to overflow, beside a variable that adds up `step`.
fn test_for_refmodel() -> Folder {
    let mut b = Builder::new("main");
    let (x, step) =
        (b.input("x", TensorType::new(DType::I32, [2, 3])), b.input("step", TensorType::new(DType::F32, [1])));
    let total = b.variable("total", TensorType::new(DType::F32, [1]), Some(Tensor::new([1], &[10f32])));
    let (sum, more) =
        (b.push(Op::Binary(Binary::Add), &[x, x]).unwrap(), b.push(Op::Binary(Binary::Add), &[total, step]).unwrap());
    b.assign(total, more).unwrap();
    b.name(sum, "sum");
    b.output(sum);

    let folder = Folder::new();
    std::fs::create_dir(folder.path("test")).unwrap();
    folder.write("test/graph.tosa", flatbuffer::write(&Graph::new(b.finish())));
    folder.write_tensor("test/x.npy", &Tensor::new([2, 3], &[1, 2, 3, 4, 5, 6]));
    folder.write_tensor("test/step.npy", &Tensor::new([1], &[1f32]));
    let description = r#"{"tosa_file": "graph.tosa", "ifm_name": ["step", "x"], "ifm_file": ["step.npy", "x.npy"],
        "ofm_name": ["sum"], "ofm_file": ["sum.npy"], "variable_name": ["total"], "variable_file": ["total.npy"], "meta": {}}"#;
    folder.write("test/desc.json", format!("\u{feff}{}", description.replace('\n', "\r\n")));
    folder
}

#[test]
fn refmodel_runs_a_test_description_and_keeps_variables_in_files() {
    let folder = test_for_refmodel();
    folder.succeeds("refmodel --test_desc test/desc.json --validate_only 1");
    assert!(!folder.path("test/sum.npy").exists());
    folder.succeeds(
        "refmodel --test_desc test/desc.json --tosa_level EIGHTK --operator_fbs unused -l INFO --precise_mode=0",
    );
    folder.assert_holds("test/sum.npy", &Tensor::new([2, 3], &[2, 4, 6, 8, 10, 12]));
    folder.succeeds("refmodel --test_desc test/desc.json --reference --initialize_variable_tensor_from_numpy 1");
    folder.assert_holds("test/total.npy", &Tensor::new([1], &[12f32]));
}

#[test]
fn refmodel_reports_what_arms_model_aborts_on_or_accepts() {
    let folder = test_for_refmodel();
    let with = |flags: &str| format!("refmodel --test_desc test/desc.json {flags}");
    folder.write("test/cut.tosa", &folder.read("test/graph.tosa")[..100]);
    folder.write_tensor("test/turned.npy", &Tensor::new([3, 2], &[0; 6]));
    folder.write_tensor("test/bytes.npy", &Tensor::new([2, 3], &[0i8; 6]));
    folder.write_tensor("test/large.npy", &Tensor::new([2, 3], &[1 << 30; 6]));
    folder.fails(&with("--tosa_file cut.tosa"), 2, &["cut.tosa: damaged or truncated"]);
    folder.fails(&with("--ifm_name x --ifm_file x.npy"), 2, &["no file is given for input \"step\""]);
    folder.fails(&with("--ifm_file step.npy,absent.npy"), 2, &["absent.npy: "]);
    folder.fails(&with("--ifm_file step.npy,turned.npy"), 2, &["expected i32[2x3], found i32[3x2]"]);
    folder.fails(&with("--ifm_file step.npy,bytes.npy"), 2, &["expected i32[2x3], found i8[2x3]"]);
    folder.fails(&with("--ifm_file step.npy,large.npy"), 1, &["ADD \"sum\"", "1073741824 + 1073741824"]);
    folder.fails(&with("--precise_mode 1"), 2, &["does not support --precise_mode"]);
    folder.fails(&with("--bounds_mode 1"), 2, &["--bounds_mode"]);
    assert!(!Path::exists(&folder.path("test/sum.npy")));
}

#[test]
fn validate_says_what_a_graph_needs_or_all_that_is_wrong() {
    let folder = Folder::new();
    folder.succeeds("lower model.tflite -o model.tosa");
    assert_eq!(
        folder.succeeds("validate model.tosa"),
        "valid TOSA 1.0\nprofiles: PRO-INT\nextensions: EXT-DOUBLEROUND\nlevel: 8K\n"
    );

    let mut graph = flatbuffer::read(&folder.read("model.tosa")).unwrap();
    let convolutions = graph.regions[0]
        .operators
        .iter_mut()
        .filter_map(|o| if let Op::Conv2d(c) = &mut o.op { Some(c) } else { None });
    convolutions.skip(1).zip([0, 9000]).for_each(|(convolution, dilation)| convolution.dilation[0] = dilation);
    folder.write("broken.tosa", flatbuffer::write(&graph));
    let faults = [
        "2 faults",
        "at \"expand\": dilation [0, 1] is below 1 [Dilation]",
        "at \"project\": a kernel or padding of 9000 is over 8192",
    ];
    folder.fails("validate broken.tosa", 2, &faults);
    folder.fails("validate broken.tosa --level none --json", 2, &["\"valid\": false", "\"rule\": \"Dilation\""]);
}
