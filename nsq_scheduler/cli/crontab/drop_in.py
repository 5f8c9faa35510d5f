"""A systemd drop-in that gives imported jobs the access which they had under cron."""

import pwd
import re
from collections.abc import Iterable
from pathlib import PurePath

_TEXT = """\
# What the jobs of the crontab {name} need. Install it in /etc/systemd/system, in both
# nsq-scheduler.service.d and nsq-scheduler-run-due.service.d.
[Service]
User={user}
UMask=0022
# Only /usr, /boot and /etc stay read-only, and /tmp is the host's.
ProtectSystem=full
PrivateTmp=no
# The user's shared memory must outlast the service.
RemoveIPC=no
# Other home directories stay hidden.
ProtectHome=tmpfs
"""


def drop_in_text(name: str, user: str, homes: Iterable[str | None]) -> str:
    """In `homes`, None stands for the user's own home directory."""
    paths = {PurePath(_home(user) if home is None else home) for home in homes}
    bound = sorted(path for path in paths if path.is_absolute() and path.name)
    # With the dash, a directory that is missing fails its jobs and not the whole service.
    lines = [f'BindPaths="-{_escaped(str(path))}"\n' for path in bound]
    return _TEXT.format(name=name, user=user) + "".join(lines)


def _home(user: str) -> str:
    try:
        return pwd.getpwnam(user).pw_dir
    except KeyError:  # The jobs are for another host.
        return f"/home/{user}"


def _escaped(path: str) -> str:
    return re.sub(r'["\\]', r"\\\g<0>", " ".join(path.splitlines())).replace("%", "%%")
