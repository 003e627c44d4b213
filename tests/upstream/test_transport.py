"""The transport, on real sockets."""

import asyncio
import gzip
import http.client
import shutil
import ssl
import subprocess
import threading

import httpx
import pytest

from hstar.upstream import connection, transport
from hstar.upstream.transport import PooledTransport
from tests.support.backend import Scripted, chunk, says, scripted
from tests.support.proxy import eventually, proxy


def tells_port(wire):
    wire.send(200, wire.client_address[1])


def run(scenario):
    async def with_client():
        async with httpx.AsyncClient(transport=PooledTransport(), timeout=20) as client:
            return await scenario(client)

    return asyncio.run(with_client())


def test_as_many_connections_are_opened_as_are_needed_and_then_reused():
    together = threading.Barrier(120)  # more than httpx's own limit

    def waits(wire):
        together.wait(20)
        tells_port(wire)

    async def two_rounds(client):
        rounds = [await asyncio.gather(*(client.post(backend.url) for _ in range(120))) for _ in range(2)]
        return [{response.json() for response in responses} for responses in rounds]

    with scripted(default=waits) as backend:
        first, second = run(two_rounds)
    assert len(first) == 120 and second == first


def test_an_idle_connection_is_closed_without_another_request(monkeypatch):
    monkeypatch.setattr(transport, "IDLE_SOCKET_SECONDS", 0.02)
    monkeypatch.setattr(transport, "SWEEP_SECONDS", 0.01)

    def lingers(wire):
        tells_port(wire)
        wire.await_close()

    async def one_request(client):
        await client.post(backend.url)
        return await asyncio.to_thread(backend.closed.wait, 10)

    with scripted(lingers) as backend:
        assert run(one_request)


def test_a_response_that_is_left_unread_does_not_reach_the_next_request():
    def stalls(wire):
        wire.begin(b"first")
        wire.await_close()

    async def abandon_then_ask(client):
        async with client.stream("POST", backend.url):
            pass
        return (await client.post(backend.url)).json()

    with scripted(stalls, lambda wire: wire.send(200, "second")) as backend:
        assert run(abandon_then_ask) == "second"
        assert backend.closed.wait(10)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_trusts_the_systems_certificates_and_no_others(tmp_path, monkeypatch, request):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    request.addfinalizer(connection._system_certificates.cache_clear)

    with Scripted(0, [], says(), {}) as backend:
        backend.socket = context.wrap_socket(backend.socket, server_side=True)
        threading.Thread(target=backend.serve_forever, args=(0.01,), daemon=True).start()
        request.addfinalizer(backend.shutdown)
        with proxy(backend.url.replace("http", "https"), tmp_path) as hstar:
            assert hstar.chat().json()["error"]["code"] == "upstream_unreachable"
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
            connection._system_certificates.cache_clear()
            assert [hstar.chat().status_code for _ in range(2)] == [200, 200]


def test_the_path_query_and_headers_arrive_as_the_client_sent_them(tmp_path):
    target = "/v1/files/a%2Fb//c/../d?q={1}&r=%7e"
    with scripted() as backend, proxy(f"{backend.url}/base", tmp_path) as hstar:
        client = http.client.HTTPConnection("127.0.0.1", httpx.URL(hstar.url).port)
        client.request("POST", target, b"{}", {"x-title": "Café".encode(), "authorization": "Bearer "})
        assert client.getresponse().status == 200
        client.close()
    [received] = eventually(lambda: [each for each in backend.requests if "files" in each.path])
    assert received.path == f"/base{target}"
    assert received.headers["x-title"].encode("latin-1") == "Café".encode()
    assert received.headers["authorization"] == "Bearer"


def test_a_reply_that_comes_compressed_is_read(tmp_path):
    body = b'{"choices": [{"message": {"content": "Hi"}}]}'

    def compressed(wire):
        wire.send(200, gzip.compress(body), headers={"Content-Encoding": "gzip"})

    with scripted(compressed) as backend, proxy(backend.url, tmp_path) as hstar:
        assert hstar.chat().content == body


def test_a_proxy_variable_is_ignored(tmp_path, monkeypatch):
    with scripted() as backend, scripted() as other:
        monkeypatch.setenv("HTTP_PROXY", other.url)
        with proxy(backend.url, tmp_path) as hstar:
            assert hstar.chat().status_code == 200
    assert other.everything == []


def test_chunks_that_arrive_together_are_relayed_together(tmp_path):
    frames = [chunk({"content": str(number)}) for number in range(50)]

    def burst(wire):
        wire.begin()
        wire.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(frame), frame) for frame in frames))
        wire.await_close()

    body = {"model": "m", "messages": [{"role": "user", "content": "Go."}], "stream": True}
    with (
        scripted(burst) as backend,
        proxy(backend.url, tmp_path) as hstar,
        hstar.http.stream("POST", "/v1/chat/completions", json=body) as response,
    ):
        assert next(response.iter_raw()) == b"".join(frames)
