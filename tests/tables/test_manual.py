"""The how-to works as it is written, and so does the Go example."""

from contextlib import ExitStack

import pytest

from nsq_scheduler.client import Client
from tests.guides.examples import OrderService, go_table_command
from tests.guides.reader import Reader
from tests.support.daemon import Daemon
from tests.support.servers import any_nsqd
from tests.support.waiting import until

from .conftest import Table, on_postgres

MANAGE = """
import os, django.conf, django.core.management, sqlalchemy

url = sqlalchemy.make_url(os.environ["SHOP_URL"])
database = {"NAME": url.database, "USER": url.username, "HOST": url.host, "PORT": url.port}
database["ENGINE"] = "django.db.backends.postgresql"
django.conf.settings.configure(DATABASES={"default": database}, INSTALLED_APPS=["shop"])
django.core.management.execute_from_command_line()
"""
MODELS = """
from django.db import models

class Order(models.Model):
    id = models.IntegerField(primary_key=True)
    state = models.TextField()

    class Meta:
        db_table = "orders"
"""


@pytest.fixture
def scheduler_settings(postgres_shop):
    """The fixture starts only once its table can be read, so the page makes that one again."""
    Table(postgres_shop)
    return {"command_table": [{"url": postgres_shop.url}]}


def test_the_how_to(scheduler, postgres_shop, tmp_path):
    def make_django_project():
        (tmp_path / "manage.py").write_text(MANAGE)
        (tmp_path / "shop/models.py").write_text(MODELS)

    url = postgres_shop.url
    reader = Reader(scheduler, tmp_path, SHOP_URL=url, **postgres_shop.service.settings)
    reader.swaps["postgresql://shop@db.example.com/shop"] = url
    reader.swaps["| psql -q $SHOP_URL"] = (
        "| psql -q $SHOP_URL -1 -c 'DROP TABLE scheduler_commands' -f -"
    )
    reader.follow("how-to/commit-timers-with-your-data.md", make_django_project=make_django_project)
    scheduler.advance("14m")
    assert scheduler.fires == []
    scheduler.advance("1m")
    assert [fire.id for fire in scheduler.fires] == ["order-2:expire"]


@on_postgres
def test_the_go_example(table, tmp_path):
    url = table.shop.url
    with ExitStack() as running:
        nsqd = running.enter_context(any_nsqd(tmp_path))
        environment = {"SHOP_URL": f"{url}?sslmode=disable"}
        service = OrderService(tmp_path, go_table_command, nsqd.tcp_address, **environment)
        running.enter_context(service)
        paths = ["/orders/1", "/orders/2", "/orders/1/pay", "/orders/1/pay", "/orders/2"]
        assert [service.post(path) for path in paths] == [200, 200, 200, 409, 409]
        assert table.count() == 3

        settings = {"SQL_URL": f"sqlite:///{tmp_path}/go.db", "COMMAND_TABLE": [{"url": url}]}
        daemon = running.enter_context(Daemon(tmp_path, **settings, **nsqd.settings))
        table.wait_until_empty()
        with Client.over_http(daemon.url, token="") as client:
            assert client.get("order-1:expire").state == "cancelled"
            client.modify("order-2:expire", {"after": "0s"})
        states = "SELECT state FROM orders ORDER BY id"
        until(lambda: table.shop.run(states) == [("paid",), ("expired",)])
