"""Fixtures around `heddle up`. Each stops its clusters, and fails if a daemon crashed."""

import contextlib
import signal

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.cluster import Cluster  # noqa: E402


def pytest_configure():
    """SIGTERM ends the run as Ctrl-C does, so that fixtures still stop their daemons."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture
def start_cluster():
    """A function that takes the arguments of Cluster and returns one that is running."""
    with contextlib.ExitStack() as running:
        yield lambda *args, **options: running.enter_context(Cluster(*args, **options))


@pytest.fixture
def cluster(start_cluster):
    """One node with the default settings, for this test alone."""
    return start_cluster()


@pytest.fixture(scope="module")
def shared_cluster():
    """Two nodes for all the tests of a file that leave the daemons alone."""
    with Cluster(nodes=2) as running:
        yield running
