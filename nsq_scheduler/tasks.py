"""`@task`, `shell` and `@on`, for the modules that TASK_MODULES names."""

import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any, ClassVar, TypeVar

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
#: The attribute, of a function or a module, that lists what was declared with it or in it.
_MARKS = "__nsq_scheduler__"
#: The parts of a package that are programs or tests, and so are not imported unless named.
_NOT_SEARCHED = re.compile(r"__main__|alembic|migrations|conftest|tests?|test_.*")


@dataclass(frozen=True, eq=False)
class Declared:
    """Work that trusted code offers under a name."""

    #: The type of action that runs it.
    action: ClassVar[str]

    name: str
    schedule: Mapping[str, Any] | None
    #: Further fields of its own timer, such as `tags`, or of that timer's action, such as `retry`.
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        if self.options and self.schedule is None:
            first = min(self.options)
            raise TypeError(f"{first} is an option of a task's own timer, so give a schedule")


@dataclass(frozen=True, eq=False)
class Task(Declared):
    action = "call"

    #: Takes the message, or None, and the fire.
    call: Callable[[Any, Any], object]


@dataclass(frozen=True, eq=False)
class Shell(Declared):
    action = "script"

    line: str


@dataclass(frozen=True, eq=False)
class Hook:
    event: str
    function: Callable[..., Any]


def task(
    name: str, *, schedule: Mapping[str, Any] | None = None, **options: Any
) -> Callable[[F], F]:
    """Let `call` actions run this function. With a schedule, its timer starts with the daemon."""
    if not (isinstance(name, str) and name):
        raise TypeError('give the task a name, as in @task("cleanup")')
    return lambda function: _mark(function, Task(name, schedule, options, _adapt(function)))


def shell(
    name: str, line: str, *, schedule: Mapping[str, Any] | None = None, **options: Any
) -> Shell:
    """Let `script` actions run this shell line. A schedule works as it does for a task."""
    if not (isinstance(name, str) and re.fullmatch(r"[^./][^/]*", name) and name.isprintable()):
        raise TypeError('give a name without a slash or a leading dot, as in shell("backup", ...)')
    if not (isinstance(line, str) and line.strip()) or "\0" in line:
        raise TypeError(f"shell {name!r}: give the line as text")
    declared = Shell(name, schedule, options, line)
    _mark_module(declared)
    return declared


def on(event: str) -> Callable[[F], F]:
    """Have this function called with each event of this kind."""
    if event not in EVENTS:
        raise ValueError(f"unknown event {event!r}; expected one of: {', '.join(EVENTS)}")
    return lambda function: _mark(function, Hook(event, function))


def members(modules: Iterable[str]) -> Iterator[object]:
    """Everything that these modules, and those inside them, define or import, each once."""
    found = (member for name in modules for member in _members(_import(name)))
    return iter({id(member): member for member in found}.values())


def find_declared(modules: Iterable[str]) -> dict[str, Declared]:
    found: dict[str, Declared] = {}
    for mark in _marks(modules):
        if isinstance(mark, Declared) and found.setdefault(mark.name, mark) is not mark:
            raise Misconfigured(f"TASK_MODULES: two tasks are named {mark.name!r}")
    return found


def find_tasks(modules: Iterable[str]) -> dict[str, Task]:
    return {name: each for name, each in find_declared(modules).items() if isinstance(each, Task)}


def find_shells(modules: Iterable[str]) -> dict[str, Shell]:
    return {name: each for name, each in find_declared(modules).items() if isinstance(each, Shell)}


def find_hooks(modules: Iterable[str]) -> list[Hook]:
    return [mark for mark in _marks(modules) if isinstance(mark, Hook)]


def _adapt(function: Callable[..., Any]) -> Callable[[object, object], object]:
    """A parameter with a default keeps it, unless it is named `fire` or there is a message."""
    signature = inspect.signature(function)
    fire_by_name = signature.parameters.get("fire")
    if fire_by_name and fire_by_name.kind is fire_by_name.POSITIONAL_ONLY:
        fire_by_name = None
    others = [each for each in signature.parameters.values() if each is not fire_by_name]
    places = [each for each in others if each.kind <= each.VAR_POSITIONAL]
    if fire_by_name and places and next(iter(signature.parameters)) == "fire":
        raise TypeError(f"a task takes its message before fire, not {signature}")
    required = sum(2 if p.kind is p.VAR_POSITIONAL else p.default is p.empty for p in places)
    required = min(required, 1 if fire_by_name else 2)

    def arguments(message: object, fire: object) -> tuple[tuple[object, ...], dict[str, object]]:
        count = required or int(bool(places) and message is not None)
        return (message, fire)[:count], {"fire": fire} if fire_by_name else {}

    def call(message: object, fire: object) -> object:
        by_place, by_name = arguments(message, fire)
        return function(*by_place, **by_name)

    try:
        by_place, by_name = arguments("message", "fire")
        signature.bind(*by_place, **by_name)
    except TypeError:
        raise TypeError(f"a task takes (), (message) or (message, fire), not {signature}") from None
    return call


def _mark(function: F, mark: Task | Hook) -> F:
    vars(function).setdefault(_MARKS, []).append(mark)
    _mark_module(mark)
    return function


def _mark_module(mark: Declared | Hook) -> None:
    """Note it in the module that is being imported: what a loop declares has no name there."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if frame:
        frame.f_globals.setdefault(_MARKS, []).append(mark)


def _marks(modules: Iterable[str]) -> Iterable[Declared | Hook]:
    return dict.fromkeys(mark for name in modules for mark in _marks_in(_import(name)))


@cache  # Every heartbeat asks what the node offers.
def _marks_in(package: ModuleType) -> list[Declared | Hook]:
    marks = [mark for module in _modules_in(package) for mark in vars(module).get(_MARKS, ())]
    for member in _members(package):  # These may have been imported from elsewhere.
        if type(member) is Shell:
            marks.append(member)
        elif callable(member):
            marks += getattr(member, "__dict__", {}).get(_MARKS, ())
    return marks


def _members(package: ModuleType) -> list[object]:
    return [member for module in _modules_in(package) for member in vars(module).values()]


def _modules_in(package: ModuleType) -> list[ModuleType]:
    """A module, and for a package all below it."""
    _import_below(package)
    # A folder without __init__.py is not listed, but the package may have imported from it.
    prefix = f"{package.__name__}."
    return [package] + [
        module
        for name, module in sys.modules.copy().items()
        if name.startswith(prefix)
        and not any(map(_NOT_SEARCHED.fullmatch, name.removeprefix(prefix).split(".")))
    ]


def _import_below(package: ModuleType) -> None:
    for found in pkgutil.iter_modules(vars(package).get("__path__", ())):
        if not _NOT_SEARCHED.fullmatch(found.name):
            _import_below(_import(f"{package.__name__}.{found.name}"))


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise Misconfigured(f"TASK_MODULES: cannot import {name}: {error!r}") from error
