"""`@task` and `@on`, for the modules that TASK_MODULES names."""

import importlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from .errors import Misconfigured

F = TypeVar("F", bound=Callable[..., Any])

EVENTS = (
    "timer:started",
    "timer:completed",
    "timer:cancelled",
    "task:start",
    "task:success",
    "task:failure",
    "run:start",
    "run:complete",
)
_MARKS = "__nsq_scheduler__"


@dataclass(frozen=True)
class Task:
    name: str
    function: Callable[..., Any]
    schedule: Mapping[str, Any] | None
    #: Further fields of the `call` action that the schedule fires, such as `retry`.
    options: Mapping[str, Any]
    #: How many of `message` and `fire` the function takes.
    arity: int

    def call(self, message: object, fire: object) -> object:
        return self.function(*(message, fire)[: self.arity])


@dataclass(frozen=True)
class Hook:
    event: str
    function: Callable[..., Any]


def task(
    name: str, *, schedule: Mapping[str, Any] | None = None, **options: Any
) -> Callable[[F], F]:
    """Let `call` actions run this function. With a schedule, its timer starts with the daemon."""
    if not (isinstance(name, str) and name):
        raise TypeError('give the task a name, as in @task("cleanup")')
    if options and schedule is None:
        raise TypeError(f"{min(options)} is an option of a task's own timer, so give a schedule")
    return lambda function: _mark(
        function, Task(name, function, schedule, options, _arity(function))
    )


def on(event: str) -> Callable[[F], F]:
    """Have this function called with each event of this kind."""
    if event not in EVENTS:
        raise ValueError(f"unknown event {event!r}; expected one of: {', '.join(EVENTS)}")
    return lambda function: _mark(function, Hook(event, function))


def members(modules: Iterable[str]) -> Iterator[object]:
    """Everything that these modules define or import, each once."""
    seen = set()
    for name in modules:
        try:
            module = importlib.import_module(name)
        except Exception as error:
            raise Misconfigured(f"TASK_MODULES: cannot import {name}: {error!r}") from error
        for member in list(vars(module).values()):
            if id(member) not in seen:
                seen.add(id(member))
                yield member


def find_tasks(modules: Iterable[str]) -> dict[str, Task]:
    tasks: dict[str, Task] = {}
    for mark in _marks(modules):
        if isinstance(mark, Task) and tasks.setdefault(mark.name, mark) is not mark:
            raise Misconfigured(f"TASK_MODULES: two tasks are named {mark.name!r}")
    return tasks


def find_hooks(modules: Iterable[str]) -> list[Hook]:
    return [mark for mark in _marks(modules) if isinstance(mark, Hook)]


def _arity(function: Callable[..., Any]) -> int:
    signature = inspect.signature(function)
    for count in (2, 1, 0):
        with suppress(TypeError):
            signature.bind(*range(count))
            return count
    raise TypeError(f"a task takes (), (message) or (message, fire), not {signature}")


def _mark(function: F, mark: Task | Hook) -> F:
    vars(function).setdefault(_MARKS, []).append(mark)
    return function


def _marks(modules: Iterable[str]) -> Iterator[Task | Hook]:
    for member in members(modules):
        if callable(member):
            yield from getattr(member, "__dict__", {}).get(_MARKS, ())
