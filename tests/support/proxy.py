"""Stands between a Hadoop RPC client and a server of the test's, to lose or change what they say."""

import contextlib
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from tests.support import wire
from tests.support.wire import pb


@dataclass
class Exchange:
    """A hook may change `request` or `response`, answer with an exception class, or cut the connection."""

    method: str
    request: bytes
    response: bytes = b""
    exception: str | None = None
    cut: bool = False


Hook = Callable[[Exchange], None]


def _read_parts(source: socket.socket) -> list[bytes]:
    content = wire.read_exactly(source, int.from_bytes(wire.read_exactly(source, 4)))
    parts = []
    while content:
        part, content = wire.split_part(content)
        parts.append(part)
    return parts


class Proxy:
    """`before` sees each call before the server does, and `after` each successful reply before the client."""

    def __init__(
        self, server: tuple[str, int], before: Hook | None = None, after: Hook | None = None
    ) -> None:
        self._server, self._before, self._after = server, before, after
        self._listener = socket.create_server((server[0], 0))
        self._lock = threading.Lock()
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        calls: dict[int, Exchange] = {}
        with contextlib.suppress(OSError), client, socket.create_connection(self._server) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self._pass_replies, args=(server, client, calls), daemon=True)
            replies.start()
            with contextlib.suppress(OSError):
                self._pass_calls(client, server, calls)
            server.shutdown(socket.SHUT_WR)
            replies.join()

    def _run(self, hook: Hook | None, exchange: Exchange) -> None:
        with self._lock:
            if hook:
                hook(exchange)
        if exchange.cut:
            raise ConnectionError

    def _pass_calls(self, client: socket.socket, server: socket.socket, calls: dict[int, Exchange]) -> None:
        server.sendall(wire.read_exactly(client, len(wire.preamble())))
        while True:
            parts = _read_parts(client)
            if (call_id := pb.RpcRequestHeader.FromString(parts[0]).callId) >= 0:
                exchange = calls[call_id] = Exchange(
                    pb.RequestHeader.FromString(parts[1]).methodName, parts[2]
                )
                self._run(self._before, exchange)
                if exchange.exception:
                    header = pb.RpcResponseHeader(callId=call_id, status="ERROR", errorMsg="said the proxy")
                    header.exceptionClassName = exchange.exception
                    client.sendall(wire.frame(header))
                    continue
                parts[2] = exchange.request
            server.sendall(wire.frame(*parts))

    def _pass_replies(self, server: socket.socket, client: socket.socket, calls: dict[int, Exchange]) -> None:
        with contextlib.suppress(OSError):
            while True:
                parts = _read_parts(server)
                exchange = calls.pop(pb.RpcResponseHeader.FromString(parts[0]).callId, None)
                if exchange and len(parts) > 1:
                    exchange.response = parts[1]
                    self._run(self._after, exchange)
                    parts[1] = exchange.response
                client.sendall(wire.frame(*parts))
        with contextlib.suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)
