"""A pull request is checked with no secret: by `validate`, or by a dry run with a read token."""

import json
from contextlib import closing

import pytest
from msgspec import Raw

from nsq_scheduler.client.api import Api
from nsq_scheduler.errors import Misconfigured

from .conftest import TOKEN, lines, timer

READER = "only-for-reading"


@pytest.fixture
def scheduler_settings():
    return {"api_token": TOKEN, "api_tokens": {"ci": {"token": READER, "access": "read"}}}


def hook(name, url, **fields):
    action = {"type": "http", "url": url, "headers": {"Key": "Bearer ${KEY}"}}
    return timer(name, action=action, **fields)


HOOKS = [hook("a", "https://a.example/x?token=${KEY}"), hook("b", "${HOOK_URL}")]
SECRETS = {"KEY": "hunter2", "HOOK_URL": "https://b.example/private"}


def test_validate_needs_no_daemon_and_no_secret(offline):
    past = timer("past", schedule={"at": "2020-01-01T00:00Z"})
    local = hook("local", "http://127.0.0.1:9/x")
    assert offline("validate -", stdin=lines(*HOOKS, past, local)).stdout.splitlines() == [
        "expired  past",
        "4 timers, no faults",
    ]


def test_validate_finds_the_faults_that_apply_finds(offline, cli):
    file = lines(
        timer("a", schedule={"evry": "1h"}),
        timer("b", schedule={"at": "2037-03-07T09:00Z", "business_days": {"roll": "skip"}}),
        timer("c", action={"type": "http", "url": "ftp://a.example"}),
        timer("d", action={"type": "publish", "topic": "out", "text": "${KEY}"}),
        timer("e", reply_to="answers"),
        timer("a"),
    )
    *faults, last = offline("validate -", stdin=file, code=1).stderr.splitlines()
    assert faults == cli("apply -", stdin=file, code=1).stderr.splitlines()[:-1]
    assert last == "Error: 6 faults"


def test_a_read_token_sees_the_diff_and_changes_nothing(cli):
    cli("apply - --prune app", stdin=lines(*HOOKS, timer("gone")), **SECRETS)
    before = cli("export").stdout
    edited = lines(hook("a", "https://b.example/y?token=${KEY}"), HOOKS[1], timer("new"))
    result = cli("apply - --prune app --dry-run", stdin=edited, API_TOKEN=READER)
    assert [line.strip() for line in result.stdout.splitlines()] == [
        "applied  a",
        'action.url: "***" -> "https://b.example/y?token=${KEY}"',
        "applied  new (new)",
        "pruned   gone",
        "Dry run, nothing changed. Would be: 2 applied, 1 unchanged, 1 pruned",
    ]
    assert "secrets were not compared" in result.stderr
    refusal = cli("apply -", stdin=lines(timer("new")), API_TOKEN=READER, code=2).stderr
    assert "needs write access" in refusal
    assert cli("export").stdout == before


@pytest.mark.parametrize(
    "command", [{"type": "start", "if_exists": "update"}, {"type": "start"}, {"type": "modify"}]
)
def test_a_read_token_gets_one_answer_for_a_right_and_a_wrong_secret(cli, scheduler, command):
    def with_secret(secret):
        url = f"https://me:{secret}@a.example/{secret}?token={secret}"
        return timer("a", action={"type": "http", "url": url, "headers": {"Key": secret}})

    cli("apply -", stdin=lines(with_secret("hunter2")))
    with closing(Api(scheduler.url, READER, 10)) as api:
        texts = [json.dumps(with_secret(s) | command).encode() for s in ("hunter2", "other", "***")]
        [answer] = {bytes(api.commands([text], Raw, dry_run="true")[0]) for text in texts}
        assert json.loads(answer)["status"] == "unchanged"
        assert b"hunter2" not in answer
        with pytest.raises(Misconfigured, match="needs write access"):
            api.commands(texts, Raw)
