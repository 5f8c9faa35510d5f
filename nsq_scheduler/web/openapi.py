"""The OpenAPI document and the JSON Schema of bus messages, from the models that validate."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from .. import __version__
from ..model.commands.fields import COMMANDS, MAX_NAME
from .api import ROUTES
from .api.monitoring import Problems
from .api.shapes import Error
from .api.timers import Timer
from .calls import JSON, Call, Route

Json = dict[str, Any]

_COMPONENTS = "#/components/schemas/"
_OPTIONAL_BODIES = ("Signature", "TriggerOptions")
_REFUSALS = {
    "400": "Bad input",
    "401": "The token is missing or wrong",
    "403": "Too little access; or, with no token set, a foreign Host or Origin",
    "404": "No such timer or run",
    "409": "`if_version` is not the timer's version",
    "413": "The body is too large",
    "415": "The body is not application/json",
    "503": "The store cannot be used; a write may or may not have happened",
}


async def message_schema(call: Call) -> Json:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A message to nsq-scheduler",
        "$ref": "#/$defs/BusMessage",
        "$defs": _schemas(call, "#/$defs/"),
    }


async def document(call: Call) -> Json:
    shapes = dict.fromkeys(shape for route in ROUTES for shape in (route.body, route.answer))
    schemas = _schemas(call, _COMPONENTS, [Error, *(s for s in shapes if not isinstance(s, str))])
    schemas["NewTimer"] = _without(schemas["Start"], "type", "reply_to")
    schemas["Definition"] = _without(schemas["NewTimer"], "id")
    schemas["Changes"] = _without(schemas["Modify"], "type", "reply_to", "id")
    schemas["Signature"] = _without(schemas["Control"], "type", "reply_to", "id", "tag")
    schemas["TriggerOptions"] = _without(schemas["Trigger"], "type", "reply_to", "id")
    paths: dict[str, Json] = {}
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    error = _content(Error)
    return {
        "openapi": "3.1.0",
        "info": {"title": "nsq-scheduler", "version": __version__},
        "servers": [{"url": "."}],  # Relative, so that it holds under a proxy's prefix.
        "security": [{"token": []}] if call.engine.settings.tokens else [],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {code: {"description": why, **error} for code, why in _REFUSALS.items()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


DOCUMENTS = (Route("GET", "/openapi.json", document), Route("GET", "/schema.json", message_schema))


def _schemas(call: Call, base: str, others: Sequence[type[BaseModel]] = ()) -> Json:
    """Named schemas for the commands, with the actions that are installed, and for `others`."""
    commands = list(dict.fromkeys(COMMANDS.values()))
    actions = list(call.actions.values())
    references, top = models_json_schema(
        [(model, "validation") for model in (*commands, *actions, *others)],
        ref_template=base + "{model}",
    )
    command = {"$ref": f"{base}Command"}
    schemas: Json = top["$defs"]
    return schemas | {
        "Action": {"anyOf": [references[model, "validation"] for model in actions]},
        "Command": {"anyOf": [references[model, "validation"] for model in commands]},
        "BusMessage": {"anyOf": [command, {"type": "array", "items": command}]},
    }


def _without(schema: Json, *names: str) -> Json:
    return {
        "type": "object",
        "additionalProperties": False,
        "properties": {k: v for k, v in schema["properties"].items() if k not in names},
        "required": [name for name in schema["required"] if name not in names],
    }


def _operation(route: Route) -> Json:
    parameters: list[Json] = []
    if has_id := "{id}" in route.path:
        name = {"type": "string", "minLength": 1, "maxLength": MAX_NAME}
        schema = {"type": "integer"} if route.path.startswith("/api/runs/") else name
        parameters.append({"name": "id", "in": "path", "required": True, "schema": schema})
    for field, schema in route.query.model_json_schema()["properties"].items():
        # A query string has no null: an optional parameter is just left out.
        parameters.append(
            {"name": field, "in": "query", "schema": schema.get("anyOf", [schema])[0]}
        )

    applies = {"401": not route.public, "404": has_id or route.answer is Timer}
    applies["409"] = route.answer is Timer and route.method != "GET"
    applies["413"] = applies["415"] = route.method != "GET"
    responses: Json = {"200": {"description": "OK", **_content(route.answer)}}
    for code in _REFUSALS:
        if applies.get(code, True):
            responses[code] = {"$ref": f"#/components/responses/{code}"}
    if route.answer is Problems:
        responses["503"] = {"description": "Not ready", **_content(route.answer)}

    words = route.path.replace("{id}", "id").strip("/").split("/")
    operation: Json = {
        "operationId": "_".join([route.method.lower(), *words]),
        "summary": route.summary,
        "parameters": parameters,
        "responses": responses,
    }
    if route.body:
        operation["requestBody"] = {
            "required": route.body not in _OPTIONAL_BODIES,
            **_content(route.body),
        }
    if route.public:
        operation["security"] = []
    return operation


def _content(shape: type[BaseModel] | str) -> Json:
    name = shape if isinstance(shape, str) else shape.__name__
    if "/" in name:
        return {"content": {name: {}}}
    return {"content": {JSON: {"schema": {"$ref": _COMPONENTS + name}}}}
