"""Just enough HTTP to load the daemon and to be called by it, at little cost to the cores."""

import asyncio
import re
import threading
import time

import uvloop

from tests.support.process import free_port
from tests.support.waiting import until

from .ours import TIMEOUT, as_fires
from .workload import check


async def read_message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    length = int(re.search(rb"(?i)\ncontent-length: *(\d+)", head)[1])
    return head, await reader.readexactly(length)


def encode_put(port, path, body):
    return (
        f"PUT {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    ).encode() + body


async def send_all(port, requests, connections):
    """Each connection sends its next request when its last is answered."""
    waiting = iter(requests)

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in waiting:
            writer.write(request)
            head, body = await read_message(reader)
            check(head.startswith(b"HTTP/1.1 2"), body)
        writer.close()

    await asyncio.gather(*(client() for _ in range(connections)))


class Receiver:
    """Answers every request with `status`, from a thread, and records when each came."""

    def __init__(self):
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}/"
        self.status = b"204 No Content"
        self._arrivals = []
        self._closed = threading.Event()
        self._thread = threading.Thread(target=uvloop.run, args=[self._serve()])

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._closed.set()
        self._thread.join()

    @property
    def count(self):
        return len(self._arrivals)

    def fires(self, timers):
        until(lambda: len(self._arrivals) >= len(timers), TIMEOUT)
        return as_fires(timers, self._arrivals)

    async def _serve(self):
        server = await asyncio.start_server(self._answer, "127.0.0.1", self._port, backlog=1024)
        await asyncio.to_thread(self._closed.wait)
        server.close()

    async def _answer(self, reader, writer):
        try:
            while True:
                _, body = await read_message(reader)
                self._arrivals.append((time.time_ns(), body))
                writer.write(b"HTTP/1.1 %b\r\nContent-Length: 0\r\n\r\n" % self.status)
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            writer.close()
