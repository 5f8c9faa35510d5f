"""`check` finds out whether the server ends a silent transaction."""

import pytest

from nsq_scheduler.errors import Misconfigured
from nsq_scheduler.settings import Settings
from nsq_scheduler.store import store
from tests.faults.tools import through
from tests.support.proxy import Proxy


class IgnoresTimeouts(Proxy):
    """As ProxySQL does. The setting becomes a variable of no meaning."""

    def _pump(self, source, sink):
        class Rewriting:
            def recv(self, size):
                return source.recv(size).replace(b"SESSION wait_timeout", b"@ignored_the_timeout")

        super()._pump(Rewriting(), sink)


async def check_release(url):
    database = store.Store(Settings(sql_url=url))
    try:
        await database.probe()
    finally:
        await database.close()


@pytest.mark.parametrize("store_kind", ["mariadb", "pgbouncer"])
async def test_a_silent_transaction_is_ended(server_url):
    await check_release(server_url)


async def test_a_proxy_that_ignores_the_timeout_is_found_out(mariadb, mysql_url, monkeypatch):
    monkeypatch.setattr(store, "IDLE_TIMEOUT_SECONDS", -2)  # No second, longer silence.
    with IgnoresTimeouts(mariadb.port) as proxy, pytest.raises(Misconfigured, match="frozen node"):
        await check_release(through(proxy, mysql_url))
