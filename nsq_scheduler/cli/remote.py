"""What the commands that go through the API share."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from functools import wraps
from typing import Any

import click
import msgspec

from ..client.api import DEFAULT_URL, Api
from ..client.replies import Timer
from ..client.runs import Run
from ..errors import SchedulerError

TIMEOUT = 60


def through_api(command: Callable[..., None]) -> Callable[..., None]:
    """Add --url, and hand the command an `Api`."""

    @click.option(
        "--url",
        envvar="SCHEDULER_URL",
        default=DEFAULT_URL,
        show_default=True,
        show_envvar=True,
        help="The daemon. Its token comes from API_TOKEN.",
    )
    @wraps(command)
    def connected(url: str, **options: Any) -> None:
        with closing(Api(url, os.environ.get("API_TOKEN"), TIMEOUT)) as api:
            command(api, **options)

    return connected


def complete_id(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    url = ctx.params.get("url") or DEFAULT_URL
    with suppress(SchedulerError), closing(Api(url, os.environ.get("API_TOKEN"), 1)) as api:
        page = api.page(None, 100, prefix=typed).timers
        ids = [msgspec.json.decode(timer, type=Timer).id for timer in page]
        return [timer_id for timer_id in ids if timer_id.isprintable()]
    return []


def run_state(run: Run) -> str:
    if run.state == "waiting" and run.retrying:
        return "held" if run.held_until and not run.attempts else "retrying"
    return "stopping" if run.stopping else run.state
