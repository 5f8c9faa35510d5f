"""Medians and ratios, as JSON, a Markdown table and a plot."""

import json
import os
import platform
import re
import statistics
from pathlib import Path

from .scenarios import OURS

COLOURS = {"default": "#7fb2e5", "tuned": "#1f6fc4"}
PEER_COLOUR = "#a0a0a0"


class Report:
    def __init__(self, systems, database, cache_mb):
        self.systems = systems
        self.machine = f"{describe_machine(cache_mb)} Our store was on {database}."
        self.scenarios = {}

    def add(self, scenario, timers, system, figures):
        entry = {"about": scenario.run.__doc__, "timers": timers, "figures": {}}
        recorded = self.scenarios.setdefault(scenario.name, entry)["figures"]
        for figure, value in figures.items():
            recorded.setdefault(figure, {}).setdefault(system, []).append(value)

    def rows(self):
        """(scenario, timers, figure, the median for each system)"""
        return [
            (name, entry["timers"], figure, {s: statistics.median(v) for s, v in samples.items()})
            for name, entry in self.scenarios.items()
            for figure, samples in entry["figures"].items()
        ]

    def markdown(self):
        rows = self.rows()
        names = [name for name in self.systems if any(name in medians for *_, medians in rows)]
        table = [
            ["scenario", "timers", "figure", *names],
            ["---", "--:", "---"] + ["--:"] * len(names),
        ]
        for scenario, timers, figure, medians in rows:
            cells = [cell(figure, medians, name) for name in names]
            table.append([scenario, f"{timers:,}", figure, *cells])
        return "\n".join(
            [
                *(f"| {' | '.join(row)} |" for row in table),
                "\nMedians. In brackets: how many times better `default` is than that peer.",
                f"{self.machine}\n",
                *(f"- **{name}**: {entry['about']}" for name, entry in self.scenarios.items()),
                "",
                *(f"- **{name}**: {self.systems[name].includes}" for name in names),
                "",
            ]
        )

    def write(self, directory):
        results = {"machine": self.machine, "scenarios": self.scenarios}
        (directory / "results.json").write_text(json.dumps(results, indent=2) + "\n")
        (directory / "results.md").write_text(self.markdown())

    def plot(self, path):
        """A panel for each figure that a peer has too; without peers, for every figure."""
        import matplotlib  # Imported late, to keep its threads and memory out of the runs.
        from matplotlib.figure import Figure

        rows = [row for row in self.rows() if row[-1].keys() - OURS] or self.rows()
        lines = (len(rows) + 1) // 2
        canvas = Figure(figsize=(10, 1.9 * lines), layout="constrained")
        for number, (scenario, _, figure, medians) in enumerate(rows, 1):
            axes = canvas.add_subplot(lines, 2, number)
            colours = [COLOURS.get(name, PEER_COLOUR) for name in medians]
            bars = axes.barh(list(medians), list(medians.values()), color=colours)
            axes.bar_label(bars, [number_text(value) for value in medians.values()], padding=3)
            better = "higher" if is_rate(figure) else "lower"
            axes.set_title(f"{scenario}: {figure} ({better} is better)", loc="left", fontsize=11)
            axes.set(xticks=[], xmargin=0.15)
            axes.invert_yaxis()
            axes.spines[["top", "right", "bottom"]].set_visible(False)
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "same ids each time"}):
            canvas.savefig(path, metadata={"Date": None})


def is_rate(figure):
    return figure.endswith("/s")


def number_text(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cell(figure, medians, name):
    if name not in medians:
        return ""
    text = number_text(medians[name])
    if name in OURS or "default" not in medians:
        return text
    ratio = medians["default"] / medians[name]
    return f"{text} ({ratio if is_rate(figure) else 1 / ratio:.2f}x)"


def describe_machine(cache_mb):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"Everything shared {len(os.sched_getaffinity(0))} cores of"
        f" {model[1] if model else platform.machine()}, on Python {platform.python_version()}."
        f" MariaDB's buffer pool and PostgreSQL's shared buffers were {cache_mb:,} MB."
    )
