#!/usr/bin/env python3
"""Compare `tosakit.reference_model` with Arm's Python module: statuses, and the outputs' types, shapes and values.

Needs the packages tosakit and tosa-tools. Folders are searched to any depth. A model is lowered, and it or a .tosa file
is run on random inputs; a conformance test, which has a desc.json, on its own. Integers must be equal, and floats within
1e-4 of the tensor's largest magnitude, or two units in its last place. Where the specification leaves more open, so does
this: 2% for sums in fp16, and one step plus the error of f32 for INEXACT_ROUND.

Arm's module cannot pass int4, int48 or shapes, so Arm's command gives the results of such tests. It starts a debugger on
an invalid graph, so for those tests it is only checked that tosakit refuses them.
"""

import argparse
import json
import logging
import multiprocessing
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from tosa_tools import tosa_reference_model as arm
from tosa_tools.conformance.model_files import TosaFileType, find_tosa_file

import tosakit
from tosakit import reference_model as ours
from tosakit.ports import Array

BEYOND_ARMS_MODULE = {"i4", "i48", "shape"}
FRACTION_BITS = {"f8e5m2": 2, "f8e4m3": 3, "bf16": 7, "f16": 10, "f32": 23}
Outcome = tuple[list[Array], int]


class Mismatch(Exception):
    """How the two differ."""


def call(module: Any, file: bytes, inputs: list[Array]) -> Outcome:
    """As ExecuTorch calls it."""
    outputs, status = module.run(file, inputs, verbosity="LOW", initialize_variable_tensor_from_numpy=True)
    return outputs, int(status)


def call_arm_quietly(file: bytes, inputs: list[Array]) -> Outcome:
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return call(arm, file, inputs)


def arms_module(file: bytes, inputs: list[Array]) -> Outcome:
    """In a process of its own, which it may abort."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(call_arm_quietly, file, inputs).result()


def arms_command(description: Path, files: list[str]) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        command = [find_tosa_file(TosaFileType.REF_MODEL, None), "--test_desc", description, "--output_dir", folder]
        status = subprocess.run(command, capture_output=True, check=False).returncode
        return [np.load(Path(folder, file)) for file in files if status == 0], status


def as_bits(array: Array) -> Array:
    """ExecuTorch passes the floats that NumPy lacks as unsigned integers."""
    return array.view(f"u{array.itemsize}") if array.dtype.type.__module__ == "ml_dtypes" else array


def tolerance(graph: tosakit.Graph, port: tosakit.Port, largest: float) -> float:
    if port.element not in FRACTION_BITS:
        return 1 + largest * 2.0**-20 if port.dtype.kind == "i" and "rounding=inexact" in graph.text() else 0
    if port.element == "f16" and re.search(r"acc=f16|f16\[[\dx]*\] = (matmul|reduce_sum)", graph.text()):
        return largest * 0.02
    return largest * max(1e-4, 2 * 2.0 ** -FRACTION_BITS[port.element])


def compare_output(graph: tosakit.Graph, port: tosakit.Port, found: Array, expected: Array) -> bool:
    """Whether the two are equal bit for bit, if they are close enough at all."""
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        raise Mismatch(f"{port.name} is {found.dtype}{found.shape}, and Arm's {expected.dtype}{expected.shape}")
    if found.tobytes() == expected.tobytes():
        return True
    with np.errstate(invalid="ignore"):
        found, expected = (array.view(port.dtype).astype(np.float64) for array in (found, expected))
    allowed = tolerance(graph, port, np.abs(expected[np.isfinite(expected)]).max(initial=0))
    if not (close := np.isclose(found, expected, rtol=0, atol=allowed, equal_nan=True)).all():
        raise Mismatch(f"{port.name} has {found[~close][0]} for {expected[~close][0]}, and {np.sum(~close) - 1} more")
    return False


def is_refused(file: bytes, inputs: list[Array]) -> bool:
    try:
        return ours.run(file, inputs, tosa_level="EIGHTK")[1] == ours.GraphStatus.TOSA_ERROR
    except (tosakit.FormatError, tosakit.InvalidGraphError):
        return True


def compare(path: Path, elements: Counter[str]) -> str:
    """The verdict on one file. Counts the types of the inputs and outputs that were compared."""
    description = path.with_name("desc.json")
    test = json.loads(description.read_text()) if description.exists() else {}
    file = path.read_bytes() if path.suffix == ".tosa" else bytes(tosakit.lower(path))
    given = {
        name: np.load(path.with_name(npy)) for name, npy in zip(test.get("ifm_name", []), test.get("ifm_file", []))
    }
    if test.get("expected_failure"):
        if not is_refused(file, list(given.values())):
            raise Mismatch("an invalid graph is not refused")
        return "invalid and refused"

    graph = tosakit.lower(file)
    inputs = [given[port.name] for port in graph.inputs] if test else list(map(as_bits, graph.seeded_inputs()))
    types = {port.element for port in graph.inputs + graph.outputs}
    found, status = call(ours, file, inputs)
    if not types & BEYOND_ARMS_MODULE:
        expected, expected_status = arms_module(file, inputs)
    elif test:
        files = dict(zip(test["ofm_name"], test["ofm_file"]))
        expected, expected_status = arms_command(description, [files[port.name] for port in graph.outputs])
    else:
        return "beyond Arm's module"
    if status != expected_status:
        raise Mismatch(f"the status is {status}, and Arm's {expected_status}")
    if status != ours.GraphStatus.TOSA_VALID:
        return "without a result from either"
    equal = [compare_output(graph, *output) for output in zip(graph.outputs, found, expected, strict=True)]
    elements.update(types)
    is_float = any(port.element in FRACTION_BITS for port, same in zip(graph.outputs, equal) if not same)
    return "equal bit for bit" if all(equal) else "close in floats" if is_float else "close in INEXACT_ROUND"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, help="models and .tosa files, or folders of them")
    parser.add_argument("--sample", type=int, metavar="N", help="take N of them at random")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    files = sorted(
        file
        for path in arguments.paths
        for file in (path.rglob("*") if path.is_dir() else [path])
        if file.suffix in (".tflite", ".armnn", ".tosa")
    )
    if arguments.sample is not None:
        files = sorted(random.Random(0).sample(files, min(arguments.sample, len(files))))
    verdicts, elements = Counter[str](), Counter[str]()
    for file in files:
        try:
            verdicts[compare(file, elements)] += 1
        except BrokenExecutor:
            verdicts["that Arm's module dies of"] += 1
            print(f"{file}: Arm's module died", flush=True)
        except (Mismatch, ValueError, tosakit.Error) as error:
            verdicts["different"] += 1
            print(f"{file}: {error}", flush=True)
    print(f"{len(files)} graphs:", ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    print("by type:", ", ".join(f"{count} {element}" for element, count in sorted(elements.items())))
    return int(not files or "different" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
