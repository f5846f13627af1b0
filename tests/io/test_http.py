"""Reading URLs from a server that this module runs on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from onoma import InputError
from onoma.io.streams import read_bytes


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        name = self.path[1:]
        body = f"{self.path} {self.headers.get('Authorization')}".encode()
        self.send_response(int(name) if name.isdigit() else 200)
        if name == "chunked":
            self.send_header("Transfer-Encoding", "chunked")
            body = b"3\r\nabc\r\n"
        else:
            self.send_header("Content-Length", str(len(body) + 10 * (name == "short")))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500])
def test_an_error_names_the_status(host, status):
    with pytest.raises(InputError, match=f"returned HTTP {status}"):
        read_bytes(f"http://{host}/{status}")


@pytest.mark.parametrize("path", ["short", "chunked"])
def test_an_incomplete_response_is_an_error(host, path):
    with pytest.raises(InputError, match=r"truncated.*connection closed"):
        read_bytes(f"http://{host}/{path}")


def test_the_url_is_sent_unchanged(host):
    assert read_bytes(f"http://{host}/a%2fb.csv?key=c%2Fd+e%7E&x=*") == b"/a%2fb.csv?key=c%2Fd+e%7E&x=* None"
    assert read_bytes(f"http://{host}/caf\xe9 menu") == b"/caf%C3%A9%20menu None"


def test_credentials_are_sent_but_never_shown(host):
    assert read_bytes(f"http://ann:secret@{host}/a") == b"/a Basic YW5uOnNlY3JldA=="
    with pytest.raises(InputError) as error:
        read_bytes(f"http://ann:secret@{host}/401")
    assert "secret" not in str(error.value)
