"""Map outputs as MapReduce writes them, and a fetcher that shows a reply's every byte."""

import base64
import contextlib
import dataclasses
import hmac
import os
import re
import socket
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

from tests.support import stock
from tests.support.cluster import TIMEOUT_S
from tests.support.node import Node, context
from tests.support.wire import pb

SERVICE = "mapreduce_shuffle"
SETTINGS = {"yarn.nodemanager.aux-services": SERVICE, "mapreduce.shuffle.port": 0}
RAW_EXTRA = 70_000  # What a segment's raw length exceeds its stored one by.


def vint(value: int) -> bytes:
    width = (value.bit_length() + 7) // 8
    return bytes([value]) if value < 128 else bytes([0x90 - width]) + value.to_bytes(width)


def counted(field: bytes) -> bytes:
    return vint(len(field)) + field


def service_data(key: bytes) -> Any:
    token = b"".join(map(counted, (b"identifier", key, b"mapreduce.job", b"service")))
    return pb.StringBytesMap(key=SERVICE, value=token)


def port_of(start_response: Any) -> int:
    (entry,) = start_response.services_meta_data
    assert entry.key == SERVICE and len(entry.value) == 4
    return int.from_bytes(entry.value)


def index_of(records: Sequence[tuple[int, int, int]]) -> bytes:
    """Each record is an offset, a raw length and a stored length."""
    packed = b"".join(struct.pack(">qqq", *record) for record in records)
    return packed + zlib.crc32(packed).to_bytes(8)


def write_output(app_dir: Path, attempt: str, segments: Sequence[bytes]) -> Path:
    """Returns the folder of the two files."""
    folder = app_dir / "output" / attempt
    folder.mkdir(parents=True, exist_ok=True)
    records, offset = [], 0
    for segment in segments:
        records.append((offset, len(segment) + RAW_EXTRA, len(segment)))
        offset += len(segment)
    (folder / "file.out").write_bytes(b"".join(segments))
    (folder / "file.out.index").write_bytes(index_of(records))
    return folder


def record(attempt: str, reduce: int, segment: bytes) -> bytes:
    """One map's part of a reply."""
    lengths = vint(len(segment)) + vint(len(segment) + RAW_EXTRA)
    return counted(attempt.encode()) + lengths + vint(reduce) + segment


def sign(key: bytes, text: str) -> str:
    return base64.b64encode(hmac.digest(key, text.encode(), "sha1")).decode()


@dataclass(frozen=True)
class Reply:
    head: bytes
    body: bytes

    @property
    def status(self) -> int:
        return int(self.head.split()[1])

    @property
    def headers(self) -> dict[str, str]:
        pairs = (line.split(": ", 1) for line in self.head.decode().splitlines()[1:-1])
        return {name.lower(): value for name, value in pairs}


class Fetcher:
    """One connection."""

    def __init__(self, address: tuple[str, int]) -> None:
        self.socket = socket.create_connection(address, TIMEOUT_S)
        self.input: BinaryIO = self.socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.input.close()
        self.socket.close()

    def read_head(self) -> Reply:
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            line = self.input.readline()
            assert line, f"the connection ended after {head!r}"
            head += line
        return Reply(head, b"")

    def read(self) -> Reply:
        reply = self.read_head()
        return Reply(reply.head, self.input.read(int(reply.headers["content-length"])))

    def ask(self, request: bytes) -> Reply:
        self.socket.sendall(request)
        return self.read()

    def has_ended(self) -> bool:
        """Waits for the next byte or the end."""
        return self.input.read(1) == b""


@dataclass(frozen=True)
class Job:
    """A job as one node's shuffle knows it."""

    address: tuple[str, int]
    app_dir: Path
    key: bytes

    @property
    def id(self) -> str:
        return self.app_dir.name.replace("application", "job")

    def target(self, maps: str, reduce: object = 0, more: str = "") -> str:
        return f"/mapOutput?job={self.id}&reduce={reduce}&map={maps}{more}"

    def request(
        self, target: str, headers: Mapping[str, str | None] | None = None, method: str = "GET"
    ) -> bytes:
        """`headers` replace the right ones, or with None remove them."""
        signature = sign(self.key, f"{self.address[1]}{target}")
        chosen = {"name": "mapreduce", "version": "1.0.0", "UrlHash": signature, **(headers or {})}
        lines = [f"{name}: {value}\r\n" for name, value in chosen.items() if value is not None]
        return f"{method} {target} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()

    def ask(self, request: bytes) -> Reply:
        with Fetcher(self.address) as fetcher:
            return fetcher.ask(request)

    def fetch(self, maps: str, reduce: object = 0) -> Reply:
        return self.ask(self.request(self.target(maps, reduce)))


def start_job(node: Node, app: int) -> Job:
    """Runs a container that gives the node a new key for that application."""
    container, key = node.new_id(app), os.urandom(10).hex().encode()
    launch = context("true", service_data=[service_data(key)])
    response = node.request_start(launch, node.container_token(container), node.nm_token(app))
    assert not response.failed_requests and node.wait(container).exit_status == 0, response
    return Job((node.address[0], port_of(response)), node.app_dir(container), key)


@contextlib.contextmanager
def stock_twin(
    job: Job, directory: Path, settings: stock.Settings, jvm_flags: Sequence[str]
) -> Iterator[tuple[Job, int]]:
    """Stock's handler alone, serving the same files under the same key; and its pid.

    It listens on every interface: see network.py.
    """
    site = {"test.app-dir": job.app_dir, "test.key": job.key.decode(), "mapreduce.shuffle.port": 0}
    stock.write_site(directory / "conf" / "mapred-site.xml", {**site, **settings})
    source = Path(__file__).with_name("StockShuffle.java")
    with stock.daemon(
        source, directory, ready_lines=["is ready"], jvm_flags=jvm_flags, version=stock.RELEASE
    ) as daemon:
        (port,) = re.findall(r"Port (\d+) is ready", daemon.log.read_text())
        yield dataclasses.replace(job, address=("127.0.0.1", int(port))), daemon.pid
