"""What is wrong with a TOSA graph, or what it needs of an implementation."""

from dataclasses import dataclass, field

from tosakit import _native
from tosakit.model import File, Model, native_source


@dataclass(frozen=True)
class Fault:
    """One broken rule."""

    place: str
    """The operator, value or region at fault."""
    rule: str
    detail: str


@dataclass(frozen=True)
class Validation:
    """The verdict on a graph. It is true if the graph is valid, and prints as `tosakit validate` does."""

    valid: bool
    faults: list[Fault]
    _text: str = field(repr=False)
    profiles: list[str] = field(default_factory=list)
    """Of a valid graph, like `extensions` and `level`. It is empty if either profile will do."""
    extensions: list[str] = field(default_factory=list)
    level: str | None = None

    def __bool__(self) -> bool:
        return self.valid

    def __str__(self) -> str:
        return self._text


def validate(graph: Model | File, *, target: str | None = None, level: str = "8K") -> Validation:
    """Lists every rule that a TOSA graph breaks, or else the profiles, extensions and level that it needs.

    A model is lowered first.

    Args:
        target: Check the limits of this target, instead of the level's: see `lower`.
        level: The level whose limits the graph must keep: `8K` or `none`.
    """
    subject = graph._native if isinstance(graph, Model) else native_source(graph)
    fields, text = _native.validate(subject, target, level)
    fields["faults"] = [Fault(**fault) for fault in fields["faults"]]
    return Validation(**fields, _text=text.rstrip())
