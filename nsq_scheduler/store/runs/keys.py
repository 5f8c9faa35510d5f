"""Short numbers that stand for routes, keys and placements in the indexes. They are stored."""

from functools import lru_cache
from hashlib import blake2b

import msgspec

from ...model.runs.run import Route


@lru_cache(maxsize=4096)
def line_of(route: Route) -> int:
    return _number("line", *route)


@lru_cache(maxsize=4096)
def limiter_of(limit_key: str) -> int:
    return _number("gate", limit_key)  # The stored numbers were made with this label.


@lru_cache(maxsize=4096)
def placement_of(role: str, node: str) -> int:
    return _number("placement", role, node)


def _number(*parts: str | int) -> int:
    digest = blake2b(msgspec.msgpack.encode(parts), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
