"""`runs`, `retry` and `dismiss`, and the flags for limits. A how-to's test covers more."""

from nsq_scheduler.client import after, http
from tests.actions.receiver import Gate, Receiver
from tests.support.waiting import until


def test_show_says_which_run_is_retried_and_when(cli, scheduler):
    with Receiver() as receiver:
        url = receiver.endpoint(503).url
        scheduler.client.start("a", after("1s"), http(url, retry={"delay": "1h"}))
        scheduler.advance("1m")
    [run] = scheduler.client.runs()
    [row] = [line for line in cli("show a").stdout.splitlines() if "retrying" in line]
    assert row.startswith(f"{run.id} ") and f"{run.next_attempt_at:%F %T}" in row


def test_finding_and_clearing_failed_runs(cli, scheduler):
    with Receiver() as receiver:
        url = receiver.endpoint(404).url
        for name in "abc":
            cli(f"start {name} --after 0s --http {url} --rate 100/s --concurrency 2 --limit-key k")
        scheduler.advance("1s")
    runs = cli.json("runs --state failed")
    assert sorted((run["timer_id"], run["limit_key"]) for run in runs) == [(n, "k") for n in "abc"]
    assert "first 2" in cli("runs --limit 2").stderr
    assert [group["count"] for group in cli.json("runs --group")] == [3]

    assert "--state failed" in cli("dismiss", code=2).stderr
    assert "tag" in cli("dismiss --tag ''", code=1).stderr
    assert "since" in cli("dismiss --since yesterday", code=2).stderr
    assert cli.json("retry --dry-run --since 2h") == {"count": 3}
    assert cli.json("retry --dry-run --until 2h") == {"count": 0}
    assert len(cli.json(f"runs --until {scheduler.now:%F}")) == 3
    assert cli("dismiss", runs[0]["id"]).stdout == "Dismissed 1 run.\n"
    assert "no such run" in cli("retry 999", code=1).stderr
    assert cli.json("dismiss --state failed --since 2000-01-01T00:00Z") == {"count": 2}
    assert cli("retry --prefix a").stdout.startswith("No failed run matches.")


def test_a_cancel_offers_to_stop_what_is_running(cli, scheduler):
    with Receiver() as receiver:
        endpoint = receiver.endpoint(gate := Gate())
        scheduler.client.start("a", after("0s"), http(endpoint.url))
        endpoint.wait()
        assert "--stop" in cli("cancel a").stderr
        assert "Stopping 1 run." in cli("cancel a --stop").stdout
        until(lambda: next(scheduler.client.runs()).state == "cancelled")
        gate.set()
