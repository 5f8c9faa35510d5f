"""A tiny NSQ client on raw sockets. It shares no code with the product, so it can judge it.

A body is bytes, or anything else, which is sent as JSON.
"""

import json
import socket
import struct
import threading
import time
from contextlib import suppress
from typing import NamedTuple

RESPONSE, ERROR, MESSAGE = range(3)
HEARTBEAT = b"_heartbeat_"
MPUB_BYTES = 256 * 1024


class NsqError(Exception):
    """nsqd answered with an error frame."""


def _encode(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def _sized(data):
    return len(data).to_bytes(4) + data


def encode_mpubs(topic, bodies):
    """MPUB commands that carry the bodies, in order, each well within nsqd's limit."""

    def command(parts):
        return b"MPUB %b\n" % topic.encode() + _sized(len(parts).to_bytes(4) + b"".join(parts))

    parts, size = [], 0
    for body in bodies:
        parts.append(_sized(_encode(body)))
        size += len(parts[-1])
        if size >= MPUB_BYTES:
            yield command(parts)
            parts, size = [], 0
    if parts:
        yield command(parts)


class Connection:
    def __init__(self, address, **identity):
        host, port = address.split(":")
        self.socket = socket.create_connection((host, int(port)), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._unread = b""
        self.call(b"  V2IDENTIFY\n" + _sized(_encode(identity)))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.socket.close()

    def call(self, command):
        """Send an encoded command and wait for its OK."""
        self.socket.sendall(command)
        while not any(kind == RESPONSE for kind, _ in self.read()):
            pass

    def read(self):
        """Read once, and return the (kind, data) of each frame completed."""
        received = self.socket.recv(1 << 18)
        if not received:
            raise ConnectionResetError("nsqd closed the connection")
        buffer, frames, at = self._unread + received, [], 0
        while at + 8 <= len(buffer):
            size, kind = struct.unpack_from(">II", buffer, at)
            if at + 4 + size > len(buffer):
                break
            data = buffer[at + 8 : at + 4 + size]
            at += 4 + size
            if kind == ERROR and not data.startswith(b"E_FIN_FAILED"):
                raise NsqError(data.decode())
            if data == HEARTBEAT:
                self.socket.sendall(b"NOP\n")
            else:
                frames.append((kind, data))
        self._unread = buffer[at:]
        return frames


class Publisher(Connection):
    """A connection that stays open. Each method returns once nsqd has said OK."""

    def __init__(self, address):
        super().__init__(address, heartbeat_interval=-1)

    def publish(self, topic, body):
        self.call(b"PUB %b\n" % topic.encode() + _sized(_encode(body)))

    def mpub(self, topic, bodies):
        for command in encode_mpubs(topic, bodies):
            self.call(command)


def publish(address, topic, body):
    with Publisher(address) as publisher:
        publisher.publish(topic, body)


def mpub(address, topic, bodies):
    with Publisher(address) as publisher:
        publisher.mpub(topic, bodies)


class Message(NamedTuple):
    received_ns: int
    timestamp_ns: int
    body: bytes

    def json(self):
        return json.loads(self.body)


class Tap:
    """Records a topic's messages, from the moment it is made and across restarts of nsqd.

    Each message is recorded once even if nsqd redelivers it, so a repeat is the publisher's.
    `buffered` lets nsqd hold messages for up to 25 ms, which costs it much less in a flood.
    """

    def __init__(self, address, topic, channel="tap", buffered=False):
        self.messages = []
        self._address = address
        self._subscription = f"SUB {topic} {channel}\n".encode()
        self._identity = {"output_buffer_timeout": 25} if buffered else {"output_buffer_size": -1}
        self._seen = set()
        self._arrived = threading.Condition()
        self._wanted = 0
        self._closed = threading.Event()
        self._subscribe()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    @property
    def bodies(self):
        return [message.body for message in self.messages]

    def wait(self, count=1, timeout=10):
        """Return all the messages so far once there are `count`, or raise TimeoutError."""
        with self._arrived:
            self._wanted = count
            if not self._arrived.wait_for(lambda: len(self.messages) >= count, timeout):
                raise TimeoutError(f"{len(self.messages)} of {count} messages in {timeout} s")
            return list(self.messages)

    def close(self):
        self._closed.set()
        while self._thread.is_alive():
            with suppress(OSError):
                self._connection.socket.shutdown(socket.SHUT_RDWR)
            self._thread.join(0.1)

    def _subscribe(self):
        self._connection = Connection(self._address, msg_timeout=5000, **self._identity)
        self._connection.call(self._subscription)
        self._connection.socket.sendall(b"RDY 2500\n")

    def _run(self):
        while not self._closed.is_set():
            with suppress(OSError, NsqError), self._connection:
                while True:
                    self._record(self._connection.read())
            if not self._closed.wait(0.05):
                with suppress(OSError, NsqError):
                    self._subscribe()

    def _record(self, frames):
        now = time.time_ns()
        finished = []
        with self._arrived:
            for kind, data in frames:
                if kind == MESSAGE:
                    timestamp, message_id = struct.unpack_from(">q2x16s", data)
                    finished.append(b"FIN %b\n" % message_id)
                    if (key := data[:8] + message_id) not in self._seen:
                        self._seen.add(key)
                        self.messages.append(Message(now, timestamp, data[26:]))
            if len(self.messages) >= self._wanted:
                self._arrived.notify_all()
        self._connection.socket.sendall(b"".join(finished))
