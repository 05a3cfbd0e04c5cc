"""The load generator's scripts, against heddle-rm."""

import json
import subprocess

import pytest

from perf import scripts
from tests.differential.compare import differences
from tests.support import stock
from tests.support.cluster import BIN, TIMEOUT_S

NODE = {"mb": 8192, "vcores": 8}
APPS = [{"user": user, "queue": "root.default", "mb": 1024, "vcores": 1} for user in ("ann", "bob")]
SETTINGS = {"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 10}
ONE_FAIR_QUEUE = '<allocations><queue name="default"/></allocations>'


def play(*steps):
    script = {"nodes": [NODE], "apps": APPS, "steps": [{"do": "submit", "count": 2}, *steps]}
    scenario = scripts.Scenario(script, SETTINGS, ONE_FAIR_QUEUE)
    return scenario, scripts.play_on_heddle(scenario)


def test_each_step_moves_containers_and_the_comparison_sees_it():
    report = {"do": "report"}
    scenario, reports = play(
        *({"do": "ask", "app": 0, "count": 20}, {"do": "register", "count": 1}, report),
        *({"do": "ask", "app": 1, "count": 20}, {"do": "release", "app": 0, "count": 1}, report),
        *({"do": "turn-over", "app": 0, "count": 20}, report),
        *({"do": "finish", "app": 0}, report),
    )
    held = [[app["containers"] for app in report["apps"]] for report in reports]
    assert held == [[8, 0], [7, 1], [4, 4], [0, 8]]
    assert differences(scenario, reports[:1], reports[1:2]) == []
    assert "report 1: ann in root.default has 7168 mb, not 4096" in differences(
        scenario, reports[1:2], reports[2:3]
    )


def test_work_counts_tasks_beside_their_data():
    tasks = [{"app": i % 2, "at_ms": 0, "ms": 5, "nodes": [0] if i < 15 else []} for i in range(20)]
    _, (report,) = play({"do": "register", "count": 1}, {"do": "work", "tasks": tasks}, {"do": "report"})
    assert (report["tasks"], report["node_local"], report["rack_local"]) == (20, 15, 0)


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ({"do": "dance"}, 'steps[1]: "dance" is not a step'),
        ({"do": "ask", "app": 1, "count": 1}, "steps[1]: app is 1: expected 0 to 0"),
        ({"do": "register", "count": 2}, "steps[1]: count is 2: expected 1 to 1"),
        ({"do": "report", "colour": 1}, "colour"),
        ({"do": "work", "tasks": [{"app": 0, "at_ms": 0, "ms": 1, "nodes": [1]}]}, "tasks[0]: a node is 1"),
    ],
)
def test_bad_script_is_refused_before_any_call(tmp_path, step, complaint):
    stock.write_site(tmp_path / "yarn-site.xml", stock.free_addresses(*scripts.contenders.ADDRESS_KEYS))
    script = tmp_path / "script.json"
    script.write_text(
        json.dumps({"nodes": [NODE], "apps": APPS, "steps": [{"do": "submit", "count": 1}, step]})
    )
    command = [BIN / "heddle-load", "--conf", tmp_path, "--script", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert (result.returncode, result.stdout) == (1, "")
    assert complaint in result.stderr
