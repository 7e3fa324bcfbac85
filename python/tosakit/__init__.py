"""Lowers neural networks to TOSA, runs them fast, and proves that the lowering is bit-exact.

    tosakit.lower("model.tflite").save("model.tosa")
    [scores] = tosakit.Session("model.tosa").run(image)
    assert tosakit.check("model.tflite")

`tosakit.reference_model` stands in for Arm's `tosa_reference_model`, and `tosakit.testing` has snapshot tests.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tosakit._native import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from tosakit._api import *
else:
    # The names are imported on first use, so that the command and the pytest plugin start without NumPy.
    def __getattr__(name: str) -> object:
        if name == "__all__" or (not name.startswith("_") and name in __getattr__("__all__")):
            return globals().setdefault(name, getattr(import_module("tosakit._api"), name))
        raise AttributeError(f"module 'tosakit' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
