"""The tools that other tests trust: a proxy that did not fail would let them pass untested."""

import pytest

from tests.support.nsq import NsqError, Publisher, Tap, mpub, publish
from tests.support.proxy import Proxy


def test_tap_records_every_body_of_a_large_publish(nsqd, topic):
    bodies = [b"%0200d" % number for number in range(3000)]
    with Tap(nsqd.tcp_address, topic) as tap:
        mpub(nsqd.tcp_address, topic, bodies)
        assert sorted(message.body for message in tap.wait(len(bodies))) == bodies


def test_a_refused_publish_raises(nsqd):
    with pytest.raises(NsqError, match="E_BAD_TOPIC"):
        publish(nsqd.tcp_address, "bad!", b"x")


def test_a_stall_holds_traffic_until_healed(nsqd, topic):
    with Proxy(nsqd.tcp_port) as proxy, Tap(proxy.address, topic) as tap:
        proxy.stall()
        publish(nsqd.tcp_address, topic, {"held": True})
        with pytest.raises(TimeoutError):
            tap.wait(1, timeout=0.2)
        proxy.heal()
        assert tap.wait(1)[0].json() == {"held": True}


def test_a_cut_drops_open_connections(nsqd, topic):
    with Proxy(nsqd.tcp_port) as proxy, Publisher(proxy.address) as publisher:
        proxy.cut()
        with pytest.raises(ConnectionError):
            publisher.publish(topic, b"x")


def test_tap_returns_after_a_refusal(nsqd, topic):
    with Proxy(nsqd.tcp_port) as proxy, Tap(proxy.address, topic) as tap:
        proxy.refuse()
        with pytest.raises(ConnectionRefusedError):
            Publisher(proxy.address)
        proxy.heal()
        publish(proxy.address, topic, b"back")
        assert tap.wait(1)[0].body == b"back"
