"""Where the bus is, and how to speak to it."""

import secrets
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field

import structlog

Address = tuple[str, int]


@dataclass(frozen=True)
class BusConfig:
    """The sizes must not exceed nsqd's, which it does not tell its clients."""

    nsqd: tuple[Address, ...]
    #: Each is "host:port" or a URL.
    lookupd: tuple[str, ...] = ()
    #: The HTTP API of each of `nsqd`. A client that only sends commands needs none.
    http_urls: Mapping[Address, str] = field(default_factory=dict)
    #: Shown as the client's id in nsqadmin.
    node_name: str = ""
    #: Tells this process's connections from all others in nsqd's statistics.
    instance: str = field(default_factory=lambda: secrets.token_hex(4))
    #: Once set, an nsqd that does not pass this context's checks is never used.
    tls: ssl.SSLContext | None = None
    auth_secret: str | None = field(default=None, repr=False)
    max_msg_size: int = 1024 * 1024
    max_body_size: int = 5 * 1024 * 1024
    #: A client, in someone else's process, brings its own.
    log: structlog.typing.FilteringBoundLogger = field(default_factory=structlog.get_logger)
