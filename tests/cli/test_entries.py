"""Files of timers, as people write and save them."""

import io
import json

import pytest

from nsq_scheduler.cli.files.entry import Unreadable
from nsq_scheduler.cli.files.reading import read_entries

A, B = {"id": "a", "schedule": {"every": "1h"}}, {"id": "é", "schedule": {"after": "5s"}}
JSON_LINES = f"{json.dumps(A)}\n\n{json.dumps(B, ensure_ascii=False)}"
YAML = "- id: a\n  schedule: {every: 1h}\n- id: é\n  schedule:\n    after: 5s\n"


def read(text, name="<stdin>"):
    data = text if isinstance(text, bytes) else text.encode()
    entries = list(read_entries(io.BytesIO(data), name))
    for entry in entries:
        if isinstance(entry, Unreadable):
            raise entry
    return entries


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("t.jsonl", JSON_LINES, [1, 3]),
        ("t.json", JSON_LINES, [1, 3]),
        ("t.json", "\n" + json.dumps([A, B], indent=1), [3, 9]),
        ("<stdin>", json.dumps({"timers": [A, B]}), [1, 1]),
        ("t.YML", YAML, [1, 3]),
        ("<stdin>", f"# ours\ntimers:\n{YAML}", [3, 5]),
        ("t.yaml", f"---\n{json.dumps(A)}\n---\nid: é\nschedule: {{after: 5s}}\n---\n", [2, 4]),
    ],
)
def test_every_form_gives_the_same_timers(name, text, lines, saved):
    entries = read(saved(text), name)
    assert [json.loads(entry.text) for entry in entries] == [A, B]
    assert [entry.line for entry in entries] == lines


def test_yaml_guesses_nothing():
    [entry] = read("""
id: 1.10
paused: yes
tags: [007, true]
schedule: {at: 2027-03-04 09:00:00, business_days: {holidays: NO, closed: [2027-12-24]}}
action:
  headers: {X-Count: 1}
  message: {z: 1.10, id: 1e2, big: 123456789012345678901, t: 09:00, n: no, paused: on,
            zip: 01234, q: "1", s: !!str 2, 3: ~, b: True, every: 3}  # a comment
""")
    assert entry.text == (
        b'{"id":"1.10","paused":true,"tags":["007","true"],"schedule":{"at":"2027-03-04 09:00:00",'
        b'"business_days":{"holidays":"NO","closed":["2027-12-24"]}},"action":{"headers":'
        b'{"X-Count":"1"},"message":{"z":1.10,"id":1e2,"big":123456789012345678901,"t":"09:00",'
        b'"n":"no","paused":"on","zip":"01234","q":"1","s":"2","3":null,"b":true,"every":3}}}'
    )


def test_yaml_anchors_and_merges():
    _, second = read("- &first {id: a, schedule: {every: 1h}}\n- {<<: *first, id: b}")
    assert json.loads(second.text) == A | {"id": "b"}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("name", "text", "line", "words"),
    [
        ("t.yaml", "# nothing yet\n", 1, "empty"),
        ("t.yaml", "- id: a\n  tags: []\n  id: b\n", 3, "'id' is given twice"),
        ("t.yaml", "id: a\nschedule:\n  cron: */5 * * * *\n", 3, "in quotes"),
        ("t.yaml", "id: a\nschedule:\n\tevery: 1h\n", 3, "not tabs"),
        ("t.yaml", "id: a\ntext: !!python/name:os.system\n", 2, "no meaning"),
        ("t.yaml", "id: a\ntext: \x00\n", 2, "control characters"),
        ("t.yaml", "&a [*a]", 1, "no anchor &a"),
        ("t.yaml", "{<<: " * 7 + "{}" + "}" * 7, 1, "5 deep"),
        ("t.yaml", "id: a\nschedule: {cron: 0 9 * * mon,wed,fri}", 2, "'wed' has no value"),
        ("t.yaml", "action: {message: {text: Hello, pay up}}", 1, "'pay up' has no value"),
        ("t.yaml", "action:\n  text: Invoice é #42 is due", 2, "drops '#42' as a comment"),
        ("t.yaml", "action:\n  message:\n    channel: #ops", 3, "drops '#ops' as a comment"),
        ("t.yaml", "schedule:\n  every: 300", 2, "schedule.every: 300 has no unit; write 300s"),
        ("t.yaml", "action: {retry: {delay: 1.5}}", 1, "action.retry.delay: 1.5 has no unit"),
        ("t.yaml", "action: {headers: {A: Bearer ${KEY}}}", 1, "in quotes"),
        pytest.param("t.yaml", BOMB, None, "1 MiB", id="aliases"),
        pytest.param("t.yaml", "[" * 100_000, 1, "nest", id="deep yaml"),
        # Python 3.14 has the stack to reach the end.
        pytest.param("t.json", "[" * 100_000, 1, "too deeply|ends too soon", id="deep json"),
        ("t.json", '[\n{"id": "a"}\n{"id": "b"}]', 3, "expected ',' or ']'"),
        ("t.json", '[\n{"id": "a",}]', 2, "trailing comma"),
        ("t.json", "[\n// ours\n]", 2, "no comments"),
        ("t.yaml", YAML.encode("cp1252"), 3, "not UTF-8"),
        ("t.jsonl", JSON_LINES.encode("utf-16"), 1, "not UTF-8"),
    ],
)
def test_faults_name_their_line(name, text, line, words):
    with pytest.raises(Unreadable, match=words) as caught:
        read(text, name)
    assert line in (None, caught.value.line)


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("t.yaml", "- id:~a\n  schedule: {every: 1h}\n", 1),
        ("t.yaml", "- id: a\n  note:~hello\n  schedule: {every: 1h}\n", 2),
        ("t.yaml", "- id: a\n  schedule: {every:~1h}\n", 2),
        ("t.yaml", "- id: a\n  schedule:~\n    every: 1h\n", 2),
        ("t.yaml", "- id: a\n  action:\n    message:\n      kind:~daily\n", 4),
        ("t.yaml", "- id: a\n~~schedule: {every: 1h}\n", 2),
        ("t.yaml", "-~id: a\n  schedule: {every: 1h}\n", 1),
        ("t.yaml", "- id~: a\n", 1),
        ("t.yaml", "- id: a~\n", 1),
        ("t.json", '[\n{"id":~"a"}]', 2),
    ],
)
def test_a_non_breaking_space_is_named_as_the_cause(name, text, line):
    with pytest.raises(Unreadable, match="non-breaking space") as fault:
        read(text.replace("~", "\u00a0"), name)
    assert fault.value.line == line


def test_a_non_breaking_space_within_text_is_kept():
    [entry] = read("note: 5\u00a0km\ntext: 'a:\u00a0b'\n", "t.yaml")
    assert json.loads(entry.text) == {"note": "5\u00a0km", "text": "a:\u00a0b"}


def test_a_markdown_fence_is_named_as_the_cause():
    with pytest.raises(Unreadable, match="Markdown"):
        read(f"```yaml\n{YAML}```\n", "t.yaml")
