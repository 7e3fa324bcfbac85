"""Snapshot tests of lowerings. pytest loads this module as a plugin, which adds the fixture and its flag."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Protocol

import pytest

import tosakit
from tosakit import _native
from tosakit.errors import UsageError

if TYPE_CHECKING:
    from tosakit.model import File, Model, Path

__all__ = ["Snapshot", "assert_snapshot", "tosa_snapshot"]


def assert_snapshot(
    model: Model | File, path: Path | None = None, *, target: str | None = None, update: bool = False
) -> None:
    """Raises `AssertionError`, with the lines that differ, unless a model's lowering is that of its stored snapshot.

    Args:
        path: The snapshot. For a model that is given as a path, it is by default that of `tosakit snapshot`.
        update: Store the snapshot if it differs or is missing, rather than failing.
    """
    __tracebackhide__ = True
    if path is None:
        if not isinstance(model, str | os.PathLike):
            raise UsageError("give the snapshot's path; only a model's file has a place for one beside it")
        path = f"{os.fsdecode(model)}.{_native.Model.snapshot_ending(target)}"
    state, changes = tosakit.lower(model, target=target)._native.compare_snapshot(path, update)
    if state == "new":
        raise AssertionError(f"there is no snapshot {path}; `pytest --tosakit-update` stores it")
    if state == "changed":
        raise AssertionError(f"the lowering differs from {path}; `pytest --tosakit-update` accepts it\n{changes}")


class Snapshot(Protocol):
    """The type of the fixture `tosa_snapshot`."""

    def __call__(self, model: Model | File, path: Path | None = None, *, target: str | None = None) -> None: ...


@pytest.fixture
def tosa_snapshot(pytestconfig: pytest.Config) -> Snapshot:
    """`tosakit.testing.assert_snapshot`, which stores snapshots if pytest is run with --tosakit-update."""
    return partial(assert_snapshot, update=pytestconfig.getoption("tosakit_update"))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--tosakit-update", action="store_true", help="store the TOSA snapshots that differ or are missing"
    )
