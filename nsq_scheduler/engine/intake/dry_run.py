"""Finds out what requests would do, and changes nothing."""

from collections import defaultdict
from contextlib import suppress
from functools import partial

from ...errors import Invalid
from ...model.commands.request import Request
from ..committer import TimerTransaction
from .applying import Applier

#: Requests to a transaction. Those by tag are repeated in each, so there may be no more of them.
BATCH_REQUESTS = 1000


class _RollBack(Exception):
    pass


async def rehearse(applier: Applier, requests: list[Request]) -> None:
    """Set the outcomes that `Intake.apply` would. Raises Invalid or Unavailable."""
    by_timer: dict[str, list[Request]] = defaultdict(list)
    for request in requests:
        if request.error is None:
            by_timer[request.id].append(request)
    by_tag = by_timer.pop("", [])
    if len(by_tag) > BATCH_REQUESTS:
        raise Invalid("dry_run", f"a dry run takes at most {BATCH_REQUESTS} commands by tag")
    # The commands for one timer stay together, so that each sees what those before it did.
    batches: list[list[Request]] = [[]]
    for group in by_timer.values():
        if len(batches[-1]) >= BATCH_REQUESTS:
            batches.append([])
        batches[-1] += group

    async def attempt(batch: list[Request], tx: TimerTransaction) -> None:
        tx.saves = False
        if by_tag:
            await applier.by_tag(tx, by_tag, requests)
        await applier.apply_within(tx, batch)
        raise _RollBack

    for batch in batches:
        with suppress(_RollBack):
            await applier.committer.commit(partial(attempt, batch))
