"""Each example against a daemon and an nsqd of its own, since their topics have fixed names."""

import pytest

from nsq_scheduler.client import Client
from tests.support.daemon import Daemon
from tests.support.nsq import Tap, mpub
from tests.support.servers import any_nsqd
from tests.support.waiting import until

from .examples import OrderService, go_command, node_command, python_command


@pytest.mark.parametrize("command", [python_command, go_command, node_command])
def test_only_the_unpaid_order_expires_and_only_once(command, tmp_path):
    with (
        any_nsqd(tmp_path) as nsqd,
        OrderService(tmp_path, command, nsqd.tcp_address, EXPIRE_AFTER="1h30m") as service,
        Tap(nsqd.tcp_address, "orders.expired") as fired,
        Daemon(tmp_path, SQL_URL=f"sqlite:///{tmp_path}/timers.db", **nsqd.settings) as daemon,
        Client.over_http(daemon.url, token="") as client,
    ):
        paths = ["/orders/1", "/orders/2", "/orders/1/pay", "/orders/1/pay", "/orders/2"]
        assert [service.post(path) for path in paths] == [200, 200, 200, 409, 409]
        expected = {"order-1:expire": "cancelled", "order-2:expire": "scheduled"}
        until(lambda: {timer.id: timer.state for timer in client.timers()} == expected)
        assert client.get("order-2:expire").schedule == {"after": "1h30m"}

        until(lambda: nsqd.channel("orders.expired", "orders"))
        client.modify("order-2:expire", {"after": "0s"})
        [fire] = fired.wait(1)
        mpub(nsqd.tcp_address, "orders.expired", [fire.json()])
        until(lambda: "repeat" in service.log)
        assert service.post("/orders/2/pay") == 409
        assert [line for line in service.log.splitlines() if "order " in line] == [
            "order 1 is unpaid",
            "order 2 is unpaid",
            "order 1 is paid",
            "order 2 is expired",
            "dropped a repeat for order 2",
        ]
