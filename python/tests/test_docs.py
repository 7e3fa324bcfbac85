"""The examples of docs/python.md and the README."""

import doctest
import re
import shutil
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/python.md"


def blocks(language, page=PAGE):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def test_the_sessions(example):
    test = doctest.DocTestParser().get_doctest("\n".join(blocks("pycon")), {}, PAGE.name, str(PAGE), 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert attempted and not failed


def test_the_readme(example):
    [program] = blocks("python", PAGE.parents[1] / "README.md")
    names = {}
    exec(program, names)  # noqa: S102
    assert names["scores"].shape == (1, 10)


def test_the_snapshot_test(example, tmp_path, pytester):
    shutil.copy(tmp_path / example, pytester.path)
    pytester.makepyfile(*blocks("python"))
    pytester.runpytest_subprocess().assert_outcomes(failed=1)
    pytester.runpytest_subprocess("--tosakit-update").assert_outcomes(passed=1)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
