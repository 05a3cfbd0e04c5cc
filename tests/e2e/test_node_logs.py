"""heddle.NodeProtocol.readLogs."""

import select

import pytest

from tests.support import wire
from tests.support.cluster import wait_for
from tests.support.node import Node, container_name
from tests.support.wire import pb


@pytest.fixture(scope="module")
def node():
    with Node() as running:
        yield running


@pytest.fixture
def reader(node):
    # Shorter than the wait that the tests ask for, so a call that is not woken fails.
    with wire.Connection(*node.address, wire.HEDDLE_NODE, timeout_s=9) as connection:
        yield connection


def request(*containers, offsets=None, **fields):
    positions = [pb.LogPosition(file=name, offset=at) for name, at in (offsets or {}).items()]
    cursors = [pb.LogCursor(container_id=one, positions=positions) for one in containers]
    return pb.ReadLogsRequest(cursors=cursors, **fields)


def read(reader, *containers, **fields):
    return reader.call("readLogs", request(*containers, **fields), pb.ReadLogsResponse).containers


def content(logs):
    return [(chunk.file, chunk.offset, chunk.data) for chunk in logs.chunks]


def test_logs_come_in_pieces_and_outlast_the_application(node, reader):
    container = node.run("printf 0123456789; printf '\\0\\377' >&2", app=2).container_id
    (logs,) = read(reader, container, max_bytes=6)
    assert content(logs) == [("stderr", 0, b"\0\xff"), ("stdout", 0, b"0123")]
    assert (logs.more, logs.complete) == (True, False)
    node.rm.order(applications_to_cleanup=[container.app_attempt_id.application_id])
    wait_for(lambda: node.statuses(container, app=2).failed_requests, "the container to be forgotten")
    logs, stranger = read(reader, container, node.new_id(), offsets={"stderr": 2, "stdout": 4})
    assert content(logs) == [("stdout", 4, b"456789")]
    assert (logs.more, logs.complete, logs.unknown) == (False, True, False)
    assert (stranger.unknown, stranger.complete) == (True, False)


def test_a_talkative_container_does_not_starve_the_next(node, reader):
    talker, quiet = node.run("seq 1000").container_id, node.run("echo hi").container_id
    assert content(read(reader, talker, quiet, max_bytes=100)[1]) == [("stdout", 0, b"hi\n")]


def test_a_waiting_call_wakes_for_the_start_for_bytes_and_for_the_end(node, reader):
    def waiting(container, offset):
        call = reader.send("readLogs", request(container, offsets={"stdout": offset}, wait_ms=10_000))
        assert not select.select([reader.socket], [], [], 0.1)[0]
        return lambda: reader.receive(call, pb.ReadLogsResponse).containers[0]

    upcoming = node.new_id()
    upcoming.id += 1
    reply = waiting(upcoming, 0)
    container = node.start("mkfifo gate; echo one; read <gate; echo two; sleep 600")
    assert content(reply()) == [("stdout", 0, b"one\n")]

    reply = waiting(container, 4)
    with wire.Connection(*node.address, wire.HEDDLE_NODE) as other:  # It shares the watch, and then drops it.
        assert not read(other, container, offsets={"stdout": 4}, wait_ms=20)[0].chunks
    (node.app_dir(container) / container_name(container) / "gate").write_text("\n")
    assert content(reply()) == [("stdout", 4, b"two\n")]

    reply = waiting(container, 8)
    node.stop(container)
    assert reply().complete


@pytest.mark.parametrize(
    "trick",
    [
        "ln -s $SECRET/stdout $LOG_DIRS/link; mkfifo $LOG_DIRS/pipe; mkdir $LOG_DIRS/folder",
        "rm -r $LOG_DIRS; ln -s $SECRET $LOG_DIRS",
        "ln -s . $SECRET/$CONTAINER_ID; mv ${LOG_DIRS%/*} old; ln -s $SECRET ${LOG_DIRS%/*}",
    ],
)
def test_no_link_leads_out_of_the_log_folder(node, reader, tmp_path, trick):
    (tmp_path / "stdout").write_text("secret")
    status = node.run(trick, env={"SECRET": str(tmp_path)}, app=100 + len(trick))
    assert status.exit_status == 0
    (logs,) = read(reader, status.container_id, offsets={"../../nm.log": 0})
    assert (content(logs), logs.complete) == ([], True)
