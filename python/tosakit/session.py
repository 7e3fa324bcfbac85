"""Running a network."""

import copy
import os
from collections.abc import Sequence
from typing import Any, Literal
from weakref import WeakSet

from numpy.typing import ArrayLike

from tosakit import _native
from tosakit.errors import UsageError
from tosakit.model import File, Model, as_model
from tosakit.ports import Array, Port, accept, arrange, port, spell_signature, view


class Session:
    """A network that is planned once and run many times, with the variables of one caller.

    Threads may share a session, and then take turns. To run side by side, each takes a `fork`.

    Args:
        engine: `interpreter` runs the TOSA graph on SIMD kernels, and `reference` one element at a time as the
            specification has it. `native` runs a model's layers without lowering them.
        target: Run the lowering for this target: see `lower`.
        threads: The threads of each inference.
        max_iterations: The iterations that all loops together may take in one inference; by default 1,000,000.
        max_memory: The bytes that the intermediate tensors and outputs of one inference may take; by default 8 GiB.
    """

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    variables: tuple[Port, ...]
    isa: str
    """The instruction set of its kernels, which the environment variable `TOSAKIT_ISA` can force."""
    _runs_once = False

    def __init__(
        self,
        model: Model | File,
        *,
        engine: Literal["interpreter", "reference", "native"] = "interpreter",
        target: str | None = None,
        threads: int = 1,
        max_iterations: int | None = None,
        max_memory: int | None = None,
    ) -> None:
        model = as_model(model)
        machine = _native.Machine(threads, max_iterations, max_memory, self._runs_once)
        self._runner = _native.Runner(model._native, engine, target, machine)
        self._label = f"{model.name!r} ({engine}, {self._runner.isa()})"
        self.inputs, self.outputs, self.isa = model.inputs, model.outputs, self._runner.isa()
        self.variables = tuple(port(**fields) for fields in self._runner.variables())
        _sessions.add(self)

    def run(self, /, *unnamed: ArrayLike | dict[str, Any], **named: ArrayLike) -> list[Array]:
        """One inference, on inputs by position, by name or in one `dict`. Variables keep their values for the next.

        Arrays are read where they lie, without the GIL, so no other thread may write them meanwhile. The outputs are
        the caller's to keep.

        Raises:
            UsageError: An input is missing, or has another type or shape. Nothing is cast.
            UnpredictableError: The specification defines no result for these inputs.
        """
        values: Sequence[Any] = unnamed
        if len(values) == 1 and isinstance(values[0], dict) and not named:
            named, values = values[0], ()
        arrays = list(map(accept, self.inputs, arrange(self.inputs, values, named)))
        return list(map(view, self.outputs, self._runner.run(arrays)))

    def fork(self) -> "Session":
        """Another session of the same plan and weights, with its own memory and fresh variables."""
        other = copy.copy(self)
        other._runner = self._runner.fork()
        _sessions.add(other)
        return other

    def variable(self, name: str) -> Array | None:
        """A copy of a variable's value, unless it has none yet."""
        own, raw = self._variable(name), self._runner.variable(name)
        return None if raw is None else view(own, raw)

    def set_variable(self, name: str, value: ArrayLike) -> None:
        """Gives a variable a copy of `value`."""
        self._runner.set_variable(name, accept(self._variable(name), value))

    def reset(self) -> None:
        """Returns every variable to its initial value."""
        self._runner.reset()

    def _variable(self, name: str) -> Port:
        for variable in self.variables:
            if variable.name == name:
                return variable
        raise UsageError(f'there is no variable "{name}"; the variables are {[own.name for own in self.variables]}')

    def __repr__(self) -> str:
        return f"<Session {self._label}: {spell_signature(self.inputs, self.outputs)}>"


_sessions: WeakSet[Session] = WeakSet()


def _inherit_sessions() -> None:
    for session in _sessions:
        session._runner = session._runner.inherit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_inherit_sessions)
