"""What `tools/drop_in.py` shows against Arm's own module, and the cases where the two are meant to differ."""

import graphs
import numpy as np
import pytest

import tosakit
from tosakit import reference_model
from tosakit.reference_model import GraphStatus


def run(graph, *inputs, **options):
    return reference_model.run(bytearray(bytes(tosakit.lower(graph))), inputs, **options)


@pytest.mark.parametrize(
    ("element", "given", "returned"),
    [
        ("bool", "?", "?"),
        ("i4", "i1", "i1"),
        ("i8", "i1", "i1"),
        ("i8", "u1", "i1"),
        ("i16", "u2", "i2"),
        ("i32", "i4", "i4"),
        ("i48", "i8", "i8"),
        ("f8e4m3", "u1", "V1"),
        ("f8e5m2", "V1", "V1"),
        ("bf16", "u2", "V2"),
        ("bf16", "V2", "V2"),
        ("f16", "f2", "f2"),
        ("f32", "f4", "f4"),
    ],
)
def test_types_travel_as_in_arms_module(element, given, returned):
    array = np.array([[0, 1, 1], [0, 0, 1]], f"u{np.dtype(given).itemsize}").view(given).T
    options = {"verbosity": "MED", "initialize_variable_tensor_from_numpy": True, "debug_mode": None}
    [output], status = run(graphs.unary(f"{element}[3x2]"), array, **options)
    assert status == GraphStatus.TOSA_VALID
    assert (output.dtype, output.shape, bytes(memoryview(output))) == (returned, (3, 2), array.tobytes())


def test_extents_of_one_do_not_count():
    [output], _ = run(graphs.unary("i32[1x1]", "abs(%x)"), np.array(-3, np.int32))
    assert output.tolist() == [[3]]


@pytest.mark.parametrize(
    "inputs",
    [[], [np.zeros((2, 3), np.int32)] * 2, [np.zeros((3, 2), np.int32)], [np.zeros((2, 3), np.float32)]],
)
def test_inputs_that_do_not_fit_raise(inputs):
    with pytest.raises(ValueError, match="found"):
        run(graphs.unary("i32[2x3]"), *inputs)


def test_an_overflow_is_unpredictable(caplog):
    assert run(graphs.DOUBLE, np.array([1, 1 << 30], np.int32)) == ([], GraphStatus.TOSA_UNPREDICTABLE)
    assert "1073741824 + 1073741824" in caplog.text


def test_an_operand_that_breaks_a_rule_is_an_error():
    graph = graphs.text("region main(%x: i32[1], %zero: i32[1]) { %y: i32[1] = negate(%x, %zero, %zero) return %y }")
    assert run(graph, *np.array([[5], [1]], np.int32)) == ([], GraphStatus.TOSA_ERROR)


def test_the_level_is_kept_as_by_the_command():
    x = np.ones((1, 1, 1, 1), np.int8)
    assert run(graphs.BEYOND_8K, x)[1] == GraphStatus.TOSA_VALID
    assert run(graphs.BEYOND_8K, x, tosa_level="EIGHTK")[1] == GraphStatus.TOSA_UNPREDICTABLE
    with pytest.raises(ValueError, match="LevelRank"):
        run(graphs.RANK_7, np.ones(2, np.int32), tosa_level="EIGHTK")
    with pytest.raises(ValueError, match="the level must be"):
        run(graphs.BEYOND_8K, x, tosa_level="16K")


@pytest.mark.parametrize(("from_numpy", "total"), [(False, 6), (True, 1)])
def test_variables_start_from_the_graph_or_at_zero(from_numpy, total):
    [output], _ = run(graphs.TOTAL, np.ones(2, np.float32), initialize_variable_tensor_from_numpy=from_numpy)
    assert output.tolist() == [total, total]


def test_bad_graphs_and_modes_that_change_results_raise():
    with pytest.raises(ValueError, match="not a .tflite"):
        reference_model.run(b"junk", [])
    with pytest.raises(ValueError, match="does not support precise_mode"):
        run(graphs.DOUBLE, np.ones(2, np.int32), precise_mode=1)
