"""What becomes of an error that was not raised on purpose."""

import structlog

from .errors import Invalid

log = structlog.get_logger()


def report_bug(error: Exception, job: str) -> Invalid:
    """Log it with its traceback. Users are told only its type, since its text may hold secrets."""
    log.error("unexpected error", job=job, exc_info=error)
    return Invalid("", f"an internal error ({type(error).__name__}); see the daemon's log")
