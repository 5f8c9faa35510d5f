"""Keeps `http` actions away from the daemon's own host and link, unless HTTP_ALLOW lists them."""

import re
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network

from ...errors import Misconfigured

#: A host name or IPv4 address, after IDNA encoding.
HOST_NAME = re.compile(r"(?=.{1,253}$)([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
REFUSED = "loopback and link-local addresses are refused unless HTTP_ALLOW lists them"

#: IPv6 addresses that end in the IPv4 address which they reach: mapped, compatible and NAT64.
_CARRY_IPV4 = [IPv6Network(prefix) for prefix in ("::ffff:0:0/96", "::/96", "64:ff9b::/96")]


class Guard:
    def __init__(self, allowed: tuple[str, ...]) -> None:
        self.may_name = lru_cache(maxsize=1024)(self._may_name)
        self._networks = []
        self._names = set()
        for entry in allowed:
            try:
                self._networks.append(ip_network(entry.strip("[]"), strict=False))
            except ValueError:
                if not HOST_NAME.fullmatch(entry.lower()):
                    raise Misconfigured(
                        f"HTTP_ALLOW: {entry!r} is not a host or a CIDR (give no scheme or port)"
                    ) from None
                self._names.add(entry.lower().rstrip("."))

    def trusts(self, host: str) -> bool:
        """Whether this name is listed, and so may resolve to anything."""
        return host.rstrip(".") in self._names

    def lists(self, host: str) -> bool:
        """Whether this is an address in a listed network, or `localhost` with loopback listed."""
        try:
            reached = _reached_by(ip_address(host))
        except ValueError:
            return host.rstrip(".") == "localhost" and self.may_name(host)
        return any(reached in network for network in self._networks)

    def may_dial(self, address: str) -> bool:
        reached = _reached_by(ip_address(address))
        if not (reached.is_loopback or reached.is_link_local):
            return True
        return any(reached in network for network in self._networks)

    def _may_name(self, host: str) -> bool:
        """False if the host is sure to be refused. What a name resolves to is not known yet."""
        with suppress(ValueError):
            return self.may_dial(host)
        if host.rstrip(".") == "localhost":
            return self.trusts(host) or self.may_dial("127.0.0.1") or self.may_dial("::1")
        return True


guard_for = lru_cache(maxsize=1)(Guard)


def _reached_by(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if isinstance(address, IPv6Address):
        if int(address) <= 1:
            return IPv6Address("::1")
        if any(address in prefix for prefix in _CARRY_IPV4):
            address = IPv4Address(address.packed[-4:])
        else:
            address = address.sixtofour or address
    # Connecting to the unspecified address connects to this host.
    return IPv4Address("127.0.0.1") if address.is_unspecified else address
