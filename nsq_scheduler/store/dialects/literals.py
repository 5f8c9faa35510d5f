"""Values as standard SQL. Only integers and hex digits come out, so no value can become SQL."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from sqlalchemy.sql.compiler import SQLCompiler


def literal(value: Any) -> str:
    """A value, or a list of values or of rows, separated by commas."""
    if isinstance(value, int):
        return f"{value:d}"
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    first = next(iter(value), None)
    if first is None:
        return "NULL"  # Nothing is in it.
    if isinstance(first, bytes):
        return "x'" + "',x'".join(map(bytes.hex, value)) + "'"
    if isinstance(first, int):
        return ",".join(["%d"] * len(value)) % tuple(value)
    # One template for all the rows, since that costs a third less than one for each.
    row = "(" + ",".join(["%d" if isinstance(cell, int) else "x'%s'" for cell in first]) + ")"
    columns: Any = zip(*value, strict=True)
    cells = [each if isinstance(each[0], int) else map(bytes.hex, each) for each in columns]
    return ",".join([row] * len(value)) % tuple(chain.from_iterable(zip(*cells, strict=True)))


class SlotCompiler(SQLCompiler):
    """Writes constants into the text, and leaves `{name}` for each value that comes later."""

    literal: Callable[[Any], str] = staticmethod(literal)

    def visit_bindparam(self, bindparam: Any, *args: Any, **options: Any) -> str:
        if bindparam.required:
            return f"({{{bindparam.key}}})" if bindparam.expanding else f"{{{bindparam.key}}}"
        value = bindparam.effective_value
        if bindparam.expanding:
            return f"({','.join(map(self.literal, value)) or 'NULL'})"
        return self.literal(value)
