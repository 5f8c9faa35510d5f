"""What only PostgreSQL could get wrong: plans, old snapshots, poolers and logins."""

import asyncio
import re
import shutil
import tempfile
from base64 import b64encode
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from nsq_scheduler.errors import Contended, Misconfigured
from nsq_scheduler.settings import Settings
from nsq_scheduler.store.store import Store
from tests.conftest import need, unique_name
from tests.engine.conftest import sql, start
from tests.faults.tools import database_name
from tests.support.certs import Authority
from tests.support.postgres import PgBouncer
from tests.support.process import find_program
from tests.support.waiting import until_async

pytestmark = pytest.mark.parametrize("store_kind", ["postgresql"])
TIMERS = 20_000
DUE_AT = 5


@asynccontextmanager
async def opened(url, **settings):
    store = Store(Settings(sql_url=url, **settings))
    try:
        await store.open()
        yield store
    finally:
        await store.close()


async def fill(store):
    rows = [(n, b"%d" % n, 0, DUE_AT, b"\1\0") for n in range(1, TIMERS + 1)]
    columns = ("serial", "id", "lane", "at", "short_record")
    await store.transact(lambda s: s.sql.insert(store.tables.timers, rows, columns=columns))


@pytest.mark.parametrize("statistics", ["none", "of an emptied table"])
async def test_plans_read_few_rows_whatever_the_statistics(store, postgres, sql_url, statistics):
    await sql(store, "ALTER TABLE scheduler SET (autovacuum_enabled = false)")
    if statistics != "none":
        await fill(store)
        for statement in ("DELETE FROM scheduler", "VACUUM ANALYZE scheduler"):
            postgres.query(statement, database=database_name(sql_url))
    await fill(store)
    pages = (
        "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class"
        " WHERE relname IN ('scheduler', 'scheduler_pkey', 'scheduler_id', 'scheduler_turn')"
    )

    async def work(session):
        [(before,)] = await session.sql.rows(pages)
        claimed, _ = await session.timers.claim((DUE_AT, TIMERS - 10), DUE_AT, 2)
        await session.timers.try_lock([b"77", b"19000"])
        await session.timers.postpone(b"19999", 9)
        await session.sql.delete(store.tables.timers, [(15_000,), (16_000,)])
        [(after,)] = await session.sql.rows(pages)
        return len(claimed), after - before

    claimed, pages_read = await store.transact(work)
    assert claimed == 2 and 0 < pages_read < 70


async def test_an_old_open_transaction_does_not_stop_firing(node, postgres, sql_url):
    with postgres.connect(database_name(sql_url)) as dump:
        dump.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        dump.execute("SELECT pg_current_xact_id(), count(*) FROM scheduler")
        for batch in range(3):
            await node.send([start(f"{batch}-{n}", {"after": "1h"}) for n in range(1000)])
            assert len(await node.advance(3_600_010)) == 1000


async def test_a_start_for_an_id_that_exists_leaves_no_error_in_the_log(node, postgres):
    before = len(postgres.log)
    for _ in range(2):
        assert await node.send(start("again", {"after": "1h"})) == ["applied"]
    assert node.engine.store.retries == 1
    assert "duplicate key" not in postgres.log[before:]


async def test_an_uncommitted_insert_holds_up_no_other_start(node, postgres, sql_url):
    with postgres.connect(database_name(sql_url)) as other:
        other.execute("BEGIN; INSERT INTO scheduler VALUES (1, 't1', 0, 0, 'xx')")
        await node.send(*(start(f"t{n}", {"after": 0}) for n in range(3)))
        await until_async(lambda: len(node.fires) == 2)
        other.execute("ROLLBACK")
    await until_async(lambda: len(node.fires) == 3)


async def test_an_insert_that_fails_leaves_no_payload_in_the_log(store, postgres):
    before, payload = len(postgres.log), b"a private payload!"

    async def write(session):
        await session.sql.insert(store.tables.long_records, [(1, payload)])

    await store.transact(write)
    with pytest.raises(Contended):
        await store.transact(write, retry=False)
    log = postgres.log[before:]
    assert "INSERT INTO scheduler_long_records" in log
    assert payload.hex() not in log and b64encode(payload).decode() not in log


