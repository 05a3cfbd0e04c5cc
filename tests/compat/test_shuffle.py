"""The same requests to stock's shuffle handler and to Heddle's."""

import random
import re

import pytest

from perf import shuffle as benchmark
from tests.support import shuffle, stock
from tests.support.node import Node
from tests.support.shuffle import Fetcher, write_output

SETTINGS = {"mapreduce.shuffle.max.connections": 4, "mapreduce.shuffle.connection-keep-alive.timeout": 600}
SIZES = (0, 1, 127, 128, 255, 256, 65535, 65536, 17 << 20)


@pytest.fixture(scope="module")
def twins(private_network, tmp_path_factory):
    with Node({**shuffle.SETTINGS, **SETTINGS}) as node:
        ours = shuffle.start_job(node, 1)
        dice = random.Random(1)
        for size in SIZES:
            write_output(ours.app_dir, f"m{size}", [dice.randbytes(size), *[b"abc"] * 300])
        (write_output(ours.app_dir, "corrupt", [b"x"]) / "file.out.index").write_bytes(bytes(31) + b"\1")
        (write_output(ours.app_dir, "empty", [b"x"]) / "file.out").unlink()
        directory = tmp_path_factory.mktemp("shuffle")
        with shuffle.stock_twin(ours, directory, SETTINGS, stock.QUICK_START_FLAGS) as (theirs, _):
            yield ours, theirs


def ask(job, request):
    """Waits for the end of a connection that is not kept, so that it no longer counts against the limit."""
    with Fetcher(job.address) as fetcher:
        reply = fetcher.ask(request)
        assert reply.headers.get("connection") == "Keep-Alive" or fetcher.has_ended()
        return reply


def without(header, reply):
    return re.sub(header + rb": .*\r", b"", reply.head)


@pytest.mark.parametrize(
    ("maps", "reduce", "more"),
    [
        (",".join(f"m{size}" for size in SIZES), 0, ""),
        ("m1,m1", 300, "&keepAlive=TRUE"),
        ("m1", "007", "&map=m0%2Cm%3128&other=1&keepAlive=no"),
    ],
)
def test_replies_are_the_same_bytes(twins, maps, reduce, more):
    replies = []
    for job in twins:
        target = job.target(maps, reduce, more)
        replies.append(reply := ask(job, job.request(target)))
        # The hash covers the port, so it alone differs.
        asked = shuffle.sign(job.key, f"{job.address[1]}{target}")
        assert reply.status == 200 and reply.headers["replyhash"] == shuffle.sign(job.key, asked)
    ours, theirs = replies
    assert without(b"ReplyHash", ours) == without(b"ReplyHash", theirs)
    assert ours.body == theirs.body


@pytest.mark.parametrize(
    ("status", "target", "options"),
    [
        (405, "job={}&reduce=0&map=m1", {"method": "DELETE"}),
        (400, "job={}&reduce=0&map=m1", {"headers": {"version": "1.1.0"}}),
        (400, "job={}&reduce=0&map=m1", {"headers": {"name": None}}),
        (400, "job={}&reduce=0", {}),
        (400, "reduce=0&map=m1", {}),
        (400, "job={}&reduce=0&reduce=1&map=m1", {}),
        (400, "job={}&reduce=x&map=m1", {}),
        (400, "job={}&reduce=2147483648&map=m1", {}),
        (401, "job={}&reduce=0&map=m1", {"headers": {"UrlHash": None}}),
        (401, "job={}&reduce=0&map=m1", {"headers": {"UrlHash": "bOGNK3MwyKC0x0iLw8ekQvP4EzE="}}),
        (401, "job=job_1_0001&reduce=0&map=m1", {}),
        (500, "job={}&reduce=301&map=m1", {}),
        (500, "job={}&reduce=0&map=m1,absent&keepAlive=true", {}),
        (500, "job={}&reduce=0&map=corrupt", {}),
        (500, "job={}&reduce=0&map=empty", {}),
    ],
)
def test_errors_differ_only_in_their_wording(twins, status, target, options):
    ours, theirs = (ask(job, job.request(f"/mapOutput?{target.format(job.id)}", **options)) for job in twins)
    assert theirs.status == status
    assert without(b"content-length", ours) == without(b"content-length", theirs)


def test_a_busy_server_says_the_same(twins):
    def first_refusal(job, room=SETTINGS["mapreduce.shuffle.max.connections"]):
        with Fetcher(job.address) as fetcher:
            reply = (
                fetcher.ask(job.request(job.target("m1", 0, "&keepAlive=true"))) if room else fetcher.read()
            )
            return first_refusal(job, room - 1) if reply.status == 200 else reply

    ours, theirs = map(first_refusal, twins)
    assert theirs.status == 429
    assert without(b"content-length", ours) == without(b"content-length", theirs)


def test_the_benchmark_runs(private_network):
    results = benchmark.measure(quick=True)
    assert results.keys() == benchmark.WORKLOADS.keys()
    assert all(workload.label in benchmark.report(results) for workload in benchmark.WORKLOADS.values())
