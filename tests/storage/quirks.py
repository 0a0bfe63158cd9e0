"""A small HTTP server on loopback, to behave as one provider's docs describe."""

import http.client
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes = b""


@dataclass
class Request:
    method: str
    target: str
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    def forward(self, port):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request(self.method, self.target, self.body, dict(self.headers))
        answer = connection.getresponse()
        reply = Reply(answer.status, dict(answer.getheaders()), answer.read())
        connection.close()
        return reply


def s3_error(status, code, message):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return Reply(status, {}, body.encode())


@contextmanager
def answering(answer):
    """Serves ``answer(request)``, and gives the port. An answer of None drops the connection."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def serve(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (reply := answer(Request(self.command, self.path, self.headers, body))) is None:
                self.close_connection = True
                return
            headers = {key.title(): value for key, value in reply.headers.items()}
            if self.command != "HEAD" or "Content-Length" not in headers:
                headers["Content-Length"] = len(reply.body)
            self.send_response_only(reply.status)
            for key, value in headers.items():
                if key not in ("Transfer-Encoding", "Connection"):
                    self.send_header(key, value)
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else reply.body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
