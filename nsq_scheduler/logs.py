"""One log, for people or as JSON lines, that the libraries write to as well."""

import atexit
import logging
import os
import sys
import syslog
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from .settings import Settings

_LEVELS = {"warn": logging.WARNING, "trace": logging.DEBUG}
_PRIORITIES = {
    "critical": syslog.LOG_CRIT,
    "error": syslog.LOG_ERR,
    "warning": syslog.LOG_WARNING,
    "debug": syslog.LOG_DEBUG,
}
#: The most lines of one kind in a window. One more line then counts those left out.
MAX_LINES = 200
WINDOW_SECONDS = 60.0


class LineLimiter:
    """A structlog processor, so that no flood of one fault fills the disk or hides the others."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lines: Counter[str] = Counter()

    def __call__(
        self, _logger: object, level: str, line: structlog.typing.EventDict
    ) -> structlog.typing.EventDict:
        if level == "debug" or "left_out" in line:
            return line
        with self._lock:
            if not self._lines:
                window = threading.Timer(WINDOW_SECONDS, self.end_window)
                window.daemon = True
                window.start()
            self._lines[line["event"]] += 1
            if self._lines[line["event"]] > MAX_LINES:
                raise structlog.DropEvent
        return line

    def end_window(self) -> None:
        with self._lock:
            lines, self._lines = self._lines, Counter()
        for event, count in lines.items():
            if count > MAX_LINES:
                log = structlog.get_logger()
                log.error("too many lines", like=event, left_out=count - MAX_LINES)


def configure_logging(settings: Settings) -> None:
    level = _LEVELS.get(settings.log_level) or getattr(logging, settings.log_level.upper())
    as_json = settings.log_format == "json" or not (settings.log_format or sys.stderr.isatty())
    renderer: structlog.typing.Processor = (
        structlog.processors.JSONRenderer()
        if as_json
        # Quoted values, so that a line break in an id cannot forge a line; and no local variables.
        else structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            repr_native_str=True,
            exception_formatter=structlog.dev.plain_traceback,
        )
    )
    if _is_journal():
        renderer = _with_priority(renderer)
    stamp: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
    ]
    if as_json:
        stamp += [structlog.processors.format_exc_info, _event_first]
    limiter = LineLimiter()
    atexit.register(limiter.end_window)
    structlog.configure(
        processors=[limiter, *stamp, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=stamp)
    )
    # The libraries speak up only at trace. Even then SQL stays out: it holds payloads and secrets.
    others = logging.DEBUG if settings.log_level == "trace" else max(level, logging.WARNING)
    logging.basicConfig(handlers=[handler], level=others, force=True)
    for name in ("sqlalchemy", "aiosqlite", "aiomysql"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def _event_first(
    _logger: object, _level: str, line: structlog.typing.EventDict
) -> structlog.typing.EventDict:
    """A pager cuts off the end of a long line."""
    return {"event": line["event"], "level": line["level"], **line}


def _is_journal() -> bool:
    """The variable alone does not tell, as a child whose stderr is redirected inherits it."""
    if not (stream := os.environ.get("JOURNAL_STREAM")):
        return False
    stderr = os.fstat(2)
    return stream == f"{stderr.st_dev}:{stderr.st_ino}"


def _with_priority(renderer: structlog.typing.Processor) -> structlog.typing.Processor:
    """The journal takes a line's priority from a prefix such as <3>, and removes the prefix."""

    def render(logger: object, level: str, line: structlog.typing.EventDict) -> str:
        prefix = f"<{_PRIORITIES.get(line['level'], syslog.LOG_INFO)}>"
        return prefix + str(renderer(logger, level, line)).replace("\n", f"\n{prefix}")

    return render


def silence_logging() -> None:
    """For commands that report the outcome themselves."""
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    logging.disable()


@contextmanager
def through_standard_logging() -> Iterator[None]:
    """For a node inside someone's tests, whose stdout unconfigured structlog would write to."""
    if structlog.is_configured():
        yield
        return
    structlog.configure(
        processors=[
            structlog.processors.format_exc_info,
            structlog.processors.KeyValueRenderer(key_order=["event"]),
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    try:
        yield
    finally:
        structlog.reset_defaults()
