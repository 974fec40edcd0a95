"""Processes that run in the background of a test."""

import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from signal import SIGKILL, Signals
from typing import Any, Self

# A debug build on a slow machine needs minutes for a snapshot.
PATIENCE_SECONDS = 600


class Background:
    """A process that writes to a log, and is killed at the end of a `with` block."""

    def __init__(self, command: Sequence[str | Path], log: Path, **options: Any) -> None:
        self._name = Path(command[0]).name
        self._log = log
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
            )

    def wait_until(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            self.check_running()
            assert time.monotonic() < deadline, self._report(f"gave up waiting until {what}")
            time.sleep(0.2)

    def check_running(self) -> None:
        assert self._process.poll() is None, self._report(f"status {self._process.returncode}")

    def stop(self, signal: Signals = SIGKILL) -> None:
        self._process.send_signal(signal)
        self._process.wait(30)

    def _report(self, trouble: str) -> str:
        end = self._log.read_text(errors="replace")[-4000:]
        return f"{self._name}: {trouble}. The end of its log:\n{end}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])
