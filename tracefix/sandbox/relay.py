"""Runs inside a sandbox, on any Python 3: `relay.py SOCKET PORT...`.

It listens on each loopback port and carries every connection to the gateway's Unix socket, led by
the port's number in two bytes. It returns once it listens, and goes on in the background.
"""

import os
import socket
import sys
import threading
from contextlib import suppress


def splice(one: socket.socket, other: socket.socket) -> None:
    """Copy both ways until both have ended."""
    back = threading.Thread(target=copy, args=(other, one), daemon=True)
    back.start()
    copy(one, other)
    back.join()


def copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        for chunk in iter(lambda: source.recv(2**16), b""):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _carry(client: socket.socket, path: str) -> None:
    with client, socket.socket(socket.AF_UNIX) as gateway, suppress(OSError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        gateway.connect(path)
        gateway.sendall(client.getsockname()[1].to_bytes(2, "big"))
        splice(client, gateway)


def _accept(listener: socket.socket, path: str) -> None:
    while True:
        threading.Thread(target=_carry, args=(listener.accept()[0], path)).start()


def _main(path: str, *ports: str) -> None:
    listeners = [socket.create_server(("127.0.0.1", int(port))) for port in ports]
    if os.fork():
        os._exit(0)
    # Whoever reads the job's output must not wait for the relay.
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    threads = [threading.Thread(target=_accept, args=(each, path)) for each in listeners]
    for thread in threads:
        thread.start()
    threads[0].join()  # Python 3.12 starts no thread once the main one has ended


if __name__ == "__main__":
    _main(*sys.argv[1:])
