from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

import pytest

from connect import Connect, Debezium
from postgres import Database, serve
from project import Project

pytest.register_assert_rewrite("mirror")


@pytest.fixture(scope="session")
def postgres(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Database]:
    with serve(tmp_path_factory.mktemp("postgres") / "postgres.log") as database:
        yield database


@pytest.fixture(scope="session")
def connect(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Connect]:
    with Connect(tmp_path_factory.mktemp("connect")) as started:
        started.wait_until("it is ready", started.is_ready)
        yield started


@pytest.fixture
def debezium(connect: Connect, postgres: Database) -> Debezium:
    """For a fresh database."""
    return Debezium(connect, postgres.create_database(f"debezium_{uuid4().hex[:12]}"))


@pytest.fixture
def project(tmp_path: Path) -> Project:
    return Project(tmp_path)
