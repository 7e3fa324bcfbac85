"""The names of the package itself."""

from tosakit.checking import CheckReport, Difference, LayerReport, check
from tosakit.errors import (
    Error,
    FormatError,
    InternalError,
    InvalidGraphError,
    LimitError,
    UnpredictableError,
    UnsupportedError,
    UsageError,
)
from tosakit.model import Graph, Model, lower
from tosakit.ports import Port
from tosakit.session import Session
from tosakit.validation import Fault, Validation, validate

__all__ = [
    "CheckReport",
    "Difference",
    "Error",
    "Fault",
    "FormatError",
    "Graph",
    "InternalError",
    "InvalidGraphError",
    "LayerReport",
    "LimitError",
    "Model",
    "Port",
    "Session",
    "UnpredictableError",
    "UnsupportedError",
    "UsageError",
    "Validation",
    "check",
    "lower",
    "validate",
]
