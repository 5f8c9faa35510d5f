"""What the pages tell someone on call, and what can be done from them."""

import re
import sqlite3
from contextlib import closing

from playwright.async_api import expect

from tests.actions.receiver import Receiver
from tests.support.nsq import publish
from tests.support.proxy import Proxy
from tests.support.waiting import until_async

PHONE = {"width": 360, "height": 700}


async def test_a_daemon_that_never_answers_looks_it(api, user):
    page, tile = user.page, user.page.locator(".tile").first
    await page.clock.install()
    with Proxy(int(api.url.rpartition(":")[2])) as network:
        await page.goto(f"http://{network.address}/")
        for claim in ("Database connected", "NSQ connected", "live", "No timer has a time to come"):
            await user.sees(claim)
        network.stall()
        await page.clock.run_for(8000)
        await user.sees(re.compile("The scheduler is not answering.*What you see is from"))
        await user.sees("Health unknown")
        await user.misses(re.compile("connected|^live$"))
        await expect(tile).to_have_css("filter", "grayscale(1)")
        await page.clock.run_for(10_000)
        await user.sees("did not answer within 10 s")

        network.refuse()
        await page.clock.run_for(2000)
        await user.sees("cannot be reached")
        await user.misses("connected")
        network.heal()
        await page.clock.run_for(2000)
        await user.sees("Database connected")
        await expect(tile).to_have_css("filter", "none")

        await user.link("New timer").click()
        await user.fill({"Expression": "@daily", "Topic": "t", "Message": "1"})
        network.stall()
        await user.press("Start timer")
        await page.clock.run_for(10_000)
        await user.sees("It may have gone through")
        network.heal()
        await user.press("Start timer")
        await expect(user.state).to_have_text("scheduled")
    assert len((await api.get("/api/timers"))["timers"]) == 1


async def test_every_page_says_why_timers_are_held_back(api, user, nsqd, topic):
    page, channel = user.page, api.engine.settings.scheduler_channel
    nsqd.request("POST", f"/channel/pause?topic={topic}&channel={channel}")
    publish(nsqd.tcp_address, topic, {"type": "cancel", "id": "a"})
    later = {"every": "1m", "start_at": api.engine.clock.now() + 5 * 3_600_000, "max_runs": 100}
    await api.apply(api.start("a", {"after": "200ms"}), api.start("later", later))
    for address in ("timers", "timer?id=a", "watches", "new", ""):
        await page.goto(f"{api.url}/#/{address}")
        await expect(page.locator(".banner")).to_contain_text(["paused"])
    await user.sees("101 fires, by the hour")
    await user.misses("NSQ connected")

    await page.locator(".upcoming a").last.click()
    await expect(page.locator("td .id")).to_have_text(["later"])
    await user.sees("Only those that fire from")
    nsqd.request("POST", f"/channel/unpause?topic={topic}&channel={channel}")
    await expect(page.locator("#trouble")).to_be_hidden()


async def test_failures_are_grouped_and_dealt_with_on_a_phone(start_api, new_user):
    user, api = await new_user(viewport=PHONE), await start_api(http_allow="127.0.0.1")
    page, long_id, status = user.page, "b" * 200, [500]
    with Receiver() as receiver:
        url = receiver.endpoint(lambda _: (status[0], {}, b"<b>no disk</b>")).url
        action = {"type": "http", "url": url, "retry": {"delay": "1h"}}
        hopeless = action | {"retry": {"attempts": 1}}
        await api.apply(
            api.start(long_id, {"after": 0}, action=action),
            *(
                api.start(f"{tag}{n}", {"after": 0}, action=hopeless, tags=[tag])
                for tag in "xy"
                for n in range(2)
            ),
        )

        async def counts():
            runs = (await api.get("/stats"))["runs"]
            return runs["retrying"], runs["failed"], runs["succeeded"]

        async def until_counts(*expected):
            async def reached():
                return await counts() == expected

            await until_async(reached)

        await until_counts(1, 4, 0)
        await page.goto(api.url)
        await user.sees("4 failed")
        await user.sees("No timer has a time to come")
        await user.fits_the_screen()
        await user.link("1 retrying").click()
        await page.locator("summary").click()
        await user.fits_the_screen()
        await user.link(long_id).click()
        await expect(page.locator("main .banner")).to_contain_text(re.compile("Failing: .*500"))
        await page.locator("summary").click()
        await expect(page.locator(".attempt pre")).to_have_text("<b>no disk</b>")
        await user.fits_the_screen()

        status[0] = 200
        await user.link("Failures").click()
        await user.press("Try all now")
        await user.confirm("Try it now")
        await user.field("Tag").fill(" x ")
        await user.sees("2 failed")
        await user.fits_the_screen()
        await user.press("Dismiss all")
        await expect(user.dialog).to_contain_text("Dismiss 2 runs?")
        await user.confirm("Dismiss them")
        await until_counts(0, 2, 1)
        await user.misses("2 failed")
        await user.field("Tag").fill("")
        await user.sees("2 failed")
        await user.press("Retry", "Retry them")
        await until_counts(0, 0, 3)


