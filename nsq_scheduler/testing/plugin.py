"""The pytest fixtures. pytest loads this on every run, so the daemon loads only on use."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .scheduler import Scheduler

_RUNNING = pytest.StashKey["Scheduler"]()


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Runs after a test's body has passed, so that a rejection fails the test, not its teardown."""
    __tracebackhide__ = True
    if _RUNNING in item.stash:
        item.stash[_RUNNING].check_rejections()


@pytest.fixture
def scheduler_settings() -> dict[str, Any]:
    """Override it to change the `scheduler`'s settings, as in {"task_modules": "app.tasks"}."""
    return {}


@pytest.fixture
def scheduler_start() -> str | datetime | None:
    """Override it to have the `scheduler`'s clock begin at this time instead of now."""
    return None


@pytest.fixture
def scheduler(
    request: pytest.FixtureRequest,
    scheduler_settings: dict[str, Any],
    scheduler_start: str | datetime | None,
) -> Iterator["Scheduler"]:
    """A real nsq-scheduler, empty, with a clock that the test advances."""
    from .scheduler import Scheduler

    with Scheduler(scheduler_settings, scheduler_start) as running:
        request.node.stash[_RUNNING] = running
        yield running
    del request.node.stash[_RUNNING]
