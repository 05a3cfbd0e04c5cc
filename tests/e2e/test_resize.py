"""An ApplicationMaster resizes a container on real daemons, and the kernel's limit follows."""

import contextlib
import os

import pytest

from tests.support.actors import Stage, ask, call, size
from tests.support.cluster import wait_for
from tests.support.node import cgroup_of
from tests.support.wire import CONTAINERS, Connection, pb

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="cgroups need root")

SETTINGS = {
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 50,
    "yarn.scheduler.minimum-allocation-mb": 128,
    "yarn.nodemanager.resource.memory-mb": 1024,
    "yarn.nodemanager.resource.cpu-vcores": 4,
}


class Task:
    """A sleeping container of 256 MB, with its ApplicationMaster."""

    def __init__(self, cluster, stage):
        self.master = stage.master()
        granted = self.master.allocate(ask=[ask(1, 256)])
        (self.container,) = granted.allocated_containers
        token = granted.nm_tokens[0].token
        self.nm = stage.enter_context(Connection(*cluster.node_address(), CONTAINERS, token=token))
        launch = {"command": ["echo $$ ><LOG_DIR>/pid; exec sleep 300"], "tokens": b"HDTS\0\0\0"}
        start = {"container_launch_context": launch, "container_token": self.container.container_token}
        assert not call(self.nm, "startContainers", start_container_request=[start]).failed_requests
        pid = wait_for(
            lambda: "".join(file.read_text() for file in cluster.log_dir().glob("*/*/pid")), "its start"
        )
        self.cgroup = cgroup_of(int(pid), "memory")

    def limit_mb(self):
        (file,) = (
            self.cgroup / name
            for name in ("memory.max", "memory.limit_in_bytes")
            if (self.cgroup / name).exists()
        )
        return int(file.read_text()) >> 20

    def ask(self, kind, memory_mb):
        request = pb.UpdateContainerRequest(
            container_id=self.container.id,
            container_version=self.container.version,
            update_type=kind,
            capability=size(memory_mb),
        )
        return self.take(self.master.allocate(update_requests=[request]))

    def take(self, reply):
        """Whether the reply has a new size."""
        assert not reply.update_errors
        for update in reply.updated_containers:
            self.container = update.container
        return bool(reply.updated_containers)


@contextlib.contextmanager
def running(cluster):
    with Stage(cluster.address) as stage:
        yield Task(cluster, stage)


def test_the_limit_follows_an_increase_that_waited_and_a_decrease(start_cluster):
    cluster = start_cluster(1, SETTINGS)
    with running(cluster) as task:
        assert task.limit_mb() == 256
        (other,) = task.master.allocate(ask=[ask(1, 512)]).allocated_containers
        assert not task.ask(pb.INCREASE_RESOURCE, 768)
        assert task.take(task.master.allocate(release=[other.id]))
        update = pb.ContainerUpdateRequest(update_container_token=[task.container.container_token])
        assert task.nm.call("updateContainer", update, pb.ContainerUpdateResponse).succeeded_requests
        wait_for(lambda: task.limit_mb() == 768, "the limit to rise")
        assert cluster.json("queues")["queues"][0]["allocated"]["memory_mb"] == 768

        assert task.ask(pb.DECREASE_RESOURCE, 128)
        wait_for(lambda: task.limit_mb() == 128, "the limit to fall")
        (app,) = cluster.json("apps")["apps"]
        assert [one["allocated"]["memory_mb"] for one in cluster.json("usage", app["id"])["containers"]] == [
            128
        ]


def test_with_auto_update_the_master_need_not_call_the_node(start_cluster):
    with running(start_cluster(1, {**SETTINGS, "yarn.resourcemanager.auto-update.containers": True})) as task:
        assert task.ask(pb.INCREASE_RESOURCE, 512)
        wait_for(lambda: task.limit_mb() == 512, "the limit to rise")


def test_an_allocate_without_requests_learns_of_a_rollback(start_cluster):
    expiry = {"yarn.resourcemanager.rm.container-allocation.expiry-interval-ms": 3000}
    with running(start_cluster(1, SETTINGS | expiry)) as task:
        assert task.ask(pb.INCREASE_RESOURCE, 512)
        wait_for(lambda: task.take(task.master.allocate()), "the rollback")
        assert (task.container.version, task.container.resource.memory, task.limit_mb()) == (2, 256, 256)
