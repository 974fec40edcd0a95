"""A ministack of the tests' own. It runs each function under its role, and enforces IAM."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import boto3

from recorder import Recorder
from tools import TOOLS

STARTUP_SECONDS = 60


@dataclass(frozen=True)
class Emulator:
    url: str
    recorder: Recorder
    """The functions' endpoint."""

    def client(self, service: str) -> Any:
        return boto3.client(service, endpoint_url=self.url)


def access_key_of(function: dict[str, Any]) -> str:
    """The key that ministack gives a function."""
    digest = sha256(f"{function['FunctionArn']}:{function['Role']}".encode()).hexdigest()
    return f"ASIA{digest[:16].upper()}"


@contextmanager
def start(scratch: Path) -> Iterator[Emulator]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = scratch / "ministack.log"
    with Recorder(port) as recorder, log.open("w") as output:
        env = {
            **os.environ,
            "AUTH": "true",
            "AWS_ENDPOINT_URL": recorder.url,
            "BIND_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(port),
            "SFTP_ENABLED": "0",
            "IOT_MTLS_ENABLED": "0",
            # It removes Docker containers that it takes for its own, so it gets no Docker.
            "DOCKER_HOST": f"unix://{scratch}/no-docker",
            "S3_DATA_DIR": str(scratch / "s3"),
            "STATE_DIR": str(scratch / "state"),
            "TMPDIR": str(scratch),
        }
        server = subprocess.Popen(
            [TOOLS / "ministack-cbor/bin/ministack"],
            cwd=scratch,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        try:
            deadline = time.monotonic() + STARTUP_SECONDS
            while not _is_listening(port):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield Emulator(f"http://127.0.0.1:{port}", recorder)
        finally:
            server.terminate()
            try:
                server.wait(10)
            except subprocess.TimeoutExpired:
                server.kill()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
