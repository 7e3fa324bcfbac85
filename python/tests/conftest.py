import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]


@pytest.fixture
def example(tmp_path, monkeypatch):
    """The example model, as `model.tflite` in an empty working folder."""
    shutil.copy(Path(__file__).parents[2] / "examples/tiny_int8.tflite", tmp_path / "model.tflite")
    monkeypatch.chdir(tmp_path)
    return Path("model.tflite")


@pytest.fixture
def script():
    """The installed command."""
    return shutil.which("tosakit", path=sysconfig.get_path("scripts"))


@pytest.fixture
def command(script):
    return lambda *arguments: subprocess.run(
        [script, *map(str, arguments)], capture_output=True, text=True, check=False
    )
