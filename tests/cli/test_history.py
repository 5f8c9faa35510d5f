"""`history` and `backfill`, and the Python client's calls for them."""

from datetime import UTC, datetime

from nsq_scheduler.client import Client

from .conftest import TOKEN

START = "start nightly --cron '0 2 1 1-3 *' --timezone Europe/Berlin --publish out --text x"


def test_a_backfill_reads_dates_in_the_timers_zone_and_the_history_tells_of_it(cli, scheduler):
    cli(f"{START} --by ada")
    span = "--from 2020-01-01 --to 2020-02-01"
    assert cli(f"backfill nightly {span} --dry-run").stdout.split("\n")[:3] == [
        *("Would fire nightly for 2 times", "  2020-01-01 01:00:00Z", "  2020-02-01 01:00:00Z")
    ]
    assert [entry["kind"] for entry in cli.json("history nightly")] == ["started"]

    cli(f"backfill nightly {span} --by bo --reason 'lost file'")
    scheduler.advance("1s")
    lines = [" ".join(line.split()[2:]) for line in cli("history nightly").stdout.splitlines()]
    assert lines[1:] == [
        "fired - due 2020-02-01 01:00:00Z, by hand",
        "fired - due 2020-01-01 01:00:00Z, by hand",
        "triggered bo (http) lost file",
        "started ada (http)",
    ]
    assert cli.json("history nightly --until 2020-01-01") == []
    assert len(cli.json("history nightly --since 1h --limit 3")) == 3
    assert cli.json("history nightly --since '2 days ago' --until now")[-1]["kind"] == "started"
    assert cli.json("history nightly --until '1h ago'") == []
    assert "still to come" in cli("backfill nightly --from 7d --to 2999-01-01", code=1).stderr
    assert "month first" in cli("backfill nightly --from 01/02/2020", code=2).stderr


def test_the_client_backfills_once_for_a_key_and_reads_the_history(cli, scheduler):
    cli(START)
    since, until = datetime(2020, 1, 1, tzinfo=UTC), "2020-01-31T00:00Z"
    with Client.over_http(scheduler.url, token=TOKEN) as client:
        replies = [client.backfill("nightly", since, until, key="k", by="ada") for _ in range(2)]
        assert [reply.status for reply in replies] == ["applied", "unchanged"]
        scheduler.advance("1s")
        fired, triggered, _ = client.history("nightly")
        assert ([fired.due_at], fired.manual, triggered.by) == (replies[0].times, True, "ada")
        assert client.cancel("nightly", if_version="old").status == "conflict"
