import errno
import html
import json
from pathlib import Path
from xml.etree import ElementTree

import graphs
import numpy as np
import pytest

import tosakit
from tosakit import Model


@pytest.mark.parametrize("form", [str, Path, Model, Path.read_bytes, lambda path: memoryview(path.read_bytes())])
@pytest.mark.parametrize("target", [None, "ethos-u55"])
def test_lowering_gives_the_commands_file(example, command, form, target):
    command("lower", example, "-o", "expected.tosa", *(["--target", target] if target else []))
    graph = tosakit.lower(form(example), target=target)
    graph.save(Path("found.tosa"))
    assert bytes(graph) == Path("found.tosa").read_bytes() == Path("expected.tosa").read_bytes()
    assert bytes(tosakit.lower(graph.text().encode())) == bytes(graph)


def test_ports_have_their_quantization(example):
    model = Model(example)
    assert model.inputs == (tosakit.Port("image", "i8", np.dtype(np.int8), (1, 16, 16, 3), 1 / 128, 0),)
    assert repr(model) == "<Model 'model.tflite': int8[1x16x16x3] -> int8[1x10]>"
    assert repr(tosakit.lower(model).outputs) == "(<Port 'scores': int8[1x10]>,)"


def test_a_part_can_be_cut_out(example):
    part = Model(example, from_="depthwise", until=["project"])
    assert [port.name for port in part.inputs + part.outputs] == ["expand", "project"]
    with pytest.raises(tosakit.UsageError, match="model.tflite: .*nowhere"):
        Model(example, until="nowhere")


def test_the_options_of_import_reach_the_importer(example):
    assert Model(example, shapes={"image": (3, 16, 16, 3)}).outputs[0].shape == (3, 10)
    with pytest.raises(tosakit.Error, match="absent"):
        Model(example, signature="absent")
    with pytest.raises(tosakit.Error, match="over 3 operators"):
        Model(example, max_operators=3)


def test_seeded_inputs_depend_on_the_seed(example):
    first, again, other = (Model(example).seeded_inputs(seed)[0].tobytes() for seed in (1, 1, 2))
    assert first == again != other


def test_a_notebook_gets_both_pictures(example, command):
    command("show", example, "-o", "page.html")
    frame = Model(example)._repr_html_()
    assert html.unescape(frame.split('"')[1]) == Path("page.html").read_text(encoding="utf-8")
    assert "conv2d" in "".join(ElementTree.fromstring(tosakit.lower(example)._repr_svg_()).itertext())


def test_a_notebook_gets_no_picture_of_a_huge_graph():
    chain = "".join(f"%v{index + 1}: i32[1] = abs(%v{index})\n" for index in range(20_001))
    model = Model(graphs.text(f"region main(%v0: i32[1]) {{ {chain} return %v20001 }}"))
    assert model._repr_html_() is model._repr_svg_() is None
    with pytest.raises(tosakit.LimitError):
        model.svg()


@pytest.mark.parametrize(
    ("contents", "exception"),
    [
        (b"", tosakit.FormatError),
        (b"\x08\x07\x12 an ONNX model", tosakit.FormatError),
        (bytes(tosakit.lower(graphs.DOUBLE))[:40], tosakit.FormatError),
        (graphs.text("region main("), tosakit.FormatError),
        (graphs.INVALID, tosakit.InvalidGraphError),
    ],
)
def test_a_bad_file_raises_what_the_command_says(tmp_path, command, contents, exception):
    (file := tmp_path / "bad").write_bytes(contents)
    with pytest.raises(exception) as raised:
        Model(file)
    assert command("show", file).stderr == f"error: {raised.value}\n"


def test_what_a_target_lacks_is_unsupported():
    with pytest.raises(tosakit.UnsupportedError, match='1 unsupported layer:\n  "floor".*\nhelp: .*until='):
        tosakit.lower(graphs.FLOOR, target="ethos-u55")


def test_an_unknown_operator_is_lowered_only_on_request():
    stand_in = {"StandIn": {"domain": "mine", "operator": "magic", "outputs": [{"dtype": "f32", "shape": [2]}]}}
    x = {"name": "x", "dtype": "f32", "shape": [2]}
    model = graphs.layers([x], {"name": "y", "inputs": ["x"], "layer": stand_in})
    with pytest.raises(tosakit.UnsupportedError):
        tosakit.lower(model)
    assert 'custom(%x) name="magic"' in tosakit.lower(model, custom=True).text()


def test_files_fail_as_they_do_in_python(example):
    with pytest.raises(FileNotFoundError) as raised:
        Model("absent.tflite")
    assert (raised.value.errno, raised.value.filename) == (errno.ENOENT, "absent.tflite")
    with pytest.raises(FileNotFoundError):
        tosakit.lower(example).save("absent/model.tosa")
    with pytest.raises(TypeError, match="expected a path or a file's contents as bytes, found int"):
        Model(3)


def test_a_model_is_not_overwritten_with_its_lowering(example):
    with pytest.raises(tosakit.UsageError, match="would be overwritten"):
        tosakit.lower(example).save(example)


@pytest.mark.parametrize(
    ("graph", "options", "rules"),
    [
        (graphs.DOUBLE, {}, []),
        (graphs.INVALID, {}, ["ResultShape"]),
        (graphs.BEYOND_8K, {}, ["LevelStride"]),
        (graphs.BEYOND_8K, {"level": "none"}, []),
        (graphs.unary("f32[1]", "abs(%x)"), {"target": "pro-int"}, ["TargetProfile"]),
    ],
)
def test_validation_is_the_commands(tmp_path, command, graph, options, rules):
    (file := tmp_path / "graph").write_bytes(graph)
    flags = [f"--{name}={value}" for name, value in options.items()]
    verdict = tosakit.validate(file, **options)
    assert (bool(verdict), [fault.rule for fault in verdict.faults]) == (not rules, rules)
    assert f"{verdict}\n" == command("validate", file, *flags).stdout
    assert verdict.level == json.loads(command("validate", file, "--json", *flags).stdout).get("level")


def test_validation_raises_for_what_is_no_graph():
    with pytest.raises(tosakit.FormatError):
        tosakit.validate(b"junk")


def test_the_package_lists_its_names():
    assert {"Session", "lower", "__version__"} <= set(dir(tosakit))
    assert not hasattr(tosakit, "absent")
