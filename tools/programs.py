"""Running other programs, and finding the models to run them on."""

import re
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path


class Failure(Exception):
    """A step that went wrong, with the lines that say why."""

    def __init__(self, *errors: str) -> None:
        super().__init__(" ".join(" ".join(errors).split())[:300])
        self.errors = errors


def timed_call(*command: object, env: dict[str, str] | None = None, timeout: float = 600) -> tuple[str, float]:
    """The standard output of a command that succeeds, and its seconds."""
    words, start = [str(word) for word in command], time.perf_counter()
    try:
        done = subprocess.run(
            words, capture_output=True, text=True, errors="replace", timeout=timeout, env=env, check=False
        )
    except FileNotFoundError:
        raise Failure(f"{words[0]} is not installed") from None
    except subprocess.TimeoutExpired:
        raise Failure(f"{words[0]} gave no answer in {timeout} s") from None
    if done.returncode:
        lines = (done.stderr + done.stdout).splitlines()
        telling = [line for line in lines if re.search("error:|could not", line, re.IGNORECASE)] or lines
        raise Failure(*(f"{Path(words[0]).name}: {line}" for line in telling or [f"exit status {done.returncode}"]))
    return done.stdout, time.perf_counter() - start


def call(*command: object) -> str:
    return timed_call(*command)[0]


def models_in(paths: Iterable[Path], *endings: str) -> list[Path]:
    """The files among `paths`, and those in its folders that have one of the endings."""
    models = [
        model
        for path in paths
        for model in (sorted(file for file in path.iterdir() if file.suffix in endings) if path.is_dir() else [path])
    ]
    if not models:
        raise SystemExit(f"the folders hold no {' or '.join(endings)} files")
    return models
