"""Heddle's RPC server under stock's client, and its client under stock's server."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support import stock
from tests.support.cluster import heddle

# Stock's first retry comes after this long, so a client that retried would run into the timeout.
NO_QUICK_RETRY = {
    "yarn.resourcemanager.connect.retry-interval.ms": 600_000,
    "yarn.resourcemanager.connect.max-wait.ms": 6_000_000,
}


def client_conf(cluster, directory):
    """Sends the administrator's calls to the client port."""
    site = stock.read_site(cluster.conf_dir / "yarn-site.xml")
    site["yarn.resourcemanager.admin.address"] = site["yarn.resourcemanager.address"]
    stock.write_site(directory / "yarn-site.xml", {**site, **NO_QUICK_RETRY})
    return directory


def test_stock_authenticates_and_shows_each_refusal_at_once(start_cluster, tmp_path):
    program = Path(__file__).with_name("TokenClient.java")
    result = stock.run_class(program, conf_dir=client_conf(start_cluster(0), tmp_path))
    assert result.returncode == 0, result.stderr
    outcomes = dict(line.split(": ", 1) for line in result.stdout.splitlines())
    assert outcomes["good"] == "ok"
    assert "InvalidToken: the token's password is wrong" in outcomes["forged"]
    assert "AccessControlException: SIMPLE authentication is not enabled" in outcomes["none"]
    assert "YarnException: Unknown method getNewReservation" in outcomes["unknown"]


def test_stock_shows_an_unknown_protocol_at_once(start_cluster, tmp_path):
    result = stock.yarn(client_conf(start_cluster(0), tmp_path), "rmadmin", "-refreshQueues")
    assert result.returncode != 0
    assert "Unknown protocol" in result.stderr
    assert "cannot run refreshQueues" in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_stock_shows_another_user_the_refusal_at_once(start_cluster, tmp_path):
    # The capability lets the other user read the jars in root's cache.
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    as_nobody += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    command = stock.java_command(
        "org.apache.hadoop.yarn.client.cli.NodeCLI", "-list", conf_dir=client_conf(start_cluster(0), tmp_path)
    )
    result = subprocess.run([*as_nobody, *command], capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode != 0
    assert "AccessControlException: Permission denied to uid 65534" in result.stderr


def test_heddle_reads_stocks_replies_and_exceptions(tmp_path):
    with stock.resource_manager(tmp_path) as rm:
        heddle("apps", "--conf", rm.conf_dir)
        refused = heddle("kill", "--conf", rm.conf_dir, "application_1_0001", check=False)
    assert refused.returncode != 0
    assert "application_1_0001" in refused.stderr
