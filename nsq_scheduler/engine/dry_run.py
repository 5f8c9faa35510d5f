"""Finds out what requests would do, and changes nothing."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from ..errors import Invalid
from ..model.request import Request
from ..store.timers import Row
from ..store.transaction import Transaction
from .applying import apply_by_id, apply_by_tag
from .change import Change
from .context import Context
from .presence import Presence

#: Requests to a transaction. Those by tag are repeated in each, so there may be no more of them.
BATCH = 1000


class _RollBack(Exception):
    pass


class _Unsaved(Change):
    async def save(self, rows: Collection[Row], statement_rows: int = 0) -> None:
        """Nothing reads them back, so the writes and their undoing are spared."""


async def rehearse(context: Context, presence: Presence, requests: list[Request]) -> None:
    """Set the outcomes that `Intake.apply` would. Raises Invalid or Unavailable."""
    by_timer: dict[str, list[Request]] = defaultdict(list)
    for request in requests:
        if request.error is None:
            by_timer[request.id].append(request)
    by_tag = by_timer.pop("", [])
    if len(by_tag) > BATCH:
        raise Invalid("dry_run", f"a dry run takes at most {BATCH} commands by tag")
    # The commands for one timer stay together, so that each sees what those before it did.
    batches: list[list[Request]] = [[]]
    for group in by_timer.values():
        if len(batches[-1]) >= BATCH:
            batches.append([])
        batches[-1] += group

    async def attempt(left: list[Request], tx: Transaction) -> None:
        change = _Unsaved(context, tx)
        if by_tag:
            await apply_by_tag(change, by_tag)
        while left:
            left = await apply_by_id(change, presence, left)
        raise _RollBack

    for batch in batches:
        with suppress(_RollBack):
            await context.database.transact(partial(attempt, batch))
