"""Times every family of layers beside LiteRT, and the TOSA operators that it lacks beside a copy of their bytes.

Each figure is tosakit's time over the other's, so less is better. LiteRT's is the better of XNNPACK and its own kernels.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import layers
import numpy as np
import operators
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite import Model

SHAPES = {"small": [1, 8, 8, 12], "large": [2, 56, 56, 37]}
RESOLVERS = (OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
ROUND_SECONDS = 0.01
ROUNDS = 3


def seconds(step: Callable[[], object]) -> float:
    times: list[float] = []
    end = time.perf_counter() + ROUND_SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def ratios(
    command: list[str], variants: list[list[str]], peers: list[Callable[[], object]]
) -> tuple[float, list[float]]:
    """The peers' best time, and the ratio for each variant of the command. They take turns."""
    theirs, ours = np.inf, [np.inf] * len(variants)
    for _ in range(ROUNDS):
        theirs = min(theirs, *map(seconds, peers))
        for index, flags in enumerate(variants):
            count = int(np.clip(ROUND_SECONDS / min(ours[index], 1), 5, 2000))
            words = [*command, *flags, f"--iterations={count}", "--json"]
            done = subprocess.run(words, capture_output=True, text=True, check=False)
            if done.returncode:
                raise ValueError(done.stderr)
            ours[index] = min(ours[index], json.loads(done.stdout)["median_ms"] / 1e3)
    return theirs, [own / theirs for own in ours]


def time_layer(tosakit: str, folder: Path, model: Model, build: layers.Build) -> tuple[float, list[float]]:
    build(model)
    engines = [
        Interpreter(model_content=model.pack(), experimental_op_resolver_type=r, num_threads=1) for r in RESOLVERS
    ]
    for engine in engines:
        engine.allocate_tensors()
        for index, values in zip(model.graph.inputs, model.inputs, strict=True):
            engine.set_tensor(index, values)
        engine.invoke()
    (folder / "model").write_bytes(model.finish(engines[-1]))
    command = [tosakit, "bench", str(folder / "model")]
    for index, values in enumerate(model.inputs):
        np.save(folder / f"{index}.npy", values)
        command += ["--input", str(folder / f"{index}.npy")]
    return ratios(command, [[], ["--native"]], [engine.invoke for engine in engines])


def time_operator(tosakit: str, folder: Path, text: str, size: int) -> tuple[float, list[float]]:
    (folder / "graph").write_text(text)
    copy = partial(np.copyto, np.ones(size, np.uint8), np.ones(size, np.uint8))
    return ratios([tosakit, "bench", str(folder / "graph")], [[]], [copy])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time only the rows that match this regular expression")
    parser.add_argument("--tosakit", default="target/release/tosakit")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows: dict[str, Callable[[], tuple[float, list[float]]]] = {}
        for size, shape in SHAPES.items():
            for case, dtypes, build in layers.CASES:
                for dtype in dtypes.split():
                    rows[f"LiteRT {size} {dtype} {case}"] = partial(
                        time_layer, args.tosakit, folder, Model(dtype, shape), build
                    )
            for case, dtype, graph in operators.cases(shape):
                rows[f"copy {size} {dtype} {case}"] = partial(time_operator, args.tosakit, folder, *graph)
        print(f"{'beside':56}{'its us':>10}{'TOSA':>8}{'native':>8}")
        for row in filter(re.compile(args.pattern).search, rows):
            try:
                theirs, ours = rows[row]()
                print(f"{row:56}{theirs * 1e6:10.1f}" + "".join(f"{ratio:8.2f}" for ratio in ours), flush=True)
            except (RuntimeError, ValueError) as error:
                print(f"{row}: {' '.join(str(error).split())}", flush=True)


if __name__ == "__main__":
    main()
