"""The load generator against heddle-rm. Counts are checked here; times are the benchmark's business."""

import json
import os
import subprocess

import pytest

from perf import drive
from perf.contenders import HEDDLE
from perf.drive import phase
from perf.shape import Shape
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
    stages = [
        "register",
        "submit",
        "fill",
        "block",
        "phase",
        "phase",
        "drain",
        "finish",
        "unregister",
        "done",
    ]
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
        (["--blocked=limit:1:default", "--container-mb=1024", "--node-vcores=200"], "no limit blocks it"),
        # The nodes are full, so the phase's ask is never met.
        (["--containers-per-node=32", "--timeout-ms=3000"], "timed out after 3000 ms"),
    ],
)
def test_load_that_is_not_served_fails_without_a_report(rm, flags, complaint):
    result = load(rm, "--nodes=1", "--apps=1", "--phase=ms=100,asks=10", *flags)
    assert result.returncode == 1
    assert complaint in result.stderr
    assert '"done"' not in result.stdout


def test_with_patience_an_unmet_ask_counts_as_the_time_that_it_waited(rm):
    flags = ("--nodes=1", "--apps=1", "--containers-per-node=32", "--phase=ms=100,asks=30")
    result = load(rm, *flags, "--patience-ms=200", "--skip-teardown")
    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads(result.stdout.splitlines()[-1])
    (steady,) = report["phases"]
    assert (steady["unmet_asks"], steady["ask_to_grant_ns"]["count"], steady["wanted"]) == (3, 3, 3)
    assert steady["ask_to_grant_ns"]["min"] >= 200 * 10**6
    assert (report["stages"][-1]["name"], report["stages"][-1]["remaining"]) == ("drain", 3)


def test_an_application_that_is_not_held_in_accepted_fails_the_run(rm):
    result = load(rm, "--nodes=1", "--blocked=accepted:1:default", "--timeout-ms=3000", "--phase=ms=1")
    assert result.returncode == 1
    assert "ACCEPTED" in result.stderr


def any_cpus():
    allowed = sorted(os.sched_getaffinity(0))
    return drive.Cpus(allowed[-1], allowed[0])


@pytest.mark.parametrize("fair", [False, True])
def test_realistic_workload_is_served_and_its_blocked_applications_stay_blocked(fair):
    shape = Shape(100, 1, apps=40, blocked_apps=100, queues=100, fair=fair, realistic=True)
    flags = [
        *("--node-connections=30", "--task-ms=100"),
        *phase("full", 500, asks=40, size=2, local=50, poll=20, fill=10, turnover=20, list=1),
    ]
    run = drive.run_once(HEDDLE, shape, flags, any_cpus())
    stages = ["register", "refresh", "submit", "fill", "accept", "block", "drain", "fill", "block", "drain"]
    assert [(it["name"], it["remaining"]) for it in run["setup"]["stages"]] == [(name, 0) for name in stages]
    total = run["setup"]["total"]
    assert (run["setup"]["node_connections"], total["unmet_asks"]) == (30, 0)
    assert 40 <= total["completed"] <= 40 + 10
    assert total["granted"] >= 1000 + 40
    assert total["listed"] == 140 * total["listing_ns"]["count"] > 0


def test_the_echo_answers_heartbeats_in_either_form():
    flags = [*phase("stock", 1100, asks=0), *phase("short", 1100, asks=0, heartbeat="short")]
    run = drive.run_echo(
        Shape(200, 100, 1, flags=("--container-mb=1", "--node-vcores=100")), flags, any_cpus(), 0
    )
    assert run["setup"]["total"]["heartbeats"] > 0
    assert run["stock"]["heartbeat_bytes"] > run["short"]["heartbeat_bytes"] > 0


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
