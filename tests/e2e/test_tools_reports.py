"""The commands that report, and the command line itself."""

import os
import re
import socket

import pytest

from tests.support import stock
from tests.support.cluster import app_id, heddle, wait_for

COMMANDS = ["up", "down", "run", "apps", "nodes", "queues", "usage", "logs", "kill"]
UNKNOWN_APP = "application_1_0001"


def rows(table):
    return [re.split(r"  +", line.strip()) for line in table.split("\n\n")[0].splitlines()]


def test_every_listed_command_has_help_with_an_example():
    listed = re.findall(r"^  (\w+) {2,}", heddle("--help").stdout, re.MULTILINE)
    assert set(listed) >= set(COMMANDS)
    for command in listed:
        assert re.search(rf"Examples:\n  (sudo )?heddle {command}", heddle(command, "--help").stdout)
    assert heddle("help", "run").stdout == heddle("run", "-h").stdout
    assert re.fullmatch(r"heddle \d+\.\d+\.\d+\n", heddle("--version").stdout)


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ([], "Usage: heddle"),
        (["upp\x1b"], 'unknown command "upp\\x1b"'),
        (["apps", "--jso"], "unknown flag --jso; see `heddle apps --help`"),
        (["apps", "--conf", "a", "--dir", "b"], "give only one"),
        (["up", "--nodes", "-1"], "from 0 to 250"),
        (["run"], "expected [--] COMMAND"),
        (["usage"], "expected APP"),
        (["kill", "application_1"], "is not an application id"),
    ],
)
def test_a_mistake_on_the_command_line_exits_with_2(tmp_path, args, complaint):
    result = heddle(*args, env={"TMPDIR": str(tmp_path)}, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr


def test_a_missing_resource_manager_is_named(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*silent.getsockname())
        stock.write_site(tmp_path / "yarn-site.xml", {"yarn.resourcemanager.address": address})
        for command, *args in (["apps"], ["nodes"], ["queues"], ["run", "true"], ["logs", UNKNOWN_APP]):
            result = heddle(command, "--conf", tmp_path, *args, check=False)
            assert result.returncode == 1
            assert f"no ResourceManager answers at {address}" in result.stderr
    assert f"{tmp_path}/absent" in heddle("apps", "--conf", tmp_path / "absent", check=False).stderr


@pytest.mark.parametrize("command", ["usage", "logs", "kill"])
def test_an_unknown_application_is_named(shared_cluster, command):
    result = shared_cluster.heddle(command, UNKNOWN_APP, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"does not know {UNKNOWN_APP}" in result.stderr


def test_a_running_job_shows_everywhere_until_it_is_killed(shared_cluster):
    cluster = shared_cluster
    job, app = cluster.start_job(
        "-n", "2", "--memory", "256m", "--name", "spin", "sh", "-c", "echo up; while :; do :; done"
    )
    assert [job.stdout.readline() for _ in range(2)] == ["up\n"] * 2
    allocated = {"memory_mb": 128 + 2 * 256, "vcores": 2}
    entry = cluster.app(app)
    assert (entry["state"], entry["containers"], entry["allocated"]) == ("RUNNING", 3, allocated)
    assert (entry["queue"], entry["finish_ms"]) == ("root.default", None)
    assert sum(node["allocated"]["memory_mb"] for node in cluster.json("nodes")["nodes"]) == 640
    wait_for(lambda: cluster.json("queues")["queues"][0]["used"]["vcores"] > 0, "measured use")
    queues = cluster.json("queues")["queues"]
    assert [(queue["path"], queue["allocated"]) for queue in queues] == [
        ("root", allocated),
        ("root.default", allocated),
    ]
    assert queues[1]["charged"]["memory_mb"] >= 640
    assert [record["exit_status"] for record in cluster.json("usage", app)["containers"]] == [None] * 3
    assert cluster.heddle("logs", app).stdout.count("/stdout <==\nup\n") == 2
    assert rows(cluster.heddle("queues").stdout)[2][:5] == [
        "root.default",
        "drf",
        "1",
        "3",
        "640 MiB, 2.00 vcores",
    ]

    assert cluster.heddle("kill", app).stdout == f"Killed {app}.\n"
    assert cluster.app(app)["state"] == "KILLED"
    assert job.wait(90) == 1
    assert "already ended: KILLED" in cluster.heddle("kill", app).stdout


def test_usage_outlasts_the_job(shared_cluster):
    work = "import time; held = b'x' * (100 << 20)\nwhile time.process_time() < 0.5: pass"
    app = app_id(shared_cluster.heddle("run", "/usr/bin/python3", "-c", work).stderr)
    master, task = shared_cluster.json("usage", app)["containers"]
    assert (master["am"], task["am"], task["exit_status"]) == (True, False, 0)
    assert task["source"] in ("bpf", "cgroup", "proc")
    assert task["cpu_seconds"] >= 0.49
    assert task["peak_memory_bytes"] >= 100 << 20
    heading, _, row = rows(shared_cluster.heddle("usage", app).stdout)
    shown = dict(zip(heading, row, strict=True))
    assert (shown["CONTAINER"], shown["CPU SECONDS"]) == (task["id"], f"{task['cpu_seconds']:.3f}")


def test_logs_are_whole_and_json_is_valid_for_any_bytes(shared_cluster):
    script = r"seq 400000; printf 'caf\303\251\377\0' >&2"
    app = app_id(shared_cluster.heddle("run", "sh", "-c", script).stderr)
    numbers = "".join(f"{number}\n" for number in range(1, 400001))
    files = {log["file"]: log["text"] for log in shared_cluster.json("logs", app)["logs"] if not log["am"]}
    assert (files["stdout"], files["stderr"]) == (numbers, "café\ufffd\0")
    assert f"_000002/stdout <==\n{numbers}".encode() in shared_cluster.heddle("logs", app, text=False).stdout


def test_logs_on_a_node_that_is_down_are_a_failure(cluster):
    app = app_id(cluster.heddle("run", "true").stderr)
    cluster.kill("nm-1")
    result = cluster.heddle("logs", app, check=False)
    assert result.returncode == 1
    assert "{}:{}".format(*cluster.node_address()) in result.stderr


def test_a_name_cannot_drive_the_terminal_or_break_json(shared_cluster):
    app = app_id(shared_cluster.heddle("run", "--name", b'\x1b[2J"\n\xff', "true").stderr)
    assert shared_cluster.app(app)["name"] == '\x1b[2J"\n\ufffd'
    row = next(row for row in rows(shared_cluster.heddle("apps").stdout) if row[0] == app)
    assert row[1] == "SUCCEEDED"
    assert row[-1].startswith('\\x1b[2J"\\x0a')


def test_nodes_show_what_they_run_on(start_cluster):
    cluster = start_cluster(settings={"heddle.io.backend": "epoll"})
    features = cluster.json("nodes")["nodes"][0]["features"]
    assert features["io"] == "epoll"
    assert features["usage"] == "bpf" or os.getuid() != 0
    table = cluster.heddle("nodes").stdout
    assert rows(table)[1][-3:] == ["epoll", features["cgroups"], features["usage"]]
    assert all(fallback in table for fallback in features["fallbacks"])
