"""The proof never passes an unfinished message, and does not lag without cause."""

import os
from itertools import count
from math import inf
from random import Random

import pytest

from nsq_scheduler.bus.proof import Proof

from .simulated import SimulatedNsqd

#: Set PROOF_SEEDS for a longer search.
SEEDS = int(os.environ.get("PROOF_SEEDS", "40"))
WORK = ("publish", "pump", "deliver", "finish", "time_out", "defer", "release")
FAULTS = ("kill", "visit", "freeze", "pause", "requeue", "connect", "restart", "heal", "heal")


class Watched(SimulatedNsqd):
    def __init__(self, seed=0, memory_size=1000, **options):
        super().__init__(Random(seed), memory_size, **options)
        self.proof = Proof()

    def look(self, times=1, meanwhile=lambda: None):
        for _ in range(times):
            self.proof.note(*self.read(meanwhile))
            assert self.proof.finished_before < min(self.unfinished, default=inf)

    def do(self, *steps, times=1):
        for step in steps * times:
            getattr(self, step)()

    def look_while(self, counts_read, *steps, times=1):
        """One reading, with these steps taken once that many of its counts have been read."""
        read = count(1)
        self.look(meanwhile=lambda: next(read) == counts_read and self.do(*steps, times=times))

    def is_proven_now(self, readings):
        began = self.now()
        self.look(readings)
        return self.proof.finished_before > began


def run_with_faults(seed, memory_size):
    nsqd = Watched(seed, memory_size)
    random = nsqd.random

    def work(steps):
        nsqd.do(*random.choices(WORK, weights, k=steps))

    for _ in range(12):
        # Any part may be busy, slow or at a standstill.
        weights = [random.choice(w) for w in ((0, 1, 4), (2, 12), (1, 16), (0, 2, 8), (0, 1))]
        weights += [0.1, 0.1]
        nsqd.do(random.choice(FAULTS))
        for _ in range(random.randint(1, 15)):
            work(random.choice((0, 1, 10, 100)))
            nsqd.look(meanwhile=lambda: work(random.random() < 0.1))
    nsqd.heal()
    while nsqd.unfinished or nsqd.in_flight or nsqd.topic or nsqd.channel:
        nsqd.do("pump", "deliver", "finish", "time_out", times=30)
        nsqd.look()
    return nsqd


@pytest.mark.parametrize("memory_size", [0, 20, 100_000])
def test_random_faults_never_let_the_proof_pass_an_unfinished_message(memory_size):
    for seed in range(SEEDS):
        assert run_with_faults(seed, memory_size).is_proven_now(readings=4), seed


def test_a_quiet_nsqd_is_proven_by_three_readings_and_then_by_each():
    nsqd = Watched()
    nsqd.do("defer", "pump", "pump")
    assert not nsqd.is_proven_now(readings=2)
    assert nsqd.is_proven_now(readings=1) and nsqd.is_proven_now(readings=1)


@pytest.mark.parametrize(("memory_size", "backlog"), [(1000, 0), (1000, 200), (0, 200)])
def test_the_proof_keeps_up_with_steady_traffic_and_through_a_standing_backlog(
    memory_size, backlog
):
    nsqd = Watched(memory_size=memory_size, nodes=1)
    nsqd.look()
    nsqd.do("publish", "pump", "pump", times=backlog + 20)
    nsqd.look()
    nsqd.do("deliver", "deliver", "finish", times=20)
    nsqd.do("publish", "pump", "pump", "deliver", "deliver")
    for _ in range(200):
        nsqd.do("publish", "pump", "pump", "deliver", "deliver", "finish", times=10)
        nsqd.look()
    assert nsqd.in_flight and len(nsqd.channel) == backlog
    # Ten messages and a reading take eleven ticks.
    assert min(nsqd.unfinished) - nsqd.proof.finished_before < 4 * 11 + backlog / 5


def test_traffic_that_overtakes_a_starved_disk_proves_nothing():
    nsqd = Watched(memory_size=5, nodes=1)
    nsqd.disk_share = 0
    nsqd.do("publish", "pump", "pump", times=50)
    nsqd.do("deliver", "deliver", "finish", times=5)
    for _ in range(100):
        nsqd.do("publish", "pump", "pump", "deliver", "deliver", "finish", times=10)
        nsqd.look()
    assert nsqd.proof.finished_before == -inf


def test_a_finish_during_each_of_two_readings_does_not_hide_a_lost_message():
    nsqd = Watched(nodes=1)
    nsqd.do("publish", "pump", "pump", "visit")
    nsqd.look(5)
    for _ in range(2):
        nsqd.do("publish", "pump", "pump", "deliver", "deliver")
        # The client is counted with one in flight, and so is the channel: the lost one.
        nsqd.look_while(1, "finish")
    assert nsqd.proof.finished_before == -inf


def test_counts_that_overstate_what_left_a_queue_do_not_pass_its_last_messages():
    nsqd = Watched(nodes=1)
    nsqd.do("publish", "pump", "pump", times=200)
    nsqd.look()
    nsqd.do("deliver", "deliver", "finish", times=100)
    # Five leave after the deliveries are counted, and five arrive after the depth is.
    nsqd.look_while(2, "deliver", "deliver", "finish", times=5)
    nsqd.do("deliver", "deliver", "finish", times=90)
    nsqd.look_while(6, "publish", "pump", "pump", times=5)
    nsqd.look(5)
    assert nsqd.proof.finished_before == -inf


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("", "a backlog of 1 message"),
        ("pump pump deliver deliver", "1 message still with node"),
        ("pump pump deliver deliver kill", "1 message lost with a connection must time out"),
    ],
)
def test_the_obstacle_is_named(steps, words):
    nsqd = Watched(nodes=1)
    nsqd.do("publish", *steps.split())
    assert not nsqd.is_proven_now(readings=10)
    assert nsqd.proof.obstacle == words
