"""A network's inputs, outputs and variables, and the arrays that fit them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tosakit.errors import UsageError

Array: TypeAlias = NDArray[Any]

# Where one of NumPy's types serves several of tosakit's, the first is the one that it has on its own.
DTYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(np.bool_),
    "u8": np.dtype(np.uint8),
    "i8": np.dtype(np.int8),
    "i16": np.dtype(np.int16),
    "i32": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "f8e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8e5m2": np.dtype(ml_dtypes.float8_e5m2),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "i4": np.dtype(np.int8),
    "i48": np.dtype(np.int64),
    "shape": np.dtype(np.int64),
}


@dataclass(frozen=True, repr=False)
class Port:
    """An input, an output or a variable. If it is quantized, `q` stands for `(q - zero_point) * scale`."""

    name: str
    element: str
    """The type as tosakit spells it, such as `i8`. It tells `i4` and `i48` from the types that hold them."""
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    scale: float | None = None
    zero_point: int | None = None

    def __repr__(self) -> str:
        scale = "" if self.scale is None else f", scale {np.float32(self.scale)!s}, zero point {self.zero_point}"
        return f"<Port {self.name!r}: {spell(self)}{scale}>"


def port(
    name: str, dtype: str, shape: Sequence[int], scale: float | None = None, zero_point: int | None = None
) -> Port:
    """A port from the native module's description of it."""
    return Port(name, dtype, DTYPES[dtype], tuple(shape), scale, zero_point)


def port_of(name: str, array: Array) -> Port:
    """The port that an array fits."""
    for element, dtype in DTYPES.items():
        if dtype == _in_native_order(array.dtype):
            return Port(name, element, dtype, array.shape)
    raise UsageError(f'"{name}": no tensor has elements of type {array.dtype}')


def accept(port: Port, value: ArrayLike) -> Array:
    """`value` as the native module reads it, which is a copy only if its layout or byte order is another."""
    array = np.asarray(value, order="C")
    if array.dtype == port.dtype and array.shape == port.shape:
        return array
    if _in_native_order(array.dtype) == port.dtype and array.shape == port.shape:
        return array.astype(port.dtype)
    raise UsageError(
        f'"{port.name}" must be {spell(port)}, found {spell(array)}',
        "nothing is cast, reshaped or quantized for you",
    )


def view(port: Port, raw: NDArray[np.uint8]) -> Array:
    """The array whose bytes the native module gave."""
    return np.ndarray(port.shape, port.dtype, raw)


def arrange(ports: Sequence[Port], unnamed: Sequence[ArrayLike], named: Mapping[str, ArrayLike]) -> Sequence[ArrayLike]:
    """A value for each port. Those without a name fill the remaining ports in order."""
    if not named and len(unnamed) == len(ports):
        return unnamed
    names = [port.name for port in ports]
    listing = "".join(f'\n  "{port.name}": {spell(port)}' for port in ports)
    for name in named:
        if name not in names:
            raise UsageError(f'there is no input "{name}"; the inputs are:{listing}')
    if (found := len(unnamed) + len(named)) != len(ports):
        raise UsageError(
            f"expected {len(ports)} input{'s' * (len(ports) != 1)}, found {found}; the inputs are:{listing}"
        )
    by_position, rest = {names.index(name): value for name, value in named.items()}, iter(unnamed)
    return [by_position[position] if position in by_position else next(rest) for position in range(len(ports))]


def spell(typed: Port | Array) -> str:
    """`int8[1x10]`"""
    return f"{typed.dtype.name}[{'x'.join(map(str, typed.shape))}]"


def spell_signature(inputs: Sequence[Port], outputs: Sequence[Port]) -> str:
    """`int8[1x16x16x3] -> int8[1x10]`"""
    return " -> ".join(", ".join(map(spell, side)) or "()" for side in (inputs, outputs))


def _in_native_order(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")
