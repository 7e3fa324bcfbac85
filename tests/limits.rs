//! What docs/limits.md promises: of bad files, of ordinary but odd ones, of limits, and of the files that are written.

mod support;

use std::io::{Cursor, Write};
use std::process::Stdio;

use schemas::tflite::Builtin;
use serde_json::{Value, json};
use support::folder::{EXAMPLE, Folder};
use support::tflite::Writer;
use tosakit::layers::{self, sample};
use tosakit::{DType, Engine, Model, Options, Tensor};
use zip::CompressionMethod::{self, Deflated, Stored};
use zip::write::{SimpleFileOptions, ZipWriter};

const ENGINES: [&str; 3] = ["--threads=1", "--native", "--reference"];

fn graph(shape: &[u64], layers: impl IntoIterator<Item = Value>, outputs: &[&str]) -> String {
    let (input, layers) = (json!({ "name": "x", "dtype": "f32", "shape": shape }), Vec::from_iter(layers));
    json!({ "version": 1, "inputs": [input], "layers": layers, "outputs": outputs }).to_string()
}

fn floor(name: &str, input: &str) -> Value {
    json!({ "name": name, "inputs": [input], "layer": "Floor" })
}

fn constant(name: &str, length: u64, values: &[u8]) -> Value {
    json!({ "name": name, "layer": { "Constant": { "dtype": "f32", "shape": [length], "values": values } } })
}

fn npy(version: u8, descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}\n");
    let length = &(header.len() as u32).to_le_bytes()[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], length, header.as_bytes(), data].concat()
}

