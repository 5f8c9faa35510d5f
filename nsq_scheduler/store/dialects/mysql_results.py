"""Reads the results of MySQL statements a buffer at a time.

aiomysql awaits twice for each packet, which would be most of the cost of firing a timer.
"""

from asyncio import IncompleteReadError, StreamReader
from collections.abc import Callable
from typing import Any

from pymysql.constants import CR
from pymysql.converters import decoders, through
from pymysql.err import OperationalError, raise_mysql_exception

from .dialect import Rows

#: A packet is three bytes of length, a sequence number and its content. One of this length is
#: continued in the next.
_LONGEST_PACKET_BYTES = 0xFFFFFF
#: The first bytes of packets that are not rows. An end of rows is shorter than a row that has it.
_OK, _END, _ERROR = 0, 254, 255
#: A value begins with its length, or with one of these: NULL, or how many bytes its length takes.
_NULL, _LENGTH_BYTES = 251, {252: 2, 253: 3, 254: 8}
_BINARY_CHARSET = b"\x3f\x00"
_READ_BYTES = 256 * 1024

_Convert = Callable[[bytes], Any] | None


async def read_results(stream: StreamReader, count: int) -> list[Rows]:
    """The rows of each of so many statements. Raises the driver's errors."""
    results: list[Rows] = []
    # A result is a count of columns, the columns, an end, the rows and another end.
    columns: list[_Convert] | None = None
    rows: list[tuple[Any, ...]] | None = None
    data, at, begun = b"", 0, b""
    while len(results) < count:
        length = int.from_bytes(data[at : at + 3], "little")
        if (missing := at + 4 + length - len(data)) > 0:
            data, at = data[at:] + await _read(stream, missing), 0
            continue
        packet, at = begun + data[at + 4 : at + 4 + length], at + 4 + length
        begun = packet if length == _LONGEST_PACKET_BYTES else b""
        if begun:
            continue
        first = packet[0]
        if first == _ERROR:
            raise_mysql_exception(packet)
        elif columns is None:
            if first == _OK:
                results.append(())
            else:
                columns = []
        elif first == _END and len(packet) < 9:
            if rows is None:
                rows = []
            else:
                results.append(rows)
                columns = rows = None
        elif rows is None:
            columns.append(_converter(packet))
        else:
            rows.append(_row(packet, columns))
    return results


async def _read(stream: StreamReader, missing: int) -> bytes:
    try:
        if missing > _READ_BYTES:
            return await stream.readexactly(missing)
        if data := await stream.read(_READ_BYTES):
            return data
    except IncompleteReadError:
        pass
    raise OperationalError(CR.CR_SERVER_LOST, "the connection was lost during a query")


def _converter(column: bytes) -> _Convert:
    """A column's definition ends in 12 bytes of fixed fields, with its character set and type."""
    convert: Any = decoders.get(column[-6], through)
    if convert is through and column[-12:-10] == _BINARY_CHARSET:
        return None
    return int if convert is int else lambda value: convert(value.decode())


def _row(packet: bytes, columns: list[_Convert]) -> tuple[Any, ...]:
    row: list[Any] = []
    at = 0
    for convert in columns:
        length = packet[at]
        at += 1
        if length == _NULL:
            row.append(None)
            continue
        if length > _NULL:
            size = _LENGTH_BYTES[length]
            length = int.from_bytes(packet[at : at + size], "little")
            at += size
        value = packet[at : at + length]
        at += length
        row.append(convert(value) if convert else value)
    return tuple(row)
