"""A relay on loopback in front of the S3 server, which delays requests and counts bytes."""

import multiprocessing
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class Traffic:
    def __init__(self) -> None:
        self.counter = multiprocessing.Value("q")

    @property
    def downloaded(self) -> int:
        """The bytes that the server has sent."""
        return self.counter.value


def _connection(client: socket.socket, port: int, delay: float, traffic: Traffic) -> None:
    answered = threading.Event()  # the client's next bytes start a new request
    answered.set()

    def carry(source: socket.socket, target: socket.socket) -> None:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        buffer = memoryview(bytearray(1 << 20))
        with suppress(OSError):
            while size := source.recv_into(buffer):
                if source is not client:
                    answered.set()
                    with traffic.counter.get_lock():
                        traffic.counter.value += size
                elif answered.is_set():
                    answered.clear()
                    time.sleep(delay)
                target.sendall(buffer[:size])
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    with suppress(OSError), client, socket.create_connection(("127.0.0.1", port)) as server:
        (answers := threading.Thread(target=carry, args=[server, client])).start()
        carry(client, server)
        answers.join()


def _serve(listener: socket.socket, port: int, delay: float, traffic: Traffic) -> None:
    while True:
        arguments = listener.accept()[0], port, delay, traffic
        threading.Thread(target=_connection, args=arguments).start()


@contextmanager
def relay(delay: float = 0) -> Iterator[Traffic]:
    """While it is open, AWS_ENDPOINT_URL names the relay. Each request waits ``delay`` seconds."""
    endpoint, traffic = os.environ["AWS_ENDPOINT_URL"], Traffic()
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        arguments = listener, urlsplit(endpoint).port, delay, traffic
        process = multiprocessing.get_context("fork").Process(target=_serve, args=arguments)
        process.start()
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield traffic
    finally:
        os.environ["AWS_ENDPOINT_URL"] = endpoint
        process.kill()
        process.join()
