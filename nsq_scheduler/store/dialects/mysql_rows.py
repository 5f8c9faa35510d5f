"""Reads the rows of a MySQL result a buffer at a time, where aiomysql awaits twice for each."""

from collections.abc import Callable
from typing import Any

from aiomysql.connection import MySQLResult

# In the protocol, a value's first byte is its length unless it is one of these, or above.
_NULL, _TWO_BYTE_LENGTH = 251, 252

_Convert = Callable[[bytes], Any] | None


class BufferedRows(MySQLResult):  # type: ignore[misc]
    """The driver still does all waiting, and reads errors, long rows and the end of the result."""

    connection: Any

    async def _read_rowdata_packet(self) -> None:
        connection, rows = self.connection, []
        columns = [_converter(*each) for each in self.converters]
        while not self._check_packet_is_eof(packet := await connection._read_packet()):
            rows.append(self._read_row_from_packet(packet))
            count = len(rows)
            if used := _read_short_rows(bytes(connection._reader._buffer), columns, rows):
                await connection._read_bytes(used)
                connection._next_seq_id = (connection._next_seq_id + len(rows) - count) % 256
        self.connection = None
        self.affected_rows = len(rows)
        self.rows = tuple(rows)


def _converter(encoding: str | None, convert: Any) -> _Convert:
    if encoding is None or convert is int:
        return convert  # type: ignore[no-any-return]
    return lambda value: (convert or str)(value.decode(encoding))


def _read_short_rows(data: bytes, columns: list[_Convert], rows: list[tuple[Any, ...]]) -> int:
    """Append the whole rows under 64 KiB that `data` begins with. Returns the bytes they took."""
    used, last_header = 0, len(data) - 5
    while used <= last_header:
        # A packet is three bytes of length, a sequence number and the values.
        at = used + 4
        end = at + (data[used] | data[used + 1] << 8)
        if data[used + 2] or end > len(data) or data[at] > _TWO_BYTE_LENGTH:
            break
        row: list[Any] = []
        for convert in columns:
            length = data[at]
            at += 1
            if length >= _NULL:
                if length == _NULL:
                    row.append(None)
                    continue
                length = data[at] | data[at + 1] << 8
                at += 2
            value = data[at : at + length]
            at += length
            row.append(convert(value) if convert else value)
        rows.append(tuple(row))
        used = end
    return used
