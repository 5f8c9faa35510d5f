"""A scenario is a function of a system and a size that returns figures by name.

Its docstring describes it in the report. A figure whose name ends in "/s" is better high; the
others are better low.
"""

from collections.abc import Callable
from typing import NamedTuple

from . import (
    bus,
    heavy,
    horizon,
    interfaces,
    life,
    parsing,
    runs,
    scale,
    table,
    ui,
    upgrade,
    variants,
)

OURS = ("default",)
EVERYONE = (*OURS, "pgqueuer-no-keys", "pgqueuer", "bullmq", "apscheduler")


class Scenario(NamedTuple):
    run: Callable
    timers: int
    systems: tuple[str, ...] = OURS
    repeat: int = 3
    database: str = "mariadb"

    @property
    def name(self):
        return self.run.__name__


GROUPS = {
    "main": [
        Scenario(life.life, 100_000, EVERYONE),
        Scenario(life.life_singly, 100_000),
        Scenario(life.lifelike, 100_000, EVERYONE),
        Scenario(bus.lateness, 1000, EVERYONE),
        Scenario(bus.resets, 100_000),
    ],
    "bus": [
        Scenario(life.distinct, 100_000),
        Scenario(bus.changes, 50_000),
        Scenario(bus.soon, 2000, repeat=1),
        Scenario(bus.cron, 100_000),
        Scenario(bus.rrule, 100_000),
        Scenario(bus.rrule_distinct, 100_000, repeat=1),
        Scenario(bus.idle, 1000, repeat=1),
    ],
    "interfaces": [
        Scenario(interfaces.puts, 10_000),
        Scenario(interfaces.files, 100_000),
        Scenario(interfaces.client, 10_000),
        Scenario(interfaces.async_client, 10_000),
        Scenario(interfaces.fixture, 365),
        Scenario(interfaces.cli, 1000),
    ],
    "tables": [
        Scenario(table.table, 100_000, repeat=1),
    ],
    "runs": [
        Scenario(runs.http_burst, 20_000),
        Scenario(runs.http_beside_waiting, 20_000),
        Scenario(runs.http_beside_slow_host, 100_000, repeat=1),
        Scenario(runs.replay, 1_000_000, repeat=1),
        Scenario(runs.http_large, 400, repeat=1),
        Scenario(runs.http_retry_all, 100_000, repeat=1),
        Scenario(runs.http_lateness, 500),
        Scenario(runs.http_waiting, 100_000, repeat=1),
    ],
    "variants": [
        Scenario(variants.plain, 50_000),
        Scenario(variants.large, 10_000),
        Scenario(variants.topics, 50_000),
        Scenario(variants.tags, 50_000),
        Scenario(variants.meta, 50_000),
        Scenario(variants.replies, 50_000),
        Scenario(parsing.parsing, 20_000, repeat=1),
        Scenario(variants.sqlite, 50_000, database="sqlite"),
        Scenario(variants.distant, 50_000, database="distant"),
    ],
    "upgrade": [
        Scenario(upgrade.migration, 1_000_000, repeat=1),
        Scenario(upgrade.migration_sqlite, 1_000_000, repeat=1, database="sqlite"),
    ],
    "heavy": [
        Scenario(heavy.heavy_burst, 1000, repeat=1),
        Scenario(heavy.heavy_pauses, 400, repeat=1),
    ],
    "horizon": [
        Scenario(horizon.one_daemon, 2000, repeat=1),
        Scenario(horizon.three_daemons, 2000, repeat=1),
        Scenario(horizon.twenty_nsqd, 2000, repeat=1),
        Scenario(horizon.backlog, 100_000, repeat=1),
    ],
    "scale": [
        Scenario(scale.mixed, 1_000_000, repeat=1),
        Scenario(scale.steady, 1_000_000, repeat=1),
        Scenario(scale.pages, 1_000_000, repeat=1),
        Scenario(ui.ui_pages, 1_000_000, repeat=1),
        Scenario(scale.tag_cancel, 100_000, repeat=1),
        Scenario(scale.watch, 1_000_000, repeat=1),
        Scenario(scale.watch_past, 200_000, repeat=1),
        Scenario(scale.pending, 10_000_000, repeat=1),
    ],
}
SCENARIOS = {scenario.name: scenario for group in GROUPS.values() for scenario in group}
