"""Writes the events of timers and the notices of failed runs, and says where each goes."""

from typing import Any

import msgspec

from ..bus.publisher import Publisher
from ..model.catalog import Catalog
from ..model.masks import mask_path
from ..model.run_views import show_run
from ..model.runs.run import Run
from ..model.views import show_action
from ..schedules import format_time
from ..settings import Settings
from ..store.outbox import Outgoing
from ..store.store import Store
from .hooks import Event, Hooks


class Events:
    def __init__(
        self, settings: Settings, catalog: Catalog, publisher: Publisher, store: Store, hooks: Hooks
    ) -> None:
        self._events_topic = settings.events_topic or ""
        self._failed_topic = settings.failed_topic
        self._catalog = catalog
        self._publisher = publisher
        self._store = store
        self.tell_hooks = hooks.dispatch
        #: If not, only timers with `notify` have events.
        self.wants_all_events = bool(settings.events_topic or hooks)

    def event(
        self, timer_id: str, notify: str, name: str, at: int, **facts: Any
    ) -> tuple[Event, list[Outgoing]]:
        event = {"event": name, "id": timer_id, "at": format_time(at), **facts}
        topics = {notify, self._events_topic} - {""}
        quotes = (timer_id, at) if "error" in facts else ("", 0)
        return event, [Outgoing(topic, msgspec.json.encode(event), *quotes) for topic in topics]

    def failed_run(self, run: Run) -> Outgoing:
        job, shown = run.job, show_run(run)
        del shown["history"]
        notice = {"id": job.fire.timer_id, "error": shown["error"], "run": shown}
        action = mask_path(show_action(job.action, run.payload, self._catalog))
        body = msgspec.json.encode(notice | {"action": action})
        if len(body) > min(self._publisher.max_msg_size, self._store.max_value_bytes):
            body = msgspec.json.encode(notice)
        return Outgoing(self._failed_topic, body, run.timer_id, job.fire.fired_at)
