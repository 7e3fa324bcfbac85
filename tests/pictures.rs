//! Pictures through the command and the library. `tests/browser` tries what they show.

mod support;

use support::folder::Folder;
use tosakit::layers::sample::{self, Network};
use tosakit::layers::{Graph, LayerKind};
use tosakit::picture::MAX_NODES;
use tosakit::{DType, Model};

#[test]
fn the_ending_picks_the_picture() {
    let folder = Folder::new();
    let written = |command: &str, file: &str| {
        folder.succeeds(&format!("{command} {file}"));
        String::from_utf8(folder.read(file)).unwrap()
    };
    assert!(written("show model.tflite -o", "layers.SVG").contains(">DepthwiseConvolution2d</text>"));
    assert!(
        written("show model.tflite --lowered -o", "tosa.dot").contains("label=\"depthwise_conv2d\\ni32[1x8x8x24]\"")
    );
    assert_eq!(written("show model.tflite -o", "first.html"), written("show model.tflite -o", "second.html"));
    assert!(written("check model.tflite --trials 1 --report", "check.html").contains("No difference."));
    assert!(written("bench model.tflite --native --iterations 1 --report", "bench.html").contains("% of peak"));

    folder.fails("show model.tflite -o model.png", 2, &[".html, .svg"]);
    folder.fails("check model.tflite --report model.tflite", 2, &["ends in .html"]);
    folder.fails("bench model.tflite --reference --report bench.html", 2, &["cannot be used with"]);
}

#[test]
fn every_type_of_layer_is_drawn() {
    for name in LayerKind::NAMES {
        let Some(graph) = sample::of_layer(name, DType::I8, 1).or_else(|| sample::of_layer(name, DType::F32, 1)) else {
            continue;
        };
        let drawn = graph.layers().filter(|layer| !matches!(layer.kind, LayerKind::Constant(_))).count();
        let model = Model::from(graph);
        assert!(model.diagram().svg().unwrap().matches("class=\"node\"").count() >= drawn, "{name}");
        assert!(model.page(None).unwrap().html(name, None).ends_with("</html>\n"), "{name}");
    }
}

/// With its input and output.
fn chain(nodes: usize) -> Graph {
    let mut network = Network::new(DType::F32, 1);
    let mut x = network.input([1]);
    for index in 2..nodes {
        x = network.builder.add(tosakit::layers::NewLayer::new(&index.to_string(), LayerKind::Floor), &[x]).unwrap();
    }
    network.finish(&[x])
}

#[test]
fn a_picture_over_the_limit_is_refused() {
    assert!(Model::from(chain(MAX_NODES)).diagram().svg().is_ok());
    let folder = Folder::new();
    folder.write("deep.json", tosakit::layers::json::write(&chain(MAX_NODES + 1)));
    for command in ["show deep.json -o deep.svg", "check deep.json --report deep.html"] {
        folder.fails(command, 2, &["20001 layers is over the limit of 20000", "--from LAYER and --until LAYER"]);
    }
    assert!(!folder.path("deep.svg").exists() && !folder.path("deep.html").exists());
    folder.succeeds("show deep.json -o deep.dot");
}
