//! The same from the command, and what all commands have in common.

use support::folder::{EXAMPLE, Folder, json};

use super::*;

/// Has `off.tosa` too: the example without names, and with the bias of "depthwise" moved.
fn folder() -> Folder {
    let (folder, model) = (Folder::new(), Model::open(EXAMPLE, &Default::default()).unwrap());
    let Model::Layers(graph) = model else { unreachable!() };
    let wrong = with_biases_moved(&graph, &["depthwise"], 3.0);
    folder.write("off.tosa", tosa::flatbuffer::write(&without_names(lowered(&wrong))));
    folder
}

#[test]
fn the_files_of_a_reproduction_show_the_fault_again() {
    let folder = folder();
    let report =
        json(&folder.tosakit("check model.tflite --tosa off.tosa --trials 1 --reproduce a/case --json").stdout);
    assert_eq!(
        (&report["first_difference"], &report["by_layer"][3]["verdict"]),
        (&"depthwise".into(), &"inherits".into())
    );
    assert_eq!(report["reproduction"].as_array().unwrap().len(), 5);
    for (file, expected) in [("layer.json --native", "native_output"), ("layer.tosa", "tosa_output")] {
        folder.succeeds(&format!("run a/case/{file} --input a/case/input_0.npy"));
        assert_eq!(folder.read("output_0.npy"), folder.read(&format!("a/case/{expected}.npy")));
    }
    assert_ne!(folder.read("a/case/native_output.npy"), folder.read("a/case/tosa_output.npy"));
    folder.fails("check a/case/layer.json --tosa a/case/layer.tosa --reproduce a/case", 2, &["would be overwritten"]);
    folder.succeeds("check model.tflite --trials 1 --reproduce none");
    assert!(!folder.path("none").exists());
}

#[test]
fn a_dump_is_written_by_run_and_read_by_check() {
    let folder = folder();
    folder.succeeds("run model.tflite --input image.npy --output-dir plain");
    let report = json(&folder.succeeds("run model.tflite --input image.npy --dump right --json"));
    assert_eq!(folder.read("right/0008_scores.npy"), folder.read("plain/output_0.npy"));
    assert_eq!((&report["dump"][1]["name"], report["outputs"].as_array().unwrap().len()), (&"stem".into(), 1));
    assert!(
        folder
            .succeeds("check model.tflite --against right")
            .starts_with("ok: the dump equals the native run in all 8")
    );

    folder.succeeds("run model.tflite --input image.npy --dump npu --target ethos-u55");
    assert_eq!(folder.read("npu/0005_residual.npy"), folder.read("right/0005_residual.npy"));

    folder.succeeds("run off.tosa --input image.npy --dump wrong");
    folder.fails("check model.tflite --against wrong", 2, &["--input"]);
    let said = ["first difference in layer \"depthwise\"", "1 wrong", "dump_output.npy"];
    folder.fails("check model.tflite --against wrong --input image.npy --reproduce case", 1, &said);
    folder.write("wrong/cut.npy", &folder.read("image.npy")[..200]);
    folder.fails("check model.tflite --against wrong --input image.npy", 2, &["cut.npy: damaged"]);
}

#[test]
fn a_folder_of_inputs_is_checked_file_by_file() {
    let (folder, model) = (folder(), Model::open(EXAMPLE, &Default::default()).unwrap());
    std::fs::create_dir(folder.path("set")).unwrap();
    (0..9).for_each(|seed| folder.write_tensor(&format!("set/{seed}.npy"), &model.seeded_inputs(seed)[0]));
    folder.fails("check model.tflite --tosa off.tosa --input set", 1, &["on 9 of 9 inputs; shown is 0.npy"]);
    folder.succeeds("run model.tflite --input set --dump dumps");
    folder.succeeds("check model.tflite --against dumps/4");
    folder.fails("check model.tflite --against dumps/4 --input set", 2, &["one set of inputs"]);
    ["set/3.npy", "set/8.npy"].into_iter().for_each(|name| folder.write(name, "1,2,3"));
    folder.fails("check model.tflite --input set", 2, &["3.npy: not a .npy file", "help: ", "numpy.save"]);
}

#[test]
fn every_command_has_an_example_and_completes() {
    let folder = Folder::new();
    let (help, script) = (folder.succeeds("--help"), folder.succeeds("completions bash"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|own| *own != "help").collect();
    assert!(commands.len() >= 9 && script.contains("--reproduce"));
    for command in commands {
        let help = folder.succeeds(&format!("{command} --help"));
        let examples = help.split_once("Examples:\n").unwrap_or_else(|| panic!("{command} has no example")).1;
        assert!(examples.starts_with(&format!("  tosakit {command} ")) && script.contains(command));
        for flag in examples.split_whitespace().filter(|word| word.starts_with("--")) {
            assert!(help.matches(flag).count() > examples.matches(flag).count(), "{command} has no {flag}");
        }
    }
}

#[test]
fn a_pipe_gets_no_colour_and_no_progress_bar() {
    let folder = folder();
    for arguments in ["check model.tflite --tosa off.tosa", "validate off.tosa", "check --help", "check absent"] {
        let finished = folder.tosakit(arguments);
        assert!(!(finished.stdout + &finished.stderr).contains(['\x1b', '\r']), "{arguments}");
    }
}

#[test]
fn show_prints_the_json_that_it_writes() {
    let folder = folder();
    folder.succeeds("show model.tflite -o model.json");
    assert_eq!(folder.succeeds("show model.tflite --json").into_bytes(), folder.read("model.json"));
    folder.fails("show off.tosa --json", 2, &["leave out --json"]);
}
