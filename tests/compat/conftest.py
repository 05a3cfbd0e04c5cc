"""Fixtures around stock Hadoop's servers, which start once for the whole run."""

import os

import pytest

from tests.support import hdfs as stock_hdfs
from tests.support import jobs, network, stock


@pytest.fixture(scope="session", autouse=True)
def network_refusal():
    """Every test here runs in one private network. If there can be none, this is the reason."""
    try:
        network.isolate()
    except OSError as refusal:
        return refusal
    return None


@pytest.fixture(scope="session")
def private_network(network_refusal):
    """For tests that run MapReduce, distributed shell or stock's shuffle, which listen on every interface."""
    if network_refusal:
        (pytest.skip if os.geteuid() else pytest.fail)(str(network_refusal))


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    """Shared, so each test keeps to paths of its own."""
    with stock_hdfs.start(tmp_path_factory.mktemp("hdfs")) as running:
        yield running


@pytest.fixture(scope="session")
def history_server(hdfs, tmp_path_factory):
    for shared in ("", "/staging", "/staging/history"):  # The server would make these for its own group only.
        hdfs.mkdir(f"/tmp/hadoop-yarn{shared}", 0o1777)
    with stock.history_server(tmp_path_factory.mktemp("history"), hdfs.settings) as running:
        yield running


@pytest.fixture(scope="session")
def site(private_network, hdfs, history_server, tmp_path_factory):
    """A folder of settings for a cluster whose MapReduce jobs use both servers, and start quickly."""
    return jobs.write_site(tmp_path_factory.mktemp("site"), hdfs, history_server, jobs.QUICK_MAPREDUCE)
