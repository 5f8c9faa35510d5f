"""A small in-memory nsqd on loopback, for development and tests. It keeps nothing on disk."""

import asyncio
import itertools
import json
import struct
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from nsq import protocol
from tornado import httpserver, httputil, netutil, web

from ..bus.config import BusConfig
from ..bus.limits import valid_name
from ..settings import host_and_port
from .queues import Channel, Message, Topic

HOST = "127.0.0.1"
MAX_RDY = 2500


class _Refused(Exception):
    """One of nsqd's fatal errors: the client is told, and disconnected."""


class StandIn:
    """Speaks NSQ's TCP protocol, and a little of its HTTP API. `clock` gives nanoseconds.

    If `bounded`, old messages that nobody is reading are dropped, so it can run for ever.
    """

    def __init__(self, clock: Callable[[], int] = time.time_ns, bounded: bool = False) -> None:
        self._bounded = bounded
        #: Called with the topic and body of each message published.
        self.on_publish: Callable[[str, bytes], None] | None = None
        self.tcp_port = self.http_port = 0
        self.clock = clock
        self._timestamp = 0
        self._start_time = int(time.time())
        self._ids = itertools.count(1)
        self.topics: dict[str, Topic] = defaultdict(Topic)
        self._clients: dict[_Client, asyncio.Task[None]] = {}

    async def start(self, tcp_port: int = 0, http_port: int = 0) -> None:
        """Listen on loopback. Port 0 picks a free one; a port in use raises OSError."""
        self._tcp = await asyncio.start_server(self._accept, HOST, tcp_port)
        try:
            sockets = netutil.bind_sockets(http_port, HOST)
        except OSError:
            self._tcp.close()
            raise
        routes = {"/ping": _Ping, "/pub": _Pub, "/stats": _Stats, "/channel/(un)?pause": _Pause}
        application = web.Application(
            [(path, handler, {"nsqd": self}) for path, handler in routes.items()],
            log_function=lambda handler: None,
        )
        self._http = httpserver.HTTPServer(application, max_body_size=BusConfig.max_body_size)
        self._http.add_sockets(sockets)
        self.tcp_port = self._tcp.sockets[0].getsockname()[1]
        self.http_port = sockets[0].getsockname()[1]

    async def close(self) -> None:
        self._tcp.close()
        self._http.stop()
        for client in self._clients:
            client.writer.transport.abort()
        await asyncio.gather(*self._clients.values(), self._http.close_all_connections())
        for topic in self.topics.values():
            for channel in topic.channels:
                for message_id in list(channel.out):
                    channel.take_back(message_id)

    def unfinished(self, topic: str) -> int:
        """Messages queued or in flight, over all of the topic's channels."""
        return sum(len(each.queue) + len(each.out) for each in self.topics[topic].channels)

    def stats(self, only_topic: str, only_channel: str) -> dict[str, Any]:
        topics = [
            {"topic_name": name, **topic.stats(only_channel)}
            for name, topic in sorted(self.topics.items())
            if only_topic in ("", name) and only_channel in ("", *topic.named)
        ]
        return {"start_time": self._start_time, "topics": topics}

    def publish(self, topic: str, bodies: list[bytes]) -> None:
        self.topics[topic].message_count += len(bodies)
        channels = self.topics[topic].channels
        for body in bodies:
            self._timestamp = max(self.clock(), self._timestamp + 1)
            message_id = b"%016x" % next(self._ids)
            for channel in channels:
                channel.queue.append(Message(self._timestamp, message_id, body))
            if self.on_publish:
                self.on_publish(topic, body)
        for channel in channels:
            channel.message_count += len(bodies)
            channel.deliver()
            if self._bounded:
                channel.trim()
        if self._bounded and topic.endswith("#ephemeral"):
            self.drop_unused(topic)

    def drop_unused(self, name: str) -> None:
        """An ephemeral topic goes with its last channel."""
        topic = self.topics[name]
        topic.drop_unused()
        if name.endswith("#ephemeral") and not topic.named:
            del self.topics[name]

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = _Client(self, reader, writer)
        task = self._clients[client] = asyncio.create_task(client.serve())
        task.add_done_callback(lambda task: self._clients.pop(client))


