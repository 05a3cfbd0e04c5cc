"""The load generator against heddle-rm. Counts are checked here; times are the benchmark's business."""

import json
import subprocess

import pytest

from tests.support.cluster import BIN, TIMEOUT_S


@pytest.fixture
def rm(start_cluster):
    return start_cluster(nodes=0, settings={"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100})


def command(rm, *flags):
    return [BIN / "heddle-load", "--conf", rm.conf_dir, "--task-ms=150", *flags]


def load(rm, *flags):
    return subprocess.run(command(rm, *flags), capture_output=True, text=True, timeout=TIMEOUT_S)


def test_every_container_is_accounted_for(rm):
    result = load(
        rm,
        *("--nodes=50", "--containers-per-node=4", "--apps=7", "--blocked-apps=3", "--ask-size=10"),
        "--queues=default,root.default",
        f"--rm-pid={rm.pid('rm')}",
        "--phase=name=full,ms=500,asks=40",
        "--phase=name=short,ms=500,asks=20,poll=1,heartbeat=short",
    )
    assert (result.returncode, result.stderr) == (0, "")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    stages = ["register", "submit", "fill", "phase", "phase", "drain", "finish", "unregister", "done"]
    assert [line["stage"] for line in lines] == stages

    (full, short), total = lines[-1]["phases"], lines[-1]["total"]
    assert (full["asks"], full["ask_to_grant_ns"]["count"]) == (20, 20)
    assert (short["asks"], short["ask_to_grant_ns"]["count"]) == (10, 10)
    assert (total["granted"], total["completed"], total["cleaned_up"]) == (200 + 300, 300, 200)
    assert total["heartbeats"] == total["heartbeat_ns"]["count"] >= 50
    assert full["containers"] >= 200
    assert full["rm_resident_bytes"] > 0
    assert [app["final_status"] for app in rm.json("apps")["apps"]] == ["SUCCEEDED"] * 10


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--queues=nowhere"], "nowhere"),
        # The nodes are full, so the phase's ask is never met.
        (["--containers-per-node=32", "--timeout-ms=3000"], "timed out after 3000 ms"),
    ],
)
def test_load_that_is_not_served_fails_without_a_report(rm, flags, complaint):
    result = load(rm, "--nodes=1", "--apps=1", "--phase=ms=100,asks=10", *flags)
    assert result.returncode == 1
    assert complaint in result.stderr
    assert '"done"' not in result.stdout


def test_cluster_with_a_real_node_is_left_alone(cluster):
    result = load(cluster, "--phase=ms=100")
    assert result.returncode == 1
    assert "must have 0 active nodes before fake ones join, and has 1" in result.stderr
    assert len(cluster.json("nodes")["nodes"]) == 1


def test_losing_the_rm_fails_the_run(rm):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command(rm, "--nodes=5", "--phase=ms=60000"), text=True, **pipes) as generator:
        assert any(json.loads(line)["stage"] == "phase" for line in generator.stdout)
        rm.down()
        assert generator.wait(TIMEOUT_S) == 1
        assert generator.stderr.read().startswith("heddle-load: ")
