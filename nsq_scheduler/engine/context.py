"""The parts that all of a node's loops share."""

from collections.abc import Callable

from ..bus.cluster import Cluster
from ..bus.config import BusConfig
from ..bus.publisher import Publisher
from ..model.action import Action, Work
from ..model.catalog import Catalog
from ..model.fire import Fire
from ..model.parser import Parser
from ..plugins import load_plugins
from ..settings import Settings
from ..store.database import Database
from ..tasks import find_hooks
from ..tls import client_context
from .clock import Clock
from .hooks import Hooks
from .loop import Alarm
from .metrics import Metrics


class Context:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self.settings = settings
        self.clock = clock
        self.database = Database(settings)
        self.cluster = Cluster(bus_config(settings))
        self.publisher = Publisher(self.cluster)
        self.catalog = Catalog(load_plugins("actions"))
        self.parser = Parser(self.catalog, settings)
        self.work_types = {
            name: kind for name, kind in self.catalog.types.items() if issubclass(kind, Work)
        }
        self.hooks = Hooks(find_hooks(settings.task_modules))
        self.metrics = Metrics()
        #: Told of each fire once it is committed.
        self.on_fire: list[Callable[[Action, Fire], None]] = []

        reach = settings.poll_every + settings.scheduler_look_ahead
        self.timer_due = Alarm(clock, reach)
        self.run_due = Alarm(clock, reach)
        self.outbox_filled = Alarm(clock)
        self.tag_ordered = Alarm(clock)
        self.heartbeat_due = Alarm(clock)


def bus_config(settings: Settings) -> BusConfig:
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
        lookupd=settings.lookupd_http_addresses,
        node_name=settings.node,
        tls=tls,
        auth_secret=secret.get_secret_value() if secret else None,
        max_msg_size=settings.nsq_max_msg_size,
        max_body_size=settings.nsq_max_body_size,
    )
