import os
import re
from pathlib import Path

import pytest
from pydantic import SecretStr

from nsq_scheduler.cli.node.commands import serve
from nsq_scheduler.cli.node.settings_flags import SECRET
from nsq_scheduler.errors import Misconfigured
from nsq_scheduler.settings import Settings
from nsq_scheduler.settings_sources import load_settings, make_settings


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(text=None, flags={}, **environment):  # noqa: B006
        monkeypatch.setattr(os, "environ", environment)
        file = tmp_path / "scheduler.conf"
        if text is not None:
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(None if text is None else file, flags)

    return load


def test_flags_beat_the_environment_which_beats_the_file(load):
    file = 'sql_host = "file"\nsql_user = "file"\nsql_db = "file"'
    settings = load(file, {"sql_host": "flag", "sql_user": None}, SQL_HOST="env", SQL_USER="env")
    assert (settings.sql_host, settings.sql_user, settings.sql_db) == ("flag", "env", "file")


@pytest.mark.parametrize(
    "text",
    [
        'port = 1\nnode_roles = ["a", "b"]\npoll_every = 5000\nlog_level = "warn"',
        '\ufeff# ours\r\nPORT = "1"\r\nnode-roles = "a, b,"\r\n'
        'Poll_Every = "5s"\r\nlog_level = "WARNING "\r\n',
        '\ufeff\n{"port": 1, "NODE_ROLES": "a,b", "poll_every": "5000", '
        '"log_level": "Warn", "sql_url": null}',
    ],
)
def test_files_as_people_save_them(load, text):
    assert load(text) == Settings(port=1, node_roles=("a", "b"), poll_every=5000, log_level="warn")


def test_an_empty_value_is_unset_unless_it_is_the_password(load):
    assert load(SQL_PORT="", API_TOKEN=" ", SQL_PASSWORD="") == Settings(sql_password="")


def test_which_nsqd(load):
    assert load(NSQ_HOST_ADDR="a", NSQ_HOST_PORT="1").nsqd_addresses == (("a", 1),)
    transport = '{"type": "nsq", "host": "b", "port": 2}'
    assert load(NSQ_HOST_ADDR="a", TRANSPORT_CONFIG=transport).nsqd_addresses == (("b", 2),)
    assert load(NSQD_TCP_ADDRESSES="c, [::1]:3").nsqd_addresses == (("c", 4150), ("::1", 3))
    assert load(LOOKUPD_HTTP_ADDRESSES="d:4161").nsqd_addresses == ()


