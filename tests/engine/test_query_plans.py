async def test_deleting_from_the_queue_finds_each_row_by_its_whole_key(node):
    database = node.engine.store
    rows = [(0, 2**50, b"%d" % n, 0) for n in range(2000)]
    await database.transact(lambda session: session.sql.insert(database.tables.queue, rows))
    keys = f"(0, {2**50}, x'31'), (0, {2**50}, x'32')"
    delete = database.backend.delete_by_key("scheduler_queue", ["lane", "at", "id"], keys)
    if database.backend.address.startswith("sqlite"):
        assert "(lane=? AND at=? AND id=?)" in str(await node.sql(f"EXPLAIN QUERY PLAN {delete}"))
    else:
        assert "'range'" in str(await node.sql(f"EXPLAIN {delete}"))
