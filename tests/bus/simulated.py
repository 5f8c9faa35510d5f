"""An nsqd and its clients, simulated step by step as nsqd 1.3.0 works, with seeded faults.

It knows which messages are really unfinished. Its statistics are as torn as nsqd's: they are read
in nsqd's order while messages go on moving, and a message on its way is in no count.
"""

from collections import deque
from dataclasses import dataclass, field
from itertools import count

from nsq_scheduler.bus.reading import Channel, Client, Reading, Topic


class Queue:
    def __init__(self, memory_size, random):
        self.memory, self.disk = deque(), deque()
        self.memory_size, self.random = memory_size, random
        self.message_count = 0
        self.paused = False

    def __len__(self):
        return len(self.memory) + len(self.disk)

    def put(self, message):
        (self.memory if len(self.memory) < self.memory_size else self.disk).append(message)

    def take(self, disk_share):
        from_disk = self.disk and (not self.memory or self.random.random() < disk_share)
        return (self.disk if from_disk else self.memory).popleft()


@dataclass(eq=False)
class Connection:
    port: int
    #: What the node has received and not answered, in order. nsqd may have taken some back.
    received: deque = field(default_factory=deque)
    frozen: bool = False
    in_flight_count: int = 0
    message_count: int = 0
    finish_count: int = 0


class SimulatedNsqd:
    """A message is the time at which it was accepted, or None while it is deferred."""

    def __init__(self, random, memory_size, window=8, nodes=3):
        self.random, self.memory_size, self.window = random, memory_size, window
        self.disk_share = random.choice((0, 0.1, 0.5))
        self._ticks, self._ports = count(), count()
        self.unfinished = set()
        self.topic, self.channel = Queue(memory_size, random), Queue(memory_size, random)
        self.in_flight, self.deferred = {}, 0
        #: Moves that have begun, by the goroutine that will complete each.
        self._moving = {}
        self.start_time = self.requeue_count = self.timeout_count = 0
        self.clients = []
        for _ in range(nodes):
            self.connect()

    def now(self):
        return next(self._ticks)

    def publish(self):
        self.unfinished.add(message := self.now())
        self.topic.put(message)
        self.topic.message_count += 1

    def defer(self):
        """It waits in the topic's memory, or, if there is none, goes past the disk."""
        self.topic.message_count += 1
        if self.memory_size:
            self.topic.put(None)
        else:
            self._enter_channel(None)

    def release(self):
        if self.deferred:
            self.deferred -= 1
            self.unfinished.add(message := self.now())
            self.channel.put(message)

    def pump(self):
        if not self._complete("topic") and self.topic and not self.topic.paused:
            message = self.topic.take(self.disk_share)
            self._moving["topic"] = lambda: self._enter_channel(message)

    def deliver(self):
        def arrive():
            self.in_flight[message] = client
            client.in_flight_count += 1
            client.message_count += 1
            client.received.append(message)

        client = self.random.choice(self.clients)
        is_ready = client.in_flight_count < self.window and not self.channel.paused
        if not self._complete(client) and self.channel and is_ready:
            message = self.channel.take(self.disk_share)
            self._moving[client] = arrive

    def finish(self):
        client = self.random.choice(self.clients)
        if client.received and not client.frozen:
            self.unfinished.discard(message := client.received.popleft())
            if self.in_flight.get(message) is client:
                del self.in_flight[message]
                client.in_flight_count -= 1
                client.finish_count += 1

    def requeue(self):
        client = self.random.choice(self.clients)
        if client.received:
            client.received.remove(message := self.random.choice(client.received))
            if self.in_flight.get(message) is client:
                self.requeue_count += 1
                self._take_back(message)

    def time_out(self):
        stuck = [m for m, c in self.in_flight.items() if c.frozen or c not in self.clients]
        if stuck:
            self.timeout_count += 1
            self._take_back(self.random.choice(stuck))

    def connect(self):
        self.clients.append(Connection(next(self._ports)))

    def kill(self):
        self.clients.remove(self.random.choice(self.clients))
        self.connect()

    def visit(self):
        """A client takes a message and is gone, unseen by any reading."""
        if self.channel and not self.channel.paused:
            self.in_flight[self.channel.take(self.disk_share)] = Connection(-1)

    def freeze(self):
        self.random.choice(self.clients).frozen = True

    def pause(self):
        self.random.choice((self.topic, self.channel)).paused = True

    def heal(self):
        self.topic.paused = self.channel.paused = False
        for client in self.clients:
            client.frozen = False

    def restart(self):
        """By SIGTERM, perhaps within the same second: all goes to disk, and counts begin anew."""
        self._complete_all()
        self.channel.disk += self.in_flight
        for queue in (self.topic, self.channel):
            queue.disk += queue.memory
            queue.memory.clear()
            queue.message_count = 0
        self.in_flight, self.requeue_count, self.timeout_count = {}, 0, 0
        self.start_time += self.random.randint(0, 1)
        self.clients = [Connection(next(self._ports)) for _ in self.clients]

    def read(self, meanwhile=lambda: None):
        """Returns when it was asked for, and the reading. `meanwhile` runs between its counts."""

        def then(value):
            meanwhile()
            return value

        def depths(queue):
            depth = then(len(queue.memory)) + then(len(queue.disk))
            return depth, then(len(queue.disk)), then(queue.message_count), queue.paused

        asked_at = self.now()
        clients = [
            Client("node", str(c.port), 0, then(c.in_flight_count), c.message_count, c.finish_count)
            for c in list(self.clients)
        ]
        in_flight, deferred = then(len(self.in_flight)), then(self.deferred)
        queue = depths(self.channel)
        setbacks = then(self.requeue_count), then(self.timeout_count)
        channel = Channel(*queue, in_flight, deferred, *setbacks, clients)
        topic = Topic(*depths(self.topic), [channel])
        self._complete_all()  # The one assumption: no move outlasts the pause between readings.
        return asked_at, Reading(self.start_time, topic, channel)

    def _enter_channel(self, message):
        self.channel.message_count += 1
        if message is None:
            self.deferred += 1
        else:
            self.channel.put(message)

    def _take_back(self, message):
        self.in_flight.pop(message).in_flight_count -= 1
        self._complete("scan")
        self._moving["scan"] = lambda: self.channel.put(message)

    def _complete(self, goroutine):
        if arrive := self._moving.pop(goroutine, None):
            arrive()
        return bool(arrive)

    def _complete_all(self):
        for goroutine in list(self._moving):
            self._complete(goroutine)
