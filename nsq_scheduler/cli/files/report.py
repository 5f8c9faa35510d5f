"""What an `apply` did, or would do."""

from collections import Counter
from typing import Any

import click
import msgspec
from msgspec import Raw

from ...errors import SchedulerError
from ..text import AGAIN_SAME_DAY, count, plain, print_json

#: Faults are listed up to this many. So are the timers of each outcome, except in a dry run.
MAX_LISTED = 20
#: A longer value is cut down to the part around its first difference.
MAX_VALUE_CHARACTERS = 200
_LEFT = " (it has the tag, but not this owner)"

#: By dotted path, a field's old and new value.
Changes = dict[str, tuple[Raw, Raw]]


class Report:
    def __init__(self, dry_run: bool, restore: bool = False) -> None:
        self._dry_run = dry_run
        #: A restore replaces timers whole, so its replies list no changes even to an old one.
        self._restore = restore
        self._counts = Counter(dict.fromkeys(("applied", "unchanged", "pruned"), 0))
        self._listed: list[tuple[str, str, Changes]] = []
        self.fault_count = 0
        self._faults: list[tuple[str, int, str]] = []

    def note(self, outcome: str, timer_id: str, changes: Changes | None = None) -> None:
        self._counts[outcome] += 1
        if outcome != "unchanged" and (self._dry_run or self._counts[outcome] <= MAX_LISTED):
            self._listed.append((outcome, timer_id, changes or {}))

    def forget(self, outcome: str) -> None:
        """These timers are about to be noted again."""
        self._counts[outcome] = 0
        self._listed = [each for each in self._listed if each[0] != outcome]

    def fault(self, file: str, line: int, message: str) -> None:
        self.fault_count += 1
        self._faults = sorted([*self._faults, (file, line, message)])[:MAX_LISTED]

    def stop_at_faults(self, outcome: str = "") -> None:
        for file, line, message in self._faults:
            click.echo(plain(f"{file}:{line}: {message}"), err=True)
        if self.fault_count:
            raise SchedulerError(
                "; ".join(filter(None, (count(self.fault_count, "fault"), outcome)))
            )

    def print_json(self) -> None:
        report: dict[str, Any] = {"dry_run": self._dry_run, "expired": 0, **self._counts}
        if self._dry_run:
            names = ("outcome", "id", "changes")
            report["timers"] = [dict(zip(names, each, strict=True)) for each in self._listed]
        print_json(report)

    def print_text(self) -> None:
        self.print_timers()
        summary = ", ".join(f"{number:,} {outcome}" for outcome, number in self._counts.items())
        click.echo(f"Dry run, nothing changed. Would be: {summary}" if self._dry_run else summary)

    def print_timers(self) -> None:
        lines = []
        for outcome, timer_id, changes in self._listed:
            is_new = outcome == "applied" and not changes and not self._restore
            remark = " (new)" if is_new else _LEFT if outcome == "left" else ""
            lines.append(f"{outcome:8} {timer_id}{remark}")
            for field, (old, new) in changes.items():
                if field != "again_same_day":
                    lines.append(f"{'':9}  {field}: {_old_and_new(old, new)}")
                elif new == Raw(b"true"):
                    lines.append(f"{'':9}  {AGAIN_SAME_DAY}")
        if unlisted := self._counts.total() - self._counts["unchanged"] - len(self._listed):
            lines.append(f"and {unlisted:,} more")
        if lines:
            click.echo("\n".join(map(plain, lines)))


def _old_and_new(*values: Raw) -> str:
    old, new = (msgspec.json.format(value, indent=0).decode() for value in values)
    if old == new:
        return "changed (secret)"
    same = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 0)
    start = same - 40 if same > MAX_VALUE_CHARACTERS - 40 else 0
    return f"{_excerpt(old, start)} -> {_excerpt(new, start)}"


def _excerpt(text: str, start: int) -> str:
    end = start + MAX_VALUE_CHARACTERS
    return "…" * bool(start) + text[start:end] + "…" * (len(text) > end)
