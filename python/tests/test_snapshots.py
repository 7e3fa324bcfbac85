from pathlib import Path

import graphs
import pytest

import tosakit
from tosakit.testing import assert_snapshot


@pytest.mark.parametrize("target", [None, "ethos-u55"])
def test_snapshots_are_shared_with_the_command(example, command, target):
    with pytest.raises(AssertionError, match="there is no snapshot model.tflite.snapshot"):
        assert_snapshot(example, target=target)
    assert_snapshot(example, target=target, update=True)
    assert_snapshot(example, target=target)
    assert command("snapshot", ".", *(["--target", target] if target else [])).stdout == "1 model: 1 unchanged\n"


def test_a_change_is_shown_until_it_is_accepted(tmp_path):
    stored, changed = tmp_path / "double.snapshot", graphs.DOUBLE.replace(b"add", b"sub")
    assert_snapshot(graphs.DOUBLE, stored, update=True)
    with pytest.raises(AssertionError, match=r"- %y: i32\[2\] = add\(%x, %x\)\n\+ %y: i32\[2\] = sub"):
        assert_snapshot(changed, stored)
    assert_snapshot(changed, stored, update=True)
    assert_snapshot(changed, stored)


def test_another_file_is_not_replaced(example):
    Path("notes.txt").write_text("notes")
    with pytest.raises(tosakit.UsageError, match="delete it to store a new one"):
        assert_snapshot(example, "notes.txt", update=True)


def test_a_model_without_a_file_needs_a_path(example):
    with pytest.raises(tosakit.UsageError, match="give the snapshot's path"):
        assert_snapshot(tosakit.Model(example, until="pool"), update=True)
