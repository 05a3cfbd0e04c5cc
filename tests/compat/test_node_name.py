"""A node keeps its id when Heddle's NodeManager takes the place of stock's."""

import os
import subprocess

import pytest

from tests.support import stock
from tests.support.node import Node, ScriptedManager

TRACKER = "yarn.resourcemanager.resource-tracker.address"
HOSTS = "127.0.0.1 localhost\n192.0.2.1 worker.example.org worker\n"

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="only root can give a node a hosts file of its own")


@pytest.fixture
def prefix(private_network, tmp_path):
    """Runs a command on a host named worker. Its addresses exist only in the tests' own network."""
    (tmp_path / "hosts").write_text(HOSTS)
    subprocess.run(["ip", "address", "replace", "192.0.2.1/24", "dev", "lo"], check=True)
    script = 'mount --bind "$0" /etc/hosts && hostname worker && exec "$@"'
    return ["unshare", "--mount", "--uts", "sh", "-c", script, str(tmp_path / "hosts")]


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("worker", "worker.example.org"),
        ("192.0.2.1", "worker.example.org"),
        ("0.0.0.0", "worker.example.org"),
        ("192.0.2.2", "192.0.2.2"),
    ],
)
def test_the_id_holds_the_canonical_name(prefix, given, name):
    with Node({"yarn.nodemanager.hostname": given}, prefix=prefix) as node:
        assert node.address[0] == name


def test_stock_names_itself_so(prefix, tmp_path):
    rm = ScriptedManager()
    rm.listen()
    stock.write_site(tmp_path / "yarn-site.xml", {TRACKER: f"127.0.0.1:{rm.port}"})
    try:
        with stock.node_manager(
            tmp_path / "nm",
            tmp_path,
            {"yarn.nodemanager.address": "192.0.2.1:0"},
            jvm_flags=stock.QUICK_START_FLAGS,
            prefix=prefix,
        ):
            assert rm.registrations[0].node_id.host == "worker.example.org"
    finally:
        rm.close()
