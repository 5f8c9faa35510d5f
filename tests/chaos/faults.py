"""The faults. Each method begins one and returns when its cause is gone.

All stay within the limits in docs/guarantees.md, so the checker has no lost cancel to excuse.
"""

import time
from contextlib import contextmanager, suppress
from itertools import product

from tests.support.service import now_ms
from tests.support.waiting import until

from .record import Fault
from .sender import has_locked_rows, uncommitted

#: Seconds. Longer than every deadline that the daemon puts on a silent connection.
LONGEST_STALL = 7
#: Seconds. Enough for a daemon to drop a silent nsqd, and short of SILENCE_LIMIT.
LONGEST_BUS_STALL = 3.5
#: Seconds. A daemon has read each nsqd's statistics within this time.
READ_WITHIN = 1.5
CHANNEL = "topic=scheduler&channel=nsq_scheduler"
#: Each way, on a slow link.
DELAYS_SECONDS = (0.02, 0.07, 0.25)
#: Seconds for nsqd to stop sending on a paused channel. It does not say when it has.
LAST_SENDS = 0.05


class Saboteur:
    def __init__(self, rig, traffic, random, longest, only=()):
        self._rig = rig
        self._traffic = traffic
        self._random = random
        self._longest = longest
        self._kinds = {
            "kill": self._kill,
            "freeze": self._freeze,
            "terminate": self._terminate,
            "kill database": self._kill_database,
            "cut database": lambda: self._cut(rig.database_proxies),
            "cut bus": lambda: self._cut(rig.bus_proxies),
            "stall database": lambda: self._stall(rig.database_proxies, LONGEST_STALL),
            "stall bus": lambda: self._stall(rig.bus_proxies, LONGEST_BUS_STALL),
            "slow database": lambda: self._slow(rig.database_proxies),
            "slow bus": lambda: self._slow(rig.bus_proxies),
            "pause channel": self._pause_channel,
            "cut off from every nsqd": self._cut_off,
            "wrong HTTP port": self._wrong_http_port,
            "freeze idle nsqd": self._freeze_idle_nsqd,
        }
        if rig.bus_is_durable:
            self._kinds |= {
                "restart nsqd": self._restart_nsqd,
                "stop idle nsqd": self._stop_idle_nsqd,
                "stop nsqd with commands": self._stop_nsqd_with_commands,
                "start without an nsqd": self._start_without_an_nsqd,
            }
        if rig.lookupd:
            self._kinds["kill nsqlookupd"] = self._kill_lookupd
        if rig.has_table:
            self._kinds |= {
                "kill a sender in a transaction": self._kill_sender,
                "kill daemons that hold rows": self._kill_daemons_with_rows,
                "kill database in transactions": self._kill_database_in_transactions,
            }
        if only:
            self._kinds = {kind: self._kinds[kind] for kind in only}
        self._round = []

    def strike(self):
        """Inject the next fault. Every kind comes once in each round."""
        if not self._round:
            self._round = self._random.sample(sorted(self._kinds), len(self._kinds))
            if self._rig.galera:
                self._round = [each for kind in self._round for each in (kind, "kill database")]
        kind = self._round.pop()
        time.sleep(self._random.uniform(0, 0.5))
        if kind in ("kill", "freeze", "stop idle nsqd"):
            # These are timed from a calm start. The other faults also hit during a recovery.
            self._await_calm()
        began = now_ms()
        self._kinds[kind]()
        fault = Fault(kind, began, now_ms())
        for daemon in self._rig.daemons:
            if kind in ("kill", "terminate") and not daemon.running:
                daemon.start(wait=False)
        self._rig.wait_ready()
        if kind in ("kill", "freeze"):
            self._await_calm()  # Else the next fault would count against the takeover.
        return fault

    def _await_calm(self):
        with suppress(TimeoutError):  # An overloaded machine shows in the timings.
            until(self._traffic.is_on_time, self._longest)

    def _kill(self):
        self._random.choice(self._rig.daemons).kill()

    def _freeze(self):
        daemon = self._random.choice(self._rig.daemons)
        daemon.freeze()
        time.sleep(self._longest * self._random.choice((0.05, 0.15, 1)))
        daemon.thaw()

    def _terminate(self):
        code = self._random.choice(self._rig.daemons).stop()
        assert code == 0, f"a daemon answered SIGTERM with exit code {code}"

    def _kill_database(self):
        self._rig.database.kill()
        self._rig.database.start()

    def _kill_sender(self):
        with self._open_transaction():
            self._linger()

    def _kill_daemons_with_rows(self):
        with self._frozen_with_rows():
            for daemon in self._rig.daemons:
                daemon.kill()
        self._linger()
        for daemon in self._rig.daemons:
            daemon.start(wait=False)

    def _kill_database_in_transactions(self):
        with self._open_transaction(), self._frozen_with_rows():
            self._kill_database()

    def _open_transaction(self):
        """If its commands took effect, the checker would find timers lost, or fired unasked."""
        count = len(self._traffic.record.timers)
        newest = range(max(count - 100, 0), count)
        commands = [{"type": ("cancel", "trigger")[n % 2], "id": n} for n in newest]
        return uncommitted(self._rig.table_url, commands)

    @contextmanager
    def _frozen_with_rows(self):
        """All the daemons, caught while one has locked rows of the table and not deleted them."""

        def catch():
            for daemon in self._rig.daemons:
                daemon.freeze()
            return has_locked_rows(self._rig.table_url) or thaw()

        def thaw():
            for daemon in self._rig.daemons:
                daemon.thaw()

        until(catch, 60)
        yield
        thaw()

    def _restart_nsqd(self):
        with self._stopped(*self._rig.nsqds):
            time.sleep(self._random.uniform(0, 1))

    def _stop_idle_nsqd(self):
        with self._idle_nsqd() as nsqd, self._stopped(nsqd):
            self._linger()

    def _freeze_idle_nsqd(self):
        with self._idle_nsqd() as nsqd:
            nsqd.freeze()
            self._linger()
            nsqd.thaw()

    def _stop_nsqd_with_commands(self):
        nsqd = self._random.choice(self._rig.nsqds)
        nsqd.request("POST", f"/channel/pause?{CHANNEL}")
        time.sleep(READ_WITHIN)
        with self._stopped(nsqd):
            self._linger()
        nsqd.request("POST", f"/channel/unpause?{CHANNEL}")

    def _start_without_an_nsqd(self):
        """It takes commands while no daemon runs, and is down when they start."""
        for daemon in self._rig.daemons:
            daemon.kill()
        self._linger(1)
        with self._stopped(self._random.choice(self._rig.nsqds)):
            for daemon in self._rig.daemons:
                daemon.start(wait=False)
            # Not until they are ready: they soon report that timers wait for this nsqd.
            until(lambda: all(map(_has_its_store, self._rig.daemons)), 60)
            self._linger()

    def _kill_lookupd(self):
        self._rig.lookupd.kill()
        self._linger()
        self._rig.lookupd.start()

    def _cut_off(self):
        """Every daemon loses every nsqd, and gets them back one at a time."""
        rig = self._rig
        for proxy in rig.bus_proxies:
            proxy.stall()
        if self._longest < LONGEST_STALL or self._random.random() < 0.5:
            for proxy in rig.bus_proxies:
                proxy.refuse()
        for daemon in rig.daemons:
            until(lambda daemon=daemon: "bus" in daemon.request("GET", "/ready")[1], 60)
        for number in self._random.sample(range(len(rig.nsqds)), len(rig.nsqds)):
            self._linger()
            for links in rig.links:
                for proxy in links[number]:
                    proxy.heal()

    def _wrong_http_port(self):
        """Commands wait in one nsqd, whose HTTP address leads to another."""
        rig = self._rig
        number, other = self._random.sample(range(len(rig.nsqds)), 2)

        def lead_to(nsqd):
            for links in rig.links:
                links[number].http.target_port = nsqd.http_port
                links[number].http.cut()

        lead_to(rig.nsqds[other])
        self._pause_channel(rig.nsqds[number])
        lead_to(rig.nsqds[number])

    @contextmanager
    def _idle_nsqd(self):
        """One that the senders keep away from, and whose commands have all been applied."""
        nsqd = self._random.choice(self._rig.nsqds)
        with self._traffic.avoiding(nsqd.tcp_address):
            self._await_calm()
            yield nsqd

    @contextmanager
    def _stopped(self, *nsqds):
        # Not kill -9: nsqd itself would lose messages. Even on SIGTERM it can drop those that it
        # is just sending, so the channels that the checker reads are paused for the restart.
        witnesses = [f"topic={topic}&channel=tap" for topic in ("fired", "replies")]
        for nsqd, channel in product(nsqds, witnesses):
            nsqd.request("POST", f"/channel/pause?{channel}")
        time.sleep(LAST_SENDS)
        for nsqd in nsqds:
            nsqd.process.terminate()
        for nsqd in nsqds:
            nsqd.wait()
        yield
        for nsqd in nsqds:
            nsqd.start()
        for nsqd, channel in product(nsqds, witnesses):
            nsqd.request("POST", f"/channel/unpause?{channel}")

    def _cut(self, proxies):
        for proxy in self._some(proxies):
            proxy.cut()

    def _stall(self, proxies, most):
        stalled = self._some(proxies)
        for proxy in stalled:
            proxy.stall()
        self._linger(most)
        for proxy in stalled:
            proxy.heal()

    def _slow(self, proxies):
        slowed = self._some(proxies)
        for proxy in slowed:
            proxy.delay = self._random.choice(DELAYS_SECONDS)
        self._linger()
        for proxy in slowed:
            proxy.delay = 0

    def _pause_channel(self, nsqd=None):
        nsqd = nsqd or self._random.choice(self._rig.nsqds)
        nsqd.request("POST", f"/channel/pause?{CHANNEL}")
        self._linger()
        nsqd.request("POST", f"/channel/unpause?{CHANNEL}")

    def _linger(self, most=LONGEST_STALL):
        time.sleep(self._random.uniform(0.2, min(self._longest, most)))

    def _some(self, proxies):
        return self._random.sample(proxies, self._random.randint(1, len(proxies)))


def _has_its_store(daemon):
    with suppress(OSError):
        return daemon.request("GET", "/api/nodes")[0] == 200
