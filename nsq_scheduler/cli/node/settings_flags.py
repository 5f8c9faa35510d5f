"""A flag for each setting, made from the settings model."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, get_origin

import click

from ...schedules import format_duration
from ...settings import AsDuration, AsDurationOrMs, Settings, split_address
from ...settings_sources import load_settings
from ..options import F, together

#: Anyone on the host can read a command line.
SECRET = frozenset(
    {
        "api_token",
        "api_tokens",
        "command_table",
        "nsq_auth_secret",
        "nsq_tls_key",
        "sql_client_key",
        "sql_password",
        "watch",
        "webhook_proxy",
        "webhook_secret",
    }
)
#: What NSQ's own programs call them.
_NSQ_NAMES = {
    "nsqd_tcp_addresses": "--nsqd-tcp-address",
    "nsqd_http_addresses": "--nsqd-http-address",
    "lookupd_http_addresses": "--lookupd-http-address",
    "scheduler_topic": "--topic",
    "scheduler_channel": "--channel",
}


def settings_flags(without: Collection[str] = ()) -> Callable[[F], F]:
    """Add --config and the flags. Pass what they collect to `settings_from`."""
    options = [
        click.option(
            "--config", type=Path, metavar="FILE", help="A TOML or JSON file of settings."
        ),
        *(_flag(name) for name in Settings.model_fields if name not in {*SECRET, *without}),
    ]
    if "host" not in without:
        text = "HOST and PORT in one."
        options.append(click.option("--http-address", metavar="HOST:PORT", help=text))
    return together(*options)


def settings_from(flags: dict[str, Any], ignored: Collection[str] = ()) -> Settings:
    """Raises Misconfigured."""
    values: dict[str, Any] = {
        name: ",".join(value) if isinstance(value, tuple) else value
        for name, value in flags.items()
    }
    if address := values.pop("http_address", None):
        try:
            values["host"], values["port"] = split_address(address, default_port=None)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--http-address") from None
    return load_settings(values.pop("config"), values, ignored)


def _flag(name: str) -> Callable[[F], F]:
    field, flag = Settings.model_fields[name], f"--{name.replace('_', '-')}"
    if field.annotation is bool:
        return click.option(f"{flag}/--no-{flag[2:]}", default=None, help=field.description)
    several = get_origin(field.annotation) is tuple
    default = field.default
    if AsDuration in field.metadata or AsDurationOrMs in field.metadata:
        default = format_duration(default)
    note = "Repeatable." if several else "" if default is None else f" [default: {default}]"
    names = filter(None, (_NSQ_NAMES.get(name), flag, name))
    return click.option(
        *names, multiple=several, metavar="VALUE", help=f"{field.description} {note}"
    )
