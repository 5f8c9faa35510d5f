"""Every setting, with its default."""

import base64
import ipaddress
import json
import re
import socket
from contextlib import suppress
from itertools import combinations
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    DirectoryPath,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from .errors import Invalid, Misconfigured
from .schedules import Timezone, parse_duration, parse_offset, parse_time
from .schedules.durations import MS_AS_A_NUMBER
from .validation import AnyCase, Input, TableName, Topic

NSQD_PORT = 4150
NSQD_HTTP_PORT = 4151
#: Of a watch: about 50 years.
MAX_OFFSET_MS = 50 * 365 * 86_400_000
#: What HTTP_ALLOW gains under `dev` and in tests.
LOOPBACK = ("127.0.0.0/8", "::1/128")


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _duration(value: object) -> int:
    written = str(value).strip()
    if re.fullmatch(r"[0-9.]+", written) and written != "0":
        raise ValueError(f'{written} has no unit; write "{written}s", or "{written}ms"')
    try:
        return _duration_or_ms(value)
    except ValueError as error:
        raise ValueError(str(error).replace(MS_AS_A_NUMBER, "")) from None


def _duration_or_ms(value: object) -> int:
    # The environment has only text, so here digits in a string are milliseconds.
    return parse_duration(int(value) if isinstance(value, str) and value.isdecimal() else value)


def split_address(address: str, default_port: int | None = NSQD_PORT) -> tuple[str, int]:
    """`host`, `host:port` or `[v6]:port` as a host and a port."""
    parts = urlsplit(f"//{address}")
    port = default_port if parts.port is None else parts.port
    if not parts.hostname or parts.path or port is None:
        raise ValueError(f"{address!r} is not host:port")
    return parts.hostname, port


def host_and_port(address: tuple[str, int]) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _check_address(address: str) -> str:
    split_address(address)
    return address


def _http_url(address: str) -> str:
    scheme, _, rest = address.rpartition("://")
    if scheme.lower() not in ("", "http", "https"):
        raise ValueError(f"{address!r} is neither host:port nor an http:// or https:// URL")
    if "@" in rest:
        raise ValueError("nsqd takes no user name or password over HTTP")
    if scheme:
        split_address(rest.partition("/")[0])
        return f"{scheme.lower()}://{rest.rstrip('/')}"
    return f"http://{host_and_port(split_address(rest, NSQD_HTTP_PORT))}"


def _check_host(host: str) -> str:
    if host.count(":") == 1 or "/" in host or "@" in host:
        raise ValueError("expected only a host name or address; the port has its own setting")
    return host.strip("[]")


def _check_token(token: SecretStr) -> SecretStr:
    if text := token.get_secret_value().strip():
        return SecretStr(text)
    raise ValueError("is empty")


def _check_signing_key(secret: SecretStr) -> SecretStr:
    """As Standard Webhooks defines it. Libraries differ in what they make of anything else."""
    text = secret.get_secret_value().removeprefix("whsec_").rstrip("=")
    try:
        size = len(base64.b64decode(text + "=" * (-len(text) % 4), validate=True))
    except ValueError:
        raise ValueError("should be base64 (with + and /, not - and _) after whsec_") from None
    if not 24 <= size <= 64:
        raise ValueError(f"should hold 24 to 64 bytes, not {size}")
    return secret


def _check_proxy(url: SecretStr) -> SecretStr:
    with suppress(ValueError):
        parts = urlsplit(url.get_secret_value())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError("should be a URL such as http://proxy.internal:3128")


def _level(word: object) -> object:
    return word.lower().replace("warning", "warn") if isinstance(word, str) else word


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


Commas = BeforeValidator(_split_commas)
FromJson = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)
AsDuration = BeforeValidator(_duration)
AsDurationOrMs = BeforeValidator(_duration_or_ms)
Milliseconds = Annotated[int, AsDuration]
Port = Annotated[int, Field(ge=1, le=65535)]
Address = Annotated[str, AfterValidator(_check_address)]
HttpUrl = Annotated[str, AfterValidator(_http_url)]
Host = Annotated[str, AfterValidator(_check_host)]
SigningKey = Annotated[SecretStr, AfterValidator(_check_signing_key)]
#: Each allows what those before it do.
Access = Literal["read", "write", "admin"]
TokenName = Annotated[str, Field(min_length=1, max_length=100)]
Level = Annotated[Literal["error", "warn", "info", "debug", "trace"], BeforeValidator(_level)]


class Transport(Input):
    type: Annotated[Literal["nsq"], AnyCase] = "nsq"
    host: Host = "127.0.0.1"
    port: Port = NSQD_PORT
    http_port: Port | None = None


