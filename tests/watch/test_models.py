"""Models with `scheduled_properties`, and watches that are set up wrongly."""

import sys
from textwrap import indent

import pytest

from nsq_scheduler.engine.engine import Engine
from nsq_scheduler.errors import Misconfigured
from nsq_scheduler.settings import Settings
from tests.support.service import now_ms
from tests.support.waiting import until

from .conftest import FUTURE, PAST, spell

HEADER = """
import asyncio, os, threading
from datetime import datetime
from sqlalchemy import String
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, object_session

class Base(DeclarativeBase):
    scheduler_url = os.environ.get("SHOP_URL")
    scheduler_timezone = "europe/berlin"

class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    expires_at: Mapped[datetime | None] = mapped_column("due")
    scheduled_properties = ["expires_at"]
"""

MODELS = (
    HEADER
    + """
    def on_scheduler_event(self, name, value):
        assert threading.current_thread() is not threading.main_thread()
        note(f"{self.id} {name} {value!r}")
        if self.id == 2:
            raise ValueError("out of stock")
        if self.id == 4 and not os.path.exists("crashed"):
            open("crashed", "w").close()
            os._exit(9)
        self.expires_at = None
        object_session(self).commit()

class Coupon(Base):
    __tablename__ = "coupons"
    code: Mapped[str] = mapped_column(String(9), primary_key=True)
    due: Mapped[datetime]
    scheduled_properties = ["due"]

    async def on_scheduler_event(self, name, value):
        await asyncio.sleep(0)
        note(f"{self.code} {name}")

def note(line):
    with open("calls", "a") as file:
        print(line, file=file)
"""
)


@pytest.fixture
def calls(tmp_path):
    (tmp_path / "shop_models.py").write_text(MODELS)
    (tmp_path / "calls").touch()
    return lambda: sorted((tmp_path / "calls").read_text().splitlines())


def test_methods_are_called_and_failures_announced(shop, calls):
    shop.create((1, PAST), (2, PAST), (3, FUTURE))
    shop.run("CREATE TABLE coupons (code VARCHAR(9) PRIMARY KEY, due DATETIME)")
    shop.run("INSERT INTO coupons VALUES (?, ?)", ("SALE", PAST))
    failed = shop.service.tap(f"{shop.service.topic}.failed")
    shop.service.daemon(TASK_MODULES="shop_models", SHOP_URL=shop.url, POLL_EVERY=50)
    notice = failed.wait(1, 30)[0].json()
    assert notice["error"] == "ValueError"
    assert notice["id"].startswith("watch:Order.expires_at:2:")
    until(lambda: shop.run("SELECT id FROM orders WHERE due IS NULL") and len(calls()) >= 3)
    value = "datetime.datetime(2020, 1, 2, 3, 4, 5)"
    assert calls() == [f"1 expires_at {value}", f"2 expires_at {value}", "SALE due"]


REMINDERS = """
import enum
from datetime import datetime
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

class Status(enum.Enum):
    ACTIVE = 1
    ENDED = 2

class Base(DeclarativeBase):
    scheduler_timezone = "UTC"

class Plan(Base):
    __tablename__ = "plans"
    id: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[Status] = mapped_column("status")
    renews_at: Mapped[datetime]
    scheduler_since = "2021-01-01"
    scheduled_properties = {"renews_at": {"offset": "-3d", "where": {"state": Status.ACTIVE}}}

    def on_scheduler_event(self, name, value):
        with open("calls", "a") as file:
            print(self.id, file=file)
"""


def test_a_model_with_a_condition_and_an_offset(sqlite_shop, tmp_path, calls):
    (tmp_path / "reminders.py").write_text(REMINDERS)
    shop, soon = sqlite_shop, spell(now_ms() + 86_400_000)
    shop.run("CREATE TABLE plans (id INTEGER PRIMARY KEY, status TEXT, renews_at DATETIME)")
    rows = [(1, "ENDED", soon), (2, "ACTIVE", PAST), (3, "ACTIVE", FUTURE), (4, "ACTIVE", soon)]
    shop.run("INSERT INTO plans VALUES (?, ?, ?)", *rows)
    settings = {"TASK_MODULES": "reminders", "SQL_URL": shop.url}
    assert shop.service.daemon("run-due", wait=False, **settings).wait() == 0
    assert calls() == ["4"]


