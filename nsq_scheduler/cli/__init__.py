"""The `nsq-scheduler` command."""

import click


@click.group()
def main() -> None:
    """Durable timers for every service on an NSQ bus."""


@main.command()
def serve() -> None:
    """Run the daemon."""
    import uvloop

    from .. import daemon
    from ..logs import configure_logging
    from ..settings import load_settings

    settings = load_settings()
    configure_logging(settings)
    uvloop.run(daemon.serve(settings))