def _wanted_values(given: object) -> tuple[object, ...]:
    values = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not values or not all(isinstance(v, str | int | float | None) for v in values):
        raise ValueError("expected text, a number, true, false or null, or a list of them")
    return values


_AnyOf = Annotated[tuple[Any, ...], BeforeValidator(_wanted_values)]


class WatchRules(Input):
    """What an entry of WATCH and a watched model have in common."""

    timezone: Timezone | None = None
    #: A watch with a name keeps its memory apart from all others.
    name: str | None = None
    #: The values that other columns must have.
    where: dict[str, _AnyOf] = Field(default_factory=dict)
    offset: Annotated[
        int, BeforeValidator(parse_offset), Field(gt=-MAX_OFFSET_MS, lt=MAX_OFFSET_MS)
    ] = 0
    since: int | None = None

    @field_validator("since", mode="before")
    @classmethod
    def _in_zone(cls, since: object, info: ValidationInfo) -> int | None:
        return None if since is None else parse_time(since, info.data.get("timezone"))


class Watch(WatchRules):
    """A table of someone else's whose date columns act as timers."""

    url: SecretStr
    schema_name: str | None = Field(default=None, alias="schema")
    table: str
    key: str
    columns: Annotated[tuple[str, ...], Commas, Field(min_length=1)]
    topic: Topic


class CommandTable(Input):
    """A table of someone else's, into which services insert commands."""

    url: SecretStr
    table: TableName = "scheduler_commands"


class Token(Input):
    token: Annotated[SecretStr, AfterValidator(_check_token)]
    access: Annotated[Access, AnyCase]


