"""The commands that change one timer, or all with a tag."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click
import msgspec
from msgspec import Raw

from ...client.api import Api, NotFound, timer_path
from ...client.encoding import encode, given
from ...client.replies import Reply, Timer
from ...client.runs import by_hand, select
from ...errors import Invalid, SchedulerError
from ..options import Author, author_flags, json_flag
from ..remote import complete_id, through_api
from ..text import AGAIN_SAME_DAY, count, plain, print_json, when_and_how_far
from .action_flags import action_flags, action_from, missing_action
from .pauses import confirm_resume
from .schedule_flags import missing_schedule, schedule_flags, schedule_from

_DONE = {
    "start": "Started",
    "modify": "Modified",
    "cancel": "Cancelled",
    "pause": "Paused",
    "resume": "Resumed",
    "trigger": "Triggered",
}
_NOTE = "What the timer is for, for people."
_NOTIFY = "Publish the timer's events on this topic."


@click.command()
@click.argument("id", required=False)
@schedule_flags
@action_flags
@click.option("--tag", "tags", multiple=True, help="Repeatable.")
@click.option("--notify", metavar="TOPIC", help=_NOTIFY)
@click.option("--note", metavar="TEXT", help=_NOTE)
@click.option("--paused", is_flag=True, help="Start it paused, or pause it if it is live.")
@click.option("--if-exists", metavar="replace|keep|update", help="If a live timer has this id.")
@author_flags
@json_flag
@through_api
def start(api: Api, author: Author, as_json: bool, **flags: Any) -> None:
    """Start a timer, or change the one with this ID to match.

    \b
    nsq-scheduler start report --cron "0 9 * * 1-5" --timezone Europe/Berlin \\
        --publish reports --message '{"kind": "daily"}'
    """
    if not (schedule := schedule_from(flags)):
        raise missing_schedule()
    if not (action := action_from(flags)):
        raise missing_action()
    options = {
        name: flags[name] or None for name in ("tags", "notify", "note", "paused", "if_exists")
    }
    command = given(type="start", id=flags["id"], schedule=schedule, action=action, **options)
    _send(api, command | author, as_json)


@click.command()
@click.argument("id", shell_complete=complete_id)
@schedule_flags
@action_flags
@click.option("--notify", metavar="TOPIC", help=f"{_NOTIFY} '' stops that.")
@click.option("--note", metavar="TEXT", help=f"{_NOTE} '' removes it.")
@click.option(
    "--tag", "tags", multiple=True, help="In place of all its tags. Repeatable; '' for none."
)
@click.option("--replace", is_flag=True, help="Keep nothing of a part that has flags here.")
@author_flags
@json_flag
@through_api
def modify(api: Api, id: str, replace: bool, author: Author, as_json: bool, **flags: Any) -> None:
    """Change a live timer's schedule, action, tags or note.

    Only what the flags name changes. Another kind of schedule keeps just the time zone, and
    another type of action keeps nothing.
    """
    timer = None if replace else api.get(timer_path(id), Timer)
    changes = given(
        schedule=schedule_from(flags, (timer and timer.schedule) or {}),
        action=action_from(flags, timer.action if timer else {}),
    )
    changes |= {name: flags[name] or None for name in ("notify", "note") if flags[name] is not None}
    if flags["tags"]:
        changes["tags"] = list(filter(None, flags["tags"]))
    if not changes:
        raise click.UsageError("give at least one flag that says what to change")
    _send(api, {"type": "modify", "id": id} | changes | author, as_json)


def id_or_tag(command: Callable[..., None]) -> Callable[..., None]:
    @click.argument("id", required=False, shell_complete=complete_id)
    @click.option("--tag", help="Every timer with this tag, instead of one ID.")
    @wraps(command)
    def checked(id: str | None, tag: str | None, **options: Any) -> None:
        if (id is None) == (tag is None):
            raise click.UsageError("give either an ID or --tag")
        command(id=id, tag=tag, **options)

    return checked


def _control(kind: str, help: str) -> click.Command:
    @click.command(kind, help=help)
    @id_or_tag
    @author_flags
    @json_flag
    @through_api
    def command(
        api: Api,
        id: str | None,
        tag: str | None,
        author: Author,
        as_json: bool,
        yes: bool = False,
        stop: bool = False,
    ) -> None:
        if tag and kind == "resume":
            confirm_resume(api, tag, yes)
        _send(api, given(type=kind, id=id, tag=tag) | author, as_json)
        if kind == "cancel":
            _deal_with_running(api, given(timer=id, tag=tag), stop, as_json)

    return command


def _deal_with_running(api: Api, filters: dict[str, str], stop: bool, as_json: bool) -> None:
    """A cancel lets attempts under way finish. Stop them, or say how to."""
    running = select(api, "dismiss", filters | {"state": "running"})
    if running.count and stop:
        click.echo(f"Stopping {count(by_hand(api, 'dismiss', running, {}), 'run')}.", err=as_json)
    elif running.count:
        click.echo(
            f"Still running: {count(running.count, 'run')}. Add --stop to stop that too.", err=True
        )


cancel = click.option("--stop", is_flag=True, help="Also stop the runs that are under way.")(
    _control("cancel", "Cancel a timer: no further fire, retry or queued run.")
)
pause = _control("pause", "Hold a timer until it is resumed.")
resume = click.option("--yes", is_flag=True, help="With --tag, lift other pauses without asking.")(
    _control("resume", "Let a paused timer go on.")
)


@click.command()
@click.argument("id", shell_complete=complete_id)
@author_flags
@json_flag
@through_api
def trigger(api: Api, id: str, author: Author, as_json: bool) -> None:
    """Fire a timer once now, and leave its schedule alone."""
    _send(api, {"type": "trigger", "id": id} | author, as_json)


def apply_one(api: Api, command: dict[str, Any], as_json: bool, dry_run: bool = False) -> Reply:
    """Raises unless the command took effect or had nothing to change."""
    try:
        [text] = api.commands([encode(command)], Raw, dry_run="true" if dry_run else None)
    except UnicodeEncodeError:
        raise Invalid("", "an argument is not UTF-8; bytes go in --base64") from None
    reply = msgspec.json.decode(text, type=Reply)
    if as_json:
        print_json(text)
    if reply.error:
        raise reply.error.as_error()
    timer = reply.timer
    if reply.status == "not_found" and "tag" in command:
        raise NotFound(f"no timer has the tag {command['tag']!r}")
    # A start with `keep` is sent at every deploy, which must not fail once its time is long past.
    if reply.status == "expired" and command.get("if_exists", "").strip().lower() != "keep":
        raise SchedulerError("all the times of this schedule are past")
    if reply.status == "not_found":
        why = f"is {timer.state}; only a start revives it" if timer else "does not exist"
        raise NotFound(f"the timer {reply.id!r} {why}")
    if reply.status == "stale":
        raise SchedulerError("a later command has already overruled this one")
    return reply


def _send(api: Api, command: dict[str, Any], as_json: bool) -> None:
    reply = apply_one(api, command, as_json)
    if as_json:
        return
    timer = reply.timer
    subject = f"every timer tagged {command['tag']}" if "tag" in command else reply.id
    verb = _DONE[command["type"]] if reply.status == "applied" else "No change to"
    click.echo(plain(f"{verb} {subject}"))
    if reply.status == "expired":
        click.echo("  Its time is so long ago that it may have fired and been forgotten.")
    elif timer and timer.state == "scheduled" and timer.next_at:
        click.echo(f"  {timer.description}\n  Next: {when_and_how_far(timer.next_at)}")
        if timer.again_same_day and reply.status == "applied" and "schedule" in command:
            click.echo(f"  {AGAIN_SAME_DAY}")
    elif timer and command["type"] not in ("cancel", "pause"):
        click.echo(f"  It is {timer.state}.")
