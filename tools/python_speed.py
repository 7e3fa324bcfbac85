#!/usr/bin/env python3
"""Time `Session.run` beside `tosakit bench`, and two threads on two sessions beside one. Needs two idle cores."""

import argparse
import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from programs import call, models_in

import tosakit
from tosakit.ports import Array

ROUNDS = 5
SECONDS_A_ROUND = 0.3


def bench(model: Path, runs: int) -> float:
    report = call(sys.executable, "-m", "tosakit", "bench", model, "--iterations", runs, "--json")
    return float(json.loads(report)["median_ms"]) / 1e3


def median_run(session: tosakit.Session, inputs: list[Array], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        session.run(*inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def runs_a_second(sessions: list[tosakit.Session], inputs: list[Array], runs: int) -> float:
    """With a thread for each session."""

    def repeat(session: tosakit.Session) -> None:
        for _ in range(runs):
            session.run(*inputs)

    with ThreadPoolExecutor(len(sessions)) as threads:
        start = time.perf_counter()
        list(threads.map(repeat, sessions))
        return len(sessions) * runs / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="models and .tosa files, or folders of them")
    print(f"{'model':24} {'bench, us':>10} {'run, us':>10} {'ratio':>6} {'two threads':>12}")
    for path in models_in(parser.parse_args().models, ".tflite", ".armnn", ".tosa"):
        model = tosakit.Model(path)
        first, second, inputs = tosakit.Session(model), tosakit.Session(model), model.seeded_inputs()
        runs = max(5, int(SECONDS_A_ROUND / median_run(first, inputs, 5)))
        # The rounds alternate, and the best of each counts, so that a busy moment favours neither side.
        command, python, one, two = zip(
            *(
                (
                    bench(path, runs),
                    median_run(first, inputs, runs),
                    runs_a_second([first], inputs, runs),
                    runs_a_second([first, second], inputs, runs),
                )
                for _ in range(ROUNDS)
            )
        )
        times = f"{min(command) * 1e6:10.1f} {min(python) * 1e6:10.1f} {min(python) / min(command):5.2f}x"
        print(f"{path.stem:24} {times} {max(two) / max(one):11.2f}x")


if __name__ == "__main__":
    main()
