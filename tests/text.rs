//! TOSA text through the command.

mod support;

use support::folder::Folder;

#[test]
fn a_file_survives_text() {
    let folder = Folder::new();
    folder.succeeds("lower model.tflite -o first.tosa");
    folder.succeeds("show first.tosa -o model.txt");
    folder.succeeds("lower model.txt -o second.tosa");
    assert!(folder.read("first.tosa") == folder.read("second.tosa"));

    folder.succeeds("show model.tflite -o direct.txt");
    for text in [folder.succeeds("show first.tosa"), folder.succeeds("show model.tflite --lowered")] {
        assert!(text.as_bytes() == folder.read("model.txt") && text.as_bytes() == folder.read("direct.txt"));
    }
}

#[test]
fn every_command_takes_text() {
    let folder = Folder::new();
    folder.succeeds("show model.tflite -o model.txt");
    folder.succeeds("run model.tflite --input image.npy --output-dir model");
    folder.succeeds("run model.txt --input image.npy --output-dir text");
    assert_eq!(folder.read("text/output_0.npy"), folder.read("model/output_0.npy"));
    for command in ["check model.tflite --tosa model.txt", "validate model.txt", "bench model.txt --iterations 1"] {
        folder.succeeds(command);
    }
}

#[test]
fn errors_name_the_file_line_and_column() {
    let folder = Folder::new();
    let text = folder.succeeds("show model.tflite --lowered");
    folder.write("typo.txt", text.replacen("conv2d", "conv", 1));
    folder.fails("lower typo.txt -o model.tosa", 2, &["typo.txt: line 4, column ", "found `conv`"]);
    folder.write("invalid.txt", text.replacen("stride=[", "stride=[-", 1));
    folder.fails("validate invalid.txt", 2, &["invalid: 1 fault\n  line 4, column ", "[Stride]"]);
    folder.fails("show model.tflite -o model.tosa", 2, &["tosakit lower"]);
    folder.fails("show typo.txt -o typo.txt", 2, &["would be overwritten"]);
}

#[test]
fn the_manual_shows_valid_text() {
    let manual = include_str!("../docs/formats.md");
    let example = manual[manual.find("tosa_text 1").unwrap()..].split("```").next().unwrap();
    tosakit::tosa::text::read(example.as_bytes()).unwrap();
}
