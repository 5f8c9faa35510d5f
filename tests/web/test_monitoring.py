"""Health, figures, and the alert rules that read them."""

import json
import re
import subprocess
import time
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from nsq_scheduler import __version__
from nsq_scheduler.web import monitored
from tests.support.process import find_program, free_port
from tests.support.waiting import until_async

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "deploy/alerts.yml"

needs_promtool = pytest.mark.skipif(
    not find_program("promtool"), reason="needs promtool (apt-get install prometheus)"
)


async def scrape(api):
    """Each sample's value, by its short name and label values."""
    families = text_string_to_metric_families((await api("GET", "/metrics")).body.decode())
    return {
        (sample.name.removeprefix("nsq_scheduler_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def promtool(*arguments, **options):
    command = [find_program("promtool"), *arguments]
    result = subprocess.run(command, capture_output=True, check=False, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


async def test_the_figures_follow_what_happens(sql_url, start_api, nsqd):
    api = await start_api(sql_url=sql_url, node_name='odd "name"', node_roles="worker")
    later = [api.start(f"later{n}") for n in range(5)]
    await api.apply(api.start("a", {"after": 0}), *later, {"type": "start"}, {"type": "x"})
    await api.until_state("a", "done")

    stats = await api.get("/stats?format=json")
    assert (stats["timers"]["scheduled"], stats["timers"]["done"]) == (5, 1)
    samples = await scrape(api)
    expected = {
        ("build_info", 'odd "name"', __version__): 1,
        ("ready",): 1,
        ("connection_up", nsqd.tcp_address, "publisher"): 1,
        ("connection_up", nsqd.tcp_address, "consumer"): 1,
        ("commands_total", "applied", "start"): 6,
        ("commands_total", "rejected", "start"): 1,
        ("commands_total", "rejected", "unknown"): 1,
        ("commands_total", "applied", "cancel"): 0,
        ("fires_total", "publish"): 1,
        ("lateness_seconds_bucket", "30.0"): 1,
        ("lateness_seconds_count",): 1,
        ("oldest_overdue_seconds",): 0,
        ("runs", "failed"): 0,
    }
    assert {key: samples.get(key) for key in expected} == expected

    assert (await api("GET", "/ping")).body == b"OK"
    assert (await api("HEAD", "/ready")).status == 200
    assert (await api.get("/info"))["version"] == __version__
    [node] = (await api.get("/api/nodes"))["nodes"]
    assert (node["name"], node["state"], node["roles"]) == ('odd "name"', "live", ["worker"])


async def test_without_the_bus_timers_show_as_overdue(start_api):
    api = await start_api(wait=False, nsqd_tcp_addresses=f"127.0.0.1:{free_port()}")
    await until_async(lambda: "store" not in api.engine.problems)
    await api.apply(api.start("a", {"after": "1m"}))
    api.engine.clock.advance(180_000)
    ready = await api("GET", "/ready")
    assert (ready.status, "bus" in ready.json) == (503, True)
    samples = await scrape(api)
    assert samples["ready",] == 0
    assert 119 < samples["oldest_overdue_seconds",] < 180


async def test_without_the_store_it_still_reports(start_api):
    api = await start_api(wait=False, sql_url=f"mysql://u:secret@127.0.0.1:{free_port()}/db")
    assert (await api("GET", "/ping")).status == 200
    assert "store" in (await api("GET", "/ready")).json
    for method, path, body in [
        ("GET", "/api/timers", None),
        ("GET", "/api/export", None),
        ("PUT", "/api/timers/a", api.definition()),
    ]:
        assert (await api(method, path, body)).fault == (503, "")
    stats = await api("GET", "/stats")
    assert stats.json["timers"] is None
    assert list(stats.json["connections"]["store"].values()) == [False]
    assert b"secret" not in stats.body
    assert ("oldest_overdue_seconds",) not in await scrape(api)


async def test_the_manual_and_the_rules_name_real_metrics(api):
    text = (await api("GET", "/metrics")).body.decode()
    served = set(re.findall(r"^# TYPE nsq_scheduler_(\w+)", text, re.MULTILINE))
    in_rules = re.findall(r"nsq_scheduler_(\w+)", ALERTS.read_text())
    assert {name.removesuffix("_bucket") for name in in_rules} <= served
    manual = (ROOT / "docs/monitoring.md").read_text()
    for name in (*served, *re.findall(r"alert: (\w+)", ALERTS.read_text())):
        assert f"`{name}`" in manual


@pytest.fixture
async def troubled(start_api, tmp_path):
    """Three monitored timers: one publishes, one fails, and one waits for a node."""
    script = tmp_path / "job"
    script.write_text('#!/bin/sh\ntest -e "$0.mended"\n')
    script.chmod(0o755)
    api = await start_api(scripts_dir=tmp_path)
    fails = {"type": "script", "name": "job", "retry": {"attempts": 2, "delay": "1ms"}}
    for name, fields in (
        ("fails", {"action": fails}),
        ("publishes", {}),
        ("waits", {"action": fails | {"node": {"role": "gpu"}}}),
    ):
        start = api.start(name, {"every": "1d"}, tags=["monitored"], **fields)
        await api.apply(start, {"type": "trigger", "id": name})
    await until_sampled(api, ("timer_consecutive_failures", "fails"), lambda count: count == 2)
    await until_sampled(api, ("run_node_wait_seconds",), bool)
    return api


async def until_sampled(api, key, test):
    async def reached():
        return test((samples := await scrape(api))[key]) and samples

    return await until_async(reached, 30)


async def test_monitored_timers_have_metrics_of_their_own(troubled, tmp_path, monkeypatch):
    api, success = troubled, "timer_last_success_timestamp_seconds"
    await api.apply(api.start("plain"), {"type": "pause", "id": "waits"})
    samples, now = await scrape(api), time.time()
    assert samples[success, "publishes"] == pytest.approx(now, abs=60)
    assert (samples[success, "fails"], samples[success, "waits"]) == (0, 0)
    assert samples["timer_next_timestamp_seconds", "fails"] == pytest.approx(now + 86_400, abs=60)
    assert not {("timer_next_timestamp_seconds", "waits"), (success, "plain")} & samples.keys()

    (tmp_path / "job.mended").touch()
    await api.apply({"type": "trigger", "id": "fails"}, {"type": "cancel", "id": "waits"})
    samples = await until_sampled(api, (success, "fails"), bool)
    assert samples["timer_consecutive_failures", "fails"] == samples["run_node_wait_seconds",] == 0
    assert samples["monitored_overflow",] == 0
    monkeypatch.setattr(monitored, "MOST_TIMERS", 1)
    samples = await scrape(api)
    assert (samples["monitored_overflow",], (success, "publishes") in samples) == (1, False)


@needs_promtool
async def test_each_query_of_the_dashboard_finds_something_in_a_real_scrape(troubled, tmp_path):
    series = []
    for family in text_string_to_metric_families((await troubled("GET", "/metrics")).body.decode()):
        for sample in family.samples:
            pairs = (sample.labels | {"job": "j", "instance": "a"}).items()
            labels = ",".join(f"{name}={json.dumps(value)}" for name, value in pairs)
            series.append({"series": f"{sample.name}{{{labels}}}", "values": f"{sample.value:f}x9"})
    panels = json.loads((ROOT / "deploy/grafana-dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    checks = [
        {
            "expr": f"group({query.replace('$job', 'j').replace('$__rate_interval', '5m')})",
            "eval_time": "9m",
            "exp_samples": [{"labels": "{}", "value": 1}],
        }
        for query in queries
    ]
    assert len(checks) > 15
    tests = {"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]}
    (tmp_path / "tests.yml").write_text(json.dumps(tests))
    promtool("test", "rules", tmp_path / "tests.yml")


@needs_promtool
async def test_promtool_accepts_the_metrics(api):
    promtool("check", "metrics", input=(await api("GET", "/metrics")).body)


@needs_promtool
def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    def series(name, labels=""):
        prefix = "" if name == "up" else "nsq_scheduler_"
        return f'{prefix}{name}{{job="nsq-scheduler",instance="a",{labels}}}'

    ok, bad, rising = "1x30", "0x30", "0+60x30"
    # For each alert: a series, and its values in health and in trouble.
    cases = {
        "SchedulerDown": (series("up"), ok, bad),
        "SchedulerNotReady": (series("ready"), ok, bad),
        "SchedulerConnectionDown": (series("connection_up"), ok, bad),
        "SchedulerTimersOverdue": (series("oldest_overdue_seconds"), "5x30", rising),
        "SchedulerIntakeBehind": (series("intake_lag_seconds"), "5x30", rising),
        "SchedulerCatchUpLimitPassed": (series("catch_up_limit_passes_total"), "9x30", rising),
        "SchedulerNsqdPassedOver": (series("passed_over_total"), "9x30", rising),
        "SchedulerFiresLate": (series("lateness_seconds_bucket", 'le="1.0"'), rising, "0+30x30"),
        "SchedulerRunsFailing": (series("attempts_total", 'outcome="failed"'), "9x30", rising),
        "SchedulerRunsRetrying": (series("runs", 'state="retrying"'), "0x14 3x4 0x10", "1x30"),
        "SchedulerRunsHeld": (series("holds"), "0x14 1x4 0x10", "1x30"),
        "SchedulerRunWaitsForNode": (series("run_node_wait_seconds"), "60x30", rising),
        "SchedulerJobFailing": (series("timer_consecutive_failures", 'id="a"'), "0x20 2x9", "1x30"),
        "SchedulerTooManyMonitored": (series("monitored_overflow"), "0x30", "1x30"),
        "SchedulerRunsPilingUp": (series("runs", 'state="waiting"'), "9x30", "5000x30"),
        "SchedulerCommandsRejected": (series("commands_total", 'status="rejected"'), ok, rising),
        "SchedulerClockSkew": (series("clock_skew_seconds"), "0.1x30", "-2x30"),
    }
    rules = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    assert {rule["alert"] for rule in rules} == cases.keys()

    def scenario(troubled):
        values = {series("lateness_seconds_bucket", f'le="{le}"'): rising for le in (5.0, "+Inf")}
        for alert, (name, healthy, unhealthy) in cases.items():
            values[name] = unhealthy if alert == troubled else healthy
        firing = [{"labels": f'{{alertname="{troubled}"}}', "value": 1}] if troubled else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": each} for name, each in values.items()],
            "promql_expr_test": [{"expr": query, "eval_time": "25m", "exp_samples": firing}],
        }

    tests = {"rule_files": [str(ALERTS)], "tests": [scenario(alert) for alert in (None, *cases)]}
    (tmp_path / "tests.yml").write_text(json.dumps(tests))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "tests.yml")