async def test_an_update_that_fails_leaves_no_payload_in_the_log(store, postgres, sql_url):
    before, payload = len(postgres.log), b"a private payload!"
    with postgres.connect(database_name(sql_url)) as other, pytest.raises(Contended):
        other.execute("BEGIN; LOCK scheduler_runs")
        await store.transact(lambda session: session.runs.set_payload([1], payload))
    log = postgres.log[before:]
    assert "UPDATE scheduler_runs" in log and payload.hex() not in log


async def test_a_command_by_tag_is_not_passed_by_later_starts(store):
    order = []

    async def lock(name, shared, hold=None):
        async def work(session):
            await (session.tags.lock_shared() if shared else session.tags.lock_exclusive())
            await session.flush()
            order.append(name)
            if hold:
                await hold.wait()

        await store.transact(work, urgent=True)

    release, locks = asyncio.Event(), "SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"
    async with asyncio.TaskGroup() as group:
        steps = ("first", True, release), ("by tag", False), ("later", True)
        for number, step in enumerate(steps, 1):
            group.create_task(lock(*step))
            while len(await sql(store, locks)) < number and "later" not in order:
                pass
        release.set()
    assert order == ["first", "by tag", "later"]


async def test_nothing_is_left_on_a_poolers_connection(postgres, sql_url, tmp_path):
    need("pgbouncer", find_program("pgbouncer"))
    name = database_name(sql_url)
    state = (
        "SELECT name, setting FROM pg_settings UNION SELECT name, '' FROM pg_prepared_statements"
        " UNION SELECT locktype, '' FROM pg_locks WHERE locktype = 'advisory' ORDER BY 1"
    )
    with PgBouncer(tmp_path, postgres) as pooler:
        before = pooler.query(state, database=name)
        async with opened(pooler.url(name)) as store:
            for _ in range(6):  # The driver would prepare a statement by then.
                await store.transact(lambda session: session.tags.lock_shared())
            assert pooler.query(state, database=name) == before


async def test_a_missing_database_is_created(database_server):
    name = unique_name()
    async with opened(database_server.url(name), sql_table="Timers") as store:
        await store.transact(lambda session: session.tags.lock_exclusive())
    database_server.drop(name)


async def test_a_login_that_cannot_work_is_a_wrong_setting(sql_url, tmp_path):
    for url, settings, words in [
        (sql_url.replace("tester", "nobody"), {}, "check the user and password"),
        (sql_url + "?sslmod=require", {}, 'invalid connection option "sslmod"'),
        (sql_url, {"sql_ca": str(Authority(tmp_path).cert)}, "does not support SSL"),
        ("oracle://tester@127.0.0.1/timers", {}, "oracle is not supported"),
    ]:
        with pytest.raises(Misconfigured, match=re.escape(words)):
            async with opened(url, **settings):
                pass


async def test_tls_checks_the_authority_and_the_name(postgres, sql_url, tmp_path):
    need("pgbouncer", find_program("pgbouncer"))
    right, wrong = Authority(tmp_path), Authority(tmp_path, "wrong")
    with tempfile.TemporaryDirectory() as public:  # PgBouncer cannot enter pytest's directories.
        Path(public).chmod(0o755)
        cert, key = (shutil.copy(each, public) for each in right.server(addresses=()))
        tls = f"client_tls_sslmode = require\nclient_tls_cert_file = {cert}\n"
        with PgBouncer(tmp_path, postgres, more=f"{tls}client_tls_key_file = {key}\n") as pooler:
            url = pooler.url(database_name(sql_url))
            async with opened(url, sql_ca=right.cert.read_text(), sql_verify_name=False):
                pass
            for ca, verify_name in ((right, True), (wrong, False)):
                with pytest.raises(Misconfigured, match="certificate"):
                    async with opened(url, sql_ca=str(ca.cert), sql_verify_name=verify_name):
                        pass
