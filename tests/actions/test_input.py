"""What is refused at start, and the guard as a pure function. Nothing here opens a connection."""

import json

import pytest

from nsq_scheduler import task
from nsq_scheduler.actions.http.client import retry_after
from nsq_scheduler.actions.http.guard import Guard
from nsq_scheduler.errors import Invalid, Misconfigured
from nsq_scheduler.model.action import Retry
from nsq_scheduler.model.catalog import Catalog
from nsq_scheduler.model.masks import mask_command, mask_path
from nsq_scheduler.plugins import load_plugins
from nsq_scheduler.settings import Settings

CATALOG = Catalog(load_plugins("actions"))
URL = "https://example.test/hook"


def read(fields, **settings):
    action, payload = CATALOG.split(json.dumps(fields).encode())
    action.check(payload, Settings(**settings))
    return action


def http(url=URL, **fields):
    return {"type": "http", "url": url} | fields


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.255.0.9", "0.0.0.0", "169.254.1.1", "::", "::1", "0:0:0:0:0:0:0:1"),
        *("fe80::1", "FE80::1%eth0", "::ffff:127.0.0.1", "::ffff:7f00:1", "::ffff:0.0.0.0"),
        *("::ffff:169.254.1.1", "::127.0.0.1", "64:ff9b::7f00:1", "2002:a9fe:101::"),
    ],
)
def test_the_guard_refuses_loopback_and_link_local_in_any_form(address):
    assert not Guard(()).may_dial(address)
    assert not Guard(("10.0.0.0/8", "example.test")).may_dial(address)


@pytest.mark.parametrize("address", ["192.0.2.1", "10.1.2.3", "2001:db8::1", "::ffff:192.0.2.1"])
def test_the_guard_passes_other_addresses(address):
    assert Guard(()).may_dial(address)


def test_the_allow_list_opens_only_what_it_names():
    guard = Guard(("127.0.1.9/24", "[::1]", "Sidecar.Test"))
    assert all(map(guard.may_dial, ["127.0.1.1", "::ffff:127.0.1.1", "::1"]))
    assert not any(map(guard.may_dial, ["127.0.0.1", "0.0.0.0", "169.254.1.1"]))
    assert guard.trusts("sidecar.test.")
    assert not guard.trusts("evil.sidecar.test")


@pytest.mark.parametrize("entry", ["http://localhost", "localhost:8080", "10.0.0.0/33"])
def test_a_bad_allow_list_is_named(entry):
    with pytest.raises(Misconfigured, match="HTTP_ALLOW"):
        Guard((entry,))


@pytest.mark.parametrize(
    ("action", "field", "cause"),
    [
        (http("example.test/hook"), "url", "http://"),
        (http("file:///etc/hosts"), "url", "http://"),
        (http("http://"), "url", "host"),
        (http("http://exa mple.test/"), "url", "host"),
        (http("http://example.test:99999/"), "url", "port"),
        (http("http://[::g]/"), "url", "host"),
        (http("http://me:hunter2/x@example.test/"), "url", "percent-encode"),
        (http("http://example.test/a\r\nb"), "url", "line break"),
        (http("http://me:hunter2@127.0.0.1/"), "url", "HTTP_ALLOW"),
        (http("http://LOCALHOST./"), "url", "HTTP_ALLOW"),
        (http("http://[::ffff:127.0.0.1]/"), "url", "HTTP_ALLOW"),
        (http("http://\uff11\uff12\uff17\u30020.0.1/"), "url", "HTTP_ALLOW"),
        *[
            (http(f"http://{host}/"), "url", "four numbers")
            for host in ("2130706433", "0x7f000001", "0177.0.0.1", "127.1", "0", "127.0.0.1.")
        ],
        (http(headers={"X-Key": "hunter2\r\nX-Evil: 1"}), "headers.X-Key", "line break"),
        (http(headers={"X-Key: hunter2": ""}), "headers", "name"),
        (http(headers={"Content-Length": "1"}), "headers.Content-Length", "sets"),
        (http(headers={"a": "1", "A": "2"}), "headers.A", "twice"),
        (http("http://me:hunter2@a.test", headers={"authorization": "x"}), "url", "not both"),
        (http(headers={"Authorization": "Bearer ***"}), "headers.Authorization", "whole secret"),
        (http("http://a.test/?key=abc***"), "url", "whole secret"),
        (http("http://xn--a.invalid:0/"), "url", "host"),
        *[
            ({"type": "script", "name": "x", "env": {name: "hunter2"}}, f"env.{name}", "load")
            for name in ("LD_PRELOAD", "PATH", "BASH_ENV", "PYTHONPATH", "NODE_OPTIONS", "HOME")
        ],
        ({"type": "script", "name": "x", "env": {"A=hunter2": ""}}, "env", "name"),
        ({"type": "script", "name": "x", "env": {"TIMER_ID": ""}}, "env.TIMER_ID", "sets"),
        (http(method="FETCH"), "method", "POST"),
        (http(text="x", meta_path="m"), "meta_path", "JSON object"),
        (http(timeout=-1), "timeout", ""),
        *[(http(limit={"rate": rate}), "limit.rate", "should") for rate in ("5", "0/s", "-1/s")],
        (http(limit={"rate": "5/fortnight"}), "limit.rate", "fortnight"),
        (http(limit={"concurency": 1}), "limit.concurency", "concurrency"),
        (http(retry={"atempts": 2}), "retry.atempts", "attempts"),
        (http(retry={"delay": "2m", "max_delay": "1m"}), "retry.max_delay", "shorter"),
        *[
            ({"type": "script", "name": name}, "name", "SCRIPTS_DIR")
            for name in ("..", "../x", "/bin/true", "a/b", "x\0")
        ],
        ({"type": "script", "name": "x", "args": ["a\0"]}, "args.0", "NUL"),
        ({"type": "script", "name": "x", "args": "a b"}, "args", "list"),
    ],
)
def test_an_unusable_action_is_refused_without_quoting_secrets(action, field, cause):
    with pytest.raises(Invalid) as raised:
        read(action)
    assert raised.value.field == field
    assert cause in raised.value.message
    assert "hunter2" not in str(raised.value)