class Settings(Input):
    """See docs/settings.md. Durations are held as milliseconds. A docstring is its flag's help."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    transport_config: Annotated[Transport | None, FromJson] = None
    """One nsqd as JSON, with host, port and http_port. Wins over the next two."""
    nsq_host_addr: Host = "127.0.0.1"
    """nsqd's host."""
    nsq_host_port: Port = NSQD_PORT
    """nsqd's TCP port."""
    nsqd_tcp_addresses: Annotated[tuple[Address, ...], Commas] = ()
    """Each nsqd, as host:port."""
    nsqd_http_addresses: Annotated[tuple[HttpUrl, ...], Commas] = ()
    """Their HTTP addresses, in the same order. By default, the next port up from each."""
    lookupd_http_addresses: Annotated[tuple[str, ...], Commas] = ()
    """Each nsqlookupd, as host:port."""
    nsq_tls: bool = False
    """Use TLS to NSQ."""
    nsq_tls_ca: str | None = None
    """The CA that signed nsqd's certificate."""
    nsq_tls_cert: str | None = None
    """A client certificate for nsqd."""
    nsq_tls_key: SecretStr | None = None
    nsq_auth_secret: SecretStr | None = None
    nsq_max_msg_size: Annotated[int, Field(ge=256)] = 1024 * 1024
    """nsqd's --max-msg-size."""
    nsq_max_body_size: Annotated[int, Field(ge=256)] = 5 * 1024 * 1024
    """nsqd's --max-body-size."""
    scheduler_topic: Topic = "scheduler"
    """Where commands arrive."""
    scheduler_channel: Topic = "nsq_scheduler"
    """The channel that all nodes share."""
    events_topic: Topic | None = None
    """Publish every event here."""
    command_table: Annotated[tuple[CommandTable, ...], FromJson] = ()

    host: Host = "127.0.0.1"
    """Where to serve HTTP. Beyond loopback it needs API_TOKEN."""
    port: Annotated[int, Field(ge=0, le=65535)] = 9937
    """The HTTP port."""
    cors_origin: Annotated[tuple[str, ...], Commas] = ("*",)
    """Origins whose pages may call the API with a token."""
    api_token: SecretStr | None = None
    api_tokens: Annotated[dict[TokenName, Token], FromJson] = Field(default={})

    poll_every: Annotated[int, AsDurationOrMs, Field(ge=10)] = 2000
    """Time between sweeps of the store."""
    scheduler_look_ahead: Annotated[int, AsDurationOrMs] = 250
    """How far past the next sweep to arm wake-ups."""
    scheduler_batch_size: Annotated[int, Field(ge=1, le=10_000)] = 2000
    """Timers per transaction."""
    rescheduler_batch_size: Annotated[int, Field(ge=1, le=10_000)] = 100
    """Repeating timers per rescheduling statement."""
    keep_finished: Annotated[Milliseconds, Field(ge=1000)] = 7 * 86_400_000
    """How long finished timers and runs are remembered."""
    keep_failed: Annotated[Milliseconds, Field(ge=1000)] = 30 * 86_400_000
    """How long a failed run waits to be retried before it is dismissed."""
    catch_up_limit: Milliseconds = 300_000
    """The longest that a timer waits for a backlog of commands."""
    silence_limit: Milliseconds = 5000
    """How long timers wait for one nsqd of several that was caught up and has gone silent."""
    shutdown_grace: Milliseconds = 60_000
    """How long runs may go on after SIGTERM."""

    sql_url: SecretStr | None = None
    """mysql:// or postgresql://user@host/db, or sqlite:///file. Wins over the next five."""
    sql_host: Host = "localhost"
    """MySQL's host."""
    sql_port: Port = 3306
    """MySQL's port."""
    sql_user: str = "root"
    """MySQL's user."""
    sql_password: SecretStr = SecretStr("root")
    sql_db: str = "scheduler"
    """The database, created if missing."""
    sql_table: Annotated[str, Field(pattern=r"^[A-Za-z0-9_]{1,40}$")] = "scheduler"
    """The main table, and the prefix of the others."""
    sql_max_connections: Annotated[int, Field(ge=1, le=100)] = 4
    """The most connections to the database."""
    sql_ca: str | None = None
    """The CA that signed the database's certificate. Turns TLS on."""
    sql_verify_name: bool = True
    """Check that the database's certificate names its host, besides its CA."""
    sql_client_cert: str | None = None
    """A client certificate for the database."""
    sql_client_key: SecretStr | None = None

    node_name: Annotated[str | None, Field(max_length=100)] = None
    """This node's own name."""
    node_roles: Annotated[tuple[str, ...], Commas] = ()
    """Roles that actions can ask for."""
    max_concurrent_runs: Annotated[int, Field(ge=1)] = 512
    """Runs under way on this node."""
    max_runs_per_target: Annotated[int, Field(ge=1)] = 64
    """Of those, the most for one host, script or function."""
    run_lease: Annotated[Milliseconds, Field(ge=1000)] = 15_000
    """How long a dead node's runs stay its own."""
    scripts_dir: DirectoryPath | None = None
    """The programs that script actions may run."""
    task_modules: Annotated[tuple[str, ...], Commas] = ()
    """Modules with @task and @on functions."""
    watch: Annotated[tuple[Watch, ...], FromJson] = ()
    webhook_secret: Annotated[tuple[SigningKey, ...], Commas] = ()
    webhook_proxy: Annotated[SecretStr, AfterValidator(_check_proxy)] | None = None
    http_allow: Annotated[tuple[str, ...], Commas] = ()
    """Loopback or link-local targets that http actions may call."""

    log_level: Level = "info"
    """error, warn, info, debug or trace."""
    log_format: Annotated[Literal["text", "json"] | None, AnyCase] = None
    """text or json."""

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if not self.tokens and not is_loopback(self.host):
            raise Invalid("host", "listening beyond loopback needs API_TOKEN or API_TOKENS")
        for (name, one), (other_name, other) in combinations(self.tokens.items(), 2):
            if one.token == other.token:
                second = repr(other_name) if other_name else "API_TOKEN"
                raise Invalid("api_tokens", f"{name!r} has the same token as {second}")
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
    def tokens(self) -> dict[str, Token]:
        """By name. API_TOKEN is an admin's, with an empty name."""
        if not self.api_token:
            return self.api_tokens
        return self.api_tokens | {"": Token(token=self.api_token, access="admin")}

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

    @property
    def nsqd_http_urls(self) -> dict[tuple[str, int], str]:
        """Where each of `nsqd_addresses` serves its statistics. Raises Misconfigured."""
        urls, transport = {}, self.transport_config
        if transport and transport.http_port:
            http_address = host_and_port((transport.host, transport.http_port))
            urls[transport.host, transport.port] = f"http://{http_address}"
        others = [address for address in self.nsqd_addresses if address not in urls]
        if given := self.nsqd_http_addresses:
            if not len(given) == len(set(given)) == len(others):
                names = ", ".join(map(host_and_port, others)) or "nsqlookupd supplies its own"
                raise Misconfigured(
                    f"NSQD_HTTP_ADDRESSES: expected {len(others)} different, one for each nsqd "
                    f"that is named by its TCP address ({names})"
                )
            return urls | dict(zip(others, given, strict=True))
        # A wrong guess cannot mislead: statistics count only if they list our own connection.
        for host, port in others:
            urls[host, port] = f"http://{host_and_port((host, port + 1))}"
        return urls