async def test_find_timers_and_steer_all_with_a_tag(api, new_user):
    user = await new_user(viewport=PHONE)
    page, ids = user.page, user.page.locator("td .id")
    orders = [api.start(f"order-{n:02}", paused=n == 55, tags=["shop"]) for n in range(60)]
    await api.apply(api.start("b" * 200), *orders)
    await page.goto(f"{api.url}/#/timers")
    await expect(ids).to_have_count(50)
    await user.fits_the_screen()
    await page.keyboard.press("/")
    await page.keyboard.type("order")
    await expect(ids.first).to_have_text("order-00")
    await user.link("Next page").click()
    await page.reload()
    await expect(ids).to_have_text([f"order-{n}" for n in range(50, 60)])
    await user.sees("60 timers")
    await user.link("Previous page").click()
    await expect(ids.first).to_have_text("order-00")
    await user.link("paused").click()
    await expect(ids).to_have_text(["order-55"])
    assert page.url.endswith("#/timers?state=paused&prefix=order")

    await user.link("shop").click()
    for verb, count, state in (("Pause", 59, "paused"), ("Cancel", 60, "cancelled")):
        await user.press(f"{verb} by tag")
        await expect(user.dialog).to_contain_text(f"{verb} {count} timers?")
        await user.confirm(f"{verb} them")
        await expect(page.locator("td .badge")).to_have_text([state] * 50)
    assert (await api.get(f"/api/timers/{'b' * 200}"))["state"] == "scheduled"


async def test_a_backfill_in_the_timeline_and_in_each_zone(api, user):
    page, entries = user.page, user.page.locator(".entry")
    schedule = {"cron": "0 9 * * *", "timezone": "Asia/Tokyo"}
    await api.apply(api.start("a", schedule, paused=True, by="deploy", reason="First release"))
    await page.goto(f"{api.url}/#/timer?id=a")
    await user.press("Backfill")
    await user.field("From (Asia/Tokyo)").fill("2020-01-01T09:00")
    await user.field("To (Asia/Tokyo)").fill("2020-01-25T09:00")
    await user.sees("25 fires")
    await user.fill({"Reason": "Lost reports", "Your name": "Sam"})
    await user.confirm("Fire these")

    await expect(entries.first).to_contain_text(re.compile("manual.*25 Jan 2020, 09:00:00 GMT.9"))
    for zone, time in (("My zone", "01:00:00 CET"), ("UTC", "00:00:00 UTC")):
        await user.field("Show times in").select_option(label=zone)
        await expect(entries.first).to_contain_text(f"25 Jan 2020, {time}")
    await user.press("Older")
    await expect(entries).to_contain_text(["By Sam, over HTTPLost reports", "First release"])
    await user.sees("This is where its history begins.")
    await user.press("Newer")
    await expect(entries).to_have_count(20)
    await user.field("Jump to").fill("2021-01-01")
    await user.sees("It was created later")
    await user.press("Newest")
    await expect(entries).to_have_count(20)


async def test_a_watched_table_has_a_page(start_api, user, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.executescript(
            "CREATE TABLE orders (id INTEGER PRIMARY KEY, due DATETIME);"
            "INSERT INTO orders VALUES (41, '2020-01-01 09:00:00'), (42, '2100-01-01 09:00:00')"
        )
    table = {"table": "orders", "key": "id", "columns": ["due"], "topic": "due", "timezone": "UTC"}
    api = await start_api(watch=[{"url": f"sqlite:///{tmp_path}/shop.db", **table}])
    await user.page.goto(f"{api.url}/#/watches")
    await user.link("orders.due").click()
    await user.sees("watching")
    await expect(user.page.locator("tbody tr")).to_contain_text(
        [re.compile("^42.*1 Jan 2100, 09:00:00 UTC"), re.compile("^41.*1 Jan 2020")]
    )
