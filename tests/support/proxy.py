"""A loopback TCP proxy that fails the way networks do."""

import socket
import threading
import time
from contextlib import suppress

from .process import free_port


class Proxy:
    """Forwards `port` to `target_port` from the moment it is made, `delay` seconds each way."""

    def __init__(self, target_port, delay=0):
        self.target_port = target_port
        self.delay = delay
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._listener = None
        self._sockets = set()
        self._flowing = threading.Event()
        self.heal()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def cut(self):
        """Drop the open connections. New ones still work."""
        for connection in self._sockets.copy():
            _shut(connection)

    def stall(self):
        """Pass nothing, not even a close, on open and new connections, until `heal()`."""
        self._flowing.clear()

    def refuse(self):
        """Drop the open connections and refuse new ones, until `heal()`."""
        if self._listener:
            _shut(self._listener)
            self._acceptor.join()
            self._listener.close()
            self._listener = None
        self.cut()

    def heal(self):
        """Accept connections again, and deliver what a stall held back."""
        self._flowing.set()
        if not self._listener:
            self._listener = socket.create_server(("127.0.0.1", self.port))
            self._acceptor = _spawn(self._accept)

    def close(self):
        self.refuse()
        self._flowing.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._sockets.add(client)
                _spawn(self._serve, client)

    def _serve(self, client):
        self._flowing.wait()
        with client, socket.socket() as server, suppress(OSError):
            self._sockets.add(server)
            server.connect(("127.0.0.1", self.target_port))
            answers = _spawn(self._pump, server, client)
            self._pump(client, server)
            answers.join()
        self._sockets -= {client, server}

    def _pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                time.sleep(self.delay)
                self._flowing.wait()
                sink.sendall(data)
        self._flowing.wait()
        _shut(sink)


def _shut(connection):
    """Unlike close(), this wakes a thread that is blocked on the socket."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _spawn(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
