"""Keeps the fuzzer's target and seeds in step with the code, without atheris."""

from .target import SEEDS, feed


def test_every_seed_gets_as_far_as_the_merge():
    for seed in SEEDS:
        statuses = feed(seed)
        assert statuses[0] == "applied" and "rejected" not in statuses, seed
