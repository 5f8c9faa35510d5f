import asyncio

import pytest

from nsq_scheduler.bus.subscriber import MAX_UNFINISHED_BYTES
from nsq_scheduler.errors import Misconfigured
from tests.bus.eager import EagerNsqd
from tests.support.nsq import mpub
from tests.support.proxy import Proxy
from tests.support.waiting import until_async


def numbers(count):
    return [b"%d" % n for n in range(count)]


async def test_a_backlog_arrives_whole_and_once(bus, nsqd, topic, any_loop):
    mpub(nsqd.tcp_address, topic, numbers(6000))
    subscriber, received = bus.subscriber(bus.cluster(nsqd.tcp_port), topic)
    await until_async(lambda: len(received) == 2600)
    await until_async(lambda: subscriber.finish(received) or len(received) == 6000)
    assert sorted(message.body for message in received) == sorted(numbers(6000))


async def test_pause_resume_and_requeue(bus, nsqd, topic):
    subscriber, received = bus.subscriber(bus.cluster(nsqd.tcp_port), topic)
    subscriber.pause()
    await until_async(lambda: not subscriber.problem)
    mpub(nsqd.tcp_address, topic, [b"x"])
    await asyncio.sleep(0.1)
    assert received == []
    subscriber.resume()
    await until_async(lambda: received)
    subscriber.pause()  # with a message unfinished, which stalls pynsq's Reader for good
    subscriber.resume()
    subscriber.requeue(received)
    await until_async(lambda: len(received) == 2, timeout=3)
    assert (received[0].timestamp, received[0].id) == (received[1].timestamp, received[1].id)


async def test_a_lost_connection_is_reported_and_its_messages_skipped(bus, nsqd, topic):
    with Proxy(nsqd.tcp_port) as proxy:
        subscriber, received = bus.subscriber(bus.cluster(proxy.port), topic)
        mpub(nsqd.tcp_address, topic, [b"before"])
        await until_async(lambda: received)
        proxy.refuse()
        await until_async(lambda: subscriber.problem)
        proxy.heal()
        await until_async(lambda: not subscriber.problem)
        subscriber.finish(received)
        mpub(nsqd.tcp_address, topic, [b"after"])
        await until_async(lambda: b"after" in [message.body for message in received])


async def test_a_bad_name_is_refused(bus):
    with pytest.raises(Misconfigured, match="'a b'"):
        bus.subscriber(bus.cluster(), "a b")


@pytest.mark.real_nsqd
async def test_the_buffered_connection_is_used_only_under_a_backlog(bus, nsqd, topic):
    def windows():
        return sorted(client["ready_count"] for client in nsqd.channel(topic, "c")["clients"])

    subscriber, received = bus.subscriber(bus.cluster(nsqd.tcp_port), topic)
    await until_async(lambda: not subscriber.problem and windows() == [0, 100])
    mpub(nsqd.tcp_address, topic, numbers(150))
    await until_async(lambda: windows() == [100, 2500])
    await until_async(lambda: subscriber.finish(received) or len(received) == 150)
    await until_async(lambda: windows() == [0, 100])


@pytest.mark.real_nsqd
async def test_a_low_max_rdy_count_is_respected(bus, launch):
    nsqd = launch("--max-rdy-count=10")
    mpub(nsqd.tcp_address, "t", numbers(100))
    subscriber, received = bus.subscriber(bus.cluster(nsqd.tcp_port), "t")
    await until_async(lambda: subscriber.finish(received) or len(received) == 100, timeout=4)


@pytest.mark.real_nsqd
async def test_unfinished_messages_do_not_time_out(bus, launch, monkeypatch):
    monkeypatch.setattr("nsq_scheduler.bus.connection.MESSAGE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr("nsq_scheduler.bus.subscriber.TOUCH_EVERY_SECONDS", 0.2)
    nsqd = launch(kind=EagerNsqd)
    mpub(nsqd.tcp_address, "t", numbers(150))
    _, received = bus.subscriber(bus.cluster(nsqd.tcp_port), "t")
    await asyncio.sleep(1.6)
    assert (len(received), nsqd.channel("t", "c")["timeout_count"]) == (150, 0)


@pytest.mark.real_nsqd
async def test_a_redelivery_of_an_unfinished_message_is_harmless(bus, launch, monkeypatch, logs):
    monkeypatch.setattr("nsq_scheduler.bus.connection.MESSAGE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr("nsq_scheduler.bus.subscriber.TOUCH_EVERY_SECONDS", 60)
    nsqd = launch(kind=EagerNsqd)
    mpub(nsqd.tcp_address, "t", [b"twice"])
    subscriber, received = bus.subscriber(bus.cluster(nsqd.tcp_port), "t")
    await until_async(lambda: len(received) == 2)
    subscriber.finish(received)
    await until_async(lambda: nsqd.channel("t", "c")["in_flight_count"] == 0)
    mpub(nsqd.tcp_address, "t", [b"next"])
    await until_async(lambda: received[-1].body == b"next")
    assert [line["event"] for line in logs] == ["nsqd connected"]


@pytest.mark.real_nsqd
async def test_memory_is_bounded_by_bytes(bus, launch):
    nsqd = launch()
    mpub(nsqd.tcp_address, "t", [b"x" * 1024 * 1024] * 120)
    subscriber, received = bus.subscriber(bus.cluster(nsqd.tcp_port), "t")
    limit = MAX_UNFINISHED_BYTES // 2**20
    await until_async(lambda: len(received) >= limit)
    await asyncio.sleep(0.3)
    assert len(received) < limit + 48  # and what the sockets held
    await until_async(lambda: subscriber.finish(received) or len(received) == 120)


@pytest.mark.real_nsqd
async def test_a_rolling_restart_neither_repeats_nor_strands(bus, launch, any_loop):
    nsqd, finished = launch("--mem-queue-size=20000"), []
    mpub(nsqd.tcp_address, "t", numbers(20_000))
    while len(finished) < 20_000:
        subscriber, received = bus.subscriber(bus.cluster(nsqd.tcp_port), "t")
        await until_async(received.__len__)
        await asyncio.sleep(0.02)
        subscriber.finish(received)  # which sets more on its way
        finished += [message.body for message in received]
        await subscriber.close()
        channel = nsqd.channel("t", "c")
        assert (channel["in_flight_count"], channel["depth"]) == (0, 20_000 - len(finished))
    assert sorted(finished) == sorted(numbers(20_000))


async def test_one_that_finishes_nothing_leaves_its_messages_to_others(
    bus, nsqd, topic, monkeypatch
):
    monkeypatch.setattr("nsq_scheduler.bus.connection.MESSAGE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr("nsq_scheduler.bus.subscriber.STUCK_AFTER_SECONDS", 0.1)
    mpub(nsqd.tcp_address, topic, [b"x"])
    stuck, received = bus.subscriber(bus.cluster(nsqd.tcp_port), topic)
    await until_async(lambda: received and nsqd.channel(topic, "c")["depth"], timeout=30)
    assert len(received) == 1
    stuck.finish(received)
    await until_async(lambda: len(received) == 2)
