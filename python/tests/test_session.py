import graphs
import numpy as np
import pytest

import tosakit
from tosakit import Session, UsageError

A, B = np.array([5, 7], np.int32), np.array([1, 2], np.int32)
ONES = np.ones(2, np.float32)


@pytest.mark.parametrize(
    "options", [{}, {"engine": "native"}, {"engine": "reference"}, {"target": "ethos-u55"}, {"threads": 3}]
)
def test_every_way_to_run_gives_the_commands_result(example, command, options):
    [image] = tosakit.Model(example).seeded_inputs()
    np.save("image.npy", image)
    command("run", example, "--input", "image.npy", "--output-dir", ".")
    np.testing.assert_array_equal(Session(example, **options).run(image)[0], np.load("output_0.npy"), strict=True)


@pytest.mark.parametrize(
    ("unnamed", "named"), [([A, B], {}), ([], {"b:0": B, "a": A}), ([B], {"a": A}), ([{"b:0": B, "a": A}], {})]
)
def test_inputs_go_by_position_or_by_name(unnamed, named):
    assert [output.tolist() for output in Session(graphs.DIFFERENCE).run(*unnamed, **named)] == [[4, 5], [5, 7]]


@pytest.mark.parametrize(
    ("unnamed", "named", "message"),
    [
        ([A], {}, "expected 2 inputs, found 1"),
        ([A, B], {"a": A}, "expected 2 inputs, found 3"),
        ([A], {"self": B}, 'there is no input "self"'),
    ],
)
def test_a_mistake_in_the_inputs_lists_them(unnamed, named, message):
    with pytest.raises(UsageError) as raised:
        Session(graphs.DIFFERENCE).run(*unnamed, **named)
    assert str(raised.value) == f'{message}; the inputs are:\n  "a": int32[2]\n  "b:0": int32[2]'


def test_variables_are_kept_set_and_reset():
    session = Session(graphs.TOTAL)
    assert [(port.name, port.dtype, port.shape) for port in session.variables] == [("total", np.float32, (2,))]
    assert [session.run(ONES)[0][0] for _ in range(2)] == [6, 7]
    assert session.fork().run(ONES)[0][0] == 6
    session.set_variable("total", np.array([1, 2], ">f4"))
    session.variable("total")[:] = 99
    assert session.run(ONES)[0].tolist() == session.variable("total").tolist() == [2, 3]
    session.reset()
    assert session.variable("total").tolist() == [5, 5]
    with pytest.raises(UsageError, match='"total" must be float32'):
        session.set_variable("total", A)
    with pytest.raises(UsageError, match=r"no variable \"sum\"; the variables are \['total'\]"):
        session.variable("sum")


def test_a_variable_may_have_no_value():
    assert Session(graphs.TOTAL.replace(b" = 5", b"")).variable("total") is None


def test_limits_can_be_set():
    session = Session(graphs.COUNT, max_iterations=10)
    assert session.run(np.int32(9))[0] == 9
    with pytest.raises(tosakit.LimitError, match="limit of 10 iterations\nhelp: .* max_iterations"):
        session.run(np.int32(11))
    with pytest.raises(tosakit.LimitError, match="over the limit of 1000\nhelp: .* max_memory"):
        Session(graphs.CONVOLUTION, max_memory=1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "fast"}, 'found "fast"'),
        ({"engine": "native"}, "needs the model's layers"),
        ({"engine": "native", "target": "ethos-u55"}, "takes no target"),
        ({"target": "ethos"}, '"ethos" is not a profile'),
        ({"threads": 0}, "from 1 to 1024"),
        ({"threads": -1}, "from 1 to 1024"),
    ],
)
def test_options_are_checked(options, message):
    with pytest.raises(UsageError, match=message):
        Session(graphs.DOUBLE, **options)


def test_the_environment_forces_an_instruction_set(monkeypatch):
    monkeypatch.setenv("TOSAKIT_ISA", "scalar")
    assert repr(Session(graphs.DOUBLE)) == "<Session 'model' (interpreter, scalar): int32[2] -> int32[2]>"
    monkeypatch.setenv("TOSAKIT_ISA", "mmx")
    with pytest.raises(UsageError, match="TOSAKIT_ISA"):
        Session(graphs.DOUBLE)
