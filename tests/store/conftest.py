import pytest

from nsq_scheduler.settings import Settings
from nsq_scheduler.store.store import Store
from tests.engine.conftest import node
from tests.support.stores import make_tables

__all__ = ["node"]

DAY = 86_400_000


@pytest.fixture
async def store(sql_url):
    """On each dialect, empty, with KEEP_FINISHED at a day."""
    make_tables(sql_url)
    store = Store(Settings(sql_url=sql_url, keep_finished="1d"))
    await store.open()
    yield store
    await store.close()
