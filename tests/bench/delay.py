"""A loopback proxy that adds network latency."""

import queue
import socket
import threading
import time
from contextlib import suppress

from harness import Server


def forward_with_delay(sender: socket.socket, receiver: socket.socket, delay_seconds: float) -> None:
    # The bound of 64 chunks in flight emulates a TCP window.
    chunks: queue.Queue[tuple[float, bytes]] = queue.Queue(64)

    def read_chunks() -> None:
        with suppress(OSError):
            while chunk := sender.recv(1 << 18):
                chunks.put((time.monotonic() + delay_seconds, chunk))
        chunks.put((0, b""))

    threading.Thread(target=read_chunks, daemon=True).start()
    with suppress(OSError):
        receiver.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for due_time, chunk in iter(chunks.get, (0, b"")):
            time.sleep(max(due_time - time.monotonic(), 0))
            receiver.sendall(chunk)
        receiver.shutdown(socket.SHUT_RDWR)


def add_latency(server: Server, round_trip_seconds: float) -> Server:
    listener = socket.create_server(("127.0.0.1", 0))

    def accept_connections() -> None:
        while True:
            sockets = listener.accept()[0], socket.create_connection(("127.0.0.1", int(server.port)))
            for sender, receiver in (sockets, sockets[::-1]):
                threading.Thread(
                    target=forward_with_delay, args=(sender, receiver, round_trip_seconds / 2), daemon=True
                ).start()

    threading.Thread(target=accept_connections, daemon=True).start()
    return Server(server.name, f"{server.url.rsplit(':', 1)[0]}:{listener.getsockname()[1]}")
