"""Every setting, with its default. Flags override the environment, which overrides a file."""

import ipaddress
import json
import socket
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    DirectoryPath,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from .errors import Invalid, Misconfigured
from .schedules import Timezone, parse_duration
from .validation import AnyCase, Input, Topic, explain

NSQD_PORT = 4150


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _duration(value: object) -> int:
    # The environment has only text, so here digits in a string are milliseconds.
    return parse_duration(int(value) if isinstance(value, str) and value.isdigit() else value)


def split_address(address: str, default_port: int | None = NSQD_PORT) -> tuple[str, int]:
    """`host`, `host:port` or `[v6]:port` as a host and a port."""
    parts = urlsplit(f"//{address}")
    port = default_port if parts.port is None else parts.port
    if not parts.hostname or parts.path or port is None:
        raise ValueError(f"{address!r} is not host:port")
    return parts.hostname, port


def _check_address(address: str) -> str:
    split_address(address)
    return address


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


Commas = BeforeValidator(_split_commas)
FromJson = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)
Milliseconds = Annotated[int, BeforeValidator(_duration)]
Port = Annotated[int, Field(ge=1, le=65535)]
Address = Annotated[str, AfterValidator(_check_address)]


class Transport(Input):
    type: Annotated[Literal["nsq"], AnyCase] = "nsq"
    host: str = "127.0.0.1"
    port: Port = NSQD_PORT


class Watch(Input):
    """A table of someone else's whose date columns act as timers."""

    url: SecretStr
    table: str
    key: str
    columns: Annotated[tuple[str, ...], Commas, Field(min_length=1)]
    topic: Topic
    timezone: Timezone | None = None
    #: What has fired is remembered under this, in place of the database's name and the topic.
    name: str | None = None


class Settings(BaseSettings):
    """See docs/settings.md. Durations are held as milliseconds."""

    model_config = SettingsConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, enable_decoding=False
    )

    transport_config: Annotated[Transport | None, FromJson] = None
    nsq_host_addr: str = "127.0.0.1"
    nsq_host_port: Port = NSQD_PORT
    nsqd_tcp_addresses: Annotated[tuple[Address, ...], Commas] = ()
    lookupd_http_addresses: Annotated[tuple[str, ...], Commas] = ()
    nsq_tls: bool = False
    nsq_tls_ca: str | None = None
    nsq_tls_cert: str | None = None
    nsq_tls_key: SecretStr | None = None
    nsq_auth_secret: SecretStr | None = None
    nsq_max_msg_size: Annotated[int, Field(ge=256)] = 1024 * 1024
    nsq_max_body_size: Annotated[int, Field(ge=256)] = 5 * 1024 * 1024
    scheduler_topic: Topic = "scheduler"
    scheduler_channel: Topic = "nsq_scheduler"
    events_topic: Topic | None = None

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 9937
    cors_origin: str = "*"
    api_token: SecretStr | None = None

    poll_every: Annotated[Milliseconds, Field(ge=10)] = 2000
    scheduler_look_ahead: Milliseconds = 250
    scheduler_batch_size: Annotated[int, Field(ge=1, le=10_000)] = 1000
    rescheduler_batch_size: Annotated[int, Field(ge=1, le=10_000)] = 100
    keep_finished: Annotated[Milliseconds, Field(ge=1000)] = 7 * 86_400_000
    catch_up_limit: Milliseconds = 300_000
    shutdown_grace: Milliseconds = 60_000

    sql_url: SecretStr | None = None
    sql_host: str = "localhost"
    sql_port: Port = 3306
    sql_user: str = "root"
    sql_password: SecretStr = SecretStr("root")
    sql_db: str = "scheduler"
    sql_table: Annotated[str, Field(pattern=r"^[A-Za-z0-9_]{1,40}$")] = "scheduler"
    sql_max_connections: Annotated[int, Field(ge=1, le=100)] = 1
    sql_ca: str | None = None
    sql_client_cert: str | None = None
    sql_client_key: SecretStr | None = None

    node_name: Annotated[str | None, Field(max_length=100)] = None
    node_roles: Annotated[tuple[str, ...], Commas] = ()
    max_concurrent_runs: Annotated[int, Field(ge=1)] = 512
    max_runs_per_target: Annotated[int, Field(ge=1)] = 64
    run_lease: Annotated[Milliseconds, Field(ge=1000)] = 15_000
    scripts_dir: DirectoryPath | None = None
    task_modules: Annotated[tuple[str, ...], Commas] = ()
    watch: Annotated[tuple[Watch, ...], FromJson] = ()
    webhook_secret: SecretStr | None = None
    http_allow: Annotated[tuple[str, ...], Commas] = ()

    log_level: Annotated[Literal["error", "warn", "info", "debug", "trace"], AnyCase] = "info"
    log_format: Annotated[Literal["text", "json"] | None, AnyCase] = None

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        # `load_settings` layers the sources, so `Settings(...)` itself ignores the environment.
        return (sources["init_settings"],)

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if not self.api_token and not is_loopback(self.host):
            raise Invalid("host", "listening beyond loopback needs API_TOKEN")
        if len(self.rejected_topic) > 64:
            raise Invalid("scheduler_topic", "at most 55 characters, to leave room for .rejected")
        for name in ("scheduler_topic", "scheduler_channel"):
            if "#" in getattr(self, name):
                raise Invalid(name, "must not be ephemeral: nsqd would drop commands")
        for cert, key in (("nsq_tls_cert", "nsq_tls_key"), ("sql_client_cert", "sql_client_key")):
            if getattr(self, key) and not getattr(self, cert):
                raise Invalid(key, f"needs {cert.upper()}")
        return self

    @property
    def node(self) -> str:
        return self.node_name or f"{socket.gethostname()}:{self.port}"

    @property
    def rejected_topic(self) -> str:
        return f"{self.scheduler_topic}.rejected"

    @property
    def failed_topic(self) -> str:
        return f"{self.scheduler_topic}.failed"

    @property
    def nsqd_addresses(self) -> tuple[tuple[str, int], ...]:
        """The nsqd that are named outright. The default one stands in only if none is."""
        named = [split_address(address) for address in self.nsqd_tcp_addresses]
        if self.transport_config:
            named.append((self.transport_config.host, self.transport_config.port))
        elif not (named or self.lookupd_http_addresses):
            named.append((self.nsq_host_addr, self.nsq_host_port))
        return tuple(dict.fromkeys(named))


def load_settings(
    file: Path | None = None, flags: Mapping[str, Any] = {}, ignored: Collection[str] = ()
) -> Settings:
    """Raises Misconfigured, naming the setting at fault."""
    values: dict[str, Any] = {}
    for source in (_read_file(file) if file else {}, EnvSettingsSource(Settings)(), flags):
        for name, value in source.items():
            name = name.lower().replace("-", "_")
            # `NAME=` in an environment file means unset, but an empty password is a password.
            if value is not None and (value != "" or name == "sql_password"):
                values[name] = value
    try:
        return Settings(**{name: value for name, value in values.items() if name not in ignored})
    except ValidationError as error:
        fault = explain(error, Settings)
        name, dot, rest = fault.field.partition(".")
        raise Misconfigured(f"{name.upper()}{dot}{rest}: {fault.message}") from None


def _read_file(file: Path) -> dict[str, Any]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        values = json.loads(text) if file.suffix.lower() == ".json" else tomllib.loads(text)
    except (OSError, ValueError) as error:
        raise Misconfigured(f"{file}: {error}") from None
    if not isinstance(values, dict):
        raise Misconfigured(f"{file}: expected an object of settings")
    return values
