"""A stand-in for Arm's Python module `tosa_reference_model`.

from tosakit import reference_model as tosa_reference_model
"""

import logging
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from tosakit.errors import InvalidGraphError, UnpredictableError, UsageError
from tosakit.model import Model
from tosakit.ports import Array, Port, arrange
from tosakit.session import Session

__all__ = ["GraphStatus", "ThreadingPolicy", "run"]

_logger = logging.getLogger(__name__)

# Arm's module passes these as raw bits.
_FOREIGN_FLOATS = ("bf16", "f8e4m3", "f8e5m2")


class GraphStatus(IntEnum):
    """How a run ended. The numbers are the exit statuses of `tosakit refmodel`."""

    TOSA_VALID = 0
    TOSA_UNPREDICTABLE = 1
    TOSA_ERROR = 2


class ThreadingPolicy(IntEnum):
    """A setting of Arm's OpenMP threads, which has no effect here."""

    AUTOMATIC = 0
    INHERIT = 1


class _SingleRun(Session):
    """Packs each layer's weights as it comes to them, which is faster and smaller for one run."""

    _runs_once = True


def run(
    tosa_binary: bytes | bytearray | memoryview,
    inputs: Sequence[ArrayLike],
    *,
    initialize_variable_tensor_from_numpy: int = 0,
    tosa_level: str = "NONE",
    dump_intermediates: int = 0,
    precise_mode: int = 0,
    bounds_mode: bool = False,
    inst_id: int = 0,
    debug_filename: str | None = None,
    is_unbuffered: bool = False,
    debug_mode: str | None = None,
    verbosity: str = "NONE",
    fp_format: str = "0.5",
    threading_policy: ThreadingPolicy = ThreadingPolicy.AUTOMATIC,
) -> tuple[list[Array], GraphStatus]:
    """Runs a `.tosa` file's contents once, on inputs in the graph's order.

    bf16 and fp8 outputs are raw bits, of types `V2` and `V1`. Unless the status is `TOSA_VALID` there are no outputs,
    and the reason is logged as a warning. The arguments from `inst_id` on cannot affect results, and are ignored.

    Args:
        initialize_variable_tensor_from_numpy: Start variables at zero, not at the graph's values. Arm's module, too,
            has no way to pass others.
        tosa_level: The level whose limits the graph must keep: `NONE` or `EIGHTK`.

    Raises:
        ValueError: The graph is invalid, an input does not fit it, or `dump_intermediates`, `precise_mode` or
            `bounds_mode` is set.
    """
    modes = {"dump_intermediates": dump_intermediates, "precise_mode": precise_mode, "bounds_mode": bounds_mode}
    if refused := [name for name, is_set in modes.items() if is_set]:
        raise UsageError(f"tosakit does not support {', '.join(refused)}")
    model = Model(tosa_binary)
    try:
        model._native.check_level(tosa_level)
    except UnpredictableError as error:
        return _failure(error, GraphStatus.TOSA_UNPREDICTABLE)
    session = _SingleRun(model)
    for variable in session.variables if initialize_variable_tensor_from_numpy else ():
        session.set_variable(variable.name, np.zeros(variable.shape, variable.dtype))
    try:
        outputs = session.run(*map(_from_arm, session.inputs, arrange(session.inputs, inputs, {})))
    except UnpredictableError as error:
        return _failure(error, GraphStatus.TOSA_UNPREDICTABLE)
    except InvalidGraphError as error:
        return _failure(error, GraphStatus.TOSA_ERROR)
    return list(map(_to_arm, session.outputs, outputs)), GraphStatus.TOSA_VALID


def _failure(error: UnpredictableError | InvalidGraphError, status: GraphStatus) -> tuple[list[Array], GraphStatus]:
    _logger.warning("%s", error.message)
    return [], status


def _from_arm(port: Port, value: ArrayLike) -> Array:
    """Arm's module takes any array of the right number of bytes. This takes those that have only one meaning."""
    array = np.asarray(value)
    is_bits = array.dtype.isnative and issubclass(array.dtype.type, np.unsignedinteger | np.void)
    if (
        is_bits
        and array.itemsize == port.dtype.itemsize
        and (port.dtype.kind in "bi" or port.element in _FOREIGN_FLOATS)
    ):
        array = array.view(port.dtype)
    if array.squeeze().shape == tuple(extent for extent in port.shape if extent != 1):
        array = array.reshape(port.shape)
    return array


def _to_arm(port: Port, array: Array) -> Array:
    return array.view(f"V{array.itemsize}") if port.element in _FOREIGN_FLOATS else array