@pytest.mark.parametrize(
    ("given", "urls"),
    [
        ({}, ["http://127.0.0.1:4151"]),
        ({"NSQD_TCP_ADDRESSES": "a:5150,b:1"}, ["http://a:5151", "http://b:2"]),
        ({"NSQD_TCP_ADDRESSES": "a, [::1]:4150"}, ["http://a:4151", "http://[::1]:4151"]),
        ({"NSQ_HOST_PORT": "1", "NSQD_HTTP_ADDRESSES": "b"}, ["http://b:4151"]),
        (
            {"NSQD_TCP_ADDRESSES": "a:1,b", "NSQD_HTTP_ADDRESSES": "a:2, HTTPS://b/nsqd/"},
            ["http://a:2", "https://b/nsqd"],
        ),
        ({"TRANSPORT_CONFIG": '{"host": "a", "port": 1, "http_port": 2}'}, ["http://a:2"]),
        ({"LOOKUPD_HTTP_ADDRESSES": "d:4161"}, []),
    ],
)
def test_where_nsqd_serves_http(load, given, urls):
    settings = load(**given)
    assert settings.nsqd_http_urls == dict(zip(settings.nsqd_addresses, urls, strict=True))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"NSQD_TCP_ADDRESSES": "a,b", "NSQD_HTTP_ADDRESSES": "a"}, "expected 2 .*a:4150, b:4150"),
        ({"NSQD_TCP_ADDRESSES": "a,b", "NSQD_HTTP_ADDRESSES": "a,a"}, "expected 2 different"),
        ({"LOOKUPD_HTTP_ADDRESSES": "d", "NSQD_HTTP_ADDRESSES": "a"}, "supplies its own"),
        ({"NSQD_HTTP_ADDRESSES": "tcp://a:4150"}, "neither host:port nor"),
    ],
)
def test_http_addresses_that_cannot_be_right_are_refused(load, given, words):
    with pytest.raises(Misconfigured, match=f"^NSQD_HTTP_ADDRESSES.*{words}"):
        assert load(**given).nsqd_http_urls


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"PORT": "http"}, "^PORT: "),
        ({"POLL_EVERY": "soon"}, "^POLL_EVERY: cannot read"),
        ({"KEEP_FINISHED": "soon"}, "^KEEP_FINISHED: cannot read 'soon'; expected text such as"),
        ({"text": "keep_failed = true"}, "^KEEP_FAILED: .*; expected text such as"),
        ({"CATCH_UP_LIMIT": "300"}, '^CATCH_UP_LIMIT: 300 has no unit; write "300s"'),
        ({"text": "shutdown_grace = 60"}, "^SHUTDOWN_GRACE: 60 has no unit"),
        ({"text": "shutdown_grace = 1.5"}, "^SHUTDOWN_GRACE: 1.5 has no unit"),
        ({"WEBHOOK_SECRET": "whsec_hunter2"}, r"^WEBHOOK_SECRET\.0: .*24 to 64 bytes, not 5"),
        ({"WEBHOOK_SECRET": "a" * 40 + ",hunter2-_" + "a" * 31}, r"^WEBHOOK_SECRET\.1: .*base64"),
        ({"WEBHOOK_PROXY": "me:hunter2@proxy:3128"}, "^WEBHOOK_PROXY: .*http://"),
        ({"API_TOKENS": '{"a": {"token": "hunter2"}}'}, r"^API_TOKENS\.a\.access: "),
        ({"API_TOKENS": '{"a": {"token": " ", "access": "read"}}'}, r"\.token: is empty"),
        (
            {"API_TOKENS": '{"a": {"token": "hunter2", "access": "read"}}', "API_TOKEN": "hunter2"},
            "^API_TOKENS: 'a' has the same token as API_TOKEN",
        ),
        ({"HOST": "0.0.0.0"}, "^HOST: .*API_TOKEN"),
        ({"NSQ_HOST_ADDR": "nsqd:4150"}, "^NSQ_HOST_ADDR: .*the port has its own setting"),
        ({"TRANSPORT_CONFIG": '{"type": "kafka"}'}, r"^TRANSPORT_CONFIG\.type: "),
        ({"WATCH": '[{"url": "mysql://u:hunter2@h/d"}]'}, r"^WATCH\.0\.table: "),
        ({"SCHEDULER_TOPIC": "a#ephemeral"}, "^SCHEDULER_TOPIC: "),
        ({"text": 'sql_hots = "x"'}, "did you mean 'sql_host'"),
        ({"text": "sql_password = hunter2"}, "not valid TOML.*line 1"),
        ({"text": '{"port": 1,}'}, "not valid JSON.*line 1"),
        ({"text": '{"port": 1, "port": 2}'}, "PORT is given twice"),
        ({"text": "port = 1\nPORT = 2"}, "PORT is given twice"),
        ({"text": "port = 1".encode("utf-16")}, "not UTF-8"),
    ],
)
def test_a_bad_value_is_named_and_no_secret_is_quoted(load, given, words):
    with pytest.raises(Misconfigured, match=words) as caught:
        load(**given)
    assert "hunter2" not in str(caught.value)


def test_every_setting_but_the_secrets_has_a_flag_with_help():
    flags = {option.name: option for option in serve.params}
    for name, field in Settings.model_fields.items():
        if field.annotation in (SecretStr, SecretStr | None) and name != "sql_url":
            assert name in SECRET
        assert name not in flags if name in SECRET else field.description in flags[name].help


def test_the_manual_gives_every_setting_and_its_true_default():
    manual = (Path(__file__).parents[1] / "docs/settings.md").read_text()
    rows = re.findall(r"^\| `([A-Z_]+)` \| *(?:`(.*?)`)?.*?\| \S", manual, re.M)
    assert sorted(name.lower() for name, _ in rows) == sorted(Settings.model_fields)
    assert make_settings(dict(rows)) == Settings()
