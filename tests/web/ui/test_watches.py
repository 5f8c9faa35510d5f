"""A watch's page says what it does not know, and how many rows it skips."""

import sqlite3
from contextlib import closing


async def test_a_missing_table_and_then_rows_that_hold_no_date(start_api, user, tmp_path):
    table = {"table": "orders", "key": "id", "columns": ["due"], "topic": "due", "timezone": "UTC"}
    watch = [{"url": f"sqlite:///{tmp_path}/shop.db", **table}]
    api = await start_api(watch=watch, poll_every=50)
    await user.page.goto(f"{api.url}/#/watches")
    await user.link("orders.due").click()
    await user.sees("Not known while the table cannot be read")

    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop, shop:
        shop.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, due DATETIME)")
        shop.executemany("INSERT INTO orders (due) VALUES (?)", [("soon",)] * 25)
    await user.sees("Showing 20 of 25 rows")
    await user.sees("No row has a date to come")
