"""The API, with a file for each area: its queries, its answers, its functions and its routes.

The server and the OpenAPI document are both made from `ROUTES`.
"""

from . import (
    commands,
    export,
    history,
    monitoring,
    nodes,
    overview,
    preview,
    prometheus,
    replay,
    runs,
    tags,
    timers,
    watches,
)

ROUTES = (
    *timers.ROUTES,
    *history.ROUTES,
    *tags.ROUTES,
    *runs.ROUTES,
    *replay.ROUTES,
    *nodes.ROUTES,
    *watches.ROUTES,
    *overview.ROUTES,
    *commands.ROUTES,
    *export.ROUTES,
    *preview.ROUTES,
    *monitoring.ROUTES,
    *prometheus.ROUTES,
)
