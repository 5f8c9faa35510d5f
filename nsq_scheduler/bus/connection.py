"""One connection to nsqd: pynsq's handshake over an asyncio transport."""

import asyncio
import os
import ssl
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import nsq
from nsq import event, protocol

from .. import __version__
from ..errors import Unavailable
from ..settings import host_and_port
from .config import Address, BusConfig
from .frames import FrameReader, Message

OPEN_TIMEOUT_SECONDS = 2.0
HEARTBEAT_SECONDS = 1
SILENCE_LIMIT_SECONDS = 3.0
#: Short, because after a crash every timer waits for the messages that the node held.
MESSAGE_TIMEOUT_SECONDS = 2.0
#: If our own loop was blocked, what nsqd sent meanwhile is read within this time.
SECOND_LOOK_SECONDS = 0.05

_TOO_SLOW = "no answer in time"
#: These mean that we answered for a message that had timed out. Others end the connection.
_HARMLESS = (b"E_FIN_FAILED", b"E_REQ_FAILED", b"E_TOUCH_FAILED")


@dataclass
class Request:
    """Pipelined commands. `done` is set when all are confirmed or the connection is lost."""

    commands: int
    done: asyncio.Future[None]
    confirmed: int = 0
    #: Whether this was the oldest unanswered request when the connection was lost.
    was_first: bool = False


