"""Keeps the fuzzer's target and seeds in step with the code, without atheris."""

from contextlib import closing

import pytest

from .target import SEEDS, Target


@pytest.fixture
def feed(tmp_path):
    with closing(Target(tmp_path)) as target:
        yield target.feed


def test_every_seed_gets_as_far_as_the_merge(feed):
    for seed in SEEDS:
        statuses = feed(seed)
        assert statuses[0] == "applied" and "rejected" not in statuses, seed


def test_a_bad_host_beside_a_masked_header_is_rejected(feed):
    start, modify = SEEDS[-1].split(b"\n")
    modify = modify.replace(b"user:secret@example.com:8443", b"xn--a.invalid")
    assert feed(start + b"\n" + modify) == ["applied", "rejected"]


def test_a_bug_that_the_intake_contains_is_still_a_finding(feed, monkeypatch):
    monkeypatch.setattr("nsq_scheduler.model.timers.merge.apply", None)
    with pytest.raises(AssertionError):
        feed(SEEDS[0])
