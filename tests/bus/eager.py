from tests.support.servers import Nsqd


class EagerNsqd(Nsqd):
    """Times out the messages of topic "t", channel "c" from the start.

    nsqd leaves a new channel out of its search for timeouts for up to 5 s, unless it was there
    at start-up.
    """

    def start(self):
        super().start()
        self.request("POST", "/topic/create?topic=t")
        self.request("POST", "/channel/create?topic=t&channel=c")
        self.stop()
        return super().start()
