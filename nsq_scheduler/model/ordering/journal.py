"""A timer's latest commands in stamp order, so that one which arrives late can take its place.

The definition is what `base` becomes after `recent`. Older commands are folded into `base`. Of
those, the last to set each part is kept, so that a command older still loses only to them.
"""

from bisect import bisect, insort
from collections.abc import Iterator
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from .definition import Definition, after
from .instruction import PARTS, Instruction
from .stamp import Stamp, newer

MAX_RECENT = 12
MAX_RECENT_BYTES = 256 * 1024

#: In place of an action and payload that are the definition's own, or that can no longer win.
_BLANK = ""
by_stamp = attrgetter("stamp")

#: An instruction, with the definition before it and after it.
Step = tuple[Instruction, Definition | None, Definition | None]


class Journal(Struct, array_like=True, gc=False):
    """Stored: see `record`."""

    recent: list[Instruction]
    #: How many commands have changed the definition, and when the latest was received.
    changes: int = 0
    updated_at: int = 0
    base: Definition | None = None
    folded_to: Stamp | None = None
    #: By part for a modify, and else by kind. All are newer than the start of `base`.
    folded: dict[str, Instruction] = {}
    #: The last run count that a start put back to 0, and when it had begun. A late command may
    #: show that the start only carried the schedule on.
    dropped_runs: tuple[int, Stamp] | None = None
    #: A cancel by id. No command up to it can matter, so none of them is kept.
    floor: Stamp | None = None

    def newest(self) -> Stamp | None:
        return self.recent[-1].stamp if self.recent else self.folded_to or self.floor

    def holds(self, stamp: Stamp) -> bool:
        place = bisect(self.recent, stamp, key=by_stamp)
        return place > 0 and self.recent[place - 1].stamp == stamp

    def tags(self) -> set[str]:
        """All that the timer could have once a late command has arrived."""
        tags = set(self.base.tags if self.base else ())
        for each in (*self.folded.values(), *self.recent) if self.folded else self.recent:
            if each.tags:
                tags.update(each.tags)
        return tags

    def add(self, new: Instruction, current: Definition | None) -> list[Step]:
        """The steps from `new` on; the last gives the definition. Empty if it is overruled.

        Call `tidy` afterwards.
        """
        if not newer(new.stamp, self.floor):
            return []
        in_order = newer(new.stamp, self.newest())
        added = [new] if newer(new.stamp, self.folded_to) else self._among_folded(new)
        if not added:
            return []
        # Otherwise each blank goes on meaning the definition's action, or is overruled now.
        if current and (new.kind == "keep" or not in_order):
            for holder in (*self._with_actions(), *added):
                if holder.action == _BLANK:
                    holder.action, holder.payload = current.action, current.payload
        if in_order:
            self.recent.append(new)
            return [(new, current, after(current, new))]
        for each in added:
            insort(self.recent, each, key=by_stamp)
        steps, definition = [], replace(self.base) if self.base else None
        for each in self.recent:
            before, definition = definition, after(definition, each)
            if each.stamp >= new.stamp:
                steps.append((each, before, definition))
        return steps

    def tidy(self, current: Definition | None, reached: int) -> None:
        """Keep it small. The timer has fired or missed all its times up to `reached`."""
        overruled, size = False, 0
        for holder in self._with_actions():
            sets_action = isinstance(holder, Instruction) and holder.kind != "keep"
            if sets_action and holder.action == _BLANK:
                break  # So is all before it.
            if current and (
                overruled or (holder.payload == current.payload and holder.action == current.action)
            ):
                holder.action, holder.payload = _BLANK, b""
            overruled = overruled or sets_action
            size += len(holder.payload)
        recent = self.recent
        while recent and (
            len(recent) > MAX_RECENT
            or size > MAX_RECENT_BYTES
            or not newer(recent[0].stamp, self.folded_to)
        ):
            size -= len(recent[0].payload)
            self._fold(recent.pop(0))
        if self.base and self.base.owed:
            self.base.owed = tuple(s for s in self.base.owed if (s.schedule.end_at or 0) > reached)

    def _with_actions(self) -> Iterator[Instruction | Definition]:
        """Newest first."""
        for each in reversed(self.recent):
            if each.action is not None:
                yield each
        if self.folded:
            for each in sorted(self.folded.values(), key=by_stamp, reverse=True):
                if each.action is not None:
                    yield each
        if self.base:
            yield self.base

    def _fold(self, oldest: Instruction) -> None:
        missed = oldest.tag and not (self.base and oldest.tag in self.base.tags)
        self.base = base = after(self.base, oldest)
        self.folded_to = max(oldest.stamp, self.folded_to or oldest.stamp)
        if base and base.stamp == oldest.stamp:
            self.folded = {name: f for name, f in self.folded.items() if f.stamp > base.stamp}
        elif not (missed or oldest.ran_out):
            self.folded |= _by_part(replace(oldest, tag=""))

    def _among_folded(self, late: Instruction) -> list[Instruction]:
        """What to apply to `base` for a command that is older than those in it."""
        if self.base and late.stamp <= self.base.stamp:
            return []
        later = {name: f for name, f in self.folded.items() if f.stamp >= late.stamp}
        if late.tag and "tags" in later:
            return []  # There is no telling whether the timer had the tag.
        if late.kind == "modify":
            rest = replace(late, **{part: None for part in PARTS if part in later})
            return [rest] if _by_part(rest) else []
        return [] if late.kind in later else [late, *map(replace, later.values())]


def _by_part(whole: Instruction) -> dict[str, Instruction]:
    if whole.kind != "modify":
        return {whole.kind: whole}
    parts = {}
    for part in PARTS:
        if (value := getattr(whole, part)) is not None:
            payload = whole.payload if part == "action" else b""
            parts[part] = replace(
                Instruction(whole.stamp, "modify", None, payload), **{part: value}
            )
    return parts
