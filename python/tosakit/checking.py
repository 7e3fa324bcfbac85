"""Comparing a lowering with a native run, layer by layer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tosakit import _native
from tosakit.errors import UsageError
from tosakit.model import File, Model, as_model
from tosakit.ports import Array, Port, accept, arrange, port_of

InputSet: TypeAlias = Array | Sequence[ArrayLike] | Mapping[str, ArrayLike]
"""The inputs of one inference: the only one, or all in order, or all by name."""


@dataclass(frozen=True)
class LayerReport:
    """How one layer fared over all trials. Errors are in steps for integers."""

    layer: str
    kind: str
    verdict: Literal["equal", "wrong", "inherits", "unmatched"]
    """It `inherits` if it differs only because its inputs do, and is `unmatched` if no tensor holds its result."""
    tensor: str | None
    """The tensor that its result was compared with."""
    error: float
    """The largest finite difference in a run of the whole network."""
    relative_error: float
    own_error: float
    """The largest finite difference when both sides give the layer the same inputs."""
    wrong_trials: int


@dataclass(frozen=True)
class Difference:
    """How a layer's result differs from its native one."""

    layer: str
    kind: str
    output: int
    input: str
    """The first set of inputs that shows it."""
    differing: int
    elements: int
    largest: float
    index: list[int]
    """The first element that differs. `native` and `tosa` are its two values."""
    native: float
    tosa: float
    operators: list[str]
    """The TOSA operators that compute the result from the layer's inputs."""
    unmatched: list[str]
    """The unmatched layers that lead to it, any of which may be the cause."""


@dataclass(frozen=True)
class CheckReport:
    """What a check found. It is true if no layer differs, and prints as `tosakit check` does."""

    isa: str
    layers: int
    layers_compared: int
    trials: int
    first_difference: str | None
    """The earliest layer that is wrong; or, if none is on its own, the earliest that differs."""
    difference: Difference | None
    by_layer: list[LayerReport] = field(repr=False)
    _text: str = field(repr=False)
    unused: list[str] = field(default_factory=list)
    """The tensors of a dump that fit no layer."""

    def __bool__(self) -> bool:
        return self.difference is None

    def __str__(self) -> str:
        return self._text


def check(
    model: Model | File,
    *,
    target: str | None = None,
    tosa: Model | File | None = None,
    against: Mapping[str, ArrayLike] | None = None,
    inputs: Iterable[InputSet] | None = None,
    trials: int | None = None,
    seed: int | None = None,
    tolerance: float | None = None,
    threads: int = 1,
    max_iterations: int | None = None,
    max_memory: int | None = None,
) -> CheckReport:
    """Compares every layer of the lowered model with a native run. `threads` and the limits are as for `Session`.

    Args:
        target: Check the lowering for this target: see `lower`.
        tosa: Check this graph instead. It need not have the layers' names.
        against: Check these tensors instead: the layers' results from an NPU or a simulator, by name, in the order
            that they were computed.
        inputs: The inputs of each trial.
        trials: How many sets of random inputs to try when none is given; by default 60. A few extreme ones follow.
        seed: The seed of the first random inputs; by default 1.
        tolerance: How far floats may differ, as a share of their tensor's largest magnitude; by default 1e-4.
    """
    if sum(choice is not None for choice in (target, tosa, against)) > 1:
        raise UsageError("give only one of target, tosa and against")
    if trials is not None and trials < 1:
        raise UsageError(f"trials must be at least 1, found {trials}")
    if tolerance is not None and not 0 <= tolerance <= 1:
        raise UsageError(f"the tolerance must be from 0 to 1, found {tolerance}")
    model = as_model(model)
    sets = [] if inputs is None else [_input_set(model.inputs, given) for given in inputs]
    if inputs is not None and not sets:
        raise UsageError("there are no inputs to check on", "leave `inputs` out for random ones")
    dump = [_typed(port_of(name, np.asarray(value)), value) for name, value in (against or {}).items()]
    fields, text = _native.check(
        model._native,
        {
            "tosa": None if tosa is None else as_model(tosa)._native,
            "against": None if against is None else dump,
            "target": target,
            "inputs": sets,
            "trials": trials,
            "seed": seed,
            "tolerance": tolerance,
            "machine": _native.Machine(threads, max_iterations, max_memory),
        },
    )
    fields["difference"] = fields["difference"] and Difference(**fields["difference"])
    fields["by_layer"] = [LayerReport(**layer) for layer in fields["by_layer"]]
    return CheckReport(**fields, _text=text.rstrip())


def _input_set(ports: Sequence[Port], given: InputSet) -> list["_native._Named"]:
    if isinstance(given, Mapping):
        values = arrange(ports, (), given)
    else:
        values = arrange(ports, given if isinstance(given, Sequence) else [given], {})
    return list(map(_typed, ports, values))


def _typed(port: Port, value: ArrayLike) -> "_native._Named":
    return port.name, {"dtype": port.element, "shape": port.shape}, accept(port, value)
