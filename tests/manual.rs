//! Runs the commands of the manual and of `--help`, and follows the manual's links.

mod support;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use support::faults::{with_biases_moved, without_names};
use support::folder::{EXAMPLE, Folder};
use tosakit::layers::{self, sample};
use tosakit::tosa::{self, Op};
use tosakit::{DType, Isa, Model};

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = [root.into(), root.join("docs")].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let pages = files.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|own| own == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// Holds every file that an example names, all made from the example model.
fn folder() -> Folder {
    let (folder, model) = (Folder::new(), Model::open(EXAMPLE, &Default::default()).unwrap());
    let Model::Layers(graph) = &model else { unreachable!() };
    let lowered = |moved: &[&str]| (*Model::from(with_biases_moved(graph, moved, 3.0)).lower().unwrap()).clone();
    let mut broken = lowered(&[]);
    for operator in &mut broken.regions[0].operators {
        match (&mut operator.op, operator.location.as_deref()) {
            (Op::Conv2d(convolution), Some("expand")) => convolution.dilation[0] = 0,
            (Op::Conv2d(convolution), Some("project")) => convolution.dilation[1] = 9000,
            _ => {}
        }
    }
    let graphs = [
        ("model", lowered(&[])),
        ("old", lowered(&[])),
        ("new", lowered(&["logits"])),
        ("other", without_names(lowered(&[]))),
        ("off", without_names(lowered(&["depthwise"]))),
        ("broken", broken),
    ];
    graphs.iter().for_each(|(name, graph)| folder.write(&format!("{name}.tosa"), tosa::flatbuffer::write(graph)));
    folder.write("ssd.json", layers::json::write(&sample::of_layer("DetectionPostProcess", DType::F32, 0).unwrap()));
    let test = json!({
        "tosa_file": "model.tosa",
        "ifm_name": ["image"], "ifm_file": ["x.npy"], "ofm_name": ["scores"], "ofm_file": ["y.npy"],
    });
    folder.write("desc.json", test.to_string());
    for (original, copy) in [
        ("image.npy", "x.npy"),
        ("image.npy", "images/cat.npy"),
        ("model.tflite", "models/a.tflite"),
        ("model.tflite", "examples/tiny_int8.tflite"),
    ] {
        fs::create_dir_all(folder.path(copy).parent().unwrap()).unwrap();
        folder.write(copy, folder.read(original));
    }
    folder.succeeds("snapshot models --update");
    ["dump", "theirs"].iter().for_each(|dump| _ = folder.succeeds(&format!("run model.tflite -i x.npy --dump {dump}")));
    folder
}

/// The commands of a page's code blocks and tables, each with what it prints if the page shows that.
fn examples(page: &str) -> Vec<(&str, Option<String>)> {
    let (mut examples, mut language) = (Vec::new(), "");
    for line in page.lines() {
        if let Some(fence) = line.strip_prefix("```") {
            language = fence;
        } else if let Some(command) = line.strip_prefix("$ tosakit ") {
            examples.push((command, Some(String::new())));
        } else if let ("console", Some((_, Some(printed)))) = (language, examples.last_mut()) {
            *printed += &format!("{line}\n");
        } else if let Some(command) = line.strip_prefix("tosakit ").filter(|_| language == "sh") {
            examples.push((command, None));
        } else if let Some(cell) = line.strip_prefix("| `tosakit ") {
            examples.push((cell, None));
        }
    }
    examples
}

/// Without a comment, a redirection or the rest of a table's row.
fn arguments(command: &str) -> &str {
    command.split(['#', '>', '`']).next().unwrap().trim()
}

#[track_caller]
fn assert_works(folder: &Folder, command: &str) {
    let finished = folder.tosakit(arguments(command));
    // The examples that show a difference or a fault name these files.
    let expected = i32::from(command.contains("new.tosa") || command.contains("case/"));
    assert_eq!((finished.status, &*finished.stderr), (expected, ""), "tosakit {command}");
}

#[test]
fn the_manuals_commands_do_what_it_shows() {
    let mut count = 0;
    for (path, page) in pages().iter().filter(|(_, page)| !examples(page).is_empty()) {
        let folder = folder();
        for (command, shown) in examples(page) {
            count += 1;
            let Some(shown) = shown else {
                assert_works(&folder, command);
                continue;
            };
            let finished = folder.tosakit(command);
            let printed = (finished.stdout + &finished.stderr).replace(Isa::best().name(), "avx512").replace('\\', "/");
            assert!(printed == shown, "{}: tosakit {command} prints\n{printed}", path.display());
        }
    }
    assert!(count > 40, "only {count} commands were found");
}

#[test]
fn the_examples_of_help_work() {
    let overview = folder().succeeds("--help");
    let commands = overview
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next());
    for command in commands.filter(|&command| command != "help") {
        let folder = folder();
        let help = folder.succeeds(&format!("{command} --help"));
        let examples: Vec<&str> = help.lines().filter_map(|line| line.strip_prefix("  tosakit ")).collect();
        assert!(!examples.is_empty(), "{help}");
        examples.iter().for_each(|example| assert_works(&folder, example));
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim().chars().filter(|&letter| letter.is_alphanumeric() || " -_".contains(letter));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (path, page) in pages() {
        let links = page.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line.trim_start_matches('#')) == wanted)
            };
            let leads_there =
                if wanted.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_heading) };
            assert!(leads_there, "{}: {link}", path.display());
        }
    }
}