def test_input_as_people_type_it():
    action = read(http(" HTTPS://Bücher.test/a b\n", method="put", headers={"X-Version": 2}))
    assert (action.target, action.method) == ("xn--bcher-kva.test:443", "PUT")
    assert action.headers == {"X-Version": "2"}
    assert read(http("http://[::1]:81/"), http_allow="::1").target == "[::1]:81"


def test_masks_hide_secrets_and_bring_them_back():
    given = http("https://me:p%40ss@example.test/a", headers={"X-Key": "hunter2"})
    stored = read(given)
    shown = given | stored.masks()
    assert shown == http("https://***@example.test/a", headers={"X-Key": "***"})
    assert not stored.has_masks

    saved = read(shown | {"headers": {"x-key": "***", "X-New": "1"}})
    assert saved.has_masks
    assert saved.unmask(stored) == {
        "url": given["url"],
        "headers": {"x-key": "hunter2", "X-New": "1"},
    }
    with pytest.raises(Invalid, match=r"headers\.x-key"):
        saved.unmask(None)
    with pytest.raises(Invalid, match="url"):
        saved.unmask(read(http("https://example.test/b", headers={"X-Key": "hunter2"})))
    with pytest.raises(Invalid, match="another host"):
        read(shown | {"url": "https://elsewhere.test/a"}).unmask(stored)


@pytest.mark.parametrize("login", ["sk_live_1", "sk_live_1:", "sk_live_1:X", ":X"])
def test_the_whole_login_is_a_secret(login):
    stored = read(http(f"https://{login}@a.test:8443/@me"))
    assert stored.masks() == {"url": "https://***@a.test:8443/@me"}
    assert read(http(**stored.masks())).unmask(stored) == {"url": stored.url}


def test_a_masked_path_keeps_the_stored_one():
    stored = read(http("https://me@a.test/T0/B0/x%20y?k=1#top"))
    shown = mask_path(stored.masks())
    assert shown == {"url": "https://***@a.test/***?k=***#top"}
    assert read(http(**shown)).unmask(stored) == {"url": stored.url}
    assert read(http("https://a.test/***")).has_masks
    assert mask_path({"url": "https://a.test/?to=/x"}) == {"url": "https://a.test/?to=/x"}


@pytest.mark.parametrize(("edit", "login"), [("you:***", "you:old"), ("***:new", "me:new")])
def test_half_of_a_login_can_be_kept(edit, login):
    edited, stored = read(http(f"https://{edit}@a.test/")), read(http("https://me:old@a.test/"))
    assert edited.has_masks
    assert edited.unmask(stored) == {"url": f"https://{login}@a.test/"}


