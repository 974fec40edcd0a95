"""A JSON server on loopback, for a test's lifetime."""

import json
import ssl
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any, Self
from urllib.parse import parse_qs, unquote, urlsplit

Reply = tuple[int, object]


@dataclass(frozen=True)
class Call:
    method: str
    path: list[str]
    query: dict[str, list[str]]
    headers: Message
    body: Any


class Server:
    """Gives every call `fixed_reply` while that is set. With certificates, it speaks TLS."""

    def __init__(self, certificates: Path | None = None) -> None:
        self.fixed_reply: Reply | None = None
        self.calls: list[Call] = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.url = f"{'https' if certificates else 'http'}://127.0.0.1:{self._http.server_port}"
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
            self._http.socket = context.wrap_socket(self._http.socket, server_side=True)

    def answer(self, call: Call) -> Reply:
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def __enter__(self) -> Self:
        Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._http.shutdown()
        self._http.server_close()


def _handler(server: Server) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            sent = self.rfile.read(int(self.headers.get("content-length", 0)))
            call = Call(
                self.command,
                [unquote(part) for part in url.path.split("/")[1:]],
                parse_qs(url.query),
                self.headers,
                json.loads(sent or "null"),
            )
            server.calls.append(call)
            status, answer = server.fixed_reply or server.answer(call)
            body = json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, format: str, *args: object) -> None:
            pass

    return Handler
