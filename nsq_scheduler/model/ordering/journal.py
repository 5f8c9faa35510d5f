"""A timer's latest commands in stamp order, so that one which arrives late can take its place.

Applying `recent` to `base` gives the timer's definition. When `recent` grows too long, its oldest
command is folded: applied to `base` for good, and dropped. `folded` then remembers the last command
to set each part, which is enough to tell whether a still older command has been overruled.

Payloads can be large, so an action is stored as `_ELIDED` if the definition holds the same one, or
if a newer command has replaced it for good.
"""

from bisect import bisect, insort
from collections.abc import Iterator
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from .definition import Definition
from .instruction import PARTS, Instruction
from .rules import after
from .stamp import Stamp, newer

MAX_RECENT = 12
MAX_RECENT_BYTES = 256 * 1024

_ELIDED = ""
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
    #: Of the newest command that has been folded.
    folded_to: Stamp | None = None
    #: By part for a modify, and else by kind. All are newer than the start of `base`.
    folded: dict[str, Instruction] = {}
    #: The last run count that was put back to 0, and the start that it was counted from. It is
    #: added again if a late command shows that the timer had not been cancelled after all.
    dropped_runs: tuple[int, Stamp] | None = None
    #: Of an erase, or a cancel by id. No command up to it can matter, so none of them is kept.
    floor: Stamp | None = None

    def newest(self) -> Stamp | None:
        return self.recent[-1].stamp if self.recent else self.folded_to or self.floor

    def contains(self, stamp: Stamp) -> bool:
        place = bisect(self.recent, stamp, key=by_stamp)
        return place > 0 and self.recent[place - 1].stamp == stamp

    def tags(self) -> set[str]:
        """All that the timer could have once a late command has arrived."""
        tags = set(self.base.tags if self.base else ())
        for each in (*self.folded.values(), *self.recent) if self.folded else self.recent:
            if each.tags:
                tags.update(each.tags)
        return tags

    def append(self, new: Instruction, current: Definition | None) -> None:
        """Add a command that is newer than all the others. Call `compact` afterwards."""
        if new.kind == "keep":
            self._restore_actions(current)
        self.recent.append(new)

    def insert(self, late: Instruction, current: Definition | None) -> list[Step]:
        """Add any other command, and apply it and those after it. Call `compact` afterwards.

        The last step has the new definition. There are no steps if the command is overruled.
        """
        if not newer(late.stamp, self.floor):
            return []
        added = [late] if newer(late.stamp, self.folded_to) else self._among_folded(late)
        if not added:
            return []
        for each in added:
            insort(self.recent, each, key=by_stamp)
        self._restore_actions(current)
        steps, definition = [], replace(self.base) if self.base else None
        for each in self.recent:
            before, definition = definition, after(definition, each)
            if each.stamp >= late.stamp:
                steps.append((each, before, definition))
        return steps

    def compact(self, current: Definition | None, reached: int) -> None:
        """Keep it small. The timer has fired or missed all its times up to `reached`."""
        size, recent = self._elide_actions(current), self.recent
        while recent and (
            len(recent) > MAX_RECENT
            or size > MAX_RECENT_BYTES
            or not newer(recent[0].stamp, self.folded_to)
        ):
            size -= len(recent[0].payload)
            self._fold(recent.pop(0))
        if self.base and self.base.owed:
            self.base.owed = tuple(s for s in self.base.owed if (s.schedule.end_at or 0) > reached)

    def definition_at(self, stamp: Stamp) -> Definition | None:
        """As far as it can tell, and not to be stored: its action may be elided."""
        definition = self.base if self.base and self.base.stamp < stamp else None
        for each in self.recent[: bisect(self.recent, stamp, key=by_stamp)]:
            definition = after(definition, each)
        return definition

    def forget_up_to(self, stamp: Stamp) -> None:
        """Call it after `insert`, which has brought back the folded commands that are newer."""
        if not (self.base and self.base.stamp > stamp):
            self.base, self.folded, self.folded_to, self.dropped_runs = None, {}, None, None
        self.recent = [each for each in self.recent if each.stamp > stamp]
        self.floor = max(stamp, self.floor or stamp)

    def latest_action_after(self, stamp: Stamp) -> tuple[str, bytes] | None:
        """For a finished timer, whose own may be a stand-in from an older command.

        That happens if a modify has replaced it, and a late cancel then comes between the two.
        """
        for each in self._with_actions():
            if isinstance(each, Instruction) and each.kind != "keep" and each.stamp > stamp:
                return (each.action, each.payload) if each.action else None
        return None

    def drop_replaced_actions(self) -> None:
        """With no definition left, nothing else removes the stand-ins of `_restore_actions`."""
        for each in [each for each in self.recent if each.action is not None][:-1]:
            each.action, each.payload = None, b""

    def forbid_replay(self, current: Definition) -> None:
        """If a command has replaced a schedule, fold them all and take `current` as the result."""
        schedules = sum(each.schedule is not None for each in self.recent)
        if schedules + (self.base is not None) < 2:
            return
        while self.recent:
            self._fold(self.recent.pop(0))
        self.base = replace(current, action=_ELIDED, payload=b"")

    def _elide_actions(self, current: Definition | None) -> int:
        """Returns the size of the payloads that remain."""
        replaced, size = False, 0
        for each in self._with_actions():
            # A `keep` may turn out to have no effect, so it replaces no earlier action for good.
            sets_action = isinstance(each, Instruction) and each.kind != "keep"
            if sets_action and each.action == _ELIDED:
                break  # An earlier call has elided all the older ones.
            if current and (
                replaced or (each.payload == current.payload and each.action == current.action)
            ):
                each.action, each.payload = _ELIDED, b""
            replaced = replaced or sets_action
            size += len(each.payload)
        return size

    def _restore_actions(self, current: Definition | None) -> None:
        """Write the current action in place of the elided ones, which may be needed again.

        For those that had been replaced this is the wrong action, but they never take effect.
        """
        if current:
            for each in self._with_actions():
                if each.action == _ELIDED:
                    each.action, each.payload = current.action, current.payload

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
        lacked_the_tag = oldest.tag and not (self.base and oldest.tag in self.base.tags)
        self.base = base = after(self.base, oldest)
        self.folded_to = max(oldest.stamp, self.folded_to or oldest.stamp)
        if base and base.stamp == oldest.stamp:
            self.folded = {name: f for name, f in self.folded.items() if f.stamp > base.stamp}
        elif not (lacked_the_tag or oldest.ran_out):
            self.folded |= _by_part(replace(oldest, tag=""))

    def _among_folded(self, late: Instruction) -> list[Instruction]:
        """What to apply to `base` for a command that is older than those folded into it."""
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
    """A modify as one modify for each part that it sets."""
    if whole.kind != "modify":
        return {whole.kind: whole}
    parts = {}
    for part in PARTS:
        if (value := getattr(whole, part)) is not None:
            payload = whole.payload if part == "action" else b""
            alone = Instruction(whole.stamp, "modify", None, payload, instants=whole.instants)
            parts[part] = replace(alone, **{part: value})
    return parts
