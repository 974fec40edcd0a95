"""A loopback proxy in front of the emulator, which keeps every request that passes."""

import re
import threading
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

# The sweep spares files under a day old, so listings date a file of this name to long ago.
OLD_FILE = "old-litter.parquet"
_OLD_FILE_DATE = re.compile(rf"({OLD_FILE}</Key>.*?<LastModified>)\d{{4}}".encode())


@dataclass(frozen=True)
class Request:
    access_key: str
    service: str
    method: str
    path: str
    target: str
    """`X-Amz-Target`, in the JSON protocols."""
    body: bytes
    """Empty for uploads."""
    denied: bool


class Recorder(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream_port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream_port = upstream_port
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Recorder

    def relay(self) -> None:
        assert "Transfer-Encoding" not in self.headers, "chunked requests are not supported"
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = re.sub(r"^http://[^/]*", "", self.path)
        with closing(HTTPConnection("127.0.0.1", self.server.upstream_port)) as upstream:
            # With the caller's Host header, which its signature covers.
            upstream.request(self.command, path, body, dict(self.headers))
            reply = upstream.getresponse()
            content = _OLD_FILE_DATE.sub(rb"\g<1>2001", reply.read())

        signer = re.search(
            r"Credential=(\w+)/\d+/[^/]+/([^/]+)/", self.headers["Authorization"] or ""
        )
        access_key, service = signer.groups() if signer else ("", "")
        self.server.requests.append(
            Request(
                access_key=access_key,
                service=service,
                method=self.command,
                path=path,
                target=self.headers.get("X-Amz-Target", ""),
                body=b"" if self.command == "PUT" else body,
                denied=reply.status == 403 or (reply.status == 400 and b"AccessDenied" in content),
            )
        )

        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        if reply.getheader("Content-Length") is None:
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = relay
