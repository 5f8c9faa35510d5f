"""The faults. Each method begins one and returns when its cause is gone."""

import time
from contextlib import suppress

from tests.support.service import now_ms
from tests.support.waiting import until

from .record import Fault

#: Seconds. Longer than every deadline that the daemon puts on a silent connection.
LONGEST_STALL = 7
#: Each way, on a slow link.
DELAYS_SECONDS = (0.02, 0.07, 0.25)
#: Seconds for nsqd to stop sending on a paused channel. It does not say when it has.
LAST_SENDS = 0.05


class Saboteur:
    def __init__(self, rig, traffic, random, longest):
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
            "stall database": lambda: self._stall(rig.database_proxies),
            "stall bus": lambda: self._stall(rig.bus_proxies),
            "slow database": lambda: self._slow(rig.database_proxies),
            "slow bus": lambda: self._slow(rig.bus_proxies),
            "pause channel": self._pause_channel,
        }
        if rig.bus_is_durable:
            self._kinds["restart nsqd"] = self._restart_nsqd
        self._round = []

    def strike(self):
        """Inject the next fault. Every kind comes once in each round."""
        if not self._round:
            self._round = self._random.sample(sorted(self._kinds), len(self._kinds))
            if self._rig.galera:
                self._round = [each for kind in self._round for each in (kind, "kill database")]
        kind = self._round.pop()
        time.sleep(self._random.uniform(0, 0.5))
        if kind in ("kill", "freeze"):
            # Takeover is timed from a calm start. The other faults also hit during a recovery.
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
        self._rig.mariadb.kill()
        self._rig.mariadb.start()

    def _restart_nsqd(self):
        # Not kill -9: nsqd itself would lose messages. Even on SIGTERM it can drop those that it
        # is just sending, so the channels that the checker reads are paused for the restart.
        nsqd = self._rig.nsqd
        witnesses = [f"topic={topic}&channel=tap" for topic in ("fired", "replies")]
        for channel in witnesses:
            nsqd.request("POST", f"/channel/pause?{channel}")
        time.sleep(LAST_SENDS)
        nsqd.stop()
        time.sleep(self._random.uniform(0, 1))
        nsqd.start()
        for channel in witnesses:
            nsqd.request("POST", f"/channel/unpause?{channel}")

    def _cut(self, proxies):
        for proxy in self._some(proxies):
            proxy.cut()

    def _stall(self, proxies):
        stalled = self._some(proxies)
        for proxy in stalled:
            proxy.stall()
        self._linger()
        for proxy in stalled:
            proxy.heal()

    def _slow(self, proxies):
        slowed = self._some(proxies)
        for proxy in slowed:
            proxy.delay = self._random.choice(DELAYS_SECONDS)
        self._linger()
        for proxy in slowed:
            proxy.delay = 0

    def _pause_channel(self):
        channel = "topic=scheduler&channel=nsq_scheduler"
        self._rig.nsqd.request("POST", f"/channel/pause?{channel}")
        self._linger()
        self._rig.nsqd.request("POST", f"/channel/unpause?{channel}")

    def _linger(self):
        time.sleep(self._random.uniform(0.2, min(self._longest, LONGEST_STALL)))

    def _some(self, proxies):
        return self._random.sample(proxies, self._random.randint(1, len(proxies)))
