"""Which arrays a session takes, and what it gives back."""

import tracemalloc

import graphs
import ml_dtypes
import numpy as np
import pytest

from tosakit import Session, UsageError

TYPES = {
    "bool": np.bool_,
    "i4": np.int8,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i48": np.int64,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
}


def misaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


LAYOUTS = {
    "plain": lambda array: array,
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": lambda array: np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape),
    "misaligned": misaligned,
    "swapped": lambda array: array.astype(array.dtype.newbyteorder()) if array.dtype.isbuiltin == 1 else array,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("element", TYPES)
def test_every_type_passes_in_every_layout(element, layout):
    array = np.array([[0, 1, -2], [3, 0, 7]]).astype(TYPES[element])
    [output] = Session(graphs.unary(f"{element}[2x3]")).run(LAYOUTS[layout](array))
    assert (output.dtype, output.shape, output.tobytes()) == (array.dtype, (2, 3), array.tobytes())


@pytest.mark.parametrize("element", ["f8e4m3", "f8e5m2", "bf16"])
def test_the_floats_of_ml_dtypes_are_those_of_tosa(element):
    codes = np.arange(1 << 8 * np.dtype(TYPES[element]).itemsize)
    values = codes.astype(f"u{np.dtype(TYPES[element]).itemsize}").view(TYPES[element])
    [wide] = Session(graphs.unary(f"{element}[{len(codes)}]", "cast(%x)", f"f32[{len(codes)}]")).run(values)
    np.testing.assert_array_equal(wide, values.astype(np.float32))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_a_model_keeps_the_types_that_tosa_lacks(dtype):
    x = {"name": "x", "dtype": {np.uint8: "u8", np.int64: "i64"}[dtype], "shape": [2]}
    model = graphs.layers([x], {"name": "y", "inputs": ["x"], "layer": {"Reshape": [[2, 1]]}})
    [output] = Session(model).run(np.array([3, 200], dtype))
    assert (output.dtype, output.tolist()) == (dtype, [[3], [200]])


@pytest.mark.parametrize("scalar", [np.array(-4, np.int32), np.int32(-4), np.array(-4, ">i4")])
def test_a_scalar_has_no_dimensions(scalar):
    [output] = Session(graphs.unary("i32[]", "abs(%x)")).run(scalar)
    assert isinstance(output, np.ndarray) and (output.shape, output.item()) == ((), 4)


def test_any_nonzero_byte_is_true():
    [output] = Session(graphs.unary("bool[3]", "logical_not(%x)")).run(np.array([0, 1, 2], np.uint8).view(bool))
    assert output.view(np.uint8).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("value", "found"),
    [
        (np.zeros(2, np.uint32), "uint32[2]"),
        (np.zeros(2, np.float32), "float32[2]"),
        (np.zeros((1, 2), np.int32), "int32[1x2]"),
        (np.zeros(0, np.int32), "int32[0]"),
        ([1.0, 2.0], "float64[2]"),
        (None, "object[]"),
    ],
)
def test_nothing_is_cast_or_reshaped(value, found):
    with pytest.raises(UsageError) as raised:
        Session(graphs.DOUBLE).run(value)
    assert raised.value.message == f'"x" must be int32[2], found {found}'


def test_a_narrow_integer_must_be_in_its_range():
    with pytest.raises(UsageError, match='"x": 8 is outside the range of i4'):
        Session(graphs.unary("i4[2]")).run(np.array([7, 8], np.int8))


def test_outputs_are_the_callers_own():
    session, x = Session(graphs.unary("i32[2]")), np.array([1, 2], np.int32)
    [first] = session.run(x)
    first += 10
    [second] = session.run(x)
    del session
    assert [array.tolist() for array in (x, first, second)] == [[1, 2], [11, 12], [1, 2]]


@pytest.mark.parametrize(("layout", "is_copied"), [("plain", False), ("read-only", False), ("fortran", True)])
def test_numpy_copies_only_what_needs_it(layout, is_copied):
    session = Session(graphs.unary("f32[1024x1024]", "reduce_max(%x) axis=1", "f32[1024x1]"))
    array = LAYOUTS[layout](np.ones((1024, 1024), np.float32))
    tracemalloc.start()
    session.run(array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak >= array.nbytes) == is_copied
