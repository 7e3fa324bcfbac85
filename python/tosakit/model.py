"""Networks: reading, lowering and drawing them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TypeAlias

from tosakit import _native
from tosakit.errors import LimitError
from tosakit.ports import Array, Port, port, spell_signature, view

Path: TypeAlias = str | os.PathLike[str]
File: TypeAlias = Path | bytes | bytearray | memoryview
"""A file's path, or its contents."""


class Model:
    """A network from a `.tflite`, `.armnn`, layer-graph JSON, `.tosa` or TOSA text file. A notebook draws it.

    Args:
        file: A path, or the file's contents. The format is told from the contents.
        shapes: The shapes of a `.tflite` model's inputs, by name. An open batch is otherwise 1.
        signature: The signature of a `.tflite` model to use, instead of its first subgraph.
        from_: Take only the part that starts at these layers.
        until: Take only the part that ends with these layers.
        max_operators: The operators that the model may unroll to; by default 1,048,576.
        max_unrolled: The iterations, time steps or detections that one layer may unroll to; by default 4,096.
    """

    name: str
    """The file's name, or `model` for contents."""
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    def __init__(
        self,
        file: File,
        *,
        shapes: Mapping[str, Sequence[int]] | None = None,
        signature: str | None = None,
        from_: str | Iterable[str] = (),
        until: str | Iterable[str] = (),
        max_operators: int | None = None,
        max_unrolled: int | None = None,
    ) -> None:
        source = native_source(file)
        native = _native.Model(source, list((shapes or {}).items()), signature, max_operators, max_unrolled)
        ends = [[names] if isinstance(names, str) else list(names) for names in (from_, until)]
        name = os.fsencode(os.path.basename(source)).decode(errors="replace") if isinstance(source, str) else "model"
        self._hold(native.cut(*ends) if any(ends) else native, name)

    def _hold(self, native: _native.Model, name: str) -> None:
        self._native, self.name = native, name
        self.inputs, self.outputs = (tuple(port(**fields) for fields in side) for side in native.ports())

    def seeded_inputs(self, seed: int = 1) -> list[Array]:
        """Random inputs that depend only on `seed`, and stay within what the layers allow, such as valid indices."""
        return list(map(view, self.inputs, self._native.seeded_inputs(seed)))

    def svg(self) -> str:
        """A picture of the layers, or of a TOSA graph's operators."""
        return self._native.svg()

    def html(self) -> str:
        """An interactive page with the layers beside their TOSA."""
        return self._native.html(self.name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}: {spell_signature(self.inputs, self.outputs)}>"

    def _repr_svg_(self) -> str | None:
        try:
            return self.svg()
        except LimitError:
            return None

    def _repr_html_(self) -> str | None:
        try:
            page = escape(self.html())
        except LimitError:
            return None
        # The frame keeps the page's styles and script apart from the notebook's.
        return f'<iframe srcdoc="{page}" sandbox="allow-scripts" style="width:100%;height:640px;border:0"></iframe>'


class Graph(Model):
    """A network in TOSA, as `lower` gives it. `bytes(graph)` is its `.tosa` file."""

    def __bytes__(self) -> bytes:
        return self._native.flatbuffer()

    def save(self, path: Path) -> None:
        """Writes the `.tosa` file. A failure leaves an earlier file as it was."""
        self._native.save(path)

    def text(self) -> str:
        """The graph as TOSA text, which can be edited and read again."""
        return self._native.text()


def lower(model: Model | File, *, target: str | None = None, custom: bool = False) -> Graph:
    """Lowers a model to TOSA.

    Args:
        target: The TOSA that may be used: `ethos-u55`, `ethos-u85`, or profiles, extensions and a level, such as
            `pro-int,ext-int16,8k`.
        custom: Lower operators that tosakit does not know to CUSTOM, rather than refusing them.

    Raises:
        UnsupportedError: With every layer that cannot be lowered exactly.
    """
    model, graph = as_model(model), Graph.__new__(Graph)
    graph._hold(model._native.lower(target, custom), model.name)
    return graph


def as_model(model: Model | File) -> Model:
    return model if isinstance(model, Model) else Model(model)


def native_source(file: File) -> str | bytes:
    """A path as `str`, or contents as `bytes`."""
    if isinstance(file, bytes | bytearray | memoryview):
        return bytes(file)
    if isinstance(file, str | os.PathLike):
        return os.fsdecode(file)
    raise TypeError(f"expected a path or a file's contents as bytes, found {type(file).__name__}")
