"""Stock's client reads a listing that the ResourceManager has encoded in parts as one message."""

import re

from tests.support import stock
from tests.support.actors import Stage


def test_yarn_reads_every_application_and_the_queue_that_holds_them(start_cluster):
    rm = start_cluster(0)
    with Stage(rm.address) as stage:
        apps = [stage.submit(unmanaged_am=True) for _ in range(200)]
    listed = stock.yarn(rm.conf_dir, "application", "-list").stdout
    assert [int(number) for number in re.findall(r"application_\d+_(\d+)", listed)] == [it.id for it in apps]
    # This asks for the queue's applications too.
    status = stock.yarn(rm.conf_dir, "queue", "-status", "default").stdout
    assert "Queue Path : root.default" in status
    assert "State : RUNNING" in status
