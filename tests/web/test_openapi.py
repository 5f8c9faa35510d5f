"""The API against its own OpenAPI document, and commands against their JSON Schema."""

import asyncio
import sqlite3
from contextlib import closing

import jsonschema_rs
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]


async def test_answers_match_the_document(start_api, tmp_path):
    script = tmp_path / "fails"
    script.write_text("#!/bin/sh\necho no\nexit 1\n")
    script.chmod(0o755)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop, shop:
        shop.execute("CREATE TABLE orders AS SELECT 1 id, 1e9 due UNION SELECT 2, 9e9")
    watch = {"url": f"sqlite:///{tmp_path}/shop.db", "table": "orders", "key": "id"}
    watch |= {"columns": "due", "topic": "watched", "where": {"id": [1, 2]}, "offset": "-1d"}
    api = await start_api(scripts_dir=tmp_path, watch=[watch])
    [watched] = (await api.get("/api/watches"))["watches"]
    failing = api.start("0", {"after": 0}, action={"type": "script", "name": "fails"})
    await api.apply(failing, api.start("1", {"cron": "@daily", "business_days": True}, tags=["t"]))
    await api.until_state("0", "failed")
    await api.apply(failing | {"id": "to-dismiss"})
    await api.until_state("to-dismiss", "failed")

    # Generated actions would name hosts to call, so every action that is made up is a publish.
    document = await api.get("/openapi.json")
    document["components"]["schemas"]["Action"] = {"$ref": "#/components/schemas/Publish"}
    schema = schemathesis.openapi.from_dict(document)
    schema.validate()

    # Random input seldom finds a timer or makes a good schedule, so each route gets one that works.
    bodies = {
        "RunsToDismiss": {"state": "queued"},
        "FiresToReplay": {"since": "2020-01-01T00:00:00Z", "until": "2020-01-02T00:00:00Z"},
        "RunsToRetry": {"tag": "a"},
        "NewTimer": api.definition(),
        "Definition": api.definition(),
        "Signature": {"by": "ada", "reason": "a test"},
        "TriggerOptions": {"key": "k"},
        "Changes": {"notify": "events"},
        "BusMessage": [api.start("2"), {"type": "pause", "tag": "x"}, {}],
        "Preview": {"schedule": {"every": "1h"}},
    }

    def check(operation):
        described = document["paths"][operation.path][operation.method]
        subject = 2 if operation.path.endswith("dismiss") else 1
        subject = watched["id"] if "watches" in operation.path else subject
        example = {"path_parameters": {"id": subject}} if "{id}" in operation.path else {}
        if body := described.get("requestBody"):
            name = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
            example |= {"body": bodies[name], "media_type": "application/json"}
        response = operation.Case(**example).call_and_validate(base_url=api.url, checks=CHECKS)
        assert response.status_code == 200, operation.label

    def fuzz(operation):
        @settings(max_examples=10, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy())
        def call(case):
            case.call_and_validate(base_url=api.url, checks=CHECKS)

        call()

    operations = sorted(
        (result.ok() for result in schema.get_all_operations()),
        key=lambda operation: operation.method == "delete",
    )
    assert len(operations) > 20
    for step in (check, fuzz):
        for operation in operations:
            await asyncio.to_thread(step, operation)


async def test_the_message_schema_tells_good_commands_from_bad(api):
    validator = jsonschema_rs.validator_for(await api.get("/schema.json"))
    start = api.start(7, {"cron": "0 9 * * *", "business_days": {"holidays": "US"}})
    script = {"type": "script", "name": "x", "retry": {"attempts": 3}}
    for good in (start, [start, {"type": "cancel", "tag": "t"}], start | {"action": script}):
        assert validator.is_valid(good)
    for bad in (
        {"type": "trigger"},
        start | {"shedule": {}},
        start | {"action": {"type": "publish"}},
        start | {"action": script | {"topic": "t"}},
    ):
        assert not validator.is_valid(bad)
