"""A subscriber for each topic, all in one thread. A thread each would cost more than the daemon."""

import selectors
import threading
import time

from tests.support.nsq import MESSAGE, Connection


class Subscribers:
    """`buffered` is as for `Tap`."""

    def __init__(self, address, topics, buffered):
        #: The time and the body of each message. One that nsqd redelivers is here once.
        self.arrivals = {}
        self._selector = selectors.DefaultSelector()
        identity = {"output_buffer_timeout": 25} if buffered else {"output_buffer_size": -1}
        for topic in topics:
            connection = Connection(address, **identity)
            connection.call(f"SUB {topic} tap\n".encode())
            connection.socket.sendall(b"RDY 2500\n")
            self._selector.register(connection.socket, selectors.EVENT_READ, connection)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self):
        self._closed.set()
        self._thread.join()

    def _run(self):
        with self._selector as selector:
            while not self._closed.is_set():
                for key, _ in selector.select(0.1):
                    self._read(key.data)
            for key in selector.get_map().values():
                key.data.close()

    def _read(self, connection):
        messages = [data for kind, data in connection.read() if kind == MESSAGE]
        now = time.time_ns()
        for data in messages:  # A timestamp, a count of attempts, an id and the body.
            self.arrivals.setdefault((connection, data[10:26]), (now, data[26:]))
        connection.socket.sendall(b"".join([b"FIN %b\n" % data[10:26] for data in messages]))
