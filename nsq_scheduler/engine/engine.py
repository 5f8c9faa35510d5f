"""One node: its loops, and the order in which they start and stop."""

import asyncio
import time
from contextlib import suppress

from .. import __version__
from ..bus.cluster import Cluster
from ..bus.config import BusConfig
from ..bus.monitor import Monitor
from ..bus.presence import Patience
from ..bus.publisher import Publisher
from ..errors import Unavailable
from ..model.catalog import Catalog
from ..model.commands.parser import Parser
from ..plugins import load_plugins
from ..queries.runs import Search
from ..schedules import format_time
from ..settings import Settings
from ..store.nodes import Node
from ..store.store import Store
from ..tasks import find_hooks
from ..tls import client_context
from .clock import Clock
from .cluster.admission import Admission
from .cluster.capabilities import Capabilities
from .cluster.clocks import Clocks
from .cluster.heartbeat import Heartbeat
from .committer import Committer
from .consumer import Consumer, Host
from .events import Events
from .firing.firing import Firing
from .firing.sweep import Sweep
from .health import Health
from .hooks import Hooks
from .horizon import Horizon
from .intake.applying import Applier
from .intake.intake import Intake
from .intake.parking import Parking
from .intake.replies import Replies
from .intake.reply_topics import ReplyTopics
from .loop import Alarm, Wakeups
from .metrics import Metrics
from .runs.by_hand import ByHand
from .runs.results import Results
from .runs.worker import Worker
from .upkeep.purger import Purger
from .upkeep.relay import Relay
from .upkeep.tag_walker import TagWalker

#: A node that has had no command for this long counts as quiet.
QUIET_SECONDS = 0.1
UNREADY_WHEN_HELD_MS = 10_000


