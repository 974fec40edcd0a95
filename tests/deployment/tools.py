"""Where things are, as `tests/deployment/run` set them up, and a way to run them."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ["FRAZIL_TEST_TOOLS"])
BINARIES = Path(os.environ["FRAZIL_TEST_BINARIES"])
FUNCTIONS = ("ingest", "commit", "compact")


def run(*command: str | Path, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> str:
    """Returns the standard output, and fails the test unless the command succeeds."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}\n{done.stderr}"
    return done.stdout
