"""The stock cluster that other tests and the benchmarks compare against is itself sound."""

from pathlib import Path

from tests.support import stock


def test_stock_daemons_form_a_cluster_and_stop(tmp_path):
    with (
        stock.resource_manager(tmp_path / "rm") as rm,
        stock.node_manager(tmp_path / "nm", rm.conf_dir) as nm,
    ):
        _, port = nm.address("yarn.nodemanager.address")
        for version in stock.CLIENT_VERSIONS:
            listing = stock.yarn(rm.conf_dir, "node", "-list", version=version)
            assert listing.returncode == 0, listing.stderr
            node, state, *_ = listing.stdout.splitlines()[-1].split()
            assert node.endswith(f":{port}")
            assert state == "RUNNING"
    assert not Path(f"/proc/{rm.pid}").exists()
    assert not Path(f"/proc/{nm.pid}").exists()
