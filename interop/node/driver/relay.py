"""Stands in front of the tests' PostgreSQL, so that it can be absent for one client."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

from driver.processes import free_ports


class Relay:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.server = (parts.hostname or "127.0.0.1", parts.port or 5432)
        (self.port,) = free_ports(1)
        user = parts.netloc.rpartition("@")[0]
        self.url = parts._replace(netloc=f"{user}@127.0.0.1:{self.port}").geturl()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Outside of this, connections are cut and refused."""
        closing = threading.Event()
        with socket.create_server(("127.0.0.1", self.port)) as listener:
            thread = threading.Thread(target=self.serve, args=(listener, closing))
            thread.start()
            try:
                yield
            finally:
                closing.set()
                thread.join()

    def serve(self, listener: socket.socket, closing: threading.Event) -> None:
        peers: dict[socket.socket, socket.socket] = {}
        with ExitStack() as stack:
            while not closing.is_set():
                for ready in select.select([listener, *peers], [], [], 0.1)[0]:
                    if ready is listener:
                        client = stack.enter_context(listener.accept()[0])
                        server = stack.enter_context(socket.create_connection(self.server))
                        peers |= {client: server, server: client}
                    elif ready in peers and not forward(ready, peers[ready]):
                        for end in ready, peers[ready]:
                            del peers[end]
                            end.close()


def forward(source: socket.socket, target: socket.socket) -> bool:
    with suppress(OSError):
        data = source.recv(65536)
        target.sendall(data)
        return bool(data)
    return False
