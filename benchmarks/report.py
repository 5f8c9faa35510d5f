"""Medians and ratios, as JSON, a Markdown table and a plot."""

import json
import os
import platform
import re
import statistics
from pathlib import Path

from .ours import Default

OUR_COLOUR, PEER_COLOUR = "#1f6fc4", "#a0a0a0"
#: The panels of the plot, each for a scenario's figure.
PANELS = {
    ("life", "lives/s"): "Timers stored, fired and purged, per second",
    ("life", "fires/s"): "Fires per second, with all due at once",
    ("life", "starts/s"): "Timers stored per second, in batches",
    ("lateness", "p99 late ms"): "p99 lateness at 200 a second, in ms (less is better)",
}


class Report:
    def __init__(self, cache_mb):
        self.machine = describe_machine(cache_mb)
        #: What each system's figures include.
        self.systems = {}
        self.scenarios = {}

    def add(self, scenario, timers, system, includes, figures):
        self.systems[system] = includes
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
        rows, names = self.rows(), list(self.systems)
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
                "\nMedians. In brackets: how many times better the first column is than that peer.",
                f"{self.machine}\n",
                *(f"- **{name}**: {entry['about']}" for name, entry in self.scenarios.items()),
                "",
                *(f"- **{name}**: {self.systems[name]}" for name in names),
                "",
            ]
        )

    def write(self, directory):
        results = {"machine": self.machine, "scenarios": self.scenarios}
        (directory / "results.json").write_text(json.dumps(results, indent=2) + "\n")
        (directory / "results.md").write_text(self.markdown())

    def plot(self, path):
        """Those of the panels that were measured, if any."""
        import matplotlib  # Imported late, to keep its threads and memory out of the runs.
        from matplotlib.figure import Figure

        measured = {(scenario, figure): medians for scenario, _, figure, medians in self.rows()}
        panels = {title: measured[key] for key, title in PANELS.items() if key in measured}
        if not panels:
            return
        lines = (len(panels) + 1) // 2
        canvas = Figure(figsize=(11, 2.3 * lines), layout="constrained")
        for number, (title, medians) in enumerate(panels.items(), 1):
            axes = canvas.add_subplot(lines, 2, number)
            colours = [OUR_COLOUR if is_ours(name) else PEER_COLOUR for name in medians]
            bars = axes.barh(list(medians), list(medians.values()), color=colours)
            axes.bar_label(bars, [number_text(value) for value in medians.values()], padding=3)
            axes.set_title(title, loc="right", fontsize=11)
            axes.set(xticks=[], xmargin=0.15)
            axes.invert_yaxis()
            axes.spines[["top", "right", "bottom"]].set_visible(False)
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "same ids each time"}):
            canvas.savefig(path, metadata={"Date": None})


def is_ours(name):
    return name.startswith(Default.title)


def is_rate(figure):
    return figure.endswith("/s")


def number_text(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cell(figure, medians, name):
    if name not in medians:
        return ""
    text = number_text(medians[name])
    first = next(iter(medians))
    if is_ours(name) or not is_ours(first):
        return text
    ratio = medians[first] / medians[name]
    return f"{text} ({ratio if is_rate(figure) else 1 / ratio:.2f}x)"


def describe_machine(cache_mb):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"Everything shared {len(os.sched_getaffinity(0))} cores of"
        f" {model[1] if model else platform.machine()}, on Python {platform.python_version()}."
        f" MariaDB's buffer pool and PostgreSQL's shared buffers were {cache_mb:,} MB."
    )
