"""For root, who runs commands on a service that has a user and settings of its own."""

import os
from pathlib import Path

from ...errors import Misconfigured
from ...settings import Settings
from ...store.connect import store_url


def refuse_root_owned_store(settings: Settings) -> None:
    """Root can use, and would create, a SQLite file that the service then cannot write."""
    url = store_url(settings)
    if os.geteuid() != 0 or url.get_backend_name() != "sqlite":
        return
    file = Path(url.database or "")
    owner = file.parent.stat().st_uid if file.parent.is_dir() else 0
    if owner != 0 and not (file.exists() and file.stat().st_uid == owner):
        raise Misconfigured(
            f"SQL_URL: {file} must belong to the owner of its directory (uid {owner}); "
            "run this as that user, and chown the file if it exists"
        )
