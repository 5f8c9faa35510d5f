"""Reads an nsqd's statistics for our channel, and makes sure that they are that nsqd's."""

from contextlib import closing

from nsq import protocol

from ..errors import Misconfigured, Unavailable
from ..settings import host_and_port
from .config import Address, BusConfig
from .connection import OPEN_TIMEOUT_SECONDS, Connection, user_agent
from .http_api import TIMEOUT_SECONDS, Closed, HttpApi
from .reading import Reading, parse_reading


class NotListed(Unavailable):
    """An nsqd answered, but it is another one, or we are not subscribed to it just now."""


class Statistics:
    def __init__(self, config: BusConfig, http: HttpApi, topic: str, channel: str) -> None:
        self._config, self._http, self._topic, self._channel = config, http, topic, channel
        self._path = f"/stats?format=json&topic={topic}&channel={channel}&include_mem=false"

    async def read(self, address: Address, url: str, timeout: float = TIMEOUT_SECONDS) -> Reading:
        """Raises Unavailable, or its kinds Closed and NotListed."""
        try:
            answer = await self._http.get(url, self._path, timeout)
            if answer.status != 200:
                raise Unavailable(f"the answer has status {answer.status}")
            reading = parse_reading(answer.body, self._topic, self._channel)
        except (Unavailable, ValueError) as error:
            kind = Closed if isinstance(error, Closed) else Unavailable
            raise kind(f"cannot read the statistics at {url}: {error}") from None
        if reading and self._lists_us(reading, address):
            return reading
        raise NotListed(f"the statistics at {url} do not list our connection")

    async def check(self, address: Address, url: str) -> Reading:
        """Subscribe, take no message, and read once. Raises Unavailable or Misconfigured."""
        name, command = host_and_port(address), protocol.subscribe(self._topic, self._channel)
        with closing(Connection(address, self._config)) as connection:
            await connection.open()
            await connection.request([command], OPEN_TIMEOUT_SECONDS)
            if connection.lost.done():
                kind = Misconfigured if connection.hung_up else Unavailable
                raise kind(f"nsqd {name}: {connection.lost.result()}")
            try:
                return await self.read(address, url)
            except Unavailable as error:
                kind = Misconfigured if isinstance(error, NotListed) else Unavailable
                is_named = address in self._config.nsqd
                origin = "NSQD_HTTP_ADDRESSES" if is_named else "its --broadcast-http-port"
                raise kind(f"nsqd {name}: {error} (is {origin} right?)") from None

    def _lists_us(self, reading: Reading, address: Address) -> bool:
        ours = user_agent(self._config, address)
        return any(client.user_agent == ours for client in reading.channel.clients)