class Engine:
    def __init__(self, settings: Settings, clock: Clock | None = None) -> None:
        self.settings = settings
        self.clock = clock = clock or Clock()
        self.store = store = Store(settings)
        self.cluster = Cluster(_bus_config(settings))
        self.publisher = publisher = Publisher(self.cluster)
        self.catalog = catalog = Catalog(load_plugins("actions"))
        self.metrics = metrics = Metrics()
        self.consumers: list[Consumer] = []
        self._hooks = Hooks(find_hooks(settings.task_modules))
        batch_size, connections = settings.scheduler_batch_size, store.max_connections
        wakeups = Wakeups(clock, settings.poll_every + settings.scheduler_look_ahead)
        events = Events(settings, catalog, publisher, store, self._hooks)
        self.committer = committer = Committer(store, events, wakeups)

        node = Node(settings.node, __version__, clock.now(), settings.node_roles)
        node.instance = self.cluster.config.instance
        capabilities = Capabilities(node, catalog, settings)

        applier = Applier(committer, catalog, capabilities, clock)
        parser = Parser(catalog, settings)
        reply_topics = ReplyTopics(Alarm(clock), publisher)
        replies = Replies(publisher, committer, metrics, reply_topics, settings.rejected_topic)
        parking = Parking(clock, store, parser, applier, replies)
        self.intake = Intake(
            applier, parser, clock, parking, replies, batch_size, store.shared_connections
        )

        patience = Patience(settings.silence_limit / 1000, settings.catch_up_limit / 1000)
        self.monitor = Monitor(
            self.cluster, settings.scheduler_topic, settings.scheduler_channel, patience
        )
        self.horizon = horizon = Horizon(
            clock, settings.catch_up_limit, self.monitor, self._applied_here, self._outage
        )
        self.clocks = Clocks(clock, self.cluster, self.monitor.http)
        self.heartbeat = heartbeat = Heartbeat(
            node,
            capabilities,
            clock,
            self.clocks,
            self.monitor,
            store,
            metrics,
            lambda: self.problems,
        )
        self.admission = Admission(settings, store, self.monitor, heartbeat)
        self.firing = Firing(
            settings,
            clock,
            committer,
            catalog,
            publisher,
            metrics,
            horizon,
            self._is_quiet_and_alone,
            connections,
        )

        results = Results(catalog, clock, metrics)
        self.worker = Worker(
            settings, clock, committer, catalog, publisher, horizon, heartbeat, results
        )
        self.run_search = Search(store, clock.now)
        self.by_hand = ByHand(settings.keep_failed, clock, committer, catalog, self.run_search)

        self._relay = Relay(settings, clock, committer, catalog, publisher)
        purger = Purger(settings.keep_finished, clock, committer, horizon, results, metrics)
        self.tag_walker = TagWalker(clock, committer)
        self._upkeep = (
            parking,
            self.tag_walker,
            self._relay,
            self.by_hand,
            purger,
            reply_topics,
        )
        self.sweep = Sweep(
            settings.poll_every,
            clock,
            self._hooks,
            metrics,
            self.firing,
            (self.worker, *self._upkeep),
        )

        host = Host(
            settings,
            clock,
            self.intake,
            store,
            committer,
            self.cluster,
            publisher,
            self.clocks,
            self.admission,
            self.monitor,
            metrics.fires.update,
        )
        self.consumers += [consumer(host) for consumer in load_plugins("consumers").values()]
        store.on_change += [heartbeat.alarm.set, self.sweep.wake_all]
        vital = [
            self.intake.liveness,
            *(loop.liveness for loop in (heartbeat, self.firing, self.worker)),
        ]
        self.health = Health(store, settings.poll_every, vital, [c.liveness for c in self._upkeep])

    @property
    def problems(self) -> dict[str, str]:
        """Why the node is not ready. Empty when it is."""
        found = {"store": self.store.problem, "bus": self._bus_problem()}
        found["commands"] = self.monitor.problem
        held = self.horizon.held_back
        if held and self.clock.now() - held.since >= UNREADY_WHEN_HELD_MS:
            found["timers"] = f"held back since {format_time(held.since)}: {held.cause}"
        elif (
            due := self.tag_walker.overdue_since
        ) and self.clock.now() - due >= UNREADY_WHEN_HELD_MS:
            found["timers"] = (
                f"overdue since {format_time(due)}: a resume by tag is still being stored"
            )
        found["progress"] = self.health.problem
        return {part: problem for part, problem in found.items() if problem}

    async def start(self) -> None:
        """Returns at once, whether or not the store and the bus are there."""
        await self.worker.open()
        self.cluster.start()
        self.monitor.start()
        self.clocks.start()
        self.publisher.start()
        for loop in (self.heartbeat, self.firing, self.worker, *self._upkeep):
            loop.start()
        for consumer in self.consumers:
            consumer.start()
        self._admitting = asyncio.create_task(self.admission.run())
        self.heartbeat.alarm.set()
        self.sweep.start()

    async def watch(self) -> None:
        """Wait until the node stops. Raises Misconfigured if its store or topic cannot be used."""
        assert self.heartbeat.task
        vital = (self.heartbeat.task, self._admitting)
        done, _ = await asyncio.wait(vital, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()

    async def drain(self, until: int) -> None:
        """Wait until the commands and timers up to then, and the runs now due, are dealt with."""
        for consumer in self.consumers:
            await consumer.drain()
        await self.finish_due(until)

    async def finish_due(self, until: int) -> None:
        """Like `drain`, once the consumers have taken what was waiting."""
        self.sweep.wake_all()
        while True:
            now = self.clock.now()
            if not (is_reached := until <= self.horizon.until(now)):
                self.horizon.ask(now)
            due = await self.store.transact(lambda session: session.timers.earliest_due())
            if is_reached and (due is None or due > until) and await self.worker.idle():
                break
            await self.firing.next_pass(0.005)
        await self._relay.flush()

    async def stop(self, forget: bool = False) -> None:
        """Finish the batches under way, and give runs SHUTDOWN_GRACE. See `Heartbeat.leave`."""
        self.sweep.stop()
        self._admitting.cancel()
        await self.firing.stop()  # First: with no consumer it would miss a cancel.
        self.worker.last_time = 0
        await asyncio.gather(*(consumer.stop() for consumer in self.consumers))
        self.heartbeat.node.stopped = True
        await self.worker.finish(self.settings.shutdown_grace / 1000)
        await self.intake.stop()
        await asyncio.gather(*(loop.stop() for loop in (*self._upkeep, self.heartbeat)))
        with suppress(Unavailable):
            await self._relay.flush()
            await self.heartbeat.leave(forget)
        await self._hooks.close()
        self.publisher.close()
        self.cluster.close()
        await self.clocks.close()
        await self.monitor.close()
        await self.store.close()

    def _bus_problem(self) -> str | None:
        problems = [self.publisher.problem, *(consumer.problem for consumer in self.consumers)]
        return next(filter(None, problems), None)

    def _outage(self) -> str | None:
        return self.store.problem or self._bus_problem()

    def _applied_here(self, now: int) -> int:
        return min([self.intake.caught_up_to(now), *(c.caught_up_to(now) for c in self.consumers)])

    def _is_quiet_and_alone(self) -> bool:
        # Only then may it claim early. A claim locks the timer, and so would delay a cancel that
        # another node holds, or that this node is about to receive.
        return (
            not self.heartbeat.others and time.monotonic() - self.intake.active_at > QUIET_SECONDS
        )


def _bus_config(settings: Settings) -> BusConfig:
    tls = None
    if settings.nsq_tls or settings.nsq_tls_ca or settings.nsq_tls_cert:
        tls = client_context(
            "NSQ_TLS_CA, NSQ_TLS_CERT or NSQ_TLS_KEY",
            settings.nsq_tls_ca,
            settings.nsq_tls_cert,
            settings.nsq_tls_key,
        )
    secret = settings.nsq_auth_secret
    return BusConfig(
        nsqd=settings.nsqd_addresses,
        http_urls=settings.nsqd_http_urls,
        lookupd=settings.lookupd_http_addresses,
        node_name=settings.node,
        tls=tls,
        auth_secret=secret.get_secret_value() if secret else None,
        max_msg_size=settings.nsq_max_msg_size,
        max_body_size=settings.nsq_max_body_size,
    )