class Connection(nsq.AsyncConn, asyncio.Protocol):  # type: ignore[misc]
    """pynsq negotiates IDENTIFY, TLS and AUTH; the reading and writing are replaced.

    Its own stream resolves names by blocking, takes no SSLContext and reads a frame at a time.
    A connection is used once: when `lost` is set, make another.
    """

    def __init__(
        self,
        address: Address,
        config: BusConfig,
        on_messages: Callable[[list[Message]], None] = lambda messages: None,
        *,
        buffered: bool = False,
    ) -> None:
        super().__init__(
            *address,
            heartbeat_interval=HEARTBEAT_SECONDS,
            msg_timeout=MESSAGE_TIMEOUT_SECONDS,
            tls_v1=config.tls is not None,
            auth_secret=config.auth_secret,
            user_agent=user_agent(config, address),
        )
        self.address = address
        self._config = config
        self._on_messages = on_messages
        self._buffered = buffered
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport | None = None
        self._frames = FrameReader(self)
        self._requests: deque[Request] = deque()
        self._unsent: list[bytes] = []
        self._unanswered = 0
        self._handshake: asyncio.Future[None] = self._loop.create_future()
        self._upgrade: asyncio.Task[None] | None = None
        self._during_upgrade: list[bytes] | None = None
        self._watchdog: asyncio.TimerHandle | None = None
        #: Set when the connection ends, to the cause.
        self.lost: asyncio.Future[str] = self._loop.create_future()
        #: nsqd hung up on a command, which is how it refuses one.
        self.hung_up = False
        self.last_heard = time.monotonic()
        self.on(event.IDENTIFY, self._introduce)
        self.on(event.IDENTIFY_RESPONSE, self._check_offer)
        self.on(event.READY, lambda conn: _resolve(self._handshake))

    async def open(self) -> None:
        """Connect and shake hands, or raise Unavailable with the cause."""
        try:
            async with asyncio.timeout(OPEN_TIMEOUT_SECONDS):
                await self._loop.create_connection(lambda: self, self.host, self.port)
                await self._handshake
        except (OSError, UnicodeError, OverflowError) as error:
            self.close(describe(error))
        except asyncio.CancelledError:
            self.close()
            raise
        if self.lost.done():
            raise Unavailable(self.lost.result())
        self._watch()

    def close(self, cause: str = "closed") -> None:
        """Drop the connection, with whatever is still unsent. The first cause stands."""
        if self.lost.done():
            return
        self.lost.set_result(cause)
        for pending in (self._watchdog, self._upgrade):
            if pending:
                pending.cancel()
        if self._transport:
            self._transport.abort()
            self._transport = None
        _resolve(self._handshake)
        if self._requests:
            self._requests[0].was_first = True
        while self._requests:
            _resolve(self._requests.popleft().done)

    def send(self, data: bytes) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(data)

    async def request(self, commands: list[bytes], timeout: float) -> Request:
        """Send commands that nsqd answers. If it takes too long, close the connection."""
        request = Request(len(commands), self._loop.create_future())
        if self.lost.done():
            return request
        self._requests.append(request)
        self._unsent += commands
        self._send_round()
        deadline: asyncio.TimerHandle

        def look_again() -> None:
            nonlocal deadline
            deadline = self._loop.call_later(SECOND_LOOK_SECONDS, self.close, _TOO_SLOW)

        deadline = self._loop.call_later(timeout - SECOND_LOOK_SECONDS, look_again)
        try:
            await request.done
        finally:
            deadline.cancel()
        return request

    # Called by asyncio.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if self.lost.done():
            transport.close()
            return
        self._transport = cast(asyncio.Transport, transport)
        # An nsqd that insists on TLS says so only when asked for something other than IDENTIFY.
        self.send(protocol.MAGIC_V2 + (b"" if self.tls_v1 else protocol.nop()))
        self._on_connect()

    def connection_lost(self, error: Exception | None) -> None:
        if self._during_upgrade is None:  # otherwise the upgrade reports a better cause
            self._hang_up(describe(error) if error else "closed by nsqd")

    def data_received(self, data: bytes) -> None:
        self.last_heard = time.monotonic()
        if self._during_upgrade is not None:
            self._during_upgrade.append(data)
            return
        try:
            messages, others = self._frames.read(data)
            for kind, content in others:
                self._on_frame(kind, content)
        except (ValueError, Unavailable) as error:
            self.close(str(error))
            return
        if messages and not self.lost.done():
            self._on_messages(messages)

    # Called by pynsq during the handshake.

    def _introduce(self, conn: "Connection", data: dict[str, Any]) -> None:
        data["client_id"] = self._config.node_name or data["client_id"]
        # To nsqd, 0 means its own default and -1 means none.
        data["output_buffer_size"] = 0 if self._buffered else -1
        data["output_buffer_timeout"] = 0

    def _on_identify_response(self, data: bytes, **kwargs: object) -> None:
        if not data.startswith(b"{"):  # pynsq would take a bare OK as leave to skip TLS
            raise Unavailable("the server does not negotiate features as nsqd does")
        super()._on_identify_response(data, **kwargs)

    def _check_offer(self, conn: "Connection", data: dict[str, Any]) -> None:
        if self.tls_v1 and not data.get("tls_v1"):
            raise Unavailable("TLS is required, but this nsqd does not offer it")
        if data.get("auth_required") and not self.auth_secret:
            raise Unavailable("this nsqd requires an auth secret, and none is set")

    def upgrade_to_tls(self, options: object = None) -> None:
        # Nothing more is read as plaintext, and nothing is answered until TLS is in place.
        assert self._transport and self._config.tls
        self._transport.pause_reading()
        self._frames = FrameReader(self)
        self._during_upgrade = []
        self._upgrade = self._loop.create_task(self._start_tls(self._transport, self._config.tls))

    async def _start_tls(self, plain: asyncio.Transport, context: ssl.SSLContext) -> None:
        try:
            self._transport = await self._loop.start_tls(
                plain, self, context, server_hostname=self.host
            )
        except (OSError, RuntimeError) as error:
            self.close(f"TLS failed: {describe(error)}")
            return
        early, self._during_upgrade = self._during_upgrade, None
        self.data_received(b"".join(early or ()))

    def _on_frame(self, kind: int, content: bytes) -> None:
        if self._during_upgrade is not None:
            raise Unavailable("the server sent plaintext after agreeing to TLS")
        if kind == protocol.FRAME_TYPE_ERROR:
            if not content.startswith(_HARMLESS):
                self._hang_up(content.decode(errors="replace"))
        elif content == b"_heartbeat_":
            self.send(protocol.nop())
        elif self._requests:
            request = self._requests[0]
            request.confirmed += 1
            if request.confirmed == request.commands:
                _resolve(self._requests.popleft().done)
            self._unanswered -= 1
            self._send_round()
        elif not self._handshake.done():
            self.trigger(event.RESPONSE, conn=self, data=content)

    def _send_round(self) -> None:
        # Wait for the answers that are due. If nsqd has hung up on an earlier command, a write
        # resets the socket and loses the unread OKs, so confirmed messages would be sent again.
        if self._unsent and not self._unanswered:
            commands, self._unsent = self._unsent, []
            self._unanswered = len(commands)
            self.send(b"".join(commands))

    def _hang_up(self, cause: str) -> None:
        self.hung_up |= bool(self._requests)
        self.close(cause)

    def _watch(self, suspected: bool = False) -> None:
        left = self.last_heard + SILENCE_LIMIT_SECONDS - time.monotonic()
        if left <= 0 and suspected:
            self.close(f"silent for {SILENCE_LIMIT_SECONDS:g} s")
        else:
            self._watchdog = self._loop.call_later(
                max(left, SECOND_LOOK_SECONDS), self._watch, left <= 0
            )


def user_agent(config: BusConfig, address: Address) -> str:
    """Differs for each process and each nsqd, so statistics that list it are that nsqd's."""
    versions = f"nsq_scheduler/{__version__} pynsq/{nsq.__version__}"
    return f"{versions} ({config.instance} to {host_and_port(address)})"


def instance_of(user_agent: str) -> str:
    return user_agent.partition("(")[2].partition(" ")[0]


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


def describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return _TOO_SLOW
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error) or "closed by nsqd"
