import multiprocessing
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import graphs
import numpy as np
import pytest

import tosakit
from tosakit import Session

ONES = np.ones(2, np.float32)
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
# Python warns of forking among threads, which is what is tested.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def test_threads_that_share_a_session_take_turns():
    session = Session(graphs.TOTAL)
    with ThreadPoolExecutor(4) as threads:
        totals = sorted(threads.map(lambda _: session.run(ONES)[0][0], range(2000)))
    assert totals == list(range(6, 2006))


def test_each_thread_gets_its_own_results(example):
    model = tosakit.Model(example)
    session, inputs = Session(model), [model.seeded_inputs(seed)[0] for seed in range(200)]
    expected = [session.run(image) for image in inputs]
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_array_equal(list(threads.map(session.run, inputs)), expected)
        np.testing.assert_array_equal(list(threads.map(lambda image: session.fork().run(image), inputs)), expected)


@pytest.fixture
def busy_session():
    """A session that another thread runs again and again."""
    session, done = Session(graphs.COUNT), threading.Event()

    def keep_running():
        for _ in range(10_000):
            if not done.is_set():
                session.run(np.int32(100_000))
        done.set()

    # Without forced switches, this thread goes on only once the other has let go of the GIL: within a run, or at its end.
    interval, thread = sys.getswitchinterval(), threading.Thread(target=keep_running)
    sys.setswitchinterval(1000)
    thread.start()
    yield session, done
    done.set()
    thread.join()
    sys.setswitchinterval(interval)


def test_a_run_releases_the_gil(busy_session):
    assert not busy_session[1].is_set()


def in_a_child(job):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(job()), daemon=True)
    child.start()
    sender.close()
    assert receiver.poll(60), "the child hangs"
    result = receiver.recv()
    child.join()
    assert child.exitcode == 0
    return result


@forks
def test_a_child_has_threads_of_its_own():
    model = tosakit.Model(graphs.CONVOLUTION)
    session, inputs = Session(model, threads=3), model.seeded_inputs()
    expected = session.run(*inputs)
    np.testing.assert_array_equal(in_a_child(lambda: session.run(*inputs)), expected)


@forks
def test_a_child_goes_on_from_the_parents_variables():
    session = Session(graphs.TOTAL).fork()
    session.run(ONES)
    assert in_a_child(lambda: session.run(ONES)[0][0]) == session.run(ONES)[0][0] == 7


@forks
def test_a_child_can_use_a_session_that_was_running(busy_session):
    for _ in range(5):
        assert in_a_child(lambda: busy_session[0].run(np.int32(3))) == [3]


@forks
def test_a_child_can_check_after_its_parent(example):
    report = tosakit.check(example)
    assert in_a_child(lambda: tosakit.check(example)) == report


def test_an_exception_can_leave_a_process():
    error = pickle.loads(pickle.dumps(tosakit.LimitError("too much", "take less")))
    assert (type(error), str(error)) == (tosakit.LimitError, "too much\nhelp: take less")
