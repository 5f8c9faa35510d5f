"""Our subscription on one nsqd: prompt when traffic is sparse, cheap under a backlog."""

import asyncio
from collections.abc import Callable

from nsq import protocol

from ..errors import Unavailable
from .config import Address, BusConfig
from .connection import OPEN_TIMEOUT_SECONDS, Connection
from .frames import Message
from .links import Link

EXPRESS_WINDOW = 100
BULK_WINDOW = 2500


class Subscription(Link):
    """Two connections that live and die together.

    Unbuffered output costs nsqd three writes a message, and buffered output can delay a cancel by
    250 ms. So the express connection is unbuffered, and has a small window (its RDY count). The
    bulk one is buffered, and has a window only while the express one is full. Setting a window to
    0 makes nsqd flush its buffer.
    """

    purpose = "subscribe"

    def __init__(
        self,
        address: Address,
        config: BusConfig,
        command: bytes,
        on_messages: Callable[[list[Message]], None],
    ) -> None:
        super().__init__(address, config)
        self._command = command
        self._on_messages = on_messages
        self.is_throttled = False
        self._pair: tuple[Connection, ...] = ()

    @property
    def connections(self) -> tuple[Connection, ...]:
        """The express and the bulk connection, or none."""
        return self._pair if self.connection else ()

    async def dial(self) -> Connection:
        express = Connection(self.address, self.config, self._on_messages)
        bulk = Connection(self.address, self.config, self._on_messages, buffered=True)
        express.lost.add_done_callback(lambda lost: bulk.close(lost.result()))
        bulk.lost.add_done_callback(lambda lost: express.close(lost.result()))
        try:
            for connection in (express, bulk):
                await connection.open()
                await connection.request([self._command], OPEN_TIMEOUT_SECONDS)
                if connection.lost.done():
                    raise Unavailable(connection.lost.result())
        except asyncio.CancelledError:
            express.close()
            raise
        self._pair = (express, bulk)
        return express

    def set_flow(self, wanted: bool) -> None:
        """Tell nsqd how much to send. Nothing is written unless that changes."""
        if self.connections:
            express, bulk = self.connections
            window = min(EXPRESS_WINDOW, express.max_rdy_count)
            backlog = express.in_flight >= window
            self.is_throttled = backlog or not wanted
            express.send_rdy(window if wanted else 0)
            bulk.send_rdy(min(BULK_WINDOW, bulk.max_rdy_count) if wanted and backlog else 0)

    async def leave(self, timeout: float) -> None:
        """Wait until nsqd has read all that we wrote, and has stopped sending."""
        goodbye = [b"CLS" + protocol.NL]
        await asyncio.gather(*(each.request(goodbye, timeout) for each in self.connections))