def test_query_values_are_masked_and_kept_by_name_and_order():
    stored = read(http("https://a.test/p?k=1&k=2&empty=&sig=a=b&token#top"))
    assert stored.masks() == {"url": "https://a.test/p?k=***&k=***&empty=&sig=***&***#top"}
    edited = read(http("https://a.test/new?***&sig=***&k=9&k=***&more=1"))
    assert edited.unmask(stored) == {"url": "https://a.test/new?token&sig=a=b&k=9&k=2&more=1"}
    with pytest.raises(Invalid, match="none here"):
        read(http("https://a.test/p?other=***")).unmask(stored)
    with pytest.raises(Invalid, match="another host"):
        read(http("http://xn--a.invalid/?k=***")).unmask(stored)


def test_the_variables_of_a_script_are_secrets():
    script = {"type": "script", "name": "x"}
    stored = read(script | {"env": {"NODE_ENV": "live", "BACKUP_PATH": "/srv"}})
    assert stored.masks() == {"env": {"NODE_ENV": "***", "BACKUP_PATH": "***"}}
    edited = {"env": {"NODE_ENV": "***", "NEW": "1"}}
    assert read(script | edited).unmask(stored) == {"env": {"NODE_ENV": "live", "NEW": "1"}}
    with pytest.raises(Invalid, match="another script"):
        read(script | edited | {"name": "y"}).unmask(stored)


@pytest.mark.parametrize(
    "text",
    [
        '{"action": {"headers": {"Authorization": "Bearer hunter2", "message": "hunter2"}}}',
        '{"action": {"Header": ["X-Key: hunter2"], "env": {"KEY=hunter2": ""}}}',
        '{"action": {"url": "https://me:hunter2/?#@a.test/"}}',
        r'{"action": {"url": "https:\/\/a.test\/?a=1\u0026key=hunter2"}}',
        '{"action": {"uri": "me:hunter2@a.test/?hunter2"}}',
        '{"action": {"message": {oops}, "headers": {"A": "}", "B": "hunter2',
        "{'action': {'headers': {'A': 'hunter2'}}}",
        json.dumps({"action": json.dumps(http(headers={"A": "hunter2"}))}),
        json.dumps(json.dumps({"action": http(headers={"A": "hunter2"})})),
        '{"action": {"hdrs": {"A": "hunter2"}, "token": "hunter2"}, "password": "hunter2"}',
        '{"action": {"url": "https://a.test/hooks/hunter2", "args": ["hunter2"]}}',
        '{"action": {"message": {"id": "hunter2"}, "retry": {"secret": "hunter2"}}}',
        '{"id": {"key": "hunter2"}, "tags": [{"key": "hunter2"}], "schedule": {"x": "hunter2"}}',
        '[{"action": {"text": "hunter2"}}, "hunter2", oops]',
        "token=hunter2",
        "[" * 5000 + '"hunter2"' + "]" * 5000,
    ],
    ids=lambda text: text[:40],
)
def test_a_rejected_command_is_masked_however_it_is_written(text):
    assert "hunter2" not in mask_command(text)


def test_a_rejected_command_keeps_what_identifies_it():
    schedule = {"after": 5, "window": {"hours": "8-21"}}
    known = {"type": "start", "id": "é", "tags": ["a"], "schedule": schedule}
    action = {"type": "http", "retry": {"attempts": 2}}
    text = json.dumps(known | {"action": action | {"url": "https://a.test", "hdrs": {"A": "b"}}})
    masked = known | {"action": action | {"url": "***", "hdrs": "***"}}
    assert json.loads(mask_command(text)) == masked
    assert json.loads(mask_command(text.replace('"action"', "action"))) == known


def test_waits_grow_and_keep_their_jitter_up_to_the_longest():
    retry = Retry(delay=1000, factor=3, max_delay=50_000)
    assert [retry.wait_after(n, 0) for n in (1, 2, 3, 5, 1000)] == [
        1000,
        3000,
        9000,
        40_000,
        40_000,
    ]
    assert [retry.wait_after(n, 1) for n in (1, 2, 1000)] == [1250, 3750, 50_000]
    assert Retry(delay="2h").wait_after(3, 0) == 7_200_000


@pytest.mark.parametrize(
    ("header", "wait"),
    [
        ("120", 120_000),
        ("Thu, 01 Jan 1970 00:01:00 GMT", 50_000),
        ("9" * 30, 86_400_000),
        *[(junk, 0) for junk in ("", "-5", "soon", "Thu, 01 Jan 99999 00:01:00 GMT")],
    ],
)
def test_retry_after(header, wait):
    assert retry_after(header, now=10) == wait


def test_a_task_that_cannot_be_called_is_refused_when_it_is_defined():
    with pytest.raises(TypeError, match=r"\(message, fire\)"):
        task("three")(lambda one, two, three: None)
