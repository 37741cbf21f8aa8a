import base64
import socket
import socketserver
import threading
from contextlib import contextmanager

import pytest

from tests.tracefix.sandbox.contract import Listener
from tracefix.config.sandbox import SandboxConfig
from tracefix.sandbox.gateway import PROXY_PORT, Gateway
from tracefix.sandbox.indexes import IndexSettings
from tracefix.sandbox.registries import default_hosts


@pytest.fixture
def listener():
    with Listener() as listener:
        yield listener


def for_setup(*indexes, **proxies):
    return Gateway.for_setup(SandboxConfig(indexes=indexes), IndexSettings({}, [], proxies))


@contextmanager
def connected(gateway, port):
    ours, theirs = socket.socketpair()
    thread = threading.Thread(target=gateway.serve, args=(theirs,))
    thread.start()
    with ours:
        ours.sendall(port.to_bytes(2))
        yield ours
    thread.join()


def ask(gateway, request, port=PROXY_PORT):
    answer = b""
    with connected(gateway, port) as connection:
        try:
            connection.sendall(request.encode())
            while chunk := connection.recv(4096):
                answer += chunk
        except ConnectionError:  # the gateway hung up without reading everything
            pass
    return answer.decode()


@pytest.fixture
def names(monkeypatch):
    """Stands in for DNS, and leads every connection to `names["server"]`, so none leaves."""
    names = {"dialled": []}
    look_up = socket.getaddrinfo

    def connect(address, _):
        names["dialled"].append(address)
        connection = socket.socket()
        connection.connect(names["server"])
        return connection

    def resolve(host, *given, **options):
        if host not in names:
            raise socket.gaierror
        return look_up(names[host], *given, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket, "create_connection", connect)
    return names


@pytest.mark.parametrize(
    "address", ["127.0.0.1", "127.0.0.2", "::1", "::ffff:127.0.0.1", "0.0.0.0"]
)
def test_a_listed_name_leads_to_the_worker_only_with_its_port(names, listener, address):
    names |= {"mirror.test": address, "server": listener.server_address}
    request = "GET http://mirror.test/ HTTP/1.1\r\n\r\n"
    assert "leads to the worker itself" in ask(for_setup("mirror.test"), request)
    assert names["dialled"] == []
    assert ask(for_setup("mirror.test:80"), request).endswith("reached")


def test_a_public_name_may_be_a_private_mirror_but_only_on_web_ports(names, listener):
    public = default_hosts()[0]
    names |= {public: "10.1.2.3", "server": listener.server_address}
    gateway = for_setup()
    assert ask(gateway, f"CONNECT {public.upper()}.:443 HTTP/1.1\n\nGET / HTTP/1.0\n\n").endswith(
        "reached"
    )
    assert "403" in ask(gateway, f"CONNECT {public}:22 HTTP/1.1\r\n\r\n")
    assert names["dialled"] == [("10.1.2.3", 443)]
    assert len(gateway.problems) == 1


def test_an_index_gets_one_request_under_its_own_name(listener):
    request = (
        f"GET http://{listener.address}/a?b HTTP/1.1\r\nHost: other.test\r\nAccept: x\r\n"
        "Proxy-Authorization: y\r\n\r\nGET http://other.test/ HTTP/1.1\r\n\r\n"
    )
    ask(for_setup(listener.address), request)
    headers = {"Host": listener.address, "Connection": "close", "Accept": "x"}
    assert listener.requests == [("GET /a?b HTTP/1.1", headers)]


@pytest.mark.parametrize(
    ("request_text", "status"),
    [
        ("GET / HTTP/1.1\r\n\r\n", 400),
        ("CONNECT mirror.test HTTP/1.1\r\n\r\n", 400),
        ("CONNECT mirror.test:99999 HTTP/1.1\r\n\r\n", 400),
        ("CONNECT [:1 HTTP/1.1\r\n\r\n", 400),
        ("x" * 70_000, 431),
        ("CONNECT mirror.test:443 HTTP/1.1\r\n\r\n", 502),
    ],
    ids=["no host", "no port", "port too high", "open bracket", "too long", "unknown name"],
)
@pytest.mark.usefixtures("names")
def test_a_request_that_cannot_be_served_is_answered(request_text, status):
    assert ask(for_setup("mirror.test"), request_text).startswith(f"HTTP/1.1 {status} ")


@pytest.mark.parametrize("status", [200, 407])
def test_the_hosts_own_proxy_carries_what_is_admitted(names, status):
    heads = []

    class Proxy(socketserver.StreamRequestHandler):
        def handle(self):
            heads.extend(line.decode().strip() for line in iter(self.rfile.readline, b"\r\n"))
            self.wfile.write(f"HTTP/1.1 {status} Said\r\n\r\ntunnelled".encode())

    with socketserver.TCPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        names["server"] = proxy.server_address
        gateway = for_setup("mirror.test", https="http://me:p%40ss@proxy.test:8080")
        assert "403" in ask(gateway, "CONNECT other.test:443 HTTP/1.1\r\n\r\n")
        answer = ask(gateway, "CONNECT mirror.test:443 HTTP/1.1\r\n\r\n")
    assert names["dialled"] == [("proxy.test", 8080)]
    assert heads[0] == "CONNECT mirror.test:443 HTTP/1.1"
    assert f"Proxy-Authorization: Basic {base64.b64encode(b'me:p@ss').decode()}" in heads
    assert ("tunnelled" if status == 200 else "answered 407") in answer


def test_no_proxy_is_honoured(names, listener):
    names |= {"mirror.test": "10.1.2.3", "server": listener.server_address}
    gateway = for_setup("mirror.test", http="proxy.test:8080", no=".test")
    ask(gateway, "GET http://mirror.test/ HTTP/1.1\r\n\r\n")
    assert names["dialled"] == [("10.1.2.3", 80)]


def test_the_machines_own_settings_are_admitted(tmp_path, monkeypatch):
    (tmp_path / "npmrc").write_text(
        "@corp:registry = https://npm.test/x\r\nproxy=http://p.test\r\n"
    )
    (tmp_path / "go").write_text("GOPROXY=https://a.test,http://b.test:3000|direct\n")
    monkeypatch.setenv("NPM_CONFIG_USERCONFIG", str(tmp_path / "npmrc"))
    monkeypatch.setenv("GOENV", str(tmp_path / "go"))
    monkeypatch.delenv("GOPROXY", raising=False)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://me:secret@pip.test:8443/simple")
    network = Gateway.for_setup(SandboxConfig(), IndexSettings.of_host()).network
    ours = {each for each in network.replace(",", "").split() if ".test" in each}
    assert ours == {"npm.test:443", "a.test:443", "b.test:3000", "pip.test:8443"}


def test_tests_get_their_forwards_and_no_proxy(listener):
    config = SandboxConfig(forwards={5432: listener.address}, indexes=[listener.address])
    gateway, request = Gateway.for_tests(config), f"GET http://{listener.address}/ HTTP/1.0\r\n\r\n"
    assert ask(gateway, request, 5432).endswith("reached")
    assert ask(gateway, request, PROXY_PORT) == ask(gateway, request, listener.server_port) == ""


def test_closing_ends_the_connections_of_a_job():
    with socket.create_server(("127.0.0.1", 0)) as server:
        gateway = Gateway({5432: server.getsockname()})
        with connected(gateway, 5432) as connection, server.accept()[0] as session:
            connection.sendall(b"x")
            assert session.recv(1) == b"x"
            gateway.close()
            assert session.recv(1) == b""
