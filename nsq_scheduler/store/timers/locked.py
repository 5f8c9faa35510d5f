"""Writes timers' rows that this transaction has locked, by the quickest way to find them again."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from sqlalchemy import Delete, Update

from ..statements import Statement, Value, slots, through
from ..tables import Tables
from ..transaction import Transaction

#: An UPDATE or a DELETE of timers, with no condition.
Write = Callable[[Tables], Update | Delete]


def note_addresses(tx: Transaction, rows: Sequence[Any]) -> None:
    """For rows whose second column is the serial, and that end with `Dialect.row_address`."""
    if tx.dialect.row_address():
        tx.row_addresses.update({row[1]: row[-1] for row in rows})


async def write_locked(tx: Transaction, write: Write, serials: list[int], **values: Value) -> None:
    """It must be the transaction's first write of these rows, since a write moves a row."""
    if tx.row_addresses and tx.row_addresses.keys() >= set(serials):
        addresses = " ".join(map(tx.row_addresses.pop, serials)).encode()
        await tx.post(_by_address(write), addresses=addresses, **values)
    else:
        await tx.post(_by_serial(write), serials=serials, **values)


@cache
def _by_address(write: Write) -> Statement:
    return lambda tables: write(tables).where(tables.dialect.at_row_addresses())


@cache
def _by_serial(write: Write) -> Statement:
    def statement(tables: Tables) -> Any:
        by_key: Any = through(write(tables), tables.timers)  # type: ignore[type-var]
        return by_key.where(tables.timers.c.serial.in_(slots("serials")))

    return statement