def test_a_model_with_a_zero_date_in_its_condition(mysql_shop, tmp_path, calls):
    body = "paid_at: Mapped[datetime]\nscheduler_where = {'paid_at': '0000-00-00 00:00:00'}\n"
    body += "def on_scheduler_event(self, name, value): open('calls', 'a').write(f'{self.id}')"
    (tmp_path / "unpaid.py").write_text(HEADER + indent(body, "    "))
    shop = mysql_shop
    shop.run("CREATE TABLE orders (id INT PRIMARY KEY, due DATETIME, paid_at DATETIME)")
    shop.run_lax(f"INSERT INTO orders VALUES (1, '{PAST}', '{PAST}'), (2, '{PAST}', 0)")
    settings = {"TASK_MODULES": "unpaid", "SHOP_URL": shop.url}
    assert shop.service.daemon("run-due", wait=False, **settings).wait() == 0
    assert calls() == ["2"]


def test_a_crash_does_not_lose_the_call(sqlite_shop, calls):
    shop = sqlite_shop
    shop.create((4, PAST))
    settings = {"TASK_MODULES": "shop_models", "POLL_EVERY": 50, "RUN_LEASE": "1s"}
    # Without scheduler_url, the models are in the scheduler's own database.
    settings["SQL_URL"] = shop.url
    assert shop.service.daemon(wait=False, **settings).wait() == 9
    shop.service.daemon(**settings)
    until(lambda: shop.run("SELECT id FROM orders WHERE due IS NULL"), 30)
    assert len(calls()) == 2


def test_an_export_leaves_out_a_call_under_way(sqlite_shop, tmp_path):
    method = (
        "def on_scheduler_event(self, name, value): open('began', 'w'); threading.Event().wait()"
    )
    (tmp_path / "slow_model.py").write_text(f"{HEADER}    {method}")
    sqlite_shop.create((1, PAST))
    settings = {"TASK_MODULES": "slow_model", "SHOP_URL": sqlite_shop.url, "SHUTDOWN_GRACE": 0}
    daemon = sqlite_shop.service.daemon(**settings)
    until((tmp_path / "began").exists, 30)
    [timer] = daemon.request("GET", "/api/timers?state=scheduled")[1]["timers"]
    assert timer["id"].startswith("watch:Order")
    assert daemon.request("GET", "/api/export") == (200, "")


METHOD = "def on_scheduler_event(self, name, value): pass\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "Order: it lists scheduled_properties, so it needs on_scheduler_event"),
        (METHOD + "scheduled_properties = ['expire_at']", "did you mean 'expires_at'"),
        (METHOD + "scheduler_timezone = 'Berlin'", "did you mean 'Europe/Berlin'"),
        (METHOD + "scheduler_where = {'idd': 1}", "did you mean 'id'"),
        (METHOD + "scheduled_properties = {'expires_at': {'ofset': '1d'}}", "mean 'offset'"),
        (METHOD + "line: Mapped[int] = mapped_column(primary_key=True)", "key of one column"),
    ],
)
def test_a_wrong_model_stops_start_up(tmp_path, monkeypatch, body, message):
    (tmp_path / "wrong_model.py").write_text(HEADER + indent(body, "    "))
    monkeypatch.syspath_prepend(tmp_path)
    sys.modules.pop("wrong_model", None)
    with pytest.raises(Misconfigured, match=message):
        Engine(Settings(sql_url=f"sqlite:///{tmp_path}/t.db", task_modules="wrong_model"))


@pytest.mark.parametrize(
    ("urls", "message"),
    [
        (["oracle://127.0.0.1/shop"], "WATCH.0.url: expected mysql://"),
        (["mysql://me:p@ss@127.0.0.1/shop"], "write @ as %40"),
        (["postgres://127.0.0.1/shop?sslmod=require"], "sslmod"),
        (["mysql://127.0.0.1/shop?sslmode=require"], "unknown option 'sslmode'"),
        (["mysql://127.0.0.1/shop?ssl_verify_name=false"], "only with a CA of your own"),
        (["postgres://127.0.0.1/shop?ssl_verify_name=maybe"], "should be true or false"),
        (["sqlite:///east/shop.db", "sqlite:///west/shop.db"], "give each entry a name"),
    ],
)
def test_a_wrong_entry_stops_start_up(tmp_path, urls, message):
    entry = {"table": "orders", "key": "id", "columns": "due", "topic": "orders"}
    watch = [entry | {"url": url} for url in urls]
    with pytest.raises(Misconfigured, match=message):
        Engine(Settings(sql_url=f"sqlite:///{tmp_path}/t.db", watch=watch))
