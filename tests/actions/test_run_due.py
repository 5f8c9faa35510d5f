import json
import time

from tests.support.service import now_ms
from tests.support.waiting import until

from .team import NOW, with_tasks


def start(timer_id, action, schedule=NOW):
    return {"type": "start", "id": timer_id, "schedule": schedule, "action": action}


def test_one_pass_takes_commands_fires_and_waits_for_the_runs(service, receiver, tmp_path):
    answered = []
    slow = receiver.endpoint(lambda request: time.sleep(0.5) or answered.append(1) or 200)
    never, limited = receiver.endpoint(), receiver.endpoint()
    events = service.tap(f"{service.topic}.events")
    service.send(
        service.start("published", NOW),
        start("slow", slow.action()),
        {"type": "trigger", "id": "slow"},
        [start(f"limited-{n}", limited.action(limit={"rate": "2/s"})) for n in range(3)],
        start("later", never.action(), {"after": "1h"}),
        start("elsewhere", never.action(node={"role": "gpu"})),
        [start("paid", never.action()), {"type": "cancel", "id": "paid"}],
    )
    settings = {"HTTP_ALLOW": "127.0.0.1", "EVENTS_TOPIC": f"{service.topic}.events"}
    # No grace, so that only the pass itself can be what waits.
    one_pass = service.daemon(
        "run-due", wait=False, SHUTDOWN_GRACE=0, **settings, **with_tasks(tmp_path)
    )

    assert one_pass.wait() == 0
    assert (len(answered), len(limited.requests), never.requests) == (2, 3, [])
    assert [fire["id"] for fire in service.fires(1)] == ["published"]
    wanted = {("timer:completed", "slow"), ("timer:started", "task:nightly")}
    until(lambda: wanted <= {(e["event"], e["id"]) for e in map(json.loads, events.bodies)})


def test_passes_beside_daemons_and_each_other_run_nothing_twice(team, receiver):
    endpoint, began = receiver.endpoint(lambda request: time.sleep(0.05) or 200), now_ms()
    passes = [team.service.daemon("run-due", wait=False) for _ in range(2)]
    sent = 0
    while any(one_pass.running for one_pass in passes):
        batch = [start(f"beside-{began}-{sent + n}", endpoint.action()) for n in range(5)]
        everywhere = team.start(endpoint.action(node={"all": True}))
        team.service.ask(*batch)
        sent += len(batch) + 2
        assert sorted(run["node"] for run in team.finished(everywhere, 2)) == ["a", "b"]

    assert [one_pass.wait() for one_pass in passes] == [0, 0]
    endpoint.wait(sent)
    until(lambda: all(not team.get(f"/api/runs?state={s}")["runs"] for s in ("waiting", "running")))
    assert len(endpoint.requests) == sent
