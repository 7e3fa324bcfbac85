"""What the installed command must do although Python starts it."""

import os
import signal
import subprocess
import sys

import pytest

import tosakit

on_posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals and named pipes")


def test_statuses_and_streams_are_the_binarys(command):
    version, missing, mistake = command("--version"), command("show", "absent"), command("lower")
    assert (version.returncode, version.stdout) == (0, f"tosakit {tosakit.__version__}\n")
    assert (missing.returncode, missing.stdout, missing.stderr[:15]) == (2, "", "error: absent: ")
    assert mistake.returncode == 2 and "Usage: tosakit lower" in mistake.stderr


def test_it_starts_without_numpy(example):
    arguments = [sys.executable, "-X", "importtime", "-m", "tosakit", "validate", example]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    assert "tosakit._native" in imports and "numpy" not in imports


@on_posix
def test_ctrl_c_stops_it(tmp_path, script):
    os.mkfifo(pipe := tmp_path / "model")
    # A job in the background ignores Ctrl-C, and would pass that on to the command.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([script, "show", pipe], stderr=subprocess.PIPE)
    signal.signal(signal.SIGINT, handler)
    # Opening the pipe returns once the command is reading it, which it then does for ever.
    with process, open(pipe, "wb"):
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (-signal.SIGINT, b"")


@on_posix
def test_a_closed_pipe_ends_it_quietly(example, script):
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([script, "show", example], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (0, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems want names in Unicode")
def test_a_files_name_need_not_be_text(example, command):
    odd = example.rename(os.fsdecode(b"\xff.tflite"))
    assert command("validate", odd).returncode == 0
    assert tosakit.Model(odd).name == "\ufffd.tflite"
