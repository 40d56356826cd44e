"""A thin link: a proxy on loopback whose connections share one rate towards the broker. Replies are not slowed."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable

# What the proxy takes in ahead of the rate, as a router's queue would. Linux would let it grow to megabytes.
QUEUE_BYTES = 64 << 10
# How long one connection has the link before the next gets its turn.
TURN_S = 0.02


class Link:
    """Has an address from the start, so that a broker can advertise it, and carries traffic after `lead_to`."""

    def __init__(self, bytes_per_s: int) -> None:
        self.bytes_per_s = bytes_per_s
        self.booked_until = 0.0
        self.booking = threading.Lock()
        self.closed = False
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, QUEUE_BYTES)
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"

    def lead_to(self, broker: str) -> None:
        in_background(lambda: self.serve(broker))

    def close(self) -> None:
        self.closed = True
        hang_up(self.listener)
        self.listener.close()

    def serve(self, broker: str) -> None:
        host, port = broker.split(":")
        while True:
            self.connect(self.listener.accept()[0], (host, int(port)))

    def connect(self, near: socket.socket, broker: tuple[str, int]) -> None:
        def both_ways() -> None:
            with near, socket.create_connection(broker) as far:
                for end in near, far:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                replies = in_background(lambda: self.carry(far, near, 1 << 16, lambda _: None))
                self.carry(near, far, max(1, round(self.bytes_per_s * TURN_S)), self.wait_for_turn)
                replies.join()

        in_background(both_ways)

    def carry(self, source: socket.socket, target: socket.socket, piece: int, delay: Callable[[int], None]) -> None:
        """When either end goes, the connection ends in both directions."""
        with contextlib.suppress(OSError):
            while not self.closed and (data := source.recv(piece)):
                delay(len(data))
                target.sendall(data)
        hang_up(source)
        hang_up(target)

    def wait_for_turn(self, size: int) -> None:
        with self.booking:
            # A booking may begin a turn ago, so that a thread that wakes late does not lower the rate.
            due = self.booked_until = max(self.booked_until, time.monotonic() - TURN_S) + size / self.bytes_per_s
        time.sleep(max(0, due - time.monotonic()))


def hang_up(end: socket.socket) -> None:
    """Unlike closing, this wakes a thread that waits on the socket."""
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


def in_background(work: Callable[[], None]) -> threading.Thread:
    """Runs `work` until it returns or a socket fails."""

    def quietly() -> None:
        with contextlib.suppress(OSError):
            work()

    thread = threading.Thread(target=quietly, daemon=True)
    thread.start()
    return thread
