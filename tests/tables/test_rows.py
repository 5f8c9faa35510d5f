"""What becomes of the rows of a command table, on each kind of database."""

import json
from contextlib import ExitStack
from datetime import datetime

import psycopg
import pytest
from sqlalchemy import make_url

from nsq_scheduler.errors import Misconfigured
from nsq_scheduler.settings_sources import make_settings
from nsq_scheduler.store.command_table import BATCH_BYTES, BATCH_ROWS, CommandTable, Refused
from nsq_scheduler.store.dialects.dialect import IDLE_TIMEOUT_SECONDS
from nsq_scheduler.store.watch.connect import database_at
from nsq_scheduler.store.watch.database import Unreadable
from tests.support.service import now_ms
from tests.support.waiting import until

from .conftest import cancel, ids, on_mysql, on_postgres, on_servers, on_sqlite


def timer(daemon, timer_id):
    return daemon.request("GET", f"/api/timers/{timer_id}")[1]


def epoch_ms(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def test_rows_apply_if_committed_and_a_bad_one_holds_up_no_other(table):
    service = table.service
    rejected = service.tap(f"{service.topic}.rejected")
    daemon = table.daemon()
    table.insert(undone := table.begin(), service.start("undone", {"after": 0}))
    undone.rollback()
    table.shop.run("INSERT INTO scheduler_commands (command) VALUES ('')")
    override = "'-infinity'" if table.shop.is_postgres else "'1000-01-01'"
    table.shop.run(
        f"INSERT INTO scheduler_commands (command, created_at) VALUES (?, {override})",
        (json.dumps(service.start("timeless", {"after": 0})),),
    )
    large = service.start("large", {"after": 0}, note="Köln 東京 🙂 100%")
    table.send(
        "{not json",
        " " * BATCH_BYTES + "[1]",
        [service.start("first", {"after": 0}), {"type": "strat"}],
        service.start("declared", {"after": "1h"}, if_exists="update"),
        json.dumps(large, ensure_ascii=False) + " " * 50_000,
    )
    assert ids(service.fires(2)) == ["first", "large"]
    table.wait_until_empty()
    assert timer(daemon, "large")["note"] == large["note"]
    causes = [json.dumps(message.json()["error"]) for message in rejected.wait(6)]
    for cause, count in {"valid JSON": 2, "4 MiB": 1, "strat": 1, "created_at": 1}.items():
        assert sum(cause in each for each in causes) == count, causes
    assert ids(service.fired_by(now_ms())) == ["first", "large"]
    assert '"via": "table"' in json.dumps(daemon.request("GET", "/api/timers/first/history")[1])


@on_servers
def test_open_transactions_hold_up_nothing_and_are_stamped_at_their_inserts(table):
    service, daemon = table.service, table.daemon()
    first, second = table.begin(), table.begin()
    second.cursor().execute("SELECT COUNT(*) FROM scheduler_commands")  # It begins here.
    table.insert(first, service.start("low-id", {"after": "1h"}))
    inserted_by = now_ms()
    table.send(service.start("paid", {"after": "1h"}), service.start("high-id", {"after": 0}))
    assert ids(service.fires(1)) == ["high-id"]
    table.wait_until_empty()

    not_before = now_ms()
    table.insert(second, cancel("paid"), service.start("later", {"after": "1h"}))
    second.commit()
    first.commit()
    table.wait_until_empty()
    assert timer(daemon, "paid")["state"] == "cancelled"
    assert epoch_ms(timer(daemon, "low-id")["next_at"]) - 3_600_000 <= inserted_by + 1
    assert epoch_ms(timer(daemon, "later")["next_at"]) - 3_600_000 >= not_before


def test_daemons_share_a_backlog_and_a_cancel_at_its_end_wins(table):
    service, count = table.service, BATCH_ROWS + 100
    replies = service.tap(reply_to := f"{service.topic}.answers")
    others = [service.start(str(n), {"after": "1h"}, reply_to=reply_to) for n in range(count)]
    table.send(service.start("paid", {"after": 0}), service.start("unpaid", {"after": 0}))
    table.send(*others, cancel("paid"))
    daemons = [table.daemon(wait=False) for _ in range(2)]
    service.fires(1, 60)  # One daemon may fire a later timer while the other is still at this one.
    assert ids(service.fired_by(now_ms())) == ["unpaid"]
    assert table.count() == 0
    daemons[0].wait_ready()
    assert daemons[0].request("GET", "/stats")[1]["timers"]["scheduled"] == count
    if not table.shop.is_sqlite:  # Which has no row locks.
        assert [message.json()["status"] for message in replies.wait(count)] == ["applied"] * count


@on_sqlite
def test_a_row_that_is_read_twice_changes_nothing(table):
    service, shop = table.service, table.shop
    nameless = service.start(None, {"after": 0})
    del nameless["id"]
    table.send(nameless, service.start("a", {"after": "1h"}), {"type": "trigger", "id": "a"})
    shop.run("CREATE TABLE copy AS SELECT * FROM scheduler_commands")
    daemon = table.daemon()
    fires = service.fires(2)
    table.wait_until_empty()
    before = timer(daemon, "a")
    shop.run("INSERT INTO scheduler_commands SELECT * FROM copy")
    table.wait_until_empty()
    assert (service.fired_by(now_ms()), timer(daemon, "a")) == (fires, before)


@on_postgres
def test_a_database_whose_clock_is_an_hour_behind_fires_nothing_early(table):
    database = table.shop.url.rpartition("/")[2]
    for statement in (
        "DROP TABLE scheduler_commands",
        "CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql"
        " RETURN pg_catalog.clock_timestamp() - interval '1 hour'",
        f"ALTER DATABASE {database} SET search_path = public, pg_catalog",
        table.create,
    ):
        table.shop.run(statement)
    not_before = now_ms()
    table.send(table.service.start("a", {"after": "10m"}))
    inserted_by = now_ms()
    daemon = table.daemon()
    table.wait_until_empty()
    assert not_before <= epoch_ms(timer(daemon, "a")["next_at"]) - 600_000 < inserted_by + 5000
    until(lambda: "a clock is wrong" in daemon.log)


@on_postgres
def test_nothing_is_left_on_a_connection_of_pgbouncer(table, postgres, pgbouncer):
    url = table.shop.url.replace(f":{postgres.port}/", f":{pgbouncer.port}/")

    def session_state():
        with psycopg.connect(url) as application:
            views = ("pg_backend_pid()", "pg_settings", "pg_prepared_statements")
            return [application.execute(f"SELECT * FROM {view}").fetchall() for view in views]

    before = session_state()
    table.daemon(url=url)
    table.send(table.service.start("a", {"after": 0}))
    table.service.fires(1)
    assert session_state() == before


@on_servers
def test_a_batch_keeps_other_nodes_from_its_rows_and_no_sender_waits_for_it(table):
    reader = CommandTable(database_at(table.shop.url), "scheduler_commands")
    table.send("1", "2")
    first = reader.take()
    table.send("3")
    second = reader.take()
    assert [[row.command for row in x.rows] for x in (first, second)] == [[b"1", b"2"], [b"3"]]
    first.heartbeat()
    first.delete()
    for batch in (first, second):
        batch.release()
    reader.close()
    assert table.shop.run("SELECT command FROM scheduler_commands") == [("3",)]


@on_servers
def test_a_frozen_node_loses_its_rows_sooner_than_its_locks_in_the_store(table):
    reader = CommandTable(database_at(table.shop.url), "scheduler_commands")
    table.send("1")
    frozen = reader.take()

    def is_free():
        (batch := reader.take()).release()
        return batch.rows

    assert until(is_free, IDLE_TIMEOUT_SECONDS - 1) == frozen.rows
    with pytest.raises(Unreadable):
        frozen.delete()
    frozen.release()
    reader.close()


@on_mysql
def test_the_rights_that_the_manual_names_are_enough(table, mariadb):
    url = make_url(table.shop.url)
    user, name = url.database, f"{url.database}.scheduler_commands"
    mariadb.query(f"CREATE USER {user} IDENTIFIED BY 'secret'")
    table.service.keep(ExitStack()).callback(mariadb.query, f"DROP USER {user}")
    mariadb.query(f"GRANT SELECT ON {name} TO {user}")
    reader = CommandTable(database_at(url.set(username=user, password="secret")), name)
    with pytest.raises(Refused, match="denied"):
        reader.inspect()
    mariadb.query(f"GRANT DELETE ON {name} TO {user}")
    reader.inspect()
    reader.close()


def test_a_table_that_would_give_wrong_stamps_is_refused(table):
    right, wrong = {
        "postgresql": ("clock_timestamp()", "now()"),
        "mysql": ("(UTC_TIMESTAMP(6))", "CURRENT_TIMESTAMP(6)"),
        "sqlite": (" AUTOINCREMENT", ""),
    }[table.dialect]
    table.shop.run(table.create.replace(right, wrong).replace("scheduler_commands", "own"))
    reader = CommandTable(database_at(table.shop.url), "own")
    with pytest.raises(Refused, match=f"command-table-sql {table.dialect}"):
        reader.inspect()
    reader.close()


@on_sqlite
def test_check_consumes_nothing_and_run_due_takes_what_waits(table):
    table.send(table.service.start("a", {"after": 0}))
    entries = [{"url": table.shop.url}, {"url": table.shop.url, "table": "missing"}]
    check = table.service.daemon("check", "--json", wait=False, COMMAND_TABLE=entries)
    assert (check.wait(), table.count()) == (1, 1)
    found = json.loads(check.log)
    assert found["table 1"]["ok"] and "no such table: missing" in found["table 2"]["detail"]
    assert table.daemon("run-due", wait=False).wait() == 0
    assert (ids(table.service.fires(1)), table.count()) == (["a"], 0)


@on_sqlite
def test_a_daemon_on_anothers_topic_fails_the_check_and_takes_no_row(table, tmp_path):
    service, wrong = table.service, {"SQL_URL": f"sqlite:///{tmp_path}/other.db"}
    service.daemon()
    table.send(service.start("a", {"after": "1h"}))
    rightful = service.daemon("check", wait=False)
    for each in (table.daemon("check", wait=False, **wrong), table.daemon(wait=False, **wrong)):
        assert each.wait() == 2
        assert "SCHEDULER_TOPIC: another scheduler takes commands" in each.log
    assert (rightful.wait(), table.count()) == (0, 1)


def test_a_name_that_is_no_identifier_is_refused():
    entry = {"url": "sqlite:///shop.db", "table": "commands; DROP TABLE orders"}
    with pytest.raises(Misconfigured, match=r"COMMAND_TABLE.0.table: should be a table"):
        make_settings({"command_table": [entry]})