class _Client:
    """One TCP connection. What it has in flight when it ends returns only by timing out."""

    def __init__(
        self, nsqd: StandIn, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.nsqd, self.reader, self.writer = nsqd, reader, writer
        self.channel: Channel | None = None
        self.ready = self.in_flight = 0
        self.msg_timeout = 60.0
        self._client_id = self._user_agent = ""
        self._connected_at = int(time.time())
        self._message_count = self._finish_count = 0
        self._closing = False
        self._heard = time.monotonic()
        self._heartbeat = asyncio.create_task(self._beat(30))

    async def serve(self) -> None:
        try:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError):
                if await self.reader.readexactly(4) != protocol.MAGIC_V2:
                    raise _Refused("E_BAD_PROTOCOL")
                while True:
                    line = await self.reader.readuntil(b"\n")
                    self._heard = time.monotonic()
                    await self._obey(*line.decode(errors="replace").rstrip("\r\n").split(" "))
        except _Refused as error:
            self.send(str(error).encode(), protocol.FRAME_TYPE_ERROR)
        finally:
            self._heartbeat.cancel()
            if self.channel:
                self.channel.clients.remove(self)
                self.nsqd.drop_unused(self._topic)
            self.writer.close()

    def send(self, content: bytes, kind: int = protocol.FRAME_TYPE_RESPONSE) -> None:
        self._message_count += kind == protocol.FRAME_TYPE_MESSAGE
        if not self.writer.is_closing():
            self.writer.write(struct.pack(">ii", len(content) + 4, kind) + content)

    def stats(self) -> dict[str, Any]:
        return {
            "client_id": self._client_id,
            "user_agent": self._user_agent,
            "remote_address": host_and_port(self.writer.get_extra_info("peername")),
            "connect_ts": self._connected_at,
            "ready_count": self.ready,
            "in_flight_count": self.in_flight,
            "message_count": self._message_count,
            "finish_count": self._finish_count,
        }

    async def _beat(self, interval: float) -> None:
        while interval > 0:
            await asyncio.sleep(interval)
            self.send(b"_heartbeat_")
            # Unlike nsqd, judge after a heartbeat: a client may share our loop, and its pauses.
            if time.monotonic() - self._heard > 2 * interval:
                await asyncio.sleep(interval / 4)
                if time.monotonic() - self._heard > 2 * interval:
                    self.writer.transport.abort()

    async def _obey(self, verb: str, *words: str) -> None:
        channel = self.channel
        match verb, *words:
            case ("NOP",):
                pass
            case ("IDENTIFY",) if not channel:
                await self._identify()
            case "PUB", topic:
                _check_name(topic, "topic", "E_BAD_TOPIC PUB")
                self.nsqd.publish(topic, [await self._read_message(verb)])
                self.send(b"OK")
            case "MPUB", topic:
                _check_name(topic, "topic", "E_BAD_TOPIC MPUB")
                await self._read_size("E_BAD_BODY MPUB body", BusConfig.max_body_size)
                count = await self._read_size("E_BAD_BODY MPUB count", BusConfig.max_body_size // 5)
                self.nsqd.publish(topic, [await self._read_message(verb) for _ in range(count)])
                self.send(b"OK")
            case "SUB", topic, name if not channel:
                _check_name(topic, "topic", "E_BAD_TOPIC SUB")
                _check_name(name, "channel", "E_BAD_CHANNEL SUB")
                self._topic = topic
                self.channel = self.nsqd.topics[topic].channel(name)
                self.channel.clients.append(self)
                self.send(b"OK")
            case "RDY", number if channel and number.isdecimal() and int(number) <= MAX_RDY:
                self.ready = 0 if self._closing else int(number)
                channel.deliver()
            case ("FIN" | "TOUCH", message_id) if channel:
                self._answer(channel, verb, message_id.encode())
            case "REQ", message_id, delay if channel and delay.isdecimal():
                self._answer(channel, verb, message_id.encode(), int(delay) / 1000)
            case ("CLS",) if channel and not self._closing:
                self._closing, self.ready = True, 0
                self.send(b"CLOSE_WAIT")
            case _:
                raise _Refused(f"E_INVALID cannot {verb} with these arguments in current state")

    def _answer(self, channel: Channel, verb: str, message_id: bytes, delay: float = 0) -> None:
        if message_id not in channel.out or channel.out[message_id][1] is not self:
            error = f"E_{verb}_FAILED {verb} {message_id.decode()} failed ID not in flight"
            self.send(error.encode(), protocol.FRAME_TYPE_ERROR)
            return
        message = channel.take_back(message_id)
        if verb == "TOUCH":
            channel.lend(message, self, self.msg_timeout)
        elif verb == "FIN":
            self._finish_count += 1
        else:
            channel.requeue_count += 1
            if delay:
                channel.lend(message, None, delay)
            else:
                channel.queue.append(message)
        channel.deliver()

    async def _identify(self) -> None:
        size = await self._read_size("E_BAD_BODY IDENTIFY body", BusConfig.max_body_size)
        try:
            wishes = json.loads(await self.reader.readexactly(size))
            self._client_id = wishes.get("client_id", "")
            self._user_agent = wishes.get("user_agent", "")
            self.msg_timeout = (wishes.get("msg_timeout") or 60_000) / 1000
            interval = (wishes.get("heartbeat_interval") or 30_000) / 1000
        except (ValueError, TypeError, AttributeError):
            raise _Refused("E_BAD_BODY IDENTIFY failed to decode JSON body") from None
        self._heartbeat.cancel()
        self._heartbeat = asyncio.create_task(self._beat(interval))
        offer = {"max_rdy_count": MAX_RDY, "version": "stand-in", "tls_v1": False}
        self.send(json.dumps(offer).encode() if wishes.get("feature_negotiation") else b"OK")

    async def _read_message(self, verb: str) -> bytes:
        size = await self._read_size(f"E_BAD_MESSAGE {verb} message", BusConfig.max_msg_size)
        return await self.reader.readexactly(size)

    async def _read_size(self, error: str, limit: int) -> int:
        size = int.from_bytes(await self.reader.readexactly(4), signed=True)
        if size <= 0:
            raise _Refused(f"{error} has invalid size {size}")
        if size > limit:
            raise _Refused(f"{error} too big {size} > {limit}")
        return size


def _check_name(name: str, kind: str, error: str) -> None:
    if not valid_name(name):
        raise _Refused(f"{error} {kind} name {json.dumps(name)} is not valid")


class _Handler(web.RequestHandler):
    def initialize(self, nsqd: StandIn) -> None:
        self._nsqd = nsqd
        self.set_header("Date", httputil.format_timestamp(nsqd.clock() / 1e9))

    def _topic_and_channel(self) -> tuple[str, str]:
        return self.get_query_argument("topic", ""), self.get_query_argument("channel", "")

    def _refuse(self, status: int, code: str) -> None:
        self.set_status(status)
        self.write({"message": code})


class _Ping(_Handler):
    def get(self) -> None:
        self.write("OK")


class _Stats(_Handler):
    """Always JSON, and only the fields that say where the messages are."""

    def get(self) -> None:
        self.write(self._nsqd.stats(*self._topic_and_channel()))


class _Pause(_Handler):
    def post(self, undo: str | None) -> None:
        topic, name = self._topic_and_channel()
        if topic not in self._nsqd.topics:
            self._refuse(404, "TOPIC_NOT_FOUND")
        elif channel := self._nsqd.topics[topic].named.get(name):
            channel.paused = not undo
            channel.deliver()
        else:
            self._refuse(404, "CHANNEL_NOT_FOUND")


@web.stream_request_body  # or tornado would parse what curl sends as a form
class _Pub(_Handler):
    def prepare(self) -> None:
        self._body = bytearray()

    def data_received(self, chunk: bytes) -> None:
        self._body += chunk

    def post(self) -> None:
        topic = self.get_query_argument("topic", None, strip=False)
        if len(self._body) > BusConfig.max_msg_size:
            self._refuse(413, "MSG_TOO_BIG")
        elif not self._body:
            self._refuse(400, "MSG_EMPTY")
        elif topic is None:
            self._refuse(400, "MISSING_ARG_TOPIC")
        elif not valid_name(topic):
            self._refuse(400, "INVALID_TOPIC")
        else:
            self._nsqd.publish(topic, [bytes(self._body)])
            self.write("OK")
