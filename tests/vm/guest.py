"""What only a host with pure cgroup v2 and systemd can show. run.sh runs this inside the guest."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.cluster import app_id, is_alive, wait_for
from tests.support.node import NOBODY, Node, cgroup_of

ROOT = Path("/sys/fs/cgroup")
HOG = "dd if=/dev/zero of=/dev/null bs=200M count=1 iflag=fullblock"


def our_cgroups():
    return [folder for folder, _, _ in os.walk(ROOT) if "heddle-nm-" in folder or "/run-" in folder]


def without_systemd(cgroup):
    """A command prefix: in that cgroup, and in a mount namespace where systemd seems not to be running."""
    script = 'mount -t tmpfs none /run/systemd && echo 0 >"$0/cgroup.procs" && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, str(cgroup)]


@pytest.fixture
def plain_cgroup():
    """One that has the controllers, made by hand as an init system or a container runtime would."""
    (ROOT / "cgroup.subtree_control").write_text("+memory +cpu +pids")
    (cgroup := ROOT / "plain").mkdir()
    yield cgroup
    cgroup.rmdir()


def test_the_guest_is_like_a_users_shell():
    assert Path("/proc/1/comm").read_text() == "systemd\n"
    assert "memory" in (ROOT / "cgroup.controllers").read_text()
    own = cgroup_of(os.getpid(), None)
    assert own != ROOT
    assert len((own / "cgroup.procs").read_text().split()) > 1


def test_up_gets_delegated_scopes_and_down_leaves_nothing(start_cluster):
    own = cgroup_of(os.getpid(), None)
    cluster = start_cluster(nodes=2)
    scopes = {cgroup_of(cluster.pid(daemon), None).parent for daemon in ("nm-1", "nm-2")}
    assert len(scopes) == 2
    assert all(scope.suffix == ".scope" for scope in scopes)
    assert all(os.getxattr(scope, "trusted.delegate") == b"1" for scope in scopes)
    assert not (own / "cgroup.subtree_control").read_text().strip()

    killed = cluster.heddle("run", "--memory", "128m", "--", "sh", "-c", f"{HOG}; true", check=False)
    assert "-104" in killed.stderr
    assert "limit of 128 MB" in killed.stderr
    assert "(dd)" in killed.stderr
    (task,) = [one for one in cluster.json("usage", app_id(killed.stderr))["containers"] if not one["am"]]
    assert (task["source"], task["peak_memory_bytes"]) == ("bpf", 128 << 20)

    job, _ = cluster.start_job("--", "sh", "-c", "setsid sleep 600 & echo $!; wait")
    detached = int(job.stdout.readline())
    cluster.down()
    assert not is_alive(detached)
    wait_for(lambda: not our_cgroups(), "systemd to collect the scopes")


def test_an_ordinary_user_gets_cgroups_from_their_own_systemd():
    (runtime := Path(f"/run/user/{NOBODY}")).mkdir(0o700, parents=True)
    os.chown(runtime, NOBODY, NOBODY)
    manager = ["--job-mode=ignore-dependencies", f"user@{NOBODY}.service"]
    subprocess.run(["systemctl", "start", "dbus.socket", "dbus.service"], check=True)
    subprocess.run(["systemctl", "start", *manager], check=True)
    with Node(caller=NOBODY, env={"XDG_RUNTIME_DIR": str(runtime)}) as node:
        assert node.features.cgroups == "v2"
        assert "no BPF" in node.features.fallbacks[0]
        assert node.run(HOG, memory_mb=32).exit_status == -104
    subprocess.run(["systemctl", "stop", *manager], check=True)


def test_without_systemd_a_cgroup_of_its_own_is_used_and_can_be_started_in_again(plain_cgroup):
    with Node({"heddle.nodemanager.usage-source": "cgroup"}, prefix=without_systemd(plain_cgroup)) as node:
        container = node.start("echo $$; exec sleep 600")
        pid = int(node.lines(container)[0])
        assert cgroup_of(pid, None).parents[1] == plain_cgroup
        node.exit_code(signal.SIGKILL)
        wait_for(lambda: not is_alive(node.launcher), "the launcher to clean up")
        assert not is_alive(pid)
        node.spawn()
        node.await_registration()
        assert node.run(HOG, memory_mb=32).exit_status == -104


def test_without_systemd_a_shared_cgroup_is_left_alone(plain_cgroup):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as neighbour:
        (plain_cgroup / "cgroup.procs").write_text(str(neighbour.pid))
        with Node(prefix=without_systemd(plain_cgroup)) as node:
            assert node.features.cgroups == "none"
            assert f"{plain_cgroup} holds other processes" in node.features.fallbacks[0]
            assert cgroup_of(neighbour.pid, None) == plain_cgroup
            assert node.run("true").exit_status == 0
