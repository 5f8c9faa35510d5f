"""Inserts rows through a prepared statement, which aiomysql does not offer.

To parse a row written in hex is a quarter or more of what it costs the server to insert it.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from struct import Struct
from typing import Any

from pymysql.constants import COMMAND, FIELD_TYPE

from .mysql_results import read_results

#: After the statement's id: no cursor, and one iteration.
_EXECUTE_FLAGS = b"\0\1\0\0\0"
_TYPES_FOLLOW = b"\1"
_INTEGER, _BLOB = bytes([FIELD_TYPE.LONGLONG, 0]), bytes([FIELD_TYPE.BLOB, 0])
#: Says that the eight bytes after it are a length.
_LONG_LENGTH = 254

_pack_integer = Struct("<q").pack
_pack_length = Struct("<BQ").pack


async def prepare(connection: Any, text: str, rows: Sequence[tuple[int | bytes, ...]]) -> bytes:
    """For rows of this number and these types. Returns the bytes that begin each execution."""
    row, count = f"({','.join('?' * len(rows[0]))})", len(rows) * len(rows[0])
    marks = ",".join([row] * len(rows))
    await connection._execute_command(COMMAND.COM_STMT_PREPARE, text.replace("{rows}", marks))
    statement_id: bytes = (await connection._read_packet()).get_bytes(1, 4)
    read = connection._reader.readexactly
    for _ in range(count + 1):  # Pass over a packet for each parameter, and one that ends them.
        await read(int.from_bytes((await read(4))[:3], "little"))
    no_nulls = bytes((count + 7) // 8)
    types = b"".join([_INTEGER if isinstance(cell, int) else _BLOB for cell in rows[0]])
    return statement_id + _EXECUTE_FLAGS + no_nulls + _TYPES_FOLLOW + types * len(rows)


async def execute(connection: Any, head: bytes, rows: Sequence[tuple[Any, ...]]) -> None:
    fields: list[Iterable[bytes]] = []
    for column in zip(*rows, strict=True):
        if isinstance(column[0], int):
            fields.append(map(_pack_integer, column))
        else:
            fields += map(_pack_length, repeat(_LONG_LENGTH), map(len, column)), column
    packet = b"".join(chain([head], *zip(*fields, strict=True)))
    await connection._execute_command(COMMAND.COM_STMT_EXECUTE, packet)
    await read_results(connection._reader, 1)
