"""`over_table` inserts in the caller's transaction, with each kind of connection."""

import json
import sqlite3
from contextlib import closing

import aiomysql
import aiosqlite
import psycopg
import pytest
from sqlalchemy import create_engine, make_url
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from nsq_scheduler.client import AsyncClient, Batch, Client, after, publish
from nsq_scheduler.errors import Invalid

from .conftest import on_sqlite

MESSAGE = {"text": "it's 100% :name ? $1 \\ 東京 🙂"}
DRIVERS = {"sqlite": "pysqlite", "mysql": "pymysql", "postgresql": "psycopg"}
ASYNC_DRIVERS = {"sqlite": "aiosqlite", "mysql": "aiomysql", "postgresql": "psycopg"}


def url_with(drivers, table):
    return make_url(table.shop.url).set(drivername=f"{table.dialect}+{drivers[table.dialect]}")


def commands(table):
    rows = table.shop.run("SELECT command FROM scheduler_commands ORDER BY id")
    return [json.loads(text) for (text,) in rows]


def test_a_command_commits_or_rolls_back_with_its_caller(table):
    engine = create_engine(url_with(DRIVERS, table))
    with (
        engine.connect() as connection,
        Session(engine) as session,
        closing(engine.raw_connection()) as pooled,
    ):
        own = table.begin()
        for each in (own, connection, session, pooled, scoped_session(sessionmaker(engine))):
            with Client.over_table(each) as client:
                reply = client.start("kept", after("1h"), publish("orders", MESSAGE))
            assert (reply.id, reply.status) == ("kept", "sent")
            each.commit()
            if each is own and table.dialect == "mysql":
                own.begin()
            client.cancel("undone")
            each.rollback()
    engine.dispose()
    assert [command["action"]["message"] for command in commands(table)] == [MESSAGE] * 5


async def test_so_does_one_of_the_async_client(table):
    url = url_with(ASYNC_DRIVERS, table)
    if table.dialect == "mysql":
        place = url.translate_connect_args(username="user", database="db")
        opening = aiomysql.connect(**place)
    elif table.dialect == "sqlite":
        opening = aiosqlite.connect(url.database)
    else:
        opening = await psycopg.AsyncConnection.connect(table.shop.url)
    engine = create_async_engine(url)
    async with opening as own, engine.connect() as connection, AsyncSession(engine) as session:
        for each in (own, connection, session):
            with pytest.raises(TypeError, match=r"use AsyncClient\.over_table"):
                Client.over_table(each)
            client = AsyncClient.over_table(each)
            await client.start("kept", after("1h"), publish("orders", MESSAGE))
            await each.commit()
            await client.cancel("undone")
            await each.rollback()
    await engine.dispose()
    assert [command["action"]["message"] for command in commands(table)] == [MESSAGE] * 3


@on_sqlite
def test_a_batch_goes_as_arrays_and_what_is_too_large_does_not_go(table):
    client, batch = Client.over_table(connection := table.begin()), Batch()
    for number in range(1500):
        batch.cancel(number)
    assert len(client.send(batch)) == 1500
    batch.start("large", after("1h"), publish("orders", "x" * 2**20))
    with pytest.raises(Invalid, match="1 MiB"):
        client.send(batch)
    connection.commit()
    assert list(map(len, commands(table))) == [1000, 500]


def test_what_cannot_work_is_refused_at_once():
    with closing(sqlite3.connect(":memory:")) as connection:
        with pytest.raises(TypeError, match=r"use Client\.over_table"):
            AsyncClient.over_table(connection)
        with pytest.raises(Invalid, match="table"):
            Client.over_table(connection, table="a; b")
    for wrong in (create_engine("sqlite://"), "sqlite:///shop.db"):
        with pytest.raises(TypeError, match="needs a connection or a session"):
            Client.over_table(wrong)
