"""A web server on loopback that records requests and answers as each test tells it to."""

import select
import socket
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.waiting import until


class Request(NamedTuple):
    at: float
    method: str
    headers: object
    body: bytes
    client_port: int


class Endpoint:
    """Its answers are used in turn, and the last again and again.

    Each is a status, a tuple of status, headers and body, or a function from the request to one
    of those. A body that is not bytes is sent chunk by chunk.
    """

    def __init__(self, url, answers):
        self.url = url
        self.requests = []
        self._answers = list(answers) or [200]

    def action(self, **fields):
        return {"type": "http", "url": self.url} | fields

    def wait(self, count=1):
        until(lambda: len(self.requests) >= count, 30)
        return list(self.requests)

    def answer(self, request):
        answer = self._answers[min(len(self.requests), len(self._answers) - 1)]
        self.requests.append(request)
        answer = answer(request) if callable(answer) else answer
        return (answer, {}, b"") if isinstance(answer, int) else answer


class Gate(threading.Event):
    """An answer that waits until the test lets it go."""

    def __init__(self, answer=200):
        super().__init__()
        self._answer = answer

    def __call__(self, request):
        self.wait(60)
        return self._answer


class Quota:
    """An answer of 429 once `count` requests have been let in within a second."""

    def __init__(self, count):
        self._count, self._lock = count, threading.Lock()
        self.accepted = []

    def __call__(self, request):
        with self._lock:
            if sum(request.at - other.at < 1 for other in self.accepted) >= self._count:
                return 429, {"Retry-After": 1}, b""
            self.accepted.append(request)
            return 200


class Receiver(ThreadingHTTPServer):
    request_queue_size = 128

    #: As a proxy, it joins every CONNECT to this address, whatever name was asked for.
    tunnels_to = None

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.endpoints = {}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def endpoint(self, *answers, host="127.0.0.1"):
        path = f"/{uuid.uuid4().hex}"
        self.endpoints[path] = Endpoint(f"http://{host}:{self.server_port}{path}", answers)
        return self.endpoints[path]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(time.time(), self.command, self.headers, body, self.client_address[1])
        status, headers, body = self.server.endpoints[self.path.partition("?")[0]].answer(request)
        self.send_response(status)
        if isinstance(body, bytes):
            headers, body = {"Content-Length": len(body)} | headers, [body]
        else:
            self.close_connection = True
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        for chunk in body:
            self.wfile.write(chunk)

    def do_CONNECT(self):
        self.close_connection = True
        with socket.create_connection(self.server.tunnels_to) as far:
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                other[source].sendall(data)

    do_POST = do_PUT = do_GET

    def log_message(self, *arguments):
        pass
