import json

import pytest

from nsq_scheduler.actions.publish import Publish
from nsq_scheduler.model.catalog import Catalog
from nsq_scheduler.model.commands.parser import Parser
from nsq_scheduler.model.fire import Fire
from nsq_scheduler.settings import Settings

NOW_NS = 1_800_000_000_000_000_123
PARSER = Parser(Catalog({"publish": Publish}), Settings(nsq_max_msg_size=2000))
ACTION = {"type": "publish", "topic": "orders", "message": {"n": 1}}
START = {"type": "start", "id": "a", "schedule": {"after": "1m"}, "action": ACTION}


def parse(body, source=b"m"):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return list(PARSER.parse(body, NOW_NS, source))


def with_action(**fields):
    return START | {"action": {"type": "publish", "topic": "orders"} | fields}


def with_message(text, meta_path=None):
    command = json.dumps(with_action(message="@", meta_path=meta_path)).encode()
    return command.replace(b'"@"', text)


@pytest.mark.parametrize(
    ("body", "field", "cause"),
    [
        (b"{oops", "", "not valid JSON"),
        (b"", "", "not valid JSON"),
        (b"[{}, ", "", "not valid JSON"),
        (b'"start"', "", "JSON object"),
        (b'{"type": "cancel", "id": "\xff"}', "", "not UTF-8"),
        (b'{"type": "cancel", "id": "\\ud800"}', "", "not valid JSON"),
        (with_message(b"NaN"), "", "not valid JSON"),
        (with_message(b"[" * 99 + b"]" * 99), "", "100 levels"),
        (with_message(b"[" * 100_000 + b"]" * 100_000), "", "100 levels"),
        (with_message(b'"%b"' % (b"x" * 2**20)), "", "1 MiB"),
        ({"id": "a"}, "type", "give one of"),
        (START | {"type": "strat"}, "type", "did you mean 'start'"),
        (START | {"shedule": {}}, "shedule", "did you mean 'schedule'"),
        (START | {"schedule": None}, "schedule", "required"),
        (START | {"schedule": {"aftr": "1m"}}, "schedule.aftr", "did you mean 'after'"),
        (START | {"schedule": {"every": 99}}, "schedule.every", "100"),
        (START | {"schedule": {"at": 1_800_000_000}}, "schedule.at", "seconds"),
        (START | {"shedule": None}, "shedule", "did you mean 'schedule'"),
        (START | {"schedule": {"after": "1m", "wed": None}}, "schedule.wed", "unknown field"),
        (with_action(text="Hello", your=None), "action.your", "unknown field"),
        (with_action(text="Hello", topc=""), "action.topc", "did you mean 'topic'"),
        (START | {"restore": {"rns": 0}}, "restore.rns", "did you mean 'runs'"),
        ({"type": "cancel", "id": ""}, "id", "either an id or a tag"),
        ({"type": "cancel", "id": "a", "action": ACTION}, "action", "unknown field"),
        ({"type": "cancel", "id": "a", "by": "x" * 201}, "by", "at most 200"),
        ({"type": "cancel", "tag": "a", "if_version": "1"}, "if_version", "goes with an id"),
        ({"type": "trigger", "id": "a", "form": NOW_NS}, "form", "did you mean 'from'"),
        ({"type": "trigger", "id": "a", "to": "2027-01-01T00:00Z"}, "from", "from and to"),
        (START | {"id": "x" * 201}, "id", "at most 200 characters"),
        (START | {"id": 1.5}, "id", "string"),
        (START | {"id": True}, "id", "string"),
        (START | {"tags": "order-1"}, "tags", "list"),
        (START | {"tags": list(range(33))}, "tags", "at most 32"),
        (START | {"paused": "yes"}, "paused", "boolean"),
        (START | {"if_exists": "skip"}, "if_exists", "'replace', 'keep'"),
        (START | {"notify": "a b"}, "notify", "NSQ name"),
        (START | {"action": "publish"}, "action", "object"),
        (START | {"action": {"type": "publsh"}}, "action.type", "did you mean 'publish'"),
        (with_action(message=1, topic="orders\n"), "action.topic", "NSQ name"),
        (with_action(mesage=1), "action.mesage", "did you mean 'message'"),
        (with_action(), "action.message", "give one of"),
        (with_action(message=1, text="a"), "action.text", "only one"),
        (with_action(text=""), "action.text", "empty"),
        (with_action(text={"a": 1}), "action.text", "string"),
        (with_action(text="x" * 2001), "action.text", "NSQ_MAX_MSG_SIZE"),
        (with_action(base64="no!"), "action.base64", "not base64"),
        (with_action(text="{}", meta_path="m"), "action.meta_path", "JSON object"),
        (with_action(message={"a": 1}, meta_path="a.b"), "action.meta_path", "JSON object"),
        ({"type": "modify", "id": "a"}, "", "needs a schedule"),
        ({"type": "modify", "id": "a", "restore": {"runs": 1}}, "restore", "unknown field"),
        ({"type": "cancel"}, "id", "either an id or a tag"),
        ({"type": "cancel", "id": "a", "tag": "b"}, "id", "either an id or a tag"),
        ({"type": "trigger"}, "id", "required"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_input_names_the_field_and_the_cause(body, field, cause):
    (request,) = parse(body)
    assert (request.status, request.error.field) == ("rejected", field)
    assert cause in request.error.message


def test_a_bad_command_does_not_disturb_its_neighbours_and_still_gets_a_reply():
    bad = {"type": "Cancel", "id": 7, "oops": 1, "reply_to": "answers", "ref": {"n": 1}}
    first, second, third, fourth = parse([START, bad, None, START])
    assert [bool(each.error) for each in (first, second, third, fourth)] == [0, 1, 1, 0]
    assert (second.command.reply_to, second.reply()["id"]) == ("answers", "7")
    assert json.loads(second.text) == bad
    assert first.stamp < fourth.stamp


@pytest.mark.parametrize(
    "variant",
    [
        b"\xef\xbb\xbf" + json.dumps(START).encode(),
        b"\r\n " + json.dumps(START, indent=2).encode() + b"\r\n",
        START | {"type": " START", "action": ACTION | {"type": "Publish"}},
        START | {"tags": None, "paused": None, "notify": None, "if_exists": None, "ref": None},
        START | {"action": ACTION | {"text": None, "base64": None, "meta_path": None}},
        START | {"schedule": {"after": 60_000, "cron": None}},
    ],
)
def test_other_spellings_mean_the_same(variant):
    (clean,), (request,) = parse(START), parse(variant)
    assert request.error is None
    found, wanted = (each.instruction(clean.stamp, each.action) for each in (request, clean))
    assert (found.schedule, found.action) == (wanted.schedule, wanted.action)
    assert json.loads(request.payload) == json.loads(clean.payload)


@pytest.mark.parametrize("text", ["+/8=", "+/8", "-_8", "+/\n8=\n"])
def test_base64_in_any_dialect(text):
    assert parse(with_action(base64=text))[0].payload == b"\xfb\xff"


def test_nesting_up_to_the_limit_is_taken_and_brackets_in_text_do_not_count():
    assert parse(with_message(b"[" * 98 + b"]" * 98))[0].error is None
    assert parse(with_message(b'"\\"%b"' % (b"[" * 500)))[0].error is None


def test_meta_is_added_without_changing_the_rest():
    (request,) = parse(with_message(b'{"z":1.10,"data":{"big":1e999},"a":-0}', "data.timer"))
    body = Fire("a", 2000, 2001, 1000, 1, True, request.payload).body("data.timer")
    assert body.startswith(b'{"z":1.10,"data":{"big":1e999,"timer":{"id":"a","fire_id":"')
    assert body.endswith(b'"duration_ms":1001,"completed":true,"manual":false}},"a":-0}')


def test_a_missing_id_is_derived_from_the_message():
    nameless = {name: value for name, value in START.items() if name != "id"}
    one, other = parse([nameless, nameless])
    assert one.id == parse([nameless, nameless])[0].id
    assert len({one.id, other.id, parse([nameless], b"n")[0].id}) == 3


def test_only_an_earlier_sent_at_counts_and_only_for_order():
    now = NOW_NS // 10**6
    early, late = parse([START | {"sent_at": now - 5000}, START | {"sent_at": now + 5000}])
    assert (early.stamp.order, late.stamp.order) == (now - 5000, now)
    assert early.stamp.received == now + 1


def test_a_fault_in_a_plug_in_rejects_only_its_command():
    class Faulty(Publish):
        def check(self, payload, settings):
            raise KeyError("secret")

    parser = Parser(Catalog({"publish": Faulty}), Settings())
    body = json.dumps([START, {"type": "cancel", "id": "a"}]).encode()
    first, second = parser.parse(body, NOW_NS, b"m")
    assert (str(first.error), second.error) == ("action: could not be checked: KeyError", None)