fn npz(method: CompressionMethod, arrays: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, array) in arrays {
        archive.start_file(format!("{name}.npy"), SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(array).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_npz_gives_inputs_by_name_or_number() {
    let (folder, scalar) = (Folder::new(), |value: f32| npy(1, "<f4", "()", &value.to_le_bytes()));
    let inputs = ["x", "y"].map(|name| json!({ "name": name, "dtype": "f32", "shape": [] }));
    let difference = json!({ "name": "z", "inputs": ["x", "y"], "layer": { "ElementwiseBinary": "Sub" } });
    folder.write(
        "m.json",
        json!({ "version": 1, "inputs": inputs, "layers": [difference], "outputs": ["z"] }).to_string(),
    );
    let [seven, two] = &[7.0, 2.0].map(scalar);
    std::fs::create_dir(folder.path("all")).unwrap();
    folder.write("all/named.npz", npz(Deflated, &[("y", two), ("label", b"other"), ("x", seven)]));
    folder.write("all/numbered.npz", npz(Stored, &[("arr_1", two), ("arr_0", seven)]));
    folder.write("seven.npz", npz(Stored, &[("any", seven)]));
    folder.write("two.npz", npz(Stored, &[("arr_0", two)]));
    for (inputs, results) in
        [("all/named.npz", &["."][..]), ("all", &["named", "numbered"]), ("y=two.npz -i seven.npz", &["."])]
    {
        _ = std::fs::remove_dir_all(folder.path("out"));
        folder.succeeds(&format!("run m.json -o out -i {inputs}"));
        results.iter().for_each(|at| folder.assert_holds(&format!("out/{at}/output_0.npy"), &Tensor::new([], &[5f32])));
    }

    let whole = npz(Stored, &[("x", seven), ("y", two)]);
    let mut changed = whole.clone();
    changed[whole.windows(4).position(|bytes| bytes == 7f32.to_le_bytes()).unwrap()] = 1;
    let cases = [
        (npz(Stored, &[("arr_0", two)]), r#"has no array "y" or "arr_1", only ["arr_0"]"#),
        (npz(Deflated, &[("x", &npy(1, "<f8", "(1000000,)", &vec![0; 8_000_000]))]), r#"input "x": expected f32[]"#),
        (whole[..whole.len() / 2].to_vec(), "not a whole .npz"),
        (changed, "not a whole .npz"),
    ];
    for (contents, cause) in cases {
        folder.write("bad.npz", contents);
        folder.fails("run m.json -i bad.npz", 2, &["bad.npz: ", cause]);
    }
}

#[test]
fn a_file_that_is_no_model_is_named_for_what_it_is() {
    let folder = Folder::new();
    let cases: [(&[u8], &str); 4] = [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "the file is a Git LFS pointer"),
        (b"\x08\x08\x12\x07pytorch\x1a\x052.1.0", "this looks like an ONNX model"),
        (b"PK\x03\x04\x14\0\0\0", "this is a zip archive"),
    ];
    for (contents, cause) in cases {
        folder.write("bad", contents);
        folder.fails("show bad", 2, &[&format!("bad: {cause}")]);
    }
}

#[test]
fn half_a_file_is_refused_in_every_format() {
    let folder = Folder::new();
    for command in ["lower model.tflite -o m.tosa", "show model.tflite -o m.txt", "show model.tflite -o m.json"] {
        folder.succeeds(command);
    }
    folder.write("desc.json", r#"{"tosa_file": "m.tosa"}"#);
    let uses = [("image.npy", "run model.tflite --input"), ("desc.json", "refmodel --test_desc")];
    for (name, command) in ["m.tosa", "m.txt", "m.json"].map(|name| (name, "show")).into_iter().chain(uses) {
        let whole = folder.read(name);
        folder.write("half", &whole[..whole.len() / 2]);
        folder.fails(&format!("{command} half"), 2, &["error: half: "]);
    }
}

#[test]
fn a_graph_that_contradicts_itself_is_refused_with_the_place() {
    let folder = Folder::new();
    folder.write("cycle.json", graph(&[2], [floor("a", "b"), floor("b", "a")], &["b"]));
    folder.fails("show cycle.json", 2, &[r#""a" reads "b""#]);
    folder.write("short.json", graph(&[2], [constant("c", 3, &[1, 2])], &["c"]));
    folder.fails("show short.json", 2, &["takes 3 values", "line 1"]);

    let tanh = |scale: f32, operand: i32| {
        let mut writer = Writer::default();
        let [x, y] = ["x", "y"].map(|name| writer.tensor(name, DType::I8, &[2], Some((&[scale], 0, 0))));
        writer.operator(Builtin::TANH, &[x + operand], y, None);
        writer.finish(&[x], &[y])
    };
    let cases = [
        (f32::NAN, 0, "scale"),
        (-1.0, 0, "scale"),
        (0.0, 0, "\"y\""),
        (0.5, 1, "\"y\" is read before"),
        (0.5, 99, "no tensor 99"),
    ];
    for (scale, operand, cause) in cases {
        folder.write("bad.tflite", tanh(scale, operand));
        folder.fails("lower bad.tflite -o bad.tosa", 2, &["bad.tflite: ", cause]);
    }
}

#[test]
fn a_npy_header_is_not_trusted() {
    let folder = Folder::new();
    let cases = [
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff{".to_vec(), "cut short"),
        (npy(1, "|i1", "(4294967296, 4294967296)", &[]), "overflows"),
        (npy(1, "|i1", &"(".repeat(5000), &[]), "no plain array"),
        (npy(1, "|i1", "(1, 3, 16, 16)", &[0; 768]), "expected i8[1x16x16x3], found i8[1x3x16x16]"),
        (npy(1, "|i1", "(0,)", &[]), "found i8[0]"),
        (b"PK\x03\x04".to_vec(), ".npz"),
        (Vec::new(), "empty"),
    ];
    for (contents, cause) in cases {
        folder.write("bad.npy", contents);
        folder.fails("run model.tflite --input bad.npy", 2, &["bad.npy: ", cause]);
    }
}

#[test]
fn a_scalar_is_read_from_every_version_of_npy() {
    let folder = Folder::new();
    folder.write("m.json", graph(&[], [floor("y", "x")], &["y"]));
    for version in 1..=3 {
        folder.write("x.npy", npy(version, ">f4", "()", &(f32::from(version) + 0.5).to_be_bytes()));
        folder.succeeds("run m.json --input x.npy");
        folder.assert_holds("output_0.npy", &Tensor::new([], &[f32::from(version)]));
    }
}

#[test]
fn text_may_have_a_byte_order_mark_crlf_and_any_script_and_a_path_spaces() {
    let folder = Folder::new();
    folder.write("m.json", graph(&[2], [floor("слой 層", "x")], &["слой 層"]));
    folder.succeeds("lower m.json -o clean.tosa");
    for name in ["clean.json", "clean.txt"] {
        folder.succeeds(&format!("show m.json -o {name}"));
        let text = String::from_utf8(folder.read(name)).unwrap();
        folder.write("my modèle", format!("\u{feff}{}", text.replace('\n', "\r\n")));
        assert!(folder.command().args(["lower", "my modèle", "-o", name]).output().unwrap().status.success());
        assert_eq!(folder.read(name), folder.read("clean.tosa"));
    }
}

#[test]
fn odd_names_and_outputs_run_and_stay_in_their_folder() {
    let (x, seven) = (Tensor::new([2], &[1.5f32, -0.5]), Tensor::new([1], &[7f32]));
    let floored = Tensor::new([2], &[1f32, -1.0]);
    for name in ["", "same", "../../out", "/", "a\0\n\"b", &"層".repeat(5000)] {
        let (folder, mut writer) = (Folder::new(), Writer::default());
        let [input, unused, y] = [0; 3].map(|_| writer.tensor(name, DType::F32, &[2], None));
        let constant = writer.constant(name, &seven, None);
        writer.operator(Builtin::FLOOR, &[input], y, None);
        folder.write("m.tflite", writer.finish(&[input, unused], &[y, input, constant, y]));
        folder.write_tensor("x.npy", &x);
        folder.write_tensor("unused.npy", &Tensor::zeros(x.ty().clone()));
        for command in
            ["check m.tflite --trials 1", "lower m.tflite -o m.tosa", "show m.tosa -o m.txt", "show m.tflite -o m.json"]
        {
            folder.succeeds(command);
        }
        let runs = ["m.tosa", "m.txt --reference", "m.json --native", "m.tflite --dump a/b/dump"];
        for (index, run) in runs.iter().enumerate() {
            folder.succeeds(&format!("run {run} -i x.npy -i unused.npy -o {index}"));
            for (position, expected) in [&floored, &x, &seven, &floored].into_iter().enumerate() {
                folder.assert_holds(&format!("{index}/output_{position}.npy"), expected);
            }
        }
        let entries = |path| std::fs::read_dir(folder.path(path)).unwrap().count();
        assert_eq!(["a", "a/b", "a/b/dump"].map(entries), [1, 1, 3]);
    }
}

#[test]
fn a_small_file_cannot_ask_for_a_terabyte() {
    let folder = Folder::new();
    folder.write("input.json", graph(&[1 << 19, 1 << 19], [], &["x"]));
    folder.write("overflow.json", graph(&[1 << 32, 1 << 32], [], &["x"]));
    let constants = (0..1000).map(|index| constant(&index.to_string(), 1 << 28, &[1]));
    folder.write("constants.json", graph(&[1], constants, &["x"]));
    folder.write("input.txt", "tosa_text 1 region main(%x: i8[1048576x1048576]) { return %x }");
    folder.write("constant.txt", "tosa_text 1 region main() { return 1:i8[1048576x1048576] }");
    let mut writer = Writer::default();
    let x = writer.tensor("x", DType::I8, &[1 << 20, 1 << 20], None);
    folder.write("input.tflite", writer.finish(&[x], &[x]));
    for name in ["input.json", "overflow.json", "constants.json", "input.txt", "constant.txt", "input.tflite"] {
        folder.fails(&format!("bench {name}"), 2, &[&format!("{name}: "), "limit"]);
    }
}

#[test]
fn unrolling_is_limited_in_each_layer_and_in_all() {
    let folder = Folder::new();
    let sequence = sample::of_layer("UnidirectionalSequenceLstm", DType::F32, 1).unwrap();
    folder.write("m.json", layers::json::write(&sequence));
    folder.succeeds("lower m.json -o m.tosa");
    folder.fails("lower m.json -o m.tosa --max-unrolled 1", 2, &["m.json: ", "over 1 time steps; --max-unrolled"]);
    folder.fails("lower m.json -o m.tosa --max-operators 40", 2, &["m.json: ", "--max-operators"]);
}

#[test]
fn a_constant_cannot_slip_past_the_limit_as_a_list_of_fields() {
    let folder = Folder::new();
    folder.write("m.json", graph(&[1], [json!({ "name": "c", "layer": { "Constant": ["f32", [2], [1]] } })], &["c"]));
    folder.fails("show m.json", 2, &["expected a tensor with"]);
}

#[test]
fn the_memory_of_every_engine_is_limited() {
    let folder = Folder::new();
    folder.write("m.json", graph(&[1 << 19], [floor("y", "x")], &["y"]));
    for engine in ENGINES {
        folder.fails(&format!("bench m.json {engine} --max-memory 1"), 2, &["over the limit", "--max-memory"]);
        folder.succeeds(&format!("bench m.json {engine} --max-memory 5 --iterations 1"));
    }
}

/// Runs a line of the shell in which `$0` is the command. An emulator would not fit under a limit on memory.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn in_shell(folder: &Folder, line: &str) -> (Option<i32>, String) {
    let mut shell = std::process::Command::new("sh");
    let output = shell.args(["-c", line, env!("CARGO_BIN_EXE_tosakit")]).current_dir(folder.path("")).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn memory_or_space_that_the_system_refuses_is_an_error() {
    let folder = Folder::new();
    folder.write("m.json", graph(&[1], [constant("c", 400 << 20, &[1])], &["c"]));
    let (status, said) = in_shell(&folder, r#"ulimit -v 1000000; "$0" show m.json"#);
    assert!(status == Some(2) && said.contains("out of memory"), "{said}");

    folder.write("kept.tosa", "earlier");
    let (status, said) = in_shell(&folder, r#"trap "" XFSZ; ulimit -f 1; "$0" lower model.tflite -o kept.tosa"#);
    assert!(status == Some(2) && said.contains("kept.tosa: "), "{said}");
    let (status, _) = in_shell(&folder, r#"ulimit -c 0; ulimit -f 1; exec "$0" lower model.tflite -o kept.tosa"#);
    assert_eq!((status, folder.read("kept.tosa")), (None, b"earlier".to_vec()));
    assert_eq!(in_shell(&folder, r#""$0" show model.tflite > /dev/full"#).0, Some(2));
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_filled_constant_takes_only_its_own_size() {
    let folder = Folder::new();
    let bytes = json!({ "name": "c", "layer": { "Constant": { "dtype": "i8", "shape": [150 << 20], "values": [1] } } });
    folder.write("m.json", graph(&[1], [bytes, floor("y", "missing")], &["y"]));
    folder.write("m.txt", "tosa_text 1 region main() { return 1:i4[157286400], %missing }");
    for name in ["m.json", "m.txt"] {
        let (status, said) = in_shell(&folder, &format!(r#"ulimit -v 1000000; "$0" show {name}"#));
        assert!(status == Some(2) && said.contains("missing"), "{said}");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let folder = Folder::new();
    for arguments in [&["show", "model.tflite"][..], &["completions", "bash"], &["--help"]] {
        let (_, writer) = std::io::pipe().unwrap();
        let output = folder.command().args(arguments).stdout(Stdio::from(writer)).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    }
}

#[test]
fn no_command_overwrites_what_it_reads() {
    let folder = Folder::new();
    folder.write("output_0.npy", folder.read("image.npy"));
    let description = json!({
        "tosa_file": "model.tflite",
        "ifm_name": ["image"], "ifm_file": ["image.npy"], "ofm_name": ["scores"], "ofm_file": ["desc.json"],
    });
    folder.write("desc.json", description.to_string());
    for command in [
        "run model.tflite -i output_0.npy",
        "bench model.tflite --profile --trace model.tflite",
        "show model.tflite -o model.tflite",
        "refmodel",
    ] {
        folder.fails(command, 2, &["would be overwritten"]);
    }
}

#[test]
fn a_deep_graph_needs_no_deep_stack() {
    const DEPTH: usize = 5000;
    let name = |index: usize| if index == 0 { "x".into() } else { index.to_string() };
    let text = graph(&[1], (0..DEPTH).map(|index| floor(&name(index + 1), &name(index))), &[&name(DEPTH)]);
    let walk = move || {
        let model = Model::from_bytes(text.as_bytes(), &Default::default()).unwrap();
        for engine in [Engine::Native, Engine::Interpreter, Engine::Reference] {
            let mut runner = model.load(engine, &Options::default()).unwrap();
            assert_eq!(runner.run(&[Tensor::new([1], &[2.5f32])]).unwrap()[0].floats(), [2.0]);
        }
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(walk).unwrap().join().unwrap();
}

#[test]
fn eight_threads_get_the_results_of_one() {
    // An emulator is slow, and shares nothing more.
    let runs = if cfg!(target_arch = "x86_64") { 1000 } else { 10 };
    let model = Model::open(EXAMPLE, &Default::default()).unwrap();
    let mut runner = model.load(Engine::Interpreter, &Options::default()).unwrap();
    std::thread::scope(|threads| {
        for inputs in (0..8).map(|seed| model.seeded_inputs(seed)) {
            let (expected, mut own) = (runner.run(&inputs).unwrap(), runner.fork());
            threads.spawn(move || (0..runs).for_each(|_| assert_eq!(own.run(&inputs).unwrap(), expected)));
        }
    });
}
