"""Settings from `tests/services/with-services`."""

import os
from pathlib import Path


def setting(name: str) -> str:
    """There are no defaults, as an engine without an endpoint would call the real AWS."""
    if name not in os.environ:
        raise RuntimeError(f"{name} is not set: run this under tests/services/with-services")
    return os.environ[name]


def frazil_program() -> Path:
    return Path(setting("FRAZIL_TEST_BINARIES"), "frazil")
