import random

from nsq_scheduler.settings import Settings
from nsq_scheduler.store.store import Store


async def test_rows_of_every_length_read_as_the_plain_driver_reads_them(mariadb, mysql_url):
    name, chance = mysql_url.rsplit("/")[-1], random.Random(1)
    lengths = [0, 1, 250, 251, 252, 255, 256, 65_000, 65_535, 65_536, 300_000] + [30] * 100
    rows = ",".join(
        f"({n}, REPEAT(x'{chance.choice(['fe', 'ff', 'fb', '00'])}', {chance.choice(lengths)}),"
        f" {chance.choice(['NULL', '-5', '2e18'])}, 'é{n}', {n}.5, '2040-01-02 03:04:05')"
        for n in range(1500)
    )
    columns = "n INT, b LONGBLOB, i BIGINT, t TEXT CHARSET utf8mb4, d DECIMAL(9, 1), w DATETIME"
    mariadb.query(f"CREATE TABLE sample ({columns})", database=name)
    mariadb.query(f"INSERT INTO sample VALUES {rows}", database=name)
    query = "SELECT b, i, t, d, w, n FROM sample ORDER BY n"

    database = Store(Settings(sql_url=mysql_url))
    await database.open()
    try:
        for _ in range(2):
            found = await database.transact(lambda session: session.sql.rows(query))
            assert list(map(tuple, found)) == list(mariadb.query(query, database=name))
        both = "SELECT REPEAT(x'fe', 9000000), REPEAT(x'ff', 9000000)"  # Over one packet.
        found = await database.transact(lambda session: session.sql.rows(both))
        assert found == [(b"\xfe" * 9_000_000, b"\xff" * 9_000_000)]
    finally:
        await database.close()
