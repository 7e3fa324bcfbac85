//! Fills `corpus/` from the sample networks, from random graphs, and from the small models in any folders that are named.

#[path = "../../tests/support/armnn.rs"]
mod armnn;
#[path = "../../tests/random/grow/mod.rs"]
#[allow(dead_code, reason = "only the graphs are used, not their inputs")]
mod grow;
#[path = "../../tests/support/tflite.rs"]
#[allow(dead_code, reason = "the tests use more of it")]
mod tflite;
#[path = "../../tests/support/tflite_samples.rs"]
mod tflite_samples;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use schemas::tflite::Builtin;
use tflite_samples::*;
use tosakit::DType::F32;
use tosakit::layers::{self, LayerKind, json, sample};
use tosakit::tosa::{flatbuffer, text};
use tosakit::{KindSupport, Model};

const MAX_BYTES: usize = 16 << 10;

fn main() -> io::Result<()> {
    for (kind, dtype) in LayerKind::NAMES.iter().flat_map(|kind| KindSupport::DTYPES.map(|dtype| (kind, dtype))) {
        for (seed, graph) in (0..2).filter_map(|seed| Some((seed, sample::of_layer(kind, dtype, seed)?))) {
            keep_forms(&format!("{kind}.{dtype}.{seed}"), &graph.into())?;
        }
    }
    for seed in 0..200 {
        keep_forms(&format!("layers.{seed}"), &grow::layers::grow(seed).0.into())?;
        keep_forms(&format!("tosa.{seed}"), &Model::Tosa(grow::tosa::grow(seed).0))?;
    }
    let files = [
        ("loop", three_steps(|w, [_, x]| apply(w, Builtin::ADD, &[x, x], F32, &[3]))),
        ("unrolled", three_steps(plus_element)),
        ("branches", branches()),
        ("variable", running_total()),
        ("sparse", sparse_weights()),
        ("recurrent", recurrent()),
        ("detection", detection(&detection_options(2))),
    ];
    files.iter().try_for_each(|(name, file)| keep_file(name, file))?;
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
    for folder in env::args_os().skip(1).map(PathBuf::from).chain([examples]) {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            keep_file(&entry.file_name().to_string_lossy(), &fs::read(entry.path())?)?;
        }
    }
    Ok(())
}

/// A `.tflite` or `.armnn` file, and its other forms.
fn keep_file(name: &str, file: &[u8]) -> io::Result<()> {
    let (true, Ok(model)) = (file.len() <= MAX_BYTES, Model::from_bytes(file, &Default::default())) else {
        return Ok(());
    };
    keep(if layers::tflite::is_tflite(file) { "tflite" } else { "armnn" }, name, file)?;
    keep_forms(name, &model)
}

/// The model in each of the formats that can be written.
fn keep_forms(name: &str, model: &Model) -> io::Result<()> {
    if let Model::Layers(graph) = model {
        keep("json", name, json::write(graph).as_bytes())?;
        for (form, declares_shapes) in [("declared", true), ("inferred", false)] {
            armnn::write(graph, declares_shapes)
                .map_or(Ok(()), |file| keep("armnn", &format!("{name}.{form}"), &file))?;
        }
    }
    let Ok(graph) = model.lower() else { return Ok(()) };
    keep("text", name, text::write(&graph).as_bytes())?;
    keep("tosa", name, &flatbuffer::write(&graph))
}

fn keep(target: &str, name: &str, file: &[u8]) -> io::Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&folder)?;
    if file.len() <= MAX_BYTES { fs::write(folder.join(name), file) } else { Ok(()) }
}
