"""Input that would cost far more to find fault with than to read is refused early."""

import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nsq_scheduler.model.catalog import Catalog
from nsq_scheduler.model.commands.parser import Parser
from nsq_scheduler.plugins import load_plugins
from nsq_scheduler.settings import Settings
from nsq_scheduler.validation import punctuation

from .target import NOW

PARSER = Parser(Catalog(load_plugins("actions")), Settings())

KEYS = {f"{number:x}": 0 for number in range(100_000)}
PUBLISH = {"type": "publish", "topic": "t", "message": 1}
START = {"type": "start", "schedule": {"after": 1}, "action": PUBLISH}


def parse(command):
    return list(PARSER.parse(json.dumps(command, separators=",:").encode(), NOW * 10**6, b"1"))


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ([0] * 500_000, "an array may hold 50,000 commands at most"),
        (START | KEYS, "holds more than 5,000 fields"),
        (START | {"action": PUBLISH | KEYS}, "action: holds more than 5,000 values"),
        (START | {"restore": KEYS}, "restore: holds more than 5,000 values"),
        (START | {"tags": [[]] * 300_000}, "tags: holds more than 5,000 values"),
    ],
    ids=["array", "fields", "action", "restore", "tags"],
)
def test_refused_in_one_piece_and_not_kept(command, error):
    tracemalloc.start()
    try:
        [request] = parse(command)
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert str(request.error) == error
    assert kept < 2 * 2**20


def test_a_payload_and_a_ref_may_be_as_broad_as_they_like():
    broad = [0] * 100_000
    [request] = parse(START | {"action": PUBLISH | {"message": broad}, "ref": broad})
    assert request.error is None


def test_commas_in_text_are_not_values():
    action = {"type": "http", "url": "https://example.com/", "headers": {"A": "," * 10_000}}
    assert parse(START | {"action": action})[0].error is None


@given(st.lists(st.text('"\\,[a')))
def test_marks_inside_strings_are_never_counted(texts):
    commas = b"," * (len(texts) - 1)
    assert punctuation(json.dumps(texts).encode(), b"[,") == b"[" + commas
