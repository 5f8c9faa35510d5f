import threading
import time
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler

from .program import main, ready, record


def make_scheduler(url):
    # Autocommit saves it a round trip for each statement, and is as durable.
    jobs = SQLAlchemyJobStore(url, engine_options={"isolation_level": "AUTOCOMMIT"})
    return BackgroundScheduler(
        jobstores={"default": jobs},
        executors={"default": DebugExecutor()},  # Runs a job in place, which beats a pool.
        job_defaults={"misfire_grace_time": None},
        timezone=UTC,
    )


def fire(id, due_ms, payload):
    record(id, due_ms * 1_000_000)


def start(url, rows):
    scheduler = make_scheduler(url)
    scheduler.start(paused=True)
    began = time.perf_counter()
    for id, due_ms, payload in rows:
        due = datetime.fromtimestamp(due_ms / 1000, UTC)
        scheduler.add_job(fire, "date", [id, due_ms, payload], id=id, run_date=due)
    return time.perf_counter() - began


def work(url, burst):
    make_scheduler(url).start()
    ready()
    threading.Event().wait()


main(start, work)
