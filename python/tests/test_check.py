import json
from dataclasses import asdict
from pathlib import Path

import graphs
import numpy as np
import pytest

import tosakit


@pytest.fixture
def faulty(example):
    Path("faulty.txt").write_text(tosakit.lower(example).text().replace("= add(", "= sub(", 1))
    return "faulty.txt"


def test_a_right_lowering_passes(example, command):
    report = tosakit.check(example, target="ethos-u85")
    assert report and f"{report}\n" == command("check", example, "--target", "ethos-u85").stdout


def test_a_wrong_layer_is_reported_as_the_command_does(example, faulty, command):
    report, flags = tosakit.check(example, tosa=faulty, trials=3, seed=9), ["--tosa", faulty, "--trials=3", "--seed=9"]
    assert not report and report.difference.layer == "residual"
    expected = json.loads(command("check", example, *flags, "--json").stdout)
    assert {name: asdict(report)[name] for name in expected} == expected
    assert command("check", example, *flags).stdout.startswith(str(report))


def test_inputs_can_be_given_in_three_forms(example):
    [image] = tosakit.Model(example).seeded_inputs()
    assert tosakit.check(example, inputs=iter([image, [image], {"image": image}])).trials == 3


def test_the_tolerance_and_the_inputs_count():
    rounded_up = graphs.unary("f32[2]", "ceil(%x)")
    for tolerance, passes in [(0.02, True), (0.005, False)]:
        inputs = [np.array([100, 0.5], np.float32)]
        assert bool(tosakit.check(graphs.FLOOR, tosa=rounded_up, inputs=inputs, tolerance=tolerance)) == passes


def test_a_dump_is_checked(example, command):
    np.save("image.npy", tosakit.Model(example).seeded_inputs()[0])
    command("run", example, "--input", "image.npy", "--dump", "dump", "--output-dir", "out")
    dump = {file.stem: np.load(file) for file in sorted(Path("dump").glob("*.npy"))}
    assert str(tosakit.check(example, against=dump)).startswith("ok: the dump equals the native run in all 8 layers")
    next(array for name, array in dump.items() if name.endswith("scores"))[0, 0] ^= 1
    assert tosakit.check(example, against=dump).first_difference == "scores"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": []}, "no inputs to check on"),
        ({"inputs": [np.zeros(2)]}, "found float64"),
        ({"against": {"x": np.zeros(2)}}, "no tensor has elements of type float64"),
        ({"against": {"x": np.zeros(0, np.float32)}}, '"x"'),
        ({"trials": 0}, "at least 1"),
        ({"tolerance": float("nan")}, "from 0 to 1"),
        ({"target": "pro-fp", "tosa": graphs.DOUBLE}, "only one of"),
        ({"tosa": graphs.DOUBLE}, "the TOSA graph takes"),
    ],
)
def test_options_are_checked(options, message):
    with pytest.raises(tosakit.UsageError, match=message):
        tosakit.check(graphs.FLOOR, **options)
