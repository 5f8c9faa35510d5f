"""What root may do to a store that belongs to the service's user."""

import os

import pytest

from nsq_scheduler.cli.node.installed import refuse_root_owned_store
from nsq_scheduler.errors import Misconfigured
from nsq_scheduler.settings import Settings


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_neither_makes_nor_passes_a_store_that_the_service_cannot_write(tmp_path):
    file = tmp_path / "timers.db"
    settings = Settings(sql_url=f"sqlite:///{file}")
    os.chown(tmp_path, 10001, 10001)
    for _ in ("missing", "root's"):
        with pytest.raises(Misconfigured, match="must belong to the owner of its directory"):
            refuse_root_owned_store(settings)
        file.touch()
    os.chown(file, 10001, 10001)
    refuse_root_owned_store(settings)
